//! Rows into records: the fleet as it was at one position, or what changed between two.

use std::{ops::Range, sync::Arc};

use anyhow::Context;
use foldhash::{HashMap, HashSet};
use gpucensus_model::{Gpu, GpuSpec, GpuState, Labels, Node, NodeStatus, PeerSet, System, Text, faults};
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::{
    Result, Session,
    cell::{Row, absent},
    tables::{self, Table},
};
use crate::records::{NodeId, Position, Registration, ReportMark, Role, TokenRecord, Version};

/// Nodes whose GPUs are fetched in one query.
const NODES_AT_ONCE: usize = 500;

/// One look-up for each node costs the same however long the history is.
const NEWEST: &str = "(SELECT max(at) FROM node_versions v WHERE v.node_id = r.node_id AND at <= $1) AS newest";

/// The GPU rows that need not be read.
#[derive(Clone, Copy)]
pub(super) enum KnownGpus<'a> {
    None,
    /// The caller has those that were written up to here, and fills them in.
    UpTo(Position),
    /// By their position.
    Sets(&'a HashMap<Position, Arc<[Gpu]>>),
}

/// The one row of the `ledger` table.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Head {
    /// The last position committed.
    pub position: Position,
    /// Rises when rows are deleted or dated anew, which no [`Delta`] can show.
    pub era: i64,
    /// History before this position is gone.
    pub pruned_before: Position,
    /// See `ledger::time`.
    pub sure_time: Position,
}

/// What was committed after some position. From position 0, that is everything but the archived nodes.
#[derive(Default)]
pub struct Delta {
    pub tokens: Vec<TokenRecord>,
    /// Each entry's name and its JSON, which is absent if it was removed.
    pub registers: Vec<(String, Option<String>)>,
    pub registrations: Vec<(NodeId, Registration)>,
    /// The newest of each node. Its name is empty, and so are its GPUs unless `gpus_at` is after that position.
    pub versions: Vec<(NodeId, Version)>,
    pub heartbeats: Vec<(NodeId, Timestamp)>,
}

impl Session {
    pub async fn head(&mut self) -> Result<Head> {
        let head = |row: &Row| {
            Ok(Head {
                position: row.get("head")?,
                era: row.get("era")?,
                pruned_before: row.get("pruned_before")?,
                sure_time: row.get("sure_time")?,
            })
        };
        let rows = self.fetch("SELECT head, era, pruned_before, sure_time FROM ledger", Vec::new(), head).await?;
        rows.into_iter().next().context("the ledger has lost its row")
    }

    pub async fn pruned_before(&mut self) -> Result<Position> {
        Ok(self.head().await?.pruned_before)
    }

    /// The last position up to `position` at which a node changed; 0 if there is none.
    pub async fn last_version_at(&mut self, position: Position) -> Result<Position> {
        let sql = "SELECT coalesce(max(at), 0) AS at FROM node_versions WHERE at <= $1";
        Ok(self.fetch(sql, vec![position.into()], |row| row.get("at")).await?.pop().unwrap_or(0))
    }

    /// Call inside a transaction, so that the parts agree.
    pub async fn delta(&mut self, after: Position) -> Result<Delta> {
        let changed = |table: &Table| table.select("WHERE changed_at > $1");
        let heartbeat = |row: &Row| Ok((NodeId(row.get("node_id")?), row.get("last_seen")?));
        let entry = |row: &Row| Ok((row.get("name")?, row.optional("value")?));
        let (registrations, versions) = if after == 0 {
            self.nodes_where("archived IS NULL", Position::MAX).await?
        } else {
            let registrations = self.fetch(&changed(&tables::REGISTRATIONS), vec![after.into()], registration).await?;
            (registrations, self.newest_versions(after..Position::MAX).await?)
        };
        Ok(Delta {
            tokens: self.fetch(&changed(&tables::TOKENS), vec![after.into()], token).await?,
            registers: self.fetch(&changed(&tables::REGISTERS), vec![after.into()], entry).await?,
            registrations,
            versions,
            heartbeats: self.fetch(&changed(&tables::HEARTBEATS), vec![after.into()], heartbeat).await?,
        })
    }

