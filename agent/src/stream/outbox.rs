//! The changed reports that no collector has acknowledged yet, so that what happened during an outage is not lost.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use gpucensus_model::Report;
use gpucensus_proto::v1;

/// Half the burst that a collector accepts.
const CAPACITY: usize = 60;

#[derive(Debug, Default)]
pub struct Outbox {
    waiting: VecDeque<v1::NumberedReport>,
    newest: Option<v1::NumberedReport>,
    gpu_uuids: Vec<String>,
    pub machine_id: Option<String>,
    /// The agent's start, until it has had a full look.
    last_full_look: Option<Instant>,
}

impl Outbox {
    pub fn note_full_look(&mut self) {
        self.last_full_look = Some(Instant::now());
    }

    pub fn look_age(&self) -> Duration {
        self.last_full_look.map(|time| time.elapsed()).unwrap_or_default()
    }

    /// Queues the report if it differs from the last, and says whether it did.
    pub fn offer(&mut self, report: &Report) -> bool {
        let wire = v1::Report::from(report);
        let changed = self.digest() != Some(wire.digest());
        if changed {
            self.gpu_uuids = report.gpus.iter().filter_map(|gpu| gpu.uuid).map(|uuid| uuid.to_string()).collect();
            self.push(wire);
        }
        changed
    }

    /// Queues the newest report again, unless it is still waiting.
    pub fn repeat(&mut self) {
        if let Some(report) = self.newest.clone().filter(|_| self.waiting.is_empty()).and_then(|it| it.report) {
            self.push(report);
        }
    }

    fn push(&mut self, report: v1::Report) {
        if self.waiting.len() == CAPACITY {
            // From the middle: how the trouble began and how it stands say the most.
            self.waiting.remove(CAPACITY / 2);
            tracing::warn!("more than {CAPACITY} changes are waiting for the collector; one of them is dropped");
        }
        let number = self.newest.as_ref().map_or(0, |newest| newest.number) + 1;
        let numbered = v1::NumberedReport { number, digest: report.digest(), report: Some(report) };
        self.waiting.push_back(numbered.clone());
        self.newest = Some(numbered);
    }

    pub fn digest(&self) -> Option<u64> {
        self.newest.as_ref().map(|newest| newest.digest)
    }

    pub fn gpu_uuids(&self) -> &[String] {
        &self.gpu_uuids
    }

    pub fn next(&self) -> Option<&v1::NumberedReport> {
        self.waiting.front()
    }

    pub fn settle(&mut self, number: u64) {
        self.waiting.retain(|report| report.number > number);
    }

    /// The collector's last report has `digest`. That excuses only a lone report: several are a history that it lacks.
    pub fn excuse(&mut self, digest: u64) {
        if self.waiting.len() == 1 && self.waiting[0].digest == digest {
            self.waiting.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(variant: usize) -> Report {
        Report { labels: [("variant".into(), variant.to_string().into())].into(), ..Report::default() }
    }

    #[test]
    fn a_change_that_was_undone_is_still_sent() {
        let mut outbox = Outbox::default();
        assert_eq!([0, 0, 1, 0].map(|variant| outbox.offer(&report(variant))), [true, false, true, true]);
        outbox.settle(1);
        outbox.excuse(outbox.digest().unwrap());
        assert_eq!(outbox.waiting.iter().map(|report| report.number).collect::<Vec<_>>(), [2, 3]);
    }

    #[test]
    fn a_full_queue_keeps_the_first_changes_and_the_last() {
        let mut outbox = Outbox::default();
        (0..1000).for_each(|variant| _ = outbox.offer(&report(variant)));
        assert_eq!(outbox.waiting.len(), CAPACITY);
        assert_eq!((outbox.waiting[0].number, outbox.waiting[CAPACITY - 1].number), (1, 1000));
    }
}
