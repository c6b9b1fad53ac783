//! Which machine may speak as a node: enrolment, and the claim that each stream makes.

use gpucensus_model::{ChangeKind, GpuUuid, NodeStatus, Text};
use gpucensus_proto::token::Sha256;

use super::{Draft, state::Entry};
use crate::{
    Error,
    clock::has_passed,
    records::{NodeId, Registration, ReportMark, TokenRecord, TokenStatus},
};

#[derive(Debug, Clone, Default)]
pub struct Hardware {
    pub gpus: Vec<GpuUuid>,
    pub machine_id: Option<Text>,
}

impl Hardware {
    /// `None` if either side has no card to tell by.
    fn shares_a_card_with(&self, entry: &Entry) -> Option<bool> {
        let mut known = entry.node()?.gpus.iter().filter_map(|gpu| gpu.uuid).peekable();
        (known.peek().is_some() && !self.gpus.is_empty()).then(|| known.any(|uuid| self.gpus.contains(&uuid)))
    }

    fn is_of(&self, entry: &Entry) -> bool {
        self.shares_a_card_with(entry) == Some(true)
            || (self.machine_id.is_some() && self.machine_id == entry.registration.machine_id)
    }
}

/// Whether other hardware may take its name, as a new node. A node that was reset waits for its replacement, which
/// carries its history on.
fn has_ended(entry: &Entry) -> bool {
    let is_offline = entry.node().is_some_and(|node| node.status == NodeStatus::Offline);
    let was_reset = entry.registration.secret.is_none() && entry.registration.enrolled.is_some();
    !was_reset && (entry.is_retired() || (entry.registration.ephemeral && is_offline))
}

pub struct Enrolment {
    pub token: Text,
    pub name: Text,
    pub secret: Sha256,
    pub hardware: Hardware,
}

/// An agent process that says it is a node.
#[derive(Debug, Clone)]
pub struct Claim {
    pub node: NodeId,
    pub secret: Sha256,
    pub run: u64,
    /// The secret may be another node's, and counts only if its node has this name.
    pub only_as: Option<Text>,
    /// This run has held the node before.
    pub resumed: bool,
    pub hardware: Hardware,
}

pub struct Greeting {
    pub name: Text,
    pub has_digest: bool,
    /// The run from which this one's first report may take the node.
    pub displaced: u64,
}

