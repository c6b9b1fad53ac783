//! Records into rows, and a batch of rows into one commit.

use std::{hash::Hash, sync::Arc};

use foldhash::HashMap;
use gpucensus_model::{Change, ChangeKind, Gpu, GpuSpec, GpuState, Labels, Node, System, memory};
use gpucensus_proto::token::Sha256;
use jiff::Timestamp;
use serde::Serialize;

use super::{Erasure, Head, Result, Session, cell::Cell, tables};
use crate::records::{NodeId, Position, Registration, TokenRecord, Version};

/// The one copy of each value that many nodes share, in memory and in the database.
#[derive(Default)]
pub struct SharedValues {
    systems: Distinct<System>,
    specs: Distinct<GpuSpec>,
    labels: Distinct<Labels>,
}

impl SharedValues {
    /// Points `node`'s parts at the shared copies. GPUs that another version holds too were shared before.
    pub fn share(&mut self, node: &mut Node) {
        self.systems.share(&mut node.system);
        self.share_labels(&mut node.labels);
        self.share_specs(Arc::get_mut(&mut node.gpus).unwrap_or_default());
    }

    pub fn share_specs(&mut self, gpus: &mut [Gpu]) {
        for run in gpus.chunk_by_mut(same_spec) {
            self.specs.share(&mut run[0].spec);
            let shared = Arc::clone(&run[0].spec);
            run.iter_mut().for_each(|gpu| gpu.spec = Arc::clone(&shared));
        }
    }

    pub fn share_labels(&mut self, labels: &mut Arc<Labels>) {
        self.labels.share(labels);
    }

    /// Another commit may have removed their rows, so each is written again when it is next used.
    pub fn forget_rows(&mut self) {
        self.systems.0.values_mut().chain(self.specs.0.values_mut()).for_each(|id| *id = None);
    }

    /// Forgets what no node uses, so that memory follows the present fleet and not its history.
    pub fn trim(&mut self) {
        self.systems.trim();
        self.specs.trim();
        self.labels.trim();
    }
}

fn same_spec(a: &Gpu, b: &Gpu) -> bool {
    Arc::ptr_eq(&a.spec, &b.spec)
}

/// Each value, with its row's id once this process has written it.
#[derive(Default)]
struct Distinct<T>(HashMap<Arc<T>, Option<i64>>);

impl<T: Eq + Hash + Serialize> Distinct<T> {
    fn share(&mut self, value: &mut Arc<T>) {
        match self.0.get_key_value(value) {
            Some((shared, _)) => *value = Arc::clone(shared),
            None => drop(self.0.insert(Arc::clone(value), None)),
        }
    }

    fn trim(&mut self) {
        self.0.retain(|value, _| Arc::strong_count(value) > 1);
    }

    /// The id comes from the content, so collectors agree on it, and writing a row twice does no harm.
    fn id(&mut self, value: &Arc<T>, write_row: impl FnOnce(i64, String)) -> i64 {
        *self.0.entry(Arc::clone(value)).or_default().get_or_insert_with(|| {
            let json = serde_json::to_string(value).expect("stored types have text keys");
            let id = i64::from_le_bytes(*Sha256::of(json.as_bytes()).0.first_chunk().expect("32 bytes"));
            write_row(id, json);
            id
        })
    }
}

macro_rules! push_row {
    ($rows:expr, [$($value:expr),+ $(,)?]) => { $rows.extend([$(Cell::from($value)),+]) };
}

/// The rows of one commit. Give each token, registration and heartbeat at most once.
#[derive(Default)]
pub struct Writes {
    tokens: Vec<Cell>,
    registrations: Vec<Cell>,
    heartbeats: Vec<Cell>,
    systems: Vec<Cell>,
    specs: Vec<Cell>,
    node_versions: Vec<Cell>,
    gpu_versions: Vec<Cell>,
    cards: Vec<Cell>,
    history: Vec<Cell>,
    registers: Vec<Cell>,
    /// The old and the new name, as JSON.
    renames: Vec<[String; 2]>,
    archived: Vec<NodeId>,
    pub erasure: Erasure,
}

