//! One commit in the making. Its few primitives keep the state, the rows and the history in step; the operations, in
//! the other modules, are built on them.

use std::{mem, sync::Arc};

use foldhash::{HashMap, HashSet};
use gpucensus_model::{CardKey, Change, ChangeKind, GpuState, Node, NodeStatus, Problem, ProblemCode, Text};
use jiff::Timestamp;

use super::{Operation, Reply, Rules, presence::Presence, state::State};
use crate::{
    Error, history,
    records::{NodeId, Position, Registration, TokenRecord, Version},
    registers::Registered,
    store::{Head, Writes},
};

/// Retired ones do not count.
const MAX_NODES: usize = 250_000;

const CONFLICT: &str = "Two machines claim to be this node: they share its name, or a cloned image shares its secret. \
    Only one is being listened to. Give the other its own name (--node) and an empty state folder.";

pub struct Draft<'a> {
    pub(super) state: &'a mut State,
    pub(super) rules: &'a Rules,
    pub(super) presence: &'a Presence,
    pub(super) now: Timestamp,
    pub(super) writes: Writes,
    /// The token on whose behalf the running operation acts.
    pub(super) actor: Option<Text>,
    /// Of the running operation.
    changes: Vec<Change>,
    registrations: HashSet<NodeId>,
    tokens: HashSet<Text>,
    /// Entries of registers, as JSON by their stored names.
    entries: HashMap<String, Option<String>>,
    /// Nodes to forget once their rows are made.
    pub(super) leaving: Vec<NodeId>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(state: &'a mut State, rules: &'a Rules, presence: &'a Presence) -> Self {
        Self {
            state,
            rules,
            presence,
            now: rules.clock.now(),
            writes: Writes::default(),
            actor: None,
            changes: Vec::new(),
            registrations: HashSet::default(),
            tokens: HashSet::default(),
            entries: HashMap::default(),
            leaving: Vec::new(),
        }
    }

    pub(super) fn run(&mut self, operation: Operation) -> Reply {
        let reply = (operation.run)(self);
        self.write_changes();
        self.actor = None;
        reply
    }

    /// Puts this token's name on the changes that the operation makes.
    pub fn by(&mut self, actor: Text) -> &mut Self {
        self.actor = Some(actor);
        self
    }

    /// Ends one step of history: a card that left one node and reached another within it has moved.
    pub(super) fn write_changes(&mut self) {
        let mut changes = mem::take(&mut self.changes);
        history::fold_moves(&mut changes, |uuid, left| {
            let has_it =
                |node: &&Node| node.gpus.iter().any(|it| it.uuid == Some(uuid) && it.state != GpuState::Missing);
            let holders = self.state.holders(uuid).map(|it| it.1).filter(|node| node.status != NodeStatus::Retired);
            holders.filter(has_it).map(|node| node.name.clone()).find(|it| it != left)
        });
        for change in changes {
            let node = change.node.as_ref().and_then(|name| self.state.named(name)).map(|(id, _)| id);
            let at = self.next_position();
            self.writes.change(at, node, Change { actor: self.actor.clone(), ..change });
        }
    }

    /// The rows to commit; `None` if nothing changed after `head`.
    pub(super) fn finish(mut self, head: Head) -> Option<Writes> {
        if !(self.registrations.is_empty() && self.tokens.is_empty() && self.entries.is_empty()) {
            let at = self.next_position();
            for (id, entry) in self.registrations.iter().filter_map(|&id| Some((id, self.state.get(id)?))) {
                self.writes.registration(at, id, &entry.registration);
            }
            self.tokens.iter().for_each(|name| self.writes.token(at, &self.state.tokens()[name]));
            self.entries.drain().for_each(|(name, json)| self.writes.register(at, &name, json));
        }
        for id in self.leaving {
            // A later operation of this commit may have brought it back.
            if self.state.get(id).is_some_and(|entry| entry.registration.archived.is_some()) {
                self.state.remove(id);
                self.presence.forget(id);
            }
        }
        (self.state.head != head).then_some(self.writes)
    }

    /// Now, unless that is taken, or a collector with a faster clock is ahead.
    pub(super) fn next_position(&mut self) -> Position {
        let head = &mut self.state.head;
        head.position = (head.position + 1).max(self.now.as_microsecond());
        head.position
    }

    /// Records what no comparison of versions would show.
    pub(super) fn note(&mut self, kind: ChangeKind, node: Option<Text>) -> &mut Change {
        self.changes.push(Change::new(self.now, kind, node));
        self.changes.last_mut().expect("just pushed")
    }

    /// As [`Self::note`], about one card if there is one.
    pub(super) fn note_of_card(&mut self, kind: ChangeKind, node: &Text, card: Option<&CardKey>) -> &mut Change {
        let change = self.note(kind, Some(node.clone()));
        (change.uuid, change.pci) = card.map_or((None, None), |card| (card.uuid, card.pci));
        change
    }

    pub(super) fn put_token(&mut self, token: TokenRecord) {
        self.tokens.insert(token.name.clone());
        self.state.set_token(token);
    }

    /// `None` removes it. Returns whether that changed anything.
    pub(crate) fn put_entry<T: Registered>(&mut self, key: &str, value: Option<T>) -> bool {
        if T::register(&mut self.state.registers).get(key) == value.as_ref() {
            return false;
        }
        let json = value.as_ref().map(|value| serde_json::to_string(value).expect("stored types have text keys"));
        self.entries.insert(format!("{}/{key}", T::REGISTER), json);
        self.state.registers.set(key, value);
        true
    }

    pub(super) fn register(&mut self, registration: Registration) -> Result<NodeId, Error> {
        if self.state.live_nodes() >= MAX_NODES {
            return Err(Error::OverLimit(format!(
                "an inventory holds at most {MAX_NODES} nodes: retire those that are gone"
            )));
        }
        let id = NodeId(self.next_position());
        self.registrations.insert(id);
        self.state.set_registration(id, registration);
        Ok(id)
    }

    /// Returns whether `edit` changed anything.
    pub(super) fn edit_registration(&mut self, id: NodeId, edit: impl FnOnce(&mut Registration)) -> bool {
        let Some(old) = self.state.get(id).map(|entry| &entry.registration) else { return false };
        let mut new = old.clone();
        edit(&mut new);
        if new == *old {
            return false;
        }
        if new.name != old.name {
            self.carry_findings(&old.name.clone(), &new.name);
        }
        self.registrations.insert(id);
        self.state.set_registration(id, new);
        // Its labels and its conflict show in the node.
        self.edit_node(id, |_, _| {});
        true
    }

    pub fn present_versions(&self) -> Vec<Version> {
        self.state.entries().filter_map(|(_, entry)| entry.version.clone()).collect()
    }

    pub(super) fn version(&self, id: NodeId) -> Option<&Version> {
        self.state.get(id)?.version.as_ref()
    }

    /// Edits a node that has reported. Returns whether `edit` changed anything.
    pub(super) fn edit_node(&mut self, id: NodeId, edit: impl FnOnce(&mut Node, &mut Version)) -> bool {
        let Some(mut version) = self.version(id).cloned() else { return false };
        let mut node = Node::clone(&version.node);
        edit(&mut node, &mut version);
        self.put_node(id, node, version)
    }

    /// Makes `node` the newest version, with `version`'s other parts, unless nothing differs. The name, the labels in
    /// force and the conflict come from the registration.
    pub(super) fn put_node(&mut self, id: NodeId, mut node: Node, mut version: Version) -> bool {
        let Some(registration) = self.state.get(id).map(|entry| &entry.registration) else { return false };
        node.name.clone_from(&registration.name);
        node.labels = Arc::clone(&version.reported_labels);
        for (key, value) in registration.token_labels.iter().chain(&registration.operator_labels) {
            Arc::make_mut(&mut node.labels).insert(key.clone(), value.clone());
        }
        node.problems.retain(|problem| !problem.is(ProblemCode::IdentityConflict));
        node.problems.extend(registration.contested.map(|_| Problem::new(ProblemCode::IdentityConflict, CONFLICT)));
        self.state.shared.share(&mut node);
        self.state.shared.share_labels(&mut version.reported_labels);

        let old = self.state.get(id).and_then(|entry| entry.version.as_ref());
        let same_gpus = old.filter(|old| old.node.gpus == node.gpus);
        if let Some(old) = same_gpus {
            node.gpus = Arc::clone(&old.node.gpus);
            if *old.node == node && old.report == version.report && old.reported_labels == version.reported_labels {
                return false;
            }
        }
        let gpus_at = same_gpus.map(|old| old.gpus_at);
        history::compare(old.map(|old| &*old.node), &node, &mut version.unread, self.now, &mut self.changes);

        let known = old.map(|old| Arc::clone(&old.node.gpus)).unwrap_or_default();
        let at = self.next_position();
        if gpus_at.is_none() {
            self.writes.cards(at, id, &node.gpus, &known);
        }
        let version = Version { at, node: Arc::new(node), gpus_at: gpus_at.unwrap_or(at), ..version };
        self.writes.version(at, id, &version, &mut self.state.shared);
        self.state.set_version(id, version);
        if self.state.get(id).is_some_and(|entry| entry.registration.archived.is_some()) {
            self.edit_registration(id, |registration| registration.archived = None);
        }
        true
    }
}
