//! Reading the recorded changes.

use gpucensus_model::{Change, ChangeKind, Gpu, GpuUuid, Node, PciAddress, Text};

use super::{Result, Session, cell::Row};
use crate::records::Position;

const CHANGES: &str = "SELECT h.at, coalesce(h.event, h.kind) AS kind, r.name,
    h.uuid, h.pci, h.field, h.value_before, h.value_after, h.actor,
    (SELECT nullif(max(serial), '') FROM cards WHERE uuid = h.uuid) AS serial,
    CASE WHEN h.kind = 'gpu_replaced'
        THEN (SELECT nullif(max(serial), '') FROM cards WHERE uuid = replace(h.value_before, '\"', '')) END AS serial_before
    FROM history h LEFT JOIN registrations r ON r.node_id = h.node_id";
const NODE_NAMED: &str = "SELECT max(node_id) FROM registrations WHERE name";
/// A board has a few GPUs; a placeholder serial could match a whole fleet.
const MAX_CARDS_OF_A_SERIAL: usize = 16;
/// So could a placeholder UUID.
const MAX_NODES_OF_A_CARD: usize = 200;

/// How history names a card within its node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum CardPlace {
    Uuid(GpuUuid),
    /// For a card whose UUID is unknown.
    Slot(PciAddress),
}

impl CardPlace {
    pub fn holds(self, gpu: &Gpu) -> bool {
        match self {
            Self::Uuid(uuid) => gpu.uuid == Some(uuid),
            Self::Slot(pci) => gpu.pci == Some(pci),
        }
    }
}

/// Up to `limit` changes after `after`, up to and including `until`, from one end.
#[derive(Debug, Clone)]
pub struct HistoryPage {
    pub after: Position,
    pub until: Position,
    pub newest_first: bool,
    pub limit: usize,
    /// Only this node's changes, with the cards that left it.
    pub node: Option<String>,
    /// Empty for all.
    pub kinds: Vec<ChangeKind>,
}

impl Session {
    pub async fn changes(&mut self, page: &HistoryPage) -> Result<Vec<Change>> {
        let (order, limit) = (if page.newest_first { "DESC" } else { "ASC" }, page.limit);
        // Only a name that this release declares goes into the text.
        let names = page.kinds.iter().map(|kind| kind.name()).filter(|name| ChangeKind::VARIANTS.contains(name));
        let names = names.map(|name| format!("'{name}'")).collect::<Vec<_>>().join(",");
        let kinds = if names.is_empty() { names } else { format!("AND coalesce(h.event, h.kind) IN ({names})") };
        let sql = |rows: &str| {
            format!("{CHANGES} WHERE h.at > $1 AND h.at <= $2 {kinds} {rows} ORDER BY h.at {order} LIMIT {limit}")
        };
        let range = || vec![page.after.into(), page.until.into()];
        let Some(node) = &page.node else { return self.fetch(&sql(""), range(), change).await };
        // Two queries, so that each can use its index.
        let own = (sql(&format!("AND h.node_id = ({NODE_NAMED} = $3)")), node.clone());
        let moved_away = (sql("AND h.kind = 'gpu_moved' AND h.value_before = $3"), serde_json::to_string(node)?);
        let mut changes = Vec::new();
        for (sql, name) in [own, moved_away] {
            changes.extend(self.fetch(&sql, range().into_iter().chain([name.into()]).collect(), change).await?);
        }
        changes.sort_by(|a, b| if page.newest_first { b.time.cmp(&a.time) } else { a.time.cmp(&b.time) });
        changes.truncate(limit);
        Ok(changes)
    }

    /// Every card that ever had this serial number.
    pub async fn cards_with_serial(&mut self, serial: &str) -> Result<Vec<GpuUuid>> {
        let sql =
            format!("SELECT DISTINCT uuid FROM cards WHERE serial = $1 AND serial <> '' LIMIT {MAX_CARDS_OF_A_SERIAL}");
        self.fetch(&sql, vec![serial.into()], |row| row.required("uuid")).await
    }

    /// Gives `take` the UUID and the serial number of every card that was ever reported.
    pub async fn each_card(&mut self, mut take: impl FnMut(GpuUuid, &str)) -> Result<()> {
        let read = |row: &Row| {
            take(row.required("uuid")?, row.word("serial")?);
            Ok(())
        };
        self.fetch("SELECT uuid, serial FROM cards", Vec::new(), read).await.map(drop)
    }

