//! The writer's copy of the present inventory. Between commits it equals the database; after a failed one it is thrown
//! away and loaded again.

use std::{mem, sync::Arc, time::Instant};

use foldhash::{HashMap, HashSet};
use gpucensus_model::{GpuUuid, Node, NodeStatus, Text};
use jiff::Timestamp;

use super::holders::Holders;
use crate::{
    clock::is_in_the_future,
    records::{NodeId, Position, Registration, TokenRecord, Version},
    registers::Registers,
    store::{Delta, Head, SharedValues, Subjects},
};

#[derive(Default)]
pub struct Entry {
    pub registration: Registration,
    /// `None` until its first report.
    pub version: Option<Version>,
    /// When it last changed or was loaded from the archive.
    pub touched: Option<Instant>,
}

impl Entry {
    pub fn is_retired(&self) -> bool {
        self.node().is_some_and(|node| node.status == NodeStatus::Retired)
    }

    pub fn node(&self) -> Option<&Node> {
        self.version.as_ref().map(|version| &*version.node)
    }
}

/// What has changed since the last publication.
#[derive(Default)]
pub struct Unpublished {
    pub nodes: HashSet<NodeId>,
    /// Of nodes that were renamed, archived or deleted.
    pub old_names: Vec<Text>,
    /// Nodes have other names, or cards other labels, which shows in the past too.
    pub has_changed_the_past: bool,
    pub tokens: HashSet<Text>,
}

#[derive(Default)]
pub struct State {
    pub head: Head,
    /// The position of the newest version of any node.
    pub newest_version: Position,
    /// The database may hold nodes that are not here.
    pub has_archive: bool,
    pub registers: Registers,
    retired: usize,
    pub shared: SharedValues,
    pub unpublished: Unpublished,
    entries: HashMap<NodeId, Box<Entry>>,
    names: HashMap<Text, NodeId>,
    holders: Holders,
    tokens: HashMap<Text, Arc<TokenRecord>>,
}

impl State {
    /// The nodes that `delta` changes without describing them whole, and that are not here: archived ones.
    pub fn lacks(&self, delta: &Delta) -> Vec<NodeId> {
        let registered = delta.registrations.iter().filter(|(_, it)| it.archived.is_none()).map(|it| it.0);
        let registered: HashSet<_> = registered.collect();
        let is_whole =
            |(id, version): &&(NodeId, Version)| version.gpus_at > self.head.position && registered.contains(id);
        let whole: HashSet<_> = delta.versions.iter().filter(is_whole).map(|it| it.0).collect();
        let changed = registered.iter().copied().chain(delta.versions.iter().map(|it| it.0));
        changed.filter(|id| !whole.contains(id) && !self.entries.contains_key(id)).collect()
    }

    /// Leaves in `subjects` what no node here answers to, so that an archived one may.
    pub fn keep_unknown(&self, subjects: &mut Subjects) {
        subjects.names.retain(|name| !self.names.contains_key(name));
        subjects.cards.retain(|&uuid| self.holders.of(uuid).next().is_none());
    }

    /// Takes in what the database has after `self.head`, up to `head`.
    pub fn absorb(&mut self, delta: Delta, head: Head, now: Timestamp) {
        let archived: Vec<_> = delta.registrations.iter().filter(|it| it.1.archived.is_some()).map(|it| it.0).collect();
        self.take_in(delta, self.head.position, now);
        archived.into_iter().for_each(|id| self.remove(id));
        self.head = head;
    }

    /// `delta` lacks the GPUs that were written up to `known_until`.
    pub fn take_in(&mut self, delta: Delta, known_until: Position, now: Timestamp) {
        delta.tokens.into_iter().for_each(|token| self.set_token(token));
        let assets = Arc::clone(&self.registers.assets);
        delta.registers.iter().for_each(|(name, json)| self.registers.absorb(name, json.as_deref()));
        if !Arc::ptr_eq(&assets, &self.registers.assets) {
            self.label_cards();
        }
        delta.registrations.into_iter().for_each(|(id, registration)| self.set_registration(id, registration));
        for (id, mut version) in delta.versions {
            // An older collector may go on writing for a node that was deleted.
            let Some(entry) = self.entries.get(&id) else { continue };
            let node = Arc::make_mut(&mut version.node);
            node.name.clone_from(&entry.registration.name);
            self.shared.share(node);
            if let Some(known) = entry.node().filter(|_| version.gpus_at <= known_until) {
                node.gpus = Arc::clone(&known.gpus);
            }
            self.shared.share_labels(&mut version.reported_labels);
            self.set_version(id, version);
        }
        for (id, last_seen) in delta.heartbeats {
            self.set_last_seen(id, last_seen, now);
        }
    }

