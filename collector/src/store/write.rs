//! Records into rows, and a batch of rows into one commit.

use std::{hash::Hash, sync::Arc};

use foldhash::HashMap;
use gpucensus_model::{Change, Gpu, GpuSpec, GpuState, Labels, Node, System, memory};
use gpucensus_proto::token::Sha256;
use jiff::Timestamp;
use serde::Serialize;

use super::{Result, Session, cell::Cell, tables};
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
    prune_before: Option<Position>,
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
                <&str>::from(node.status),
                node.last_seen,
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
                        spec.vbios.clone(),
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
                        <&str>::from(if gpu.state == GpuState::Faulty { GpuState::Unusable } else { gpu.state }),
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
                        <&str>::from(gpu.state),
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
                <&str>::from(it.kind),
                node.map(|id| id.0),
                Cell::shown(it.uuid),
                Cell::shown(it.pci),
                it.field,
                json(&it.before),
                json(&it.after),
                it.actor,
            ]
        );
    }

    /// Removes the history before `position`, but not the state that each node had then.
    pub fn prune(&mut self, position: Position) {
        self.prune_before = Some(position);
    }
}

fn unless_empty<T: Serialize>(items: &[T]) -> Cell {
    Cell::json(Some(&items).filter(|items| !items.is_empty()))
}

const PRUNE: [&str; 4] = [
    "DELETE FROM history WHERE at < $1",
    "DELETE FROM node_versions WHERE at < $1
        AND at < (SELECT max(at) FROM node_versions n WHERE n.node_id = node_versions.node_id AND n.at <= $1)",
    "DELETE FROM gpu_versions WHERE at < $1
        AND at < (SELECT gpus_at FROM node_versions n WHERE n.node_id = gpu_versions.node_id ORDER BY n.at LIMIT 1)",
    "UPDATE ledger SET pruned_before = $1 WHERE pruned_before < $1",
];

impl Session {
    /// Commits a write that changes nothing in the end. SQLite would skip one that changed no byte.
    pub async fn prove_writable(&mut self) -> Result<()> {
        self.begin_writing().await?;
        self.execute("UPDATE ledger SET head = head + 1", Vec::new()).await?;
        self.execute("UPDATE ledger SET head = head - 1", Vec::new()).await?;
        self.commit().await
    }

    /// Call between `begin_writing` and `commit`. `head` is the last position that `writes` use.
    pub async fn write(&mut self, writes: Writes, head: Position) -> Result<()> {
        for (table, cells) in [
            (&tables::TOKENS, writes.tokens),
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
        if let Some(position) = writes.prune_before {
            for sql in PRUNE {
                self.execute(sql, vec![position.into()]).await?;
            }
        }
        self.execute("UPDATE ledger SET head = $1", vec![head.into()]).await
    }
}
