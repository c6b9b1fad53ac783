//! The changes between two states of one node.

use std::sync::{Arc, LazyLock};

use gpucensus_model::{
    Change, ChangeKind, Field, Gpu, GpuState, Node, NodeStatus, Row, Text, catalogue::Scope, fields, memory::nominal_gb,
};
use jiff::Timestamp;
use serde_json::{Value as Json, json};

use super::pairing::{Origin, pair};
use crate::records::Unread;

static TRACKED: LazyLock<Vec<Field>> = LazyLock::new(|| Field::all().filter(Field::is_tracked).collect());

/// Appends to `changes`. A value that becomes unknown is no change, but goes into `unread`; one that becomes known is a
/// change only if `unread` has another for it.
pub fn compare(
    before: Option<&Node>,
    after: &Node,
    unread: &mut Vec<Unread>,
    time: Timestamp,
    changes: &mut Vec<Change>,
) {
    let mut comparison = Comparison { node: after, unread, time, changes };
    match before {
        Some(before) => comparison.nodes(before, after),
        None => {
            comparison.note(ChangeKind::NodeJoined, None, Json::Null, Json::Null);
            // Over a longer time, it can have left again.
            if matches!(after.status, NodeStatus::Offline | NodeStatus::Retired) {
                comparison.nodes(&Node { status: NodeStatus::Online, ..after.clone() }, after);
            }
        }
    }
}

struct Comparison<'a> {
    node: &'a Node,
    unread: &'a mut Vec<Unread>,
    time: Timestamp,
    changes: &'a mut Vec<Change>,
}

impl Comparison<'_> {
    fn nodes(&mut self, before: &Node, after: &Node) {
        let kind = match (before.status, after.status) {
            (old, new) if old == new => None,
            (_, NodeStatus::Offline) => Some(ChangeKind::NodeOffline),
            (_, NodeStatus::Retired) => Some(ChangeKind::NodeRetired),
            (NodeStatus::Imported, _) => None,
            (_, NodeStatus::Online) => Some(ChangeKind::NodeOnline),
            (_, NodeStatus::Imported) => Some(ChangeKind::NodeJoined),
            (_, NodeStatus::Other(_)) => None,
        };
        if let Some(kind) = kind {
            self.note(kind, None, json!(before.status.to_string()), json!(after.status.to_string()));
        }
        let same_system = Arc::ptr_eq(&before.system, &after.system);
        for field in TRACKED.iter().filter(|it| !(it.scope().is_of_gpu() || same_system && it.scope() == Scope::System))
        {
            self.field(field, before.row(), after.row());
        }
        if before.labels != after.labels {
            for label in Field::labels_of([&*before.labels, &*after.labels]) {
                self.field(&label, before.row(), after.row());
            }
        }
        if before.gpus != after.gpus {
            self.gpus(before, after);
            self.unread.retain(|it| it.gpu.is_empty() || after.gpus.iter().any(|gpu| key(Some(gpu)) == it.gpu));
        }
    }

    fn gpus(&mut self, before: &Node, after: &Node) {
        let pairing = pair(&before.gpus, &after.gpus);
        for (gpu, origin) in after.gpus.iter().zip(pairing.origins) {
            match origin {
                Origin::New => self.note(ChangeKind::GpuAdded, Some(gpu), Json::Null, json!(gpu.spec.model)),
                Origin::Replaces(old) => {
                    self.note(ChangeKind::GpuReplaced, Some(gpu), json!(before.gpus[old].uuid), json!(gpu.uuid));
                    self.last_noted().serial_before.clone_from(&before.gpus[old].serial);
                }
                Origin::Same(old) if before.gpus[old] == *gpu => {}
                Origin::Same(old) => {
                    let old = &before.gpus[old];
                    for field in TRACKED.iter().filter(|it| it.scope().is_of_gpu() && !read_differently(it, old, gpu)) {
                        self.field(field, Row { node: before, gpu: Some(old) }, Row { node: after, gpu: Some(gpu) });
                    }
                }
            }
        }
        for gpu in pairing.gone.into_iter().map(|position| &before.gpus[position]) {
            self.note(ChangeKind::GpuRemoved, Some(gpu), json!(gpu.spec.model), Json::Null);
        }
    }

    fn field(&mut self, field: &Field, before: Row<'_>, after: Row<'_>) {
        let (old, new) = (field.value(before), field.value(after));
        if old == new {
            return;
        }
        let (mut old, new, name) = (json!(old), json!(new), Text::from(field.name()));
        // An absent label is known to be absent.
        if field.scope() != Scope::Labels && (old.is_null() || new.is_null()) {
            let gpu = key(after.gpu);
            if new.is_null() {
                self.unread.retain(|it| it.gpu != gpu || it.field != name);
                self.unread.push(Unread { gpu, field: name, value: old });
                return;
            }
            match self.unread.extract_if(.., |it| it.gpu == gpu && it.field == name).next() {
                Some(last_known) if last_known.value != new => old = last_known.value,
                _ => return,
            }
        }
        let went_missing = field.scope() == Scope::State && after.gpu.is_some_and(|it| it.state == GpuState::Missing);
        self.note(if went_missing { ChangeKind::GpuMissing } else { ChangeKind::FieldChanged }, after.gpu, old, new);
        self.last_noted().field = Some(name);
    }

    fn last_noted(&mut self) -> &mut Change {
        self.changes.last_mut().expect("a change was just noted")
    }

    fn note(&mut self, kind: ChangeKind, gpu: Option<&Gpu>, before: Json, after: Json) {
        let (uuid, pci) = (gpu.and_then(|gpu| gpu.uuid), gpu.and_then(|gpu| gpu.pci));
        self.changes.push(Change {
            uuid,
            pci,
            serial: gpu.and_then(|gpu| gpu.serial.clone()),
            before,
            after,
            ..Change::new(self.time, kind, Some(self.node.name.clone()))
        });
    }
}

fn key(gpu: Option<&Gpu>) -> Text {
    match gpu {
        None => Text::default(),
        Some(Gpu { uuid: Some(uuid), .. }) => uuid.to_string().into(),
        Some(Gpu { pci: Some(pci), .. }) => pci.to_string().into(),
        Some(gpu) => format!("#{}", gpu.index.unwrap_or_default()).into(),
    }
}

/// Whether another source gave the field this time, so that a difference says nothing about the card.
fn read_differently(field: &Field, old: &Gpu, new: &Gpu) -> bool {
    if *field == fields::MEMORY {
        // NVML's total or CUDA's.
        return old.spec.memory_total.is_some() != new.spec.memory_total.is_some()
            && old.spec.memory().map(nominal_gb) == new.spec.memory().map(nominal_gb);
    }
    // The driver's name or the PCI table's.
    *field == fields::MODEL && [old, new].iter().any(|gpu| gpu.uuid.is_none() && !gpu.state.works())
}
