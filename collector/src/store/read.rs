//! Rows into records: the fleet as it was at one position, or what changed between two.

use std::{collections::hash_map::Entry, ops::Range, sync::Arc};

use anyhow::Context;
use foldhash::{HashMap, HashSet};
use gpucensus_model::{Gpu, GpuSpec, Labels, Node, PeerSet, System, faults};
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::{
    Result, Session,
    cell::Row,
    tables::{self, Table},
};
use crate::records::{NodeId, Position, Registration, ReportMark, TokenRecord, Unread, Version};

/// Nodes whose GPUs are fetched in one query.
const NODES_AT_ONCE: usize = 500;
const VERSIONS_PRUNED_AT_ONCE: usize = 50_000;

/// What was committed after some position. From position 0, that is everything.
pub struct Delta {
    pub tokens: Vec<TokenRecord>,
    pub registrations: Vec<(NodeId, Registration)>,
    /// The newest of each node. Its name is empty, and so are its GPUs unless `gpus_at` is after that position.
    pub versions: Vec<(NodeId, Version)>,
    pub heartbeats: Vec<(NodeId, Timestamp)>,
}

impl Session {
    /// The last position committed.
    pub async fn head(&mut self) -> Result<Position> {
        self.integer("SELECT head FROM ledger").await
    }

    /// History before this position is gone.
    pub async fn pruned_before(&mut self) -> Result<Position> {
        self.integer("SELECT pruned_before FROM ledger").await
    }

    /// The last position up to `position` at which a node changed; 0 if there is none.
    pub async fn last_version_at(&mut self, position: Position) -> Result<Position> {
        let sql = "SELECT max(at) FROM node_versions WHERE at <= $1";
        Ok(self.fetch(sql, vec![position.into()], Row::optional).await?.pop().flatten().unwrap_or(0))
    }

    /// `target`, or an earlier position if removing all before it would hold the ledger's lock for long.
    pub async fn next_prune(&mut self, target: Position) -> Result<Position> {
        let sql = format!(
            "SELECT at FROM node_versions WHERE at > (SELECT pruned_before FROM ledger) AND at < $1
             ORDER BY at LIMIT 1 OFFSET {VERSIONS_PRUNED_AT_ONCE}"
        );
        Ok(self.fetch(&sql, vec![target.into()], Row::next).await?.pop().unwrap_or(target))
    }

    /// Call inside a transaction, so that the parts agree.
    pub async fn delta(&mut self, after: Position) -> Result<Delta> {
        let changed = |table: &Table| table.select("WHERE changed_at > $1");
        let heartbeat = |row: &mut Row| Ok((NodeId(row.next()?), row.next::<i64>().and_then(|_| row.next())?));
        Ok(Delta {
            tokens: self.fetch(&changed(&tables::TOKENS), vec![after.into()], token).await?,
            registrations: self.fetch(&changed(&tables::REGISTRATIONS), vec![after.into()], registration).await?,
            versions: self.versions(after..Position::MAX).await?,
            heartbeats: self.fetch(&changed(&tables::HEARTBEATS), vec![after.into()], heartbeat).await?,
        })
    }

    /// Every node as it was at `position`, under its present name.
    pub async fn nodes_at(&mut self, position: Position) -> Result<Vec<(Node, Vec<Unread>)>> {
        let versions = self.versions(0..position).await?;
        let name = |row: &mut Row| Ok((NodeId(row.next()?), row.next()?));
        let names = self.fetch("SELECT node_id, name FROM registrations", Vec::new(), name).await?;
        let mut names = HashMap::from_iter(names);
        let named = |(id, version): (NodeId, Version)| {
            let name = names.remove(&id).context("a stored node has no registration")?;
            Ok((Node { name, ..Arc::unwrap_or_clone(version.node) }, version.unread))
        };
        versions.into_iter().map(named).collect()
    }

    /// Each node's newest version after `range.start`, up to and including `range.end`.
    async fn versions(&mut self, range: Range<Position>) -> Result<Vec<(NodeId, Version)>> {
        // From the start, one look-up for each node costs the same however long the history is.
        let newest = if range.start == 0 {
            "SELECT (SELECT max(at) FROM node_versions v WHERE v.node_id = r.node_id AND at > $1 AND at <= $2)
             FROM registrations r"
        } else {
            "SELECT max(at) FROM (SELECT node_id + 0 AS node, at FROM node_versions WHERE at > $1 AND at <= $2) recent
             GROUP BY node"
        };
        let positions = self.fetch(newest, vec![range.start.into(), range.end.into()], Row::optional::<i64>).await?;
        let mut positions: Vec<_> = positions.into_iter().flatten().collect();
        positions.sort_unstable();
        self.versions_at(&positions, range.start).await
    }