    /// Forgets a node that is archived or deleted.
    pub fn remove(&mut self, id: NodeId) {
        let Some(entry) = self.entries.remove(&id) else { return };
        self.retired -= usize::from(entry.is_retired());
        self.has_archive |= entry.registration.archived.is_some();
        for uuid in entry.node().iter().flat_map(|node| node.gpus.iter()).filter_map(|gpu| gpu.uuid) {
            self.holders.remove(uuid, id);
        }
        if self.names.get(&entry.registration.name) == Some(&id) {
            self.names.remove(&entry.registration.name);
            self.unpublished.old_names.push(entry.registration.name);
        }
        self.unpublished.nodes.insert(id);
    }

    pub fn get(&self, id: NodeId) -> Option<&Entry> {
        self.entries.get(&id).map(AsRef::as_ref)
    }

    /// Those that are not retired.
    pub fn live_nodes(&self) -> usize {
        self.entries.len() - self.retired
    }

    pub fn entries(&self) -> impl Iterator<Item = (NodeId, &Entry)> {
        self.entries.iter().map(|(id, entry)| (*id, entry.as_ref()))
    }

    pub fn named(&self, name: &str) -> Option<(NodeId, &Entry)> {
        let id = *self.names.get(name)?;
        Some((id, self.get(id)?))
    }

    /// The nodes that list this card.
    pub fn holders(&self, uuid: GpuUuid) -> impl Iterator<Item = (NodeId, &Node)> {
        self.holders.of(uuid).filter_map(|id| Some((id, self.get(id)?.node()?)))
    }

    pub fn tokens(&self) -> &HashMap<Text, Arc<TokenRecord>> {
        &self.tokens
    }

    pub fn set_token(&mut self, token: TokenRecord) {
        self.unpublished.tokens.insert(token.name.clone());
        self.tokens.insert(token.name.clone(), Arc::new(token));
    }

    pub fn set_registration(&mut self, id: NodeId, registration: Registration) {
        let entry = self.entries.entry(id).or_default();
        let old = mem::replace(&mut entry.registration, registration);
        let name = &entry.registration.name;
        if old.name != *name {
            // Another node in the same delta may have taken the old name already.
            if self.names.get(&old.name) == Some(&id) {
                self.names.remove(&old.name);
            }
            self.names.insert(name.clone(), id);
            if let Some(version) = &mut entry.version {
                Arc::make_mut(&mut version.node).name.clone_from(name);
                self.unpublished.old_names.push(old.name);
                self.unpublished.has_changed_the_past = true;
            }
        }
        self.unpublished.nodes.insert(id);
    }

    /// Call when cards' labels have changed.
    pub fn label_cards(&mut self) {
        self.unpublished.has_changed_the_past = true;
        for (id, entry) in &mut self.entries {
            if entry.version.as_mut().is_some_and(|version| self.registers.label_cards(&mut version.node)) {
                self.unpublished.nodes.insert(*id);
            }
        }
    }

    pub fn set_version(&mut self, id: NodeId, mut version: Version) {
        self.registers.label_cards(&mut version.node);
        let entry = self.entries.entry(id).or_default();
        let old = entry.node().map(|node| Arc::clone(&node.gpus)).unwrap_or_default();
        if !Arc::ptr_eq(&old, &version.node.gpus) {
            for uuid in old.iter().filter_map(|gpu| gpu.uuid) {
                self.holders.remove(uuid, id);
            }
            version.node.gpus.iter().filter_map(|gpu| gpu.uuid).for_each(|uuid| self.holders.insert(uuid, id));
        }
        self.retired -= usize::from(entry.is_retired());
        self.newest_version = self.newest_version.max(version.at);
        (entry.version, entry.touched) = (Some(version), Some(Instant::now()));
        self.retired += usize::from(entry.is_retired());
        self.unpublished.nodes.insert(id);
    }

    /// Moves it back only from where a wrong clock put it. Returns whether it moved.
    pub fn set_last_seen(&self, id: NodeId, last_seen: Timestamp, now: Timestamp) -> bool {
        let is_outdated = |old: Option<Timestamp>| old.is_none_or(|old| old < last_seen || is_in_the_future(old, now));
        let node = self.get(id).and_then(Entry::node).filter(|node| is_outdated(node.last_seen.get()));
        node.inspect(|node| node.last_seen.set(last_seen)).is_some()
    }
}
