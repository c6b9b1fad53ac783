//! Recording what an agent or a dump says about a node.

use std::sync::Arc;

use gpucensus_model::{Node, NodeStatus, Report, faults};

use super::{
    Claim, Draft,
    merge::{Reliability, merge},
};
use crate::{
    Error,
    records::{NodeId, Registration, ReportMark, Version},
};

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
        let same = |it: &Version| it.report.digest == digest && it.node.status == NodeStatus::Imported;
        if named.and_then(|id| self.version(id)).is_some_and(same) {
            return Ok(Imported::Unchanged);
        }
        let id = named
            .map_or_else(|| self.register(Registration { name: report.node.clone(), ..Default::default() }), Ok)?;
        self.record(id, report, NodeStatus::Imported, ReportMark { digest, ..ReportMark::default() });
        self.write_changes();
        Ok(Imported::Recorded)
    }

    fn record(&mut self, id: NodeId, report: Report, status: NodeStatus, mark: ReportMark) {
        let old = self.version(id).cloned().unwrap_or_default();
        let reliability = Reliability { partial: report.partial, troubled: !report.problems.is_empty() };
        let mut gpus = merge(&old.node.gpus, report.gpus, reliability);
        faults::settle(&mut gpus, &report.problems);
        let node = Node {
            status,
            last_seen: Some(self.now),
            system: Arc::new(report.system),
            problems: report.problems,
            ..Node::default()
        };
        self.put_gpus(id, node, Version { reported_labels: Arc::new(report.labels), report: mark, ..old }, gpus);
    }
}
