//! What operators do to nodes.

use gpucensus_model::{ChangeKind, GpuState, Labels, NodeStatus, Text, hostlist, limits};

use super::Draft;
use crate::{Error, clock::from_micros, records::NodeId, registers::Lives};

#[derive(Debug, Clone)]
pub enum NodeEdit {
    Label {
        set: Labels,
        remove: Vec<Text>,
    },
    /// Drops the cards that are missing.
    Accept,
    Retire,
    /// Revokes the secret.
    Reset,
}

/// What some nodes hold.
#[derive(Debug, Default)]
pub struct Holdings {
    pub nodes: usize,
    pub online: usize,
    pub gpus: usize,
}

impl NodeEdit {
    fn labels_after(&self, labels: &Labels) -> Labels {
        let mut labels = labels.clone();
        if let Self::Label { set, remove } = self {
            labels.retain(|key, _| !remove.contains(key));
            labels.extend(set.clone());
        }
        labels
    }
}

impl Draft<'_> {
    /// Edits all of the nodes or none. Returns how many changed.
    pub fn edit_nodes(&mut self, names: &[Text], edit: &NodeEdit) -> Result<usize, Error> {
        self.check_known(names)?;
        let mut nodes = Vec::new();
        for (id, entry) in names.iter().filter_map(|name| self.state.named(name)) {
            limits::check_labels(&edit.labels_after(&entry.registration.operator_labels))?;
            nodes.push(id);
        }
        Ok(nodes.into_iter().zip(names).filter(|(id, name)| self.edit_one(*id, name, edit)).count())
    }

    pub(super) fn check_known(&self, names: &[Text]) -> Result<(), Error> {
        let unknown: Vec<_> = names.iter().filter(|name| self.state.named(name).is_none()).collect();
        if unknown.is_empty() {
            return Ok(());
        }
        let unknown = hostlist::fold(unknown);
        Err(Error::NotFound(format!(
            "nothing was changed, because there is no node {unknown:.300}: `gpucensus nodes` lists the names"
        )))
    }

    /// The node keeps its history, its labels and its secret.
    pub fn rename_node(&mut self, old: &Text, new: Text) -> Result<(), Error> {
        limits::check_node_name(&new)?;
        self.check_known(std::slice::from_ref(old))?;
        if self.state.named(&new).is_some() {
            return Err(Error::Conflict(format!(
                "a node is named {new} already, though it may be retired: rename or delete it first"
            )));
        }
        if let Some((id, _)) = self.state.named(old) {
            self.rename(id, old, new);
        }
        Ok(())
    }

    fn rename(&mut self, id: NodeId, old: &Text, new: Text) {
        // Changes find their node by its name, so those under the old one go first.
        self.write_changes();
        self.writes.rename(old, &new);
        let change = self.note(ChangeKind::NodeRenamed, Some(new.clone()));
        (change.before, change.after) = (old.as_str().into(), new.as_str().into());
        self.edit_registration(id, |registration| registration.name = new);
    }

    /// Frees the name of a machine that is gone. It stays in history, retired, as `gpu1.until-TIME`.
    pub(super) fn vacate_name(&mut self, id: NodeId) {
        let Some(old) = self.state.get(id).map(|entry| entry.registration.name.clone()) else { return };
        self.retire(id);
        self.edit_registration(id, |it| (it.secret, it.contested) = (None, None));
        // To the microsecond, so that no other node can have the name.
        let until = from_micros(self.next_position()).strftime("%Y%m%dT%H%M%S%.6f");
        self.rename(id, &old, format!("{old:.200}.until-{until}").into());
    }

    /// Says what the nodes hold, and unless it is a dry run, removes them with all their history.
    pub fn delete_nodes(&mut self, names: &[Text], is_dry_run: bool) -> Result<Holdings, Error> {
        self.check_known(names)?;
        let mut holdings = Holdings::default();
        for name in names {
            let Some((id, entry)) = self.state.named(name) else { continue };
            holdings.nodes += 1;
            holdings.gpus += entry.node().map_or(0, |node| node.gpus.len());
            holdings.online += usize::from(entry.node().is_some_and(|node| node.status == NodeStatus::Online));
            if !is_dry_run {
                // Retiring settles the cards that other nodes list too.
                self.retire(id);
                self.write_changes();
                self.note(ChangeKind::NodeDeleted, None).before = name.as_str().into();
                self.put_entry::<Lives>(name, None);
                self.state.remove(id);
                self.presence.forget(id);
                self.writes.erasure.nodes.push(id);
                self.state.head.era += 1;
            }
        }
        Ok(holdings)
    }

    fn edit_one(&mut self, id: NodeId, name: &Text, edit: &NodeEdit) -> bool {
        match edit {
            NodeEdit::Label { .. } => {
                self.edit_registration(id, |it| it.operator_labels = edit.labels_after(&it.operator_labels))
            }
            NodeEdit::Accept => self.edit_node(id, |node, _| {
                node.gpus = node.gpus.iter().filter(|gpu| gpu.state != GpuState::Missing).cloned().collect();
            }),
            NodeEdit::Retire => self.retire(id),
            NodeEdit::Reset => {
                let changed = self.edit_registration(id, |it| (it.secret, it.contested) = (None, None));
                if changed {
                    self.note(ChangeKind::NodeReset, Some(name.clone()));
                }
                changed
            }
        }
    }
}
