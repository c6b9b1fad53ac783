//! One entry of the fleet's history.

use jiff::Timestamp;
use serde::Serialize;

use crate::{Field, GpuUuid, Kind, PciAddress, Text, Value, cell_text, sheet::Column};

crate::open_enum! {
    pub enum ChangeKind {
        NodeJoined = "node_joined",
        NodeOffline = "node_offline",
        NodeOnline = "node_online",
        NodeRetired = "node_retired",
        /// A machine that forgot its secret enrolled again under its name.
        NodeReclaimed = "node_reclaimed",
        /// An agent took over an imported node; `before` is the name it was imported under.
        NodeAdopted = "node_adopted",
        NodeReset = "node_reset",
        GpuAdded = "gpu_added",
        GpuMissing = "gpu_missing",
        /// `before` and `after` are the two cards' UUIDs.
        GpuReplaced = "gpu_replaced",
        /// `before` and `after` are the two nodes.
        GpuMoved = "gpu_moved",
        /// An operator accepted that a card is gone.
        GpuRemoved = "gpu_removed",
        FieldChanged = "field_changed",
        TokenCreated = "token_created",
        TokenRevoked = "token_revoked",
        /// `before` and `after` are the two names.
        NodeRenamed = "node_renamed",
        /// `before` is its name.
        NodeDeleted = "node_deleted",
        /// `field` is the rule, and `after` the severity.
        FindingOpened = "finding_opened",
        /// `field` is the rule, and `before` the severity.
        FindingClosed = "finding_closed",
        /// `after` tells one policy from another.
        PolicySet = "policy_set",
        PolicyCleared = "policy_cleared",
        /// `after` describes it.
        SilenceAdded = "silence_added",
        /// `before` describes it.
        SilenceEnded = "silence_ended",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Change {
    /// On the collector's clock.
    pub time: Timestamp,
    pub kind: ChangeKind,
    pub node: Option<Text>,
    pub uuid: Option<GpuUuid>,
    /// The slot, which tells GPUs apart where the UUID is unknown.
    pub pci: Option<PciAddress>,
    pub field: Option<Text>,
    /// In the field's JSON form.
    pub before: serde_json::Value,
    pub after: serde_json::Value,
    /// The name of the token that did it, for an admin's action.
    pub actor: Option<Text>,
    pub serial: Option<Text>,
    /// Of the card that was replaced.
    pub serial_before: Option<Text>,
}

impl Change {
    /// Of [`Self::values`].
    pub const COLUMNS: [Column; 11] = [
        Column::new("time", Kind::Time),
        Column::new("kind", Kind::Text),
        Column::new("node", Kind::Text),
        Column::new("uuid", Kind::Uuid),
        Column::new("pci", Kind::Pci),
        Column::new("field", Kind::Text),
        Column::new("before", Kind::Text),
        Column::new("after", Kind::Text),
        Column::new("actor", Kind::Text),
        Column::new("serial", Kind::Text),
        Column::new("serial_before", Kind::Text),
    ];

    /// The time keeps its microseconds, so that `--at` with it gives the state just after this change.
    pub fn values(&self) -> [Value<'_>; 11] {
        [
            format!("{:.6}", self.time).into(),
            self.kind.name().into(),
            (&self.node).into(),
            self.uuid.into(),
            self.pci.into(),
            (&self.field).into(),
            Value::from_json(&self.before),
            Value::from_json(&self.after),
            (&self.actor).into(),
            (&self.serial).into(),
            (&self.serial_before).into(),
        ]
    }

    /// What happened, in a few words.
    pub fn description(&self) -> String {
        let kind = self.field.as_ref().and_then(|name| Field::find(name)).map_or(Kind::Text, |it| it.kind());
        let [before, after] = [&self.before, &self.after].map(|json| cell_text(&Value::from_json(json), kind));
        let what = match (self.kind, &self.field) {
            (ChangeKind::FieldChanged, Some(field)) => format!("{field}: {before} -> {after}"),
            (kind @ ChangeKind::FindingOpened, Some(rule)) => format!("{kind}: {rule} ({after})"),
            (kind @ ChangeKind::FindingClosed, Some(rule)) => format!("{kind}: {rule} ({before})"),
            (
                kind @ (ChangeKind::GpuAdded
                | ChangeKind::TokenCreated
                | ChangeKind::PolicySet
                | ChangeKind::SilenceAdded),
                _,
            ) if !self.after.is_null() => {
                format!("{kind}: {after}")
            }
            (
                kind @ (ChangeKind::GpuRemoved
                | ChangeKind::TokenRevoked
                | ChangeKind::NodeDeleted
                | ChangeKind::SilenceEnded),
                _,
            ) => {
                format!("{kind}: {before}")
            }
            (kind @ ChangeKind::GpuReplaced, _) if self.serial.is_some() && self.serial_before.is_some() => {
                format!("{kind}: serial {} -> {}", Value::from(&self.serial_before), Value::from(&self.serial))
            }
            (
                kind @ (ChangeKind::GpuMoved
                | ChangeKind::GpuReplaced
                | ChangeKind::NodeAdopted
                | ChangeKind::NodeRenamed
                | ChangeKind::Other(_)),
                _,
            ) if before != after => {
                format!("{kind}: {before} -> {after}")
            }
            (kind, _) => kind.to_string(),
        };
        self.actor.as_ref().map_or_else(|| what.clone(), |actor| format!("{what} (by {actor})"))
    }

    pub fn new(time: Timestamp, kind: ChangeKind, node: Option<Text>) -> Self {
        let null = serde_json::Value::Null;
        Self {
            time,
            kind,
            node,
            uuid: None,
            pci: None,
            field: None,
            before: null.clone(),
            after: null,
            actor: None,
            serial: None,
            serial_before: None,
        }
    }
}

impl ChangeKind {
    /// Reads names with commas between them, in any letter case.
    pub fn parse_list(names: &str) -> Result<Vec<Self>, String> {
        let names = names.split(',').map(str::trim).filter(|name| !name.is_empty());
        let mut kinds = names.map(|name| name.to_ascii_lowercase().parse()).collect::<Result<Vec<_>, _>>()?;
        kinds.sort_unstable();
        kinds.dedup();
        Ok(kinds)
    }
}