    /// GPUs that were written up to `known_until` are left out.
    pub(super) async fn versions_at(
        &mut self,
        positions: &[Position],
        known_until: Position,
    ) -> Result<Vec<(NodeId, Version)>> {
        let mut shared = Shared::default();
        let mut versions = Vec::with_capacity(positions.len());
        for positions in positions.chunks(NODES_AT_ONCE) {
            let sql = tables::NODE_VERSIONS.select(&among("at", positions.iter().copied()));
            let rows = self.fetch(&sql, Vec::new(), |row| version(row, &mut shared.labels)).await?;
            self.load_shared(&tables::SYSTEMS, &mut shared.systems, rows.iter().map(|row| row.1).collect()).await?;
            let sets = rows.iter().map(|row| row.2.gpus_at).filter(|&at| at > known_until).collect();
            let mut sets = self.gpu_sets(sets, &mut shared.specs).await?;
            for (id, system_id, mut version) in rows {
                let node = Arc::make_mut(&mut version.node);
                node.system = Arc::clone(shared.systems.get(&system_id).context("a stored node has no system")?);
                let mut gpus = sets.remove(&version.gpus_at).unwrap_or_default();
                // An older release may have written them.
                faults::settle(&mut gpus, &node.problems);
                node.gpus = gpus.into();
                versions.push((id, version));
            }
        }
        Ok(versions)
    }

    async fn gpu_sets(
        &mut self,
        positions: Vec<Position>,
        specs: &mut HashMap<i64, Arc<GpuSpec>>,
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
            let spec = Arc::clone(specs.get(&spec_id).context("a stored GPU has no spec")?);
            sets.entry(at).or_default().push(Gpu { spec, ..gpu });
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
            loaded.extend(self.fetch(&sql, Vec::new(), |row| Ok((row.next()?, Arc::new(row.json()?)))).await?);
        }
        Ok(())
    }
}

/// One copy of each value within one load.
#[derive(Default)]
struct Shared {
    systems: HashMap<i64, Arc<System>>,
    specs: HashMap<i64, Arc<GpuSpec>>,
    /// By their JSON.
    labels: HashMap<String, Arc<Labels>>,
}

pub(super) fn among(column: &str, numbers: impl IntoIterator<Item = i64>) -> String {
    format!("WHERE {column} IN ({})", numbers.into_iter().map(|it| it.to_string()).collect::<Vec<_>>().join(","))
}

fn token(row: &mut Row) -> Result<TokenRecord> {
    let (name, _changed_at): (_, i64) = (row.next()?, row.next()?);
    Ok(TokenRecord {
        name,
        role: row.required()?,
        secret: row.required()?,
        created: row.next()?,
        expires: row.optional()?,
        uses: row.next()?,
        max_uses: row.optional()?,
        labels: row.json()?,
        ephemeral: row.next()?,
        revoked: row.next()?,
    })
}

fn registration(row: &mut Row) -> Result<(NodeId, Registration)> {
    let (id, _changed_at): (_, i64) = (NodeId(row.next()?), row.next()?);
    let registration = Registration {
        name: row.next()?,
        secret: row.parsed()?,
        enrolled: row.optional()?,
        machine_id: row.optional()?,
        token_labels: row.json()?,
        operator_labels: row.json()?,
        ephemeral: row.next()?,
        contested: row.optional()?,
    };
    Ok((id, registration))
}

/// With its system's id.
fn version(row: &mut Row, known_labels: &mut HashMap<String, Arc<Labels>>) -> Result<(NodeId, i64, Version)> {
    let mut labels_of = |json: String| -> Result<Arc<Labels>> {
        Ok(match known_labels.entry(json) {
            Entry::Occupied(known) => Arc::clone(known.get()),
            Entry::Vacant(new) => {
                let labels = serde_json::from_str(new.key())?;
                Arc::clone(new.insert(labels))
            }
        })
    };
    let (_at, id): (i64, _) = (row.next()?, NodeId(row.next()?));
    let (status, last_seen, system_id, gpus_at) = (row.required()?, row.optional()?, row.next()?, row.next()?);
    let labels = labels_of(row.next()?)?;
    let reported_labels = row.optional()?.map_or_else(|| Ok(Arc::clone(&labels)), labels_of)?;
    let node = Arc::new(Node { status, last_seen, labels, problems: row.json()?, ..Node::default() });
    let unread = row.json()?;
    let report = ReportMark { run: row.next()?, number: row.next()?, digest: row.next()? };
    Ok((id, system_id, Version { node, gpus_at, reported_labels, unread, report }))
}

/// With its set's position and its spec's id.
fn gpu(row: &mut Row, placeholder: &Arc<GpuSpec>) -> Result<(Position, i64, Gpu)> {
    let (at, _position, _node_id, spec_id): (_, i64, i64, _) = (row.next()?, row.next()?, row.next()?, row.next()?);
    let mut gpu = Gpu {
        state: row.required()?,
        index: row.optional()?,
        uuid: row.parsed()?,
        serial: row.optional()?,
        pci: row.parsed()?,
        minor: row.optional()?,
        numa_node: row.optional()?,
        peers: row.optional()?.map(PeerSet),
        duplicate: row.next()?,
        card_attributes: row.json::<Vec<_>>()?.into_iter().collect(),
        mig_devices: row.json()?,
        spec: Arc::clone(placeholder),
    };
    gpu.state = row.parsed()?.unwrap_or(gpu.state);
    Ok((at, spec_id, gpu))
}