    /// The nodes in which the card has been, each with when it came, oldest first.
    pub async fn stays_of_card(&mut self, uuid: GpuUuid) -> Result<Vec<(Text, Position)>> {
        let sql = format!(
            "SELECT r.name, min(c.at) AS at FROM cards c JOIN registrations r ON r.node_id = c.node_id WHERE c.uuid = $1
            GROUP BY r.name ORDER BY 2 LIMIT {MAX_NODES_OF_A_CARD}"
        );
        self.fetch(&sql, vec![uuid.to_string().into()], |row| Ok((row.get("name")?, row.get("at")?))).await
    }

    /// All that happened to a card, in no order.
    pub async fn changes_of_card(&mut self, uuid: GpuUuid) -> Result<Vec<Change>> {
        let sql = format!(
            "{CHANGES} WHERE h.node_id IN (SELECT node_id FROM cards WHERE uuid = $1 LIMIT {MAX_NODES_OF_A_CARD})
            AND (h.uuid = $1 OR (h.kind = 'gpu_replaced' AND h.value_before = $2))"
        );
        let mut changes = self.fetch(&sql, vec![uuid.to_string().into(), format!("\"{uuid}\"").into()], change).await?;

        // No change names a card that came with its node, or whose UUID could not be read when it came.
        let first_sighting =
            "SELECT c.at, CASE WHEN c.at = (SELECT min(at) FROM node_versions WHERE node_id = c.node_id)
                THEN 'node_joined' ELSE 'gpu_added' END AS kind,
            r.name, c.uuid, (SELECT max(pci) FROM gpu_versions g WHERE g.at = c.at AND g.uuid = c.uuid) AS pci,
            NULL AS field, NULL AS value_before, NULL AS value_after, NULL AS actor,
            nullif(c.serial, '') AS serial, NULL AS serial_before
            FROM cards c JOIN registrations r ON r.node_id = c.node_id WHERE c.uuid = $1 ORDER BY c.at LIMIT 1";
        let begins = self.pruned_before().await?;
        for first in self.fetch(first_sighting, vec![uuid.to_string().into()], change).await? {
            let is_arrival = |it: &Change| matches!(it.kind, ChangeKind::GpuAdded | ChangeKind::GpuReplaced);
            let named = changes.iter().any(|it| is_arrival(it) && it.uuid == first.uuid && it.node == first.node);
            if !named && first.time.as_microsecond() >= begins {
                changes.push(first);
            }
        }
        Ok(changes)
    }

    /// The node as it was when it last listed the card, up to `until`, with that version's position.
    pub async fn last_holding(
        &mut self,
        node: &str,
        card: CardPlace,
        until: Position,
    ) -> Result<Option<(Position, Node)>> {
        let (column, value) = match card {
            CardPlace::Uuid(uuid) => ("uuid", uuid.to_string()),
            CardPlace::Slot(pci) => ("pci", pci.to_string()),
        };
        let sql = format!(
            "SELECT v.at FROM node_versions v WHERE v.node_id = ({NODE_NAMED} = $1) AND v.at <= $2
            AND EXISTS (SELECT 1 FROM gpu_versions g WHERE g.at = v.gpus_at AND g.{column} = $3) ORDER BY v.at DESC LIMIT 1"
        );
        let found = self.fetch(&sql, vec![node.into(), until.into(), value.into()], |row| row.get("at")).await?;
        let version = self.versions_at(&found, super::read::KnownGpus::None).await?.pop();
        Ok(found.first().zip(version).map(|(&at, (_, it))| (at, Node { name: node.into(), ..Node::clone(&it.node) })))
    }
}

fn change(row: &Row) -> Result<Change> {
    // One damaged value must not hide the rest of the history, so it is shown as the text that it is.
    let value = |column| row.json(column).or_else(|_| anyhow::Ok(serde_json::Value::from(row.text(column)?)));
    Ok(Change {
        time: row.get("at")?,
        kind: ChangeKind::from_stored(row.word("kind")?),
        node: row.optional("name")?,
        uuid: row.parsed("uuid").unwrap_or_default(),
        pci: row.parsed("pci").unwrap_or_default(),
        field: row.optional("field")?,
        before: value("value_before")?,
        after: value("value_after")?,
        actor: row.optional("actor")?,
        serial: row.optional("serial")?,
        serial_before: row.optional("serial_before")?,
    })
}