    /// Every node as it was at `position`, under its present name. Those that were archived by then are left out.
    /// What `present` has of them is not read again.
    pub async fn nodes_at(&mut self, position: Position, present: Vec<Version>) -> Result<Vec<Version>> {
        let sql =
            format!("SELECT node_id, name, {NEWEST} FROM registrations r WHERE archived IS NULL OR archived > $1");
        let read = |row: &Row| {
            Ok((NodeId(row.get("node_id")?), row.get::<Text>("name")?, row.optional::<Position>("newest")?))
        };
        let known_gpus = present.iter().map(|it| (it.gpus_at, Arc::clone(&it.node.gpus))).collect();
        let mut present: HashMap<_, _> = present.into_iter().map(|it| (it.at, it)).collect();
        let (mut nodes, mut names, mut positions) = (Vec::new(), HashMap::default(), Vec::new());
        for (id, name, newest) in self.fetch(&sql, vec![position.into()], read).await? {
            match newest.and_then(|at| present.remove(&at)) {
                Some(unchanged) => nodes.push(unchanged),
                None => {
                    names.insert(id, name);
                    positions.extend(newest);
                }
            }
        }
        positions.sort_unstable();
        nodes.extend(with_names(self.versions_at(&positions, KnownGpus::Sets(&known_gpus)).await?, names));
        Ok(nodes)
    }

    /// The registrations that meet `condition`, and each one's newest version up to `position`.
    pub(super) async fn nodes_where(&mut self, condition: &str, position: Position) -> Result<Nodes> {
        let sql = format!("SELECT {}, {NEWEST} FROM registrations r WHERE {condition}", tables::REGISTRATIONS.names());
        let read = |row: &Row| Ok((registration(row)?, row.optional::<Position>("newest")?));
        let (registrations, newest): (Vec<_>, Vec<_>) =
            self.fetch(&sql, vec![position.into()], read).await?.into_iter().unzip();
        let mut positions: Vec<_> = newest.into_iter().flatten().collect();
        positions.sort_unstable();
        Ok((registrations, self.versions_at(&positions, KnownGpus::None).await?))
    }

    /// Each node's newest version after `range.start`, up to and including `range.end`.
    async fn newest_versions(&mut self, range: Range<Position>) -> Result<Vec<(NodeId, Version)>> {
        let sql = "SELECT max(at) AS at FROM (SELECT node_id + 0 AS node, at FROM node_versions WHERE at > $1 AND at <= $2) recent
                   GROUP BY node ORDER BY 1";
        let positions = self.fetch(sql, vec![range.start.into(), range.end.into()], |row| row.get("at")).await?;
        self.versions_at(&positions, KnownGpus::UpTo(range.start)).await
    }

    pub(super) async fn versions_at(
        &mut self,
        positions: &[Position],
        known: KnownGpus<'_>,
    ) -> Result<Vec<(NodeId, Version)>> {
        let known_set = |at: Position| match known {
            KnownGpus::None => None,
            KnownGpus::UpTo(last) => (at <= last).then(Arc::default),
            KnownGpus::Sets(sets) => sets.get(&at).cloned(),
        };
        let mut shared = Shared::default();
        let mut versions = Vec::with_capacity(positions.len());
        for positions in positions.chunks(NODES_AT_ONCE) {
            let sql = tables::NODE_VERSIONS.select(&among("at", positions.iter().copied()));
            let rows = self.fetch(&sql, Vec::new(), |row| version(row, &mut shared.labels)).await?;
            self.load_shared(&tables::SYSTEMS, &mut shared.systems, rows.iter().map(|row| row.1).collect()).await?;
            let sets = rows.iter().map(|row| row.2.gpus_at).filter(|&at| known_set(at).is_none()).collect();
            let mut sets = self.gpu_sets(sets, &mut shared.specs).await?;
            for (id, system_id, mut version) in rows {
                let node = Arc::make_mut(&mut version.node);
                node.system = Arc::clone(shared.systems.get(&system_id).ok_or_else(|| absent("system_id", system_id))?);
                node.gpus = known_set(version.gpus_at).unwrap_or_else(|| {
                    let mut gpus = sets.remove(&version.gpus_at).unwrap_or_default();
                    // An older release may have written them.
                    faults::settle(&mut gpus, &node.problems);
                    gpus.into()
                });
                versions.push((id, version));
            }
        }
        Ok(versions)
    }