impl Writes {
    pub fn token(&mut self, at: Position, it: &TokenRecord) {
        push_row!(
            self.tokens,
            [
                it.name.as_str(),
                at,
                it.role.to_string(),
                it.secret.to_string(),
                it.created,
                it.expires,
                it.uses,
                it.max_uses,
                Cell::json(Some(&it.labels)),
                it.ephemeral,
                it.revoked,
            ]
        );
    }

    pub fn registration(&mut self, at: Position, id: NodeId, it: &Registration) {
        self.archived.extend(it.archived.map(|_| id));
        push_row!(
            self.registrations,
            [
                id.0,
                at,
                it.name.as_str(),
                Cell::shown(it.secret),
                it.enrolled,
                it.machine_id.clone(),
                Cell::json(Some(&it.token_labels)),
                Cell::json(Some(&it.operator_labels)),
                it.ephemeral,
                it.contested,
                it.dumped,
                it.archived,
            ]
        );
    }

    pub fn heartbeat(&mut self, at: Position, id: NodeId, last_seen: Timestamp) {
        push_row!(self.heartbeats, [id.0, at, last_seen]);
    }

    /// Writes the GPUs too if `version.gpus_at` is `at`.
    pub fn version(&mut self, at: Position, id: NodeId, version: &Version, shared: &mut SharedValues) {
        let (node, report) = (&version.node, version.report);
        let system = &node.system;
        let system_id = shared.systems.id(system, |id, json| {
            push_row!(
                self.systems,
                [
                    id,
                    Cell::shown(system.driver),
                    Cell::shown(system.cuda),
                    system.kernel.clone(),
                    system.os.clone(),
                    system.cpu_arch.clone(),
                    json,
                ]
            );
        });
        push_row!(
            self.node_versions,
            [
                at,
                id.0,
                node.status.name(),
                node.last_seen.get(),
                system_id,
                version.gpus_at,
                Cell::json(Some(&node.labels)),
                Cell::json(Some(&version.reported_labels).filter(|own| **own != node.labels)),
                unless_empty(&node.problems),
                unless_empty(&version.unread),
                report.run,
                report.number,
                report.digest,
            ]
        );
        if version.gpus_at == at {
            self.gpus(at, id, &node.gpus, shared);
        }
    }

    fn gpus(&mut self, at: Position, id: NodeId, gpus: &[Gpu], shared: &mut SharedValues) {
        let mut positions = 0i64..;
        for run in gpus.chunk_by(same_spec) {
            let spec = &run[0].spec;
            let spec_id = shared.specs.id(spec, |id, json| {
                push_row!(
                    self.specs,
                    [
                        id,
                        spec.vendor.clone(),
                        spec.model.clone(),
                        Cell::shown(spec.cc.and_then(|cc| cc.facts()).map(|facts| facts.arch)),
                        Cell::shown(spec.cc),
                        spec.cc.map(|cc| cc.sm()),
                        spec.memory(),
                        spec.memory_usable,
                        spec.memory().map(|bytes| memory::nominal_gb(bytes).ceil() as i64),
                        spec.sms,
                        None::<String>,
                        spec.ecc,
                        spec.mig,
                        json,
                    ]
                );
            });
            for (gpu, position) in run.iter().zip(&mut positions) {
                push_row!(
                    self.gpu_versions,
                    [
                        at,
                        position,
                        id.0,
                        spec_id,
                        if matches!(gpu.state, GpuState::Faulty | GpuState::Other(_)) {
                            GpuState::Unusable
                        } else {
                            gpu.state
                        }
                        .name(),
                        gpu.index,
                        gpu.uuid.map(|uuid| uuid.encode(&mut [0; 40]).to_owned()),
                        gpu.serial.clone(),
                        Cell::shown(gpu.pci),
                        gpu.minor,
                        gpu.numa_node,
                        gpu.peers.map(|peers| peers.0),
                        gpu.duplicate,
                        unless_empty(&gpu.card_attributes.iter().collect::<Vec<_>>()),
                        unless_empty(&gpu.mig_devices),
                        gpu.state.name(),
                        gpu.vbios.clone(),
                    ]
                );
            }
        }
    }

