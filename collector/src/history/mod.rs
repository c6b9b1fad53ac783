//! What changed between two states of a node or of the fleet. The ledger records history with this, and `diff`
//! answers with it, so the two agree.

mod compare;
pub mod pairing;
pub mod relevance;

use foldhash::HashMap;
use gpucensus_model::{Change, ChangeKind, GpuState, GpuUuid, NodeStatus, Text};
use jiff::Timestamp;

pub use compare::compare;

use crate::{records::Unread, snapshot::Snapshot};

/// The net changes from `before` to `after`, each dated `time`. `unread` is what `before`'s nodes had.
pub fn diff(before: &Snapshot, unread: &HashMap<Text, Vec<Unread>>, after: &Snapshot, time: Timestamp) -> Vec<Change> {
    let mut changes = Vec::new();
    for node in after.nodes() {
        let mut unread = unread.get(&node.name).cloned().unwrap_or_default();
        compare(before.node(&node.name).map(AsRef::as_ref), node, &mut unread, time, &mut changes);
    }
    let mut places: HashMap<GpuUuid, Vec<&Text>> = changes
        .iter()
        .filter(|it| it.kind == ChangeKind::GpuRemoved)
        .filter_map(|it| Some((it.uuid?, vec![])))
        .collect();
    for row in after.nodes().iter().filter(|node| node.status != NodeStatus::Retired).flat_map(|node| node.rows()) {
        let present = row.gpu.filter(|gpu| gpu.state != GpuState::Missing).and_then(|gpu| gpu.uuid);
        if let Some(nodes) = present.and_then(|uuid| places.get_mut(&uuid)) {
            nodes.push(&row.node.name);
        }
    }
    fold_moves(&mut changes, |uuid, left| places.get(&uuid)?.iter().find(|node| **node != left).copied().cloned());
    changes
}

/// Makes one move of a card's leaving one node and its arriving at another. `place` gives the node, other than the
/// one that it left, on which a card is now.
pub fn fold_moves(changes: &mut Vec<Change>, place: impl Fn(GpuUuid, &Text) -> Option<Text>) {
    let mut moved = HashMap::default();
    for change in changes.iter_mut().filter(|change| change.kind == ChangeKind::GpuRemoved) {
        let Some((uuid, from)) = change.uuid.zip(change.node.clone()) else { continue };
        let Some(to) = place(uuid, &from) else { continue };
        *change = Change {
            uuid: Some(uuid),
            serial: change.serial.take(),
            before: from.as_str().into(),
            after: to.as_str().into(),
            ..Change::new(change.time, ChangeKind::GpuMoved, Some(to.clone()))
        };
        moved.insert(uuid, to);
    }
    if !moved.is_empty() {
        changes.retain(|it| {
            it.kind != ChangeKind::GpuAdded || it.uuid.and_then(|uuid| moved.get(&uuid)) != it.node.as_ref()
        });
    }
}
