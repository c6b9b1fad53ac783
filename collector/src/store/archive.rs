//! Finding the retired nodes that collectors no longer keep in memory.

use std::ops::RangeInclusive;

use gpucensus_model::{GpuUuid, Text};
use gpucensus_proto::token::Sha256;

use super::{
    Delta, Result, Session,
    cell::Row,
    read::{is_among, named},
};
use crate::records::{NodeId, Position, Version};

/// What an operation or a question is about.
#[derive(Debug, Default)]
pub struct Subjects {
    pub names: Vec<Text>,
    pub secrets: Vec<Sha256>,
    pub cards: Vec<GpuUuid>,
}

impl Subjects {
    pub fn named(names: impl IntoIterator<Item = Text>) -> Self {
        Self { names: names.into_iter().collect(), ..Self::default() }
    }
}

impl Session {
    pub async fn has_archived_nodes(&mut self) -> Result<bool> {
        let sql = "SELECT node_id FROM registrations WHERE archived IS NOT NULL LIMIT 1";
        Ok(!self.fetch(sql, Vec::new(), |_| Ok(())).await?.is_empty())
    }

    /// The archived nodes that have one of these names or secrets, or were the last to get one of these cards.
    pub async fn find_archived(&mut self, subjects: &Subjects) -> Result<Vec<NodeId>> {
        const BY_NAME: &str = "SELECT node_id, archived FROM registrations WHERE name IN ({})";
        const BY_SECRET: &str =
            "SELECT node_id, archived FROM registrations WHERE secret_hash IN ({}) AND archived IS NOT NULL";
        const BY_CARD: &str =
            "SELECT node_id, (SELECT archived FROM registrations r WHERE r.node_id = c.node_id) AS archived
            FROM cards c WHERE uuid IN ({}) AND at = (SELECT max(at) FROM cards WHERE uuid = c.uuid)";
        let archived = |row: &Row| Ok(row.optional::<Position>("archived")?.and(Some(NodeId(row.get("node_id")?))));
        let mut found = self.fetch_among(BY_NAME, &subjects.names, archived).await?;
        found.extend(self.fetch_among(BY_SECRET, &subjects.secrets, archived).await?);
        found.extend(self.fetch_among(BY_CARD, &subjects.cards, archived).await?);
        Ok(found.into_iter().flatten().collect())
    }

    /// These nodes, whole.
    pub async fn load_nodes(&mut self, ids: &[NodeId]) -> Result<Delta> {
        let (registrations, versions) =
            self.nodes_where(&is_among("node_id", ids.iter().map(|id| id.0)), Position::MAX).await?;
        Ok(Delta { registrations, versions, ..Delta::default() })
    }

    /// The archived nodes with these names, as they were at `position`.
    pub async fn archived_named(&mut self, names: Vec<Text>, position: Position) -> Result<Vec<Version>> {
        let ids = self.find_archived(&Subjects::named(names)).await?;
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        Ok(named(self.nodes_where(&is_among("node_id", ids.iter().map(|id| id.0)), position).await?))
    }

    /// The nodes that were archived within `period`.
    pub async fn archived_within(&mut self, period: RangeInclusive<Position>) -> Result<Vec<Version>> {
        let (start, end) = period.into_inner();
        Ok(named(self.nodes_where(&format!("archived BETWEEN {start} AND {end}"), end).await?))
    }
}
