//! Recording what an agent or a dump says about a node.

use std::sync::Arc;

use gpucensus_model::{Labels, Node, NodeStatus, Report, faults};
use jiff::{SignedDuration, Timestamp, tz::Offset};

use super::{
    Claim, Draft,
    merge::{Reliability, merge},
};
use crate::{
    Error,
    records::{NodeId, Registration, ReportMark, Version},
};

/// A dump's date is in its node's time zone, which it does not name.
const WIDEST_ZONE_OFFSET: SignedDuration = SignedDuration::from_hours(14);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Imported {
    Recorded,
    Unchanged,
}

impl Draft<'_> {
    /// A report that was recorded before, or is older than one that was, changes nothing. `displaced` is the run from
    /// which the stream's greeting allowed it to take the node; if yet another has it now, this report is late.
    pub fn record_report(
        &mut self,
        claim: &Claim,
        displaced: u64,
        mark: ReportMark,
        report: Report,
    ) -> Result<(), Error> {
        let entry = self.claimed(claim)?;
        let last = entry.version.as_ref().map(|version| version.report).unwrap_or_default();
        if ![0, claim.run, displaced].contains(&last.run) {
            return Err(Error::superseded(&entry.registration.name));
        }
        if last.run != claim.run || last.number < mark.number {
            self.record(claim.node, report, NodeStatus::Online, mark);
        }
        Ok(())
    }

    pub fn import(&mut self, report: Report, digest: u64) -> Result<Imported, Error> {
        let has_agent = |id| self.state.get(id).is_some_and(|entry| entry.registration.secret.is_some());
        let named = self.state.named(&report.node).map(|(id, _)| id);
        let uuids: Vec<_> = report.gpus.iter().filter_map(|gpu| gpu.uuid).collect();
        let by_cards = || self.node_with_cards(&uuids, has_agent).filter(|_| named.is_none());
        if let Some(entry) = named.filter(|&id| has_agent(id)).or_else(by_cards).and_then(|id| self.state.get(id)) {
            let name = &entry.registration.name;
            return Err(Error::Conflict(format!(
                "an agent reports this machine as {name}; to replace that with a dump, run `gpucensus node reset {name}`"
            )));
        }
        // A node's clock can be wrong too, and a date in the future would bar every later dump.
        let taken = report.taken.and_then(|time| Offset::UTC.to_timestamp(time).ok());
        let taken = taken.filter(|&time| time < self.now + WIDEST_ZONE_OFFSET);
        if let Some(id) = named {
            self.check_not_older(id, taken)?;
        }
        let says_nothing = report.gpus.is_empty() && Reliability::of(&report, true).says_nothing_of_absent_cards();
        let is_known = |it: &Version| {
            (it.report.digest == digest && it.node.status == NodeStatus::Imported)
                || (says_nothing && !it.node.gpus.is_empty())
        };
        let outcome = if named.and_then(|id| self.version(id)).is_some_and(is_known) {
            Imported::Unchanged
        } else {
            Imported::Recorded
        };
        let id = named
            .map_or_else(|| self.register(Registration { name: report.node.clone(), ..Default::default() }), Ok)?;
        if taken.is_some() && !says_nothing {
            self.edit_registration(id, |registration| registration.dumped = taken);
        }
        if outcome == Imported::Recorded {
            self.record(id, report, NodeStatus::Imported, ReportMark { digest, ..ReportMark::default() });
            self.write_changes();
        }
        Ok(outcome)
    }

    fn check_not_older(&self, id: NodeId, taken: Option<Timestamp>) -> Result<(), Error> {
        let Some((entry, taken)) = self.state.get(id).zip(taken) else { return Ok(()) };
        let from_agent = entry.node().filter(|_| entry.registration.enrolled.is_some());
        let last_heard =
            from_agent.filter(|node| node.status != NodeStatus::Imported).and_then(|node| node.last_seen.get());
        match entry.registration.dumped.max(last_heard.map(|time| time - WIDEST_ZONE_OFFSET)) {
            Some(known) if taken < known => Err(Error::Conflict(format!(
                "its dump is of {}, and the inventory has its state of {}: take a new dump, or look at this one with --from",
                taken.strftime("%F %T"),
                known.strftime("%F %T")
            ))),
            _ => Ok(()),
        }
    }

    fn record(&mut self, id: NodeId, mut report: Report, status: NodeStatus, mark: ReportMark) {
        let old = self.version(id).cloned().unwrap_or_default();
        let is_dump = status == NodeStatus::Imported;
        let reliability = Reliability::of(&report, is_dump);
        if is_dump {
            report.system.fill_from(&old.node.system);
            if report.labels.is_empty() {
                report.labels = Labels::clone(&old.reported_labels);
            }
        }
        let mut gpus = merge(&old.node.gpus, report.gpus, reliability);
        faults::settle(&mut gpus, &report.problems);
        let node = Node {
            status,
            last_seen: self.now.into(),
            system: Arc::new(report.system),
            problems: report.problems,
            ..Node::default()
        };
        self.put_gpus(id, node, Version { reported_labels: Arc::new(report.labels), report: mark, ..old }, gpus);
    }
}
