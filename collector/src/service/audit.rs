//! Audits, kept off the threads that serve agents.

use std::{
    sync::{Arc, Weak},
    time::Instant,
};

use gpucensus_model::{Audit, Filter};
use jiff::Timestamp;
use tokio::sync::Mutex;

use super::Service;
use crate::{
    Error,
    audit::{Auditor, Policy, Survey, Worst},
    query::{self, Cost, Notes, Weight},
};

/// The default is the whole fleet, now, with no policy.
#[derive(Debug, Default)]
pub struct AuditQuery {
    pub filter: Filter,
    pub policy: Option<Policy>,
    pub at: Option<Timestamp>,
}

pub struct Audited {
    pub audit: Audit,
    pub notes: Notes,
}

#[derive(Default)]
pub(super) struct Audits {
    policy: Arc<Policy>,
    /// Of the present fleet. It is carried forward from one snapshot to the next.
    kept: Arc<Mutex<Option<Kept>>>,
}

type Kept = (Auditor, Arc<Survey>);

impl Service {
    pub async fn audit(&self, AuditQuery { filter, policy, at }: AuditQuery) -> Result<Audited, Error> {
        let peers_by = policy.as_ref().map(|policy| policy.peers_by.clone()).unwrap_or_default();
        let survey = self.survey(policy, at).await?;
        let (audit, mut notes) = self
            .work_on(
                Arc::clone(&survey.snapshot),
                Cost::of_judging(&filter) + Cost::CARDS + Cost::MODERATE,
                move |snapshot| {
                    let mut hints = query::count(snapshot, &filter).notes.hints;
                    hints.extend(peers_by.iter().filter_map(|field| query::absent_label(snapshot, field)));
                    (survey.report(&filter), Notes { hints, is_fleet_empty: snapshot.is_empty(), ..Notes::default() })
                },
            )
            .await?;
        notes.hints.extend((audit.nodes == 0).then(|| "nothing was audited: no node matches".into()));
        notes.unchecked = audit.unchecked.iter().map(ToString::to_string).collect();
        self.complete(&mut notes, at);
        Ok(Audited { audit, notes })
    }

    pub(crate) async fn worst_findings(&self, at: Option<Timestamp>, worded: usize) -> Result<Worst, Error> {
        let survey = self.survey(None, at).await?;
        self.work_on(Arc::clone(&survey.snapshot), Cost::NODES + Cost::per_node(50 * worded), move |_| {
            survey.worst(worded)
        })
        .await
    }

    /// After each change, brings the index and the audit up to date, so that no question has to. It rests for many times
    /// as long as it has worked, and so takes little from a rollout.
    pub(crate) async fn keep_current(self: Arc<Self>) {
        const REST_PER_WORK: u32 = 20;
        let (mut views, mut done) = (self.ledger.published.subscribe(), Weak::new());
        while views.wait_for(|view| Arc::as_ptr(&view.snapshot) != done.as_ptr()).await.map(drop).is_ok() {
            let start = Instant::now();
            let Ok(survey) = self.survey(None, None).await else { return };
            done = Arc::downgrade(&survey.snapshot);
            let _ = self.lanes.run(Weight::Moderate, move || survey.snapshot.index().spans.len()).await;
            tokio::time::sleep(start.elapsed() * REST_PER_WORK).await;
        }
    }

    /// What the rules find, not yet in words.
    pub(crate) async fn survey(&self, policy: Option<Policy>, at: Option<Timestamp>) -> Result<Arc<Survey>, Error> {
        if policy.is_some() || at.is_some() {
            let (policy, day) = (policy.map_or_else(|| Arc::clone(&self.audits.policy), Arc::new), self.day(at));
            return self
                .ask(at, Cost::HEAVY, move |snapshot| Arc::new(Auditor::new(policy, day).survey(snapshot)))
                .await;
        }
        let mut kept = Arc::clone(&self.audits.kept).lock_owned().await;
        let (snapshot, policy, day) = (self.snapshot(None).await?, Arc::clone(&self.audits.policy), self.day(None));
        kept.take_if(|(auditor, _)| !auditor.is_for(&policy, day));
        if let Some((_, survey)) = kept.as_ref().filter(|(_, survey)| Arc::ptr_eq(&survey.snapshot, &snapshot)) {
            return Ok(Arc::clone(survey));
        }
        // It is not interrupted, since the next reader needs it too.
        let work = tokio::task::spawn_blocking(move || {
            let mut auditor = kept.take().map_or_else(|| Auditor::new(policy, day), |(auditor, _)| auditor);
            let survey = Arc::new(auditor.survey(&snapshot));
            *kept = Some((auditor, Arc::clone(&survey)));
            survey
        });
        work.await.map_err(|_| Error::Unavailable("the audit did not finish: see the collector's log".into()))
    }
}
