//! Whether a change is about the nodes and cards that a filter chooses.

use std::sync::Arc;

use foldhash::HashMap;
use gpucensus_model::{Change, ChangeKind, Filter, Gpu, Node, Row, Text};

use crate::{snapshot::Snapshot, store::CardPlace};

/// Cards that have left a node, as they were last known there.
pub type Departed = HashMap<(Text, CardPlace), Option<Gpu>>;

/// The filter is judged on the change's node and card as they are in `snapshot`, and on a card that has left as it is
/// in `departed`.
pub fn concerns(filter: &Filter, snapshot: &Snapshot, departed: &Departed, change: &Change) -> bool {
    if filter.is_empty() {
        return true;
    }
    nodes(snapshot, change).any(|node| {
        let matches = |gpu: Option<&Gpu>| filter.judge(Row { node, gpu }) == Some(true);
        if cards(change).next().is_none() {
            return matches(None) || node.gpus.iter().any(|gpu| matches(Some(gpu)));
        }
        cards(change).any(|card| {
            let last_known = || departed.get(&(node.name.clone(), card))?.as_ref();
            match node.gpus.iter().find(|gpu| card.holds(gpu)).or_else(last_known) {
                Some(gpu) => matches(Some(gpu)),
                None => {
                    let uuid = if let CardPlace::Uuid(uuid) = card { Some(uuid) } else { None };
                    matches(Some(&Gpu { uuid, pci: change.pci, ..Gpu::default() }))
                }
            }
        })
    })
}

/// The keys of [`Departed`] that [`concerns`] would look for.
pub fn departed_cards<'a>(snapshot: &'a Snapshot, change: &'a Change) -> impl Iterator<Item = (Text, CardPlace)> + 'a {
    nodes(snapshot, change).flat_map(|node| {
        let has_left = |card: &CardPlace| !node.gpus.iter().any(|gpu| card.holds(gpu));
        cards(change).filter(has_left).map(|card| (node.name.clone(), card))
    })
}

fn nodes<'a>(snapshot: &'a Snapshot, change: &'a Change) -> impl Iterator<Item = &'a Arc<Node>> {
    node_names(change).filter_map(|name| snapshot.node(name))
}

/// A move concerns both nodes.
pub fn node_names(change: &Change) -> impl Iterator<Item = &str> {
    let left = change.before.as_str().filter(|_| change.kind == ChangeKind::GpuMoved);
    change.node.as_deref().into_iter().chain(left)
}

/// A replacement concerns both cards.
fn cards(change: &Change) -> impl Iterator<Item = CardPlace> + use<> {
    let replaced = change.before.as_str().filter(|_| change.kind == ChangeKind::GpuReplaced);
    let own = change.uuid.map(CardPlace::Uuid).or(change.pci.map(CardPlace::Slot));
    own.into_iter().chain(replaced.and_then(|uuid| uuid.parse().ok()).map(CardPlace::Uuid))
}
