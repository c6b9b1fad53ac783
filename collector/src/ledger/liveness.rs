//! What happens with time: heartbeats are committed, silent nodes go offline, and old history is removed.

use std::time::Duration;

use gpucensus_model::{NodeStatus, Problem, ProblemCode};
use jiff::Timestamp;

use super::{Claim, Draft, state::Entry};
use crate::{
    Error,
    clock::{has_passed, is_in_the_future},
    records::{NodeId, Position},
};

/// How long a node that joined with an ephemeral token stays offline before it retires.
const EPHEMERAL_LIFE: Duration = Duration::from_secs(3600);
/// A refused agent tries again within seconds, so this much quiet means that it is gone.
const CONFLICT_LIFE: Duration = Duration::from_secs(120);

impl Draft<'_> {
    pub(super) fn commit_heartbeats(&mut self) {
        let heard = self.presence.take_heard();
        if heard.is_empty() {
            return;
        }
        let at = self.next_position();
        for (id, time) in heard {
            if !self.state.set_last_seen(id, time, self.now) {
                continue;
            }
            self.writes.heartbeat(at, id, time);
            let is_away = |status| matches!(status, NodeStatus::Offline | NodeStatus::Retired);
            // Retiring ends the node's run, so a heartbeat from before that does not undo it.
            if self.version(id).is_some_and(|version| is_away(version.node.status) && version.report.run != 0) {
                self.edit_node(id, |node, _| node.status = NodeStatus::Online);
            }
        }
    }

    /// Call only when this collector has been listening for long enough to have heard every live node.
    pub(super) fn sweep(&mut self) {
        let offline_after = self.rules.offline_after();
        let older_than = |period, time: Option<Timestamp>| {
            time.is_some_and(|time| has_passed(period, time, self.now) || is_in_the_future(time, self.now))
        };
        let (mut silent, mut expired, mut settled) = (Vec::new(), Vec::new(), Vec::new());
        for (id, entry) in self.state.entries() {
            match entry.node().map(|node| (node.status, node.last_seen.get())) {
                Some((NodeStatus::Online, seen)) if older_than(offline_after, seen) => silent.push((seen, id)),
                Some((NodeStatus::Offline, seen))
                    if entry.registration.ephemeral && older_than(offline_after + EPHEMERAL_LIFE, seen) =>
                {
                    expired.push(id);
                }
                _ => {}
            }
            if older_than(CONFLICT_LIFE, entry.registration.contested) {
                settled.push(id);
            }
        }
        silent.sort_unstable();
        for (_, id) in silent {
            self.edit_node(id, |node, _| node.status = NodeStatus::Offline);
            self.yield_duplicates(id);
        }
        for id in expired {
            self.retire(id);
        }
        for id in settled {
            self.edit_registration(id, |registration| registration.contested = None);
        }
    }

    pub(super) fn retire(&mut self, id: NodeId) -> bool {
        let changed = self.edit_node(id, |node, version| (node.status, version.report.run) = (NodeStatus::Retired, 0));
        self.yield_duplicates(id);
        changed
    }

    /// Lets go of the nodes that have been retired, or back from the archive, for long enough that nothing is about to
    /// use them.
    pub(super) fn archive(&mut self) {
        let is_idle = |entry: &Entry| entry.touched.is_none_or(|time| time.elapsed() > self.rules.offline_after());
        let is_due =
            |entry: &Entry| if entry.is_retired() { is_idle(entry) } else { entry.registration.archived.is_some() };
        let due = self.state.entries().filter(|(_, entry)| is_due(entry));
        let due: Vec<_> = due
            .map(|(id, entry)| (id, entry.version.as_ref().filter(|_| entry.is_retired()).map(|it| it.at)))
            .collect();
        for (id, archived) in due {
            self.edit_registration(id, |registration| {
                (registration.archived, registration.contested) = (archived, None)
            });
            self.leaving.push(id);
        }
    }

    /// `since` is when the agent last had a full look at its node, if that is too long ago.
    pub fn mark_stale(&mut self, claim: &Claim, since: Option<Timestamp>) -> Result<(), Error> {
        self.claimed(claim)?;
        let message = |since| {
            format!(
                "The agent is alive, but its last full look was at {since:.0}. Run `gpucensus-agent doctor` on the node."
            )
        };
        self.edit_node(claim.node, |node, _| {
            node.problems.retain(|problem| !problem.is(ProblemCode::ProbeStale));
            node.problems.extend(since.map(|since| Problem::new(ProblemCode::ProbeStale, message(since))));
        });
        Ok(())
    }

    pub(super) fn prune(&mut self, before: Position, unused_values: bool) {
        if before > self.state.head.pruned_before {
            self.next_position();
            self.state.head.pruned_before = before;
            self.writes.erasure.history_before = Some(before);
            self.writes.erasure.unused_values |= unused_values;
        }
    }
}
