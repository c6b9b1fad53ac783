//! Keeping the policy, and recording that findings open and close.

use std::sync::Arc;

use gpucensus_model::{ChangeKind, Node, Text, counted};
use gpucensus_proto::token::Sha256;

use super::Draft;
use crate::registers::{Life, Lives, ONLY, Silence, StoredPolicy};

/// What one collector has made of a node's lives.
pub struct LivesEdit {
    pub name: Text,
    /// The node as it was audited; `None` if the inventory lacked it.
    pub node: Option<Arc<Node>>,
    pub before: Lives,
    pub after: Lives,
}

impl Draft<'_> {
    /// `text` has been checked. Returns whether it differs from the stored one.
    pub fn set_policy(&mut self, text: Option<Arc<str>>) -> bool {
        if self.state.registers.policy.get(ONLY).map(|stored| &stored.text) == text.as_ref() {
            return false;
        }
        match &text {
            Some(text) => {
                let (lines, digest) = (counted(text.lines().count(), "line"), Sha256::of(text.as_bytes()).to_string());
                self.note(ChangeKind::PolicySet, None).after = format!("{lines}, SHA-256 {digest:.12}").into();
            }
            None => drop(self.note(ChangeKind::PolicyCleared, None)),
        }
        let (author, time) = (self.actor.clone().unwrap_or_default(), self.now);
        self.put_entry(ONLY, text.map(|text| StoredPolicy { text, author, time }))
    }

    /// Makes those of `edits` that still rest on the present. Every collector works out the same edit, and only the
    /// first finds its `before`, so that each opening and closing is recorded once.
    pub fn edit_lives(&mut self, policy: Option<&StoredPolicy>, edits: Vec<LivesEdit>) {
        if self.state.registers.policy.get(ONLY) != policy {
            return;
        }
        for LivesEdit { name, node, before, after } in edits {
            let present = self.state.named(&name).and_then(|(_, entry)| entry.version.as_ref());
            let is_same_node = present.map(|version| Arc::as_ptr(&version.node)) == node.as_ref().map(Arc::as_ptr);
            if is_same_node && self.state.registers.lives.get(&name).cloned().unwrap_or_default() == before {
                self.note_lives(ChangeKind::FindingClosed, &name, &before, &after);
                self.note_lives(ChangeKind::FindingOpened, &name, &after, &before);
                self.put_entry(&name, Some(after).filter(|lives| !lives.0.is_empty()));
            }
        }
    }

    /// Notes each life that is open in `lives` and not in `others`.
    fn note_lives(&mut self, kind: ChangeKind, node: &Text, lives: &Lives, others: &Lives) {
        for life in lives.0.iter().filter(|life| !life.is_closed()) {
            let is_it = |other: &Life| !other.is_closed() && other.rule == life.rule && other.card == life.card;
            if others.0.iter().any(is_it) {
                continue;
            }
            let is_known = self.state.named(node).is_some();
            let change = self.note_of_card(kind, node, life.card.as_deref());
            change.field = Some(life.rule.clone());
            // A row names its node by an id, which a node that the policy only expects does not have.
            let value = if is_known { life.severity.to_string() } else { format!("{}, {node}", life.severity) };
            *(if kind == ChangeKind::FindingOpened { &mut change.after } else { &mut change.before }) = value.into();
        }
    }

    /// A node keeps its findings and its silences under its new name.
    pub(super) fn carry_findings(&mut self, old: &Text, new: &Text) {
        if let Some(lives) = self.state.registers.lives.get(old).cloned() {
            self.put_entry::<Lives>(old, None);
            self.put_entry(new, Some(lives));
        }
        if self.state.named(old).and_then(|(_, entry)| entry.node()).is_none() {
            return;
        }
        for (key, silence) in Arc::clone(&self.state.registers.silences).iter().filter(|(_, it)| it.nodes.contains(old))
        {
            let nodes = silence.nodes.iter().map(|name| if name == old { new } else { name }).cloned().collect();
            self.put_entry(key, Some(Silence { nodes, ..silence.clone() }));
        }
    }
}