    async fn gpu_sets(
        &mut self,
        positions: Vec<Position>,
        specs: &mut HashMap<i64, Arc<StoredSpec>>,
    ) -> Result<HashMap<Position, Vec<Gpu>>> {
        let mut sets = HashMap::<_, Vec<_>>::default();
        if positions.is_empty() {
            return Ok(sets);
        }
        let sql = tables::GPU_VERSIONS.select(&format!("{} ORDER BY at, position", among("at", positions)));
        let placeholder = Arc::default();
        let rows = self.fetch(&sql, Vec::new(), |row| gpu(row, &placeholder)).await?;
        self.load_shared(&tables::GPU_SPECS, specs, rows.iter().map(|row| row.1).collect()).await?;
        for (at, spec_id, gpu) in rows {
            let stored = specs.get(&spec_id).ok_or_else(|| absent("spec_id", spec_id))?;
            let (spec, vbios) = (Arc::clone(&stored.spec), gpu.vbios.or_else(|| stored.vbios.clone()));
            sets.entry(at).or_default().push(Gpu { spec, vbios, ..gpu });
        }
        Ok(sets)
    }

    async fn load_shared<T: DeserializeOwned + Default>(
        &mut self,
        table: &Table,
        loaded: &mut HashMap<i64, Arc<T>>,
        mut ids: HashSet<i64>,
    ) -> Result<()> {
        ids.retain(|id| !loaded.contains_key(id));
        if !ids.is_empty() {
            let sql = format!("SELECT id, properties FROM {} {}", table.name, among("id", ids));
            loaded.extend(
                self.fetch(&sql, Vec::new(), |row| Ok((row.get("id")?, Arc::new(row.json("properties")?)))).await?,
            );
        }
        Ok(())
    }
}

pub(super) type Nodes = (Vec<(NodeId, Registration)>, Vec<(NodeId, Version)>);

/// The versions, each with its node's name filled in.
pub(super) fn named((registrations, versions): Nodes) -> Vec<Version> {
    with_names(versions, registrations.into_iter().map(|(id, it)| (id, it.name)).collect())
}

fn with_names(versions: Vec<(NodeId, Version)>, mut names: HashMap<NodeId, Text>) -> Vec<Version> {
    let name = |(id, mut version): (NodeId, Version)| {
        Arc::make_mut(&mut version.node).name = names.remove(&id)?;
        Some(version)
    };
    versions.into_iter().filter_map(name).collect()
}

/// Schema 1 kept the VBIOS in the spec.
#[derive(Default, serde::Deserialize)]
struct StoredSpec {
    vbios: Option<Text>,
    #[serde(flatten)]
    spec: Arc<GpuSpec>,
}

/// One copy of each value within one load.
#[derive(Default)]
struct Shared {
    systems: HashMap<i64, Arc<System>>,
    specs: HashMap<i64, Arc<StoredSpec>>,
    /// By their JSON.
    labels: HashMap<String, Arc<Labels>>,
}

pub(super) fn among(column: &str, numbers: impl IntoIterator<Item = i64>) -> String {
    format!("WHERE {}", is_among(column, numbers))
}