    /// Notes the cards among `gpus` that are not among the node's `known` ones.
    pub fn cards(&mut self, at: Position, id: NodeId, gpus: &[Gpu], known: &[Gpu]) {
        let is_new = |gpu: &&Gpu| !known.iter().any(|old| old.uuid == gpu.uuid && old.serial == gpu.serial);
        for (gpu, uuid) in gpus.iter().filter(is_new).filter_map(|gpu| Some((gpu, gpu.uuid?))) {
            let uuid = uuid.encode(&mut [0; 40]).to_owned();
            push_row!(self.cards, [at, uuid, id.0, gpu.serial.clone().unwrap_or_default()]);
        }
    }

    pub fn change(&mut self, at: Position, node: Option<NodeId>, it: Change) {
        let json = |value| Cell::json(Some(value).filter(|value: &&serde_json::Value| !value.is_null()));
        push_row!(
            self.history,
            [
                at,
                if is_of_schema_1(it.kind) { it.kind } else { ChangeKind::FieldChanged }.name(),
                node.map(|id| id.0),
                Cell::shown(it.uuid),
                Cell::shown(it.pci),
                it.field,
                json(&it.before),
                json(&it.after),
                it.actor,
                Cell::shown(Some(it.kind).filter(|&kind| !is_of_schema_1(kind))),
            ]
        );
    }

    pub fn register(&mut self, at: Position, name: &str, json: Option<String>) {
        push_row!(self.registers, [name, at, json]);
    }

    /// Moves name their nodes in text.
    pub fn rename(&mut self, old: &str, new: &str) {
        self.renames.push([old, new].map(|name| serde_json::Value::from(name).to_string()));
    }
}

/// A collector of schema 1 fails on any other kind.
fn is_of_schema_1(kind: ChangeKind) -> bool {
    kind <= ChangeKind::TokenRevoked
}

fn unless_empty<T: Serialize>(items: &[T]) -> Cell {
    Cell::json(Some(&items).filter(|items| !items.is_empty()))
}

/// Before the registration itself is renamed.
const RENAME: [&str; 2] = [
    "UPDATE history SET value_before = $2 WHERE kind = 'gpu_moved' AND value_before = $1",
    r#"UPDATE history SET value_after = $2 WHERE kind = 'gpu_moved'
       AND node_id = (SELECT max(node_id) FROM registrations WHERE name = replace($1, '"', ''))"#,
];

impl Session {
    /// Commits a write that changes nothing in the end. SQLite would skip one that changed no byte.
    pub async fn prove_writable(&mut self) -> Result<()> {
        self.begin_writing().await?;
        self.execute("UPDATE ledger SET head = head + 1", Vec::new()).await?;
        self.execute("UPDATE ledger SET head = head - 1", Vec::new()).await?;
        self.commit().await
    }

    /// Call between `begin_writing` and `commit`. `head` is the ledger's row after them.
    pub async fn write(&mut self, writes: Writes, head: Head) -> Result<()> {
        // First, since this commit's own moves have the new names, and may name another node by the old one.
        for [old, new] in writes.renames {
            for sql in RENAME {
                self.execute(sql, vec![old.as_str().into(), new.as_str().into()]).await?;
            }
        }
        for (table, cells) in [
            (&tables::TOKENS, writes.tokens),
            (&tables::REGISTERS, writes.registers),
            (&tables::REGISTRATIONS, writes.registrations),
            (&tables::HEARTBEATS, writes.heartbeats),
            (&tables::SYSTEMS, writes.systems),
            (&tables::GPU_SPECS, writes.specs),
            (&tables::NODE_VERSIONS, writes.node_versions),
            (&tables::GPU_VERSIONS, writes.gpu_versions),
            (&tables::CARDS, writes.cards),
            (&tables::HISTORY, writes.history),
        ] {
            self.insert(table, cells).await?;
        }
        if !writes.archived.is_empty() {
            // Their last versions say when they were last seen.
            let theirs = super::read::among("node_id", writes.archived.iter().map(|id| id.0));
            self.run(&format!("DELETE FROM heartbeats {theirs}")).await?;
        }
        self.erase(writes.erasure).await?;
        self.write_head(head).await
    }

    pub(super) async fn write_head(&mut self, head: Head) -> Result<()> {
        let cells = [head.position, head.era, head.pruned_before, head.sure_time].map(Cell::from);
        self.execute("UPDATE ledger SET head = $1, era = $2, pruned_before = $3, sure_time = $4", cells.into()).await
    }
}
