//! Cards across nodes: one that moved is counted once, and a UUID that is live in two places is flagged in both.

use std::sync::Arc;

use gpucensus_model::{Gpu, GpuState, GpuUuid, Node, NodeStatus};

use super::Draft;
use crate::records::{NodeId, Version};

/// The driver read this card's UUID at the last look.
fn is_answering(gpu: &Gpu) -> bool {
    gpu.state.works() || gpu.state == GpuState::Unusable
}

fn has(gpus: &[Gpu], uuid: GpuUuid, test: impl Fn(&Gpu) -> bool) -> bool {
    gpus.iter().any(|gpu| gpu.uuid == Some(uuid) && test(gpu))
}

impl Draft<'_> {
    /// Puts a node with new GPUs, and settles what they mean for other nodes.
    pub(super) fn put_gpus(&mut self, id: NodeId, mut node: Node, version: Version, mut gpus: Vec<Gpu>) -> bool {
        let known = Arc::clone(&version.node.gpus);
        // Shared specs compare by their address.
        self.state.shared.share_specs(&mut gpus);
        // The usual case, such as a driver upgrade, concerns no other node.
        if *known == *gpus && !gpus.iter().any(|gpu| gpu.duplicate) {
            node.gpus = known;
            return self.put_node(id, node, version);
        }
        // Two dumps may well be of one machine, under two names.
        let can_vouch = |other: &Node| {
            other.status != NodeStatus::Retired && [other.status, node.status] != [NodeStatus::Imported; 2]
        };
        gpus.retain_mut(|gpu| {
            let Some(uuid) = gpu.uuid else { return true };
            if is_answering(gpu) {
                if !has(&known, uuid, |old| old.state.works()) {
                    self.take_from_others(gpu, uuid, id, node.status);
                }
            } else if self.others(uuid, id).any(|(_, other)| can_vouch(other) && has(&other.gpus, uuid, is_answering)) {
                // The card is elsewhere now. If something is still in its slot, it is not that card.
                (gpu.uuid, gpu.serial) = (None, None);
                return gpu.state != GpuState::Missing;
            }
            true
        });
        self.flag_duplicates(id, &mut gpus);
        node.gpus = gpus.into();
        let flagged = duplicates(known.iter().chain(node.gpus.iter()));
        let changed = self.put_node(id, node, version);
        flagged.into_iter().for_each(|uuid| self.refresh_flags(uuid));
        changed
    }

    /// A node fell silent, so those of its cards that were seen elsewhere since have moved there.
    pub(super) fn yield_duplicates(&mut self, id: NodeId) {
        let Some(node) = self.version(id).map(|version| Arc::clone(&version.node)) else { return };
        for uuid in duplicates(node.gpus.iter()) {
            let is_newer = |other: &Node| {
                other.last_seen.get() > node.last_seen.get()
                    && matches!(other.status, NodeStatus::Online | NodeStatus::Offline)
            };
            if self.others(uuid, id).any(|(_, other)| is_newer(other) && has(&other.gpus, uuid, is_answering)) {
                self.remove_card(id, uuid);
            }
            self.refresh_flags(uuid);
        }
    }

    /// The node that lists most of these cards, if they are at least half of its own.
    pub(super) fn node_with_cards(&self, uuids: &[GpuUuid], eligible: impl Fn(NodeId) -> bool) -> Option<NodeId> {
        let holders = uuids.iter().flat_map(|&uuid| self.state.holders(uuid)).filter(|&(id, _)| eligible(id));
        let overlaps = holders.map(|(id, node)| {
            let own = node.gpus.iter().filter_map(|gpu| gpu.uuid);
            (own.clone().filter(|uuid| uuids.contains(uuid)).count(), own.count(), id)
        });
        overlaps.filter(|(shared, own, _)| 2 * shared >= *own).max().map(|(.., id)| id)
    }

    fn others(&self, uuid: GpuUuid, id: NodeId) -> impl Iterator<Item = (NodeId, &Node)> {
        self.state.holders(uuid).filter(move |(holder, _)| *holder != id)
    }

    /// An agent's word beats an old one or a dump's. A dump may be old itself, so it takes only cards known to be gone.
    fn take_from_others(&mut self, gpu: &Gpu, uuid: GpuUuid, id: NodeId, status: NodeStatus) {
        let keeps_it = |other: &Node| {
            has(&other.gpus, uuid, |theirs| theirs.state.works() || theirs.state == gpu.state)
                && match status {
                    NodeStatus::Imported => other.status != NodeStatus::Retired,
                    _ => other.status == NodeStatus::Online,
                }
        };
        let losers: Vec<_> = self.others(uuid, id).filter(|(_, other)| !keeps_it(other)).map(|it| it.0).collect();
        losers.into_iter().for_each(|loser| self.remove_card(loser, uuid));
    }

    fn remove_card(&mut self, id: NodeId, uuid: GpuUuid) {
        self.edit_node(id, |node, version| {
            node.gpus = node.gpus.iter().filter(|gpu| gpu.uuid != Some(uuid)).cloned().collect();
            // If its agent still sees the card, it must say so again. A dump imported again says nothing new.
            if node.status != NodeStatus::Imported {
                version.report.digest = 0;
            }
        });
    }

    /// Returns whether any flag changed.
    fn flag_duplicates(&self, id: NodeId, gpus: &mut [Gpu]) -> bool {
        let (present, mut changed) = (|gpu: &Gpu| gpu.state != GpuState::Missing, false);
        for position in 0..gpus.len() {
            let repeated = |uuid| {
                gpus.iter().filter(|gpu| gpu.uuid == Some(uuid) && present(gpu)).count() > 1
                    || self
                        .others(uuid, id)
                        .any(|(_, it)| it.status != NodeStatus::Retired && has(&it.gpus, uuid, present))
            };
            let duplicate = present(&gpus[position]) && gpus[position].uuid.is_some_and(repeated);
            changed |= std::mem::replace(&mut gpus[position].duplicate, duplicate) != duplicate;
        }
        changed
    }

    fn refresh_flags(&mut self, uuid: GpuUuid) {
        let holders: Vec<_> = self.state.holders(uuid).map(|(id, node)| (id, node.gpus.to_vec())).collect();
        for (id, mut gpus) in holders {
            if self.flag_duplicates(id, &mut gpus) {
                self.edit_node(id, |node, _| node.gpus = gpus.into());
            }
        }
    }
}

fn duplicates<'a>(gpus: impl Iterator<Item = &'a Gpu>) -> Vec<GpuUuid> {
    gpus.filter(|gpu| gpu.duplicate).filter_map(|gpu| gpu.uuid).collect()
}
