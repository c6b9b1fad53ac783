//! Changes, between the model and the wire.

use gpucensus_model::{Change, ChangeKind};
use jiff::Timestamp;
use serde_json::Value as Json;

use crate::v1;

impl From<Change> for v1::Change {
    fn from(change: Change) -> Self {
        let json = |value: Json| (!value.is_null()).then(|| value.to_string());
        Self {
            time: change.time.as_microsecond(),
            kind: change.kind.to_string(),
            node: change.node.map(Into::into),
            uuid: change.uuid.map(|uuid| uuid.to_string()),
            pci: change.pci.map(|pci| pci.to_string()),
            field: change.field.map(Into::into),
            before: json(change.before),
            after: json(change.after),
            actor: change.actor.map(Into::into),
            serial: change.serial.map(Into::into),
            serial_before: change.serial_before.map(Into::into),
        }
    }
}

/// What cannot be read becomes unknown, so that a newer collector's history still shows.
impl From<v1::Change> for Change {
    fn from(change: v1::Change) -> Self {
        let json = |text: Option<String>| text.and_then(|text| text.parse().ok()).unwrap_or_default();
        Self {
            time: Timestamp::from_microsecond(change.time).unwrap_or_default(),
            kind: ChangeKind::from_stored(&change.kind),
            node: change.node.map(Into::into),
            uuid: change.uuid.and_then(|uuid| uuid.parse().ok()),
            pci: change.pci.and_then(|pci| pci.parse().ok()),
            field: change.field.map(Into::into),
            before: json(change.before),
            after: json(change.after),
            actor: change.actor.map(Into::into),
            serial: change.serial.map(Into::into),
            serial_before: change.serial_before.map(Into::into),
        }
    }
}