pub(super) fn is_among(column: &str, numbers: impl IntoIterator<Item = i64>) -> String {
    format!("{column} IN ({})", numbers.into_iter().map(|it| it.to_string()).collect::<Vec<_>>().join(","))
}

fn token(row: &Row) -> Result<TokenRecord> {
    Ok(TokenRecord {
        name: row.get("name")?,
        role: Role::from_stored(row.word("role")?),
        secret: row.required("secret_hash")?,
        created: row.get("created")?,
        expires: row.optional("expires")?,
        uses: row.get("uses")?,
        max_uses: row.optional("max_uses")?,
        labels: row.json("labels")?,
        ephemeral: row.get("ephemeral")?,
        revoked: row.get("revoked")?,
    })
}

fn registration(row: &Row) -> Result<(NodeId, Registration)> {
    let registration = Registration {
        name: row.get("name")?,
        secret: row.parsed("secret_hash")?,
        enrolled: row.optional("enrolled")?,
        machine_id: row.optional("machine_id")?,
        token_labels: row.json("token_labels")?,
        operator_labels: row.json("operator_labels")?,
        ephemeral: row.get("ephemeral")?,
        contested: row.optional("contested")?,
        dumped: row.optional("dumped")?,
        archived: row.optional("archived")?,
    };
    Ok((NodeId(row.get("node_id")?), registration))
}

/// With its system's id.
fn version(row: &Row, known_labels: &mut HashMap<String, Arc<Labels>>) -> Result<(NodeId, i64, Version)> {
    let mut labels_in = |column| -> Result<Option<Arc<Labels>>> {
        let Some(json) = row.text(column)? else { return Ok(None) };
        if !known_labels.contains_key(json) {
            known_labels.insert(json.to_owned(), row.json(column)?);
        }
        Ok(known_labels.get(json).cloned())
    };
    let labels = labels_in("labels")?.unwrap_or_default();
    let reported_labels = labels_in("reported_labels")?.unwrap_or_else(|| Arc::clone(&labels));
    let node = Node {
        status: NodeStatus::from_stored(row.word("status")?),
        last_seen: row.optional::<Timestamp>("last_seen")?.into(),
        labels,
        problems: row.json("problems")?,
        ..Node::default()
    };
    let version = Version {
        at: row.get("at")?,
        node: Arc::new(node),
        gpus_at: row.get("gpus_at")?,
        reported_labels,
        unread: row.json("unread")?,
        report: ReportMark {
            run: row.get("report_run")?,
            number: row.get("report_number")?,
            digest: row.get("report_digest")?,
        },
    };
    Ok((NodeId(row.get("node_id")?), row.get("system_id")?, version))
}

/// With its set's position and its spec's id.
fn gpu(row: &Row, placeholder: &Arc<GpuSpec>) -> Result<(Position, i64, Gpu)> {
    // `verdict` tells apart what `state` calls unusable.
    let state = match (GpuState::from_stored(row.word("state")?), row.text("verdict")?) {
        (GpuState::Ok | GpuState::Unusable, Some(verdict)) if verdict != GpuState::Ok.name() => {
            GpuState::from_stored(verdict)
        }
        (state, _) => state,
    };
    let gpu = Gpu {
        state,
        index: row.optional("gpu_index")?,
        uuid: row.parsed("uuid")?,
        serial: row.optional("serial")?,
        vbios: row.optional("vbios")?,
        pci: row.parsed("pci")?,
        minor: row.optional("minor")?,
        numa_node: row.optional("numa_node")?,
        peers: row.optional("peers")?.map(PeerSet),
        duplicate: row.get("duplicate")?,
        card_attributes: row.json::<Vec<_>>("card_attributes")?.into_iter().collect(),
        mig_devices: row.json("mig_devices")?,
        labels: Default::default(),
        spec: Arc::clone(placeholder),
    };
    Ok((row.get("at")?, row.get("spec_id")?, gpu))
}