impl Draft<'_> {
    /// `owner` is the node that has this secret already, if any does.
    pub fn enrol(&mut self, enrolment: Enrolment, owner: Option<NodeId>) -> Result<(), Error> {
        let Enrolment { token, name, secret, hardware } = enrolment;
        let named = self.state.named(&name);
        if named.is_some_and(|(_, entry)| entry.registration.secret == Some(secret)) {
            return Ok(());
        }
        if let Some(owner) = owner.and_then(|id| self.state.get(id)) {
            return Err(Error::Conflict(format!(
                "this secret is enrolled as {}: empty the agent's state folder to enrol it as {name}",
                owner.registration.name
            )));
        }
        // A diskless node comes back at every boot, and is not one more node.
        let is_back = named.is_some_and(|(_, entry)| entry.registration.secret.is_some() && hardware.is_of(entry));
        let token = self.usable_token(&token, is_back)?;
        let ended = named.filter(|(_, entry)| has_ended(entry) && !hardware.is_of(entry)).map(|(id, _)| id);
        self.by(token.name.clone());
        if let Some(id) = ended {
            self.vacate_name(id);
        }
        let named = self.state.named(&name);
        let is_imported = |id| {
            let entry = self.state.get(id).filter(|entry| entry.registration.secret.is_none());
            entry.and_then(Entry::node).is_some_and(|node| node.status == NodeStatus::Imported)
        };
        let existing = named.map(|(id, _)| id).or_else(|| self.node_with_cards(&hardware.gpus, is_imported));
        let kind = match existing {
            Some(id) if is_imported(id) => Some(ChangeKind::NodeAdopted),
            Some(id) => self.check_reclaim(id, &hardware)?,
            None => None,
        };

        let id = existing.map_or_else(|| self.register(Registration::default()), Ok)?;
        let old_name = self.state.get(id).map(|entry| entry.registration.name.to_string());
        if let Some(kind) = kind {
            let change = self.note(kind, Some(name.clone()));
            (change.before, change.after) = (old_name.into(), name.as_str().into());
        }
        let now = self.now;
        self.edit_registration(id, |registration| {
            *registration = Registration {
                name,
                secret: Some(secret),
                enrolled: Some(now),
                machine_id: hardware.machine_id,
                token_labels: token.labels.clone(),
                operator_labels: std::mem::take(&mut registration.operator_labels),
                ephemeral: token.ephemeral,
                ..Registration::default()
            };
        });
        self.edit_node(id, |_, version| version.report = ReportMark::default());
        self.put_token(TokenRecord { uses: token.uses.saturating_add((!is_back).into()), ..token });
        Ok(())
    }

    fn usable_token(&self, name: &Text, may_be_spent: bool) -> Result<TokenRecord, Error> {
        let token = self.state.tokens().get(name);
        match token.map(|token| (token, token.status(self.now))) {
            Some((token, TokenStatus::Active)) => Ok(TokenRecord::clone(token)),
            Some((token, TokenStatus::Spent)) if may_be_spent => Ok(TokenRecord::clone(token)),
            other => Err(Error::Unauthenticated(format!(
                "the join token {name} is {}: make another with `gpucensus token create --role join`",
                other.map_or(TokenStatus::Revoked, |(_, status)| status)
            ))),
        }
    }

    /// Whether a machine with only a join token may take an existing name, and what history calls that.
    fn check_reclaim(&mut self, id: NodeId, hardware: &Hardware) -> Result<Option<ChangeKind>, Error> {
        let Some(entry) = self.state.get(id) else { return Ok(None) };
        let (registration, same_machine) = (&entry.registration, hardware.is_of(entry));
        let recently_enrolled =
            registration.enrolled.is_some_and(|time| !has_passed(self.rules.offline_after(), time, self.now));
        let online = match &entry.version {
            Some(version) if version.report.run != 0 => version.node.status == NodeStatus::Online,
            _ => recently_enrolled,
        };
        // A name that never reported has nothing to protect.
        if registration.secret.is_none() || (!online && (same_machine || entry.version.is_none())) {
            return Ok(entry.version.as_ref().map(|_| ChangeKind::NodeReclaimed));
        }
        let name = registration.name.clone();
        // A reimaged node often comes back before it is marked offline; that is no conflict.
        let is_itself = same_machine && self.holder_is_connected(id) != Some(true);
        if online && !is_itself {
            self.contest(id);
        }
        Err(Error::Conflict(match (online, same_machine) {
            (true, true) => {
                format!(
                    "{name} is still online under its old secret; it can enrol again once it is offline, and a second agent on it needs its own --node"
                )
            }
            (true, false) => format!("another machine is online as {name}: give this one its own name with --node"),
            (false, _) => format!(
                "{name} is enrolled with other hardware: run `gpucensus node reset {name}` if this machine replaces \
                 it, or give this one its own name with --node"
            ),
        }))
    }

    /// If the node's last report has this digest, the run now holds the node; if not, its first report will take it.
    pub fn greet(&mut self, claim: &Claim, digest: u64) -> Result<Greeting, Error> {
        let name = self.check_claim(claim)?;
        let Some(version) = self.version(claim.node).filter(|it| digest != 0 && it.report.digest == digest) else {
            let displaced = self.version(claim.node).map_or(0, |version| version.report.run);
            return Ok(Greeting { name, has_digest: false, displaced });
        };
        if version.report.run != claim.run || version.node.status != NodeStatus::Online {
            let now = self.now;
            self.edit_node(claim.node, |node, version| {
                (node.status, node.last_seen) = (NodeStatus::Online, now.into());
                if version.report.run != claim.run {
                    version.report = ReportMark { run: claim.run, number: 0, digest };
                }
            });
        }
        Ok(Greeting { name, has_digest: true, displaced: 0 })
    }

    pub(super) fn claimed(&self, claim: &Claim) -> Result<&Entry, Error> {
        let entry = self.state.get(claim.node).filter(|entry| entry.registration.secret == Some(claim.secret));
        entry.ok_or_else(Error::node_was_reset)
    }

    /// A new process takes the node over, as after a restart. But one that was taken over from and is still alive, or
    /// one with other cards while the holder is connected, is a second machine: it is refused while the holder lives.
    /// One with other cards and another machine id is always refused.
    fn check_claim(&mut self, claim: &Claim) -> Result<Text, Error> {
        let entry = self.claimed(claim)?;
        let name = entry.registration.name.clone();
        if claim.only_as.as_ref().is_some_and(|wanted| *wanted != name) {
            return Err(Error::Unauthenticated(format!("this secret is that of {name}: enrol with a join token")));
        }
        let Some(version) = entry.version.as_ref().filter(|it| ![0, claim.run].contains(&it.report.run)) else {
            return Ok(name);
        };
        let recently_seen = version.node.status == NodeStatus::Online
            && version.node.last_seen.get().is_some_and(|time| !has_passed(self.rules.offline_after(), time, self.now));
        let other_cards = claim.hardware.shares_a_card_with(entry) == Some(false);
        let ids = claim.hardware.machine_id.as_ref().zip(entry.registration.machine_id.as_ref());
        let connected = self.holder_is_connected(claim.node);
        let refused = (other_cards && ids.is_some_and(|(claimed, known)| claimed != known))
            || match connected {
                Some(connected) => connected && (claim.resumed || other_cards),
                None => recently_seen && (claim.resumed || (other_cards && entry.registration.contested.is_some())),
            };
        // A process that outlived the one which took over gets the node back, but the two were live together.
        if refused || (claim.resumed && connected.is_some()) {
            self.contest(claim.node);
        }
        if !refused {
            return Ok(name);
        }
        Err(Error::Conflict(format!(
            "another machine reports as {name} with this same secret, as a cloned image would: empty this one's state \
             folder and enrol it under its own name, or run `gpucensus node reset {name}` if it replaces the other"
        )))
    }

    fn holder_is_connected(&self, id: NodeId) -> Option<bool> {
        let version = self.version(id)?;
        self.presence.is_connected(id, version.report.run, version.node.last_seen.get())
    }

    fn contest(&mut self, id: NodeId) {
        let now = self.now;
        self.edit_registration(id, |registration| registration.contested = Some(now));
    }
}
