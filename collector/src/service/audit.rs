//! Audits, kept off the threads that serve agents.

use std::sync::Arc;

use gpucensus_model::{Audit, Field, Filter, Severity};
use jiff::Timestamp;
use tokio::sync::Mutex;

use super::{Service, policy::PolicyInForce};
use crate::{
    Error,
    audit::{Auditor, Policy, Standing, Survey, Worst},
    query::{self, Cost, Notes},
};

/// The default is the whole fleet, now, by the stored policy.
#[derive(Debug, Default)]
pub struct AuditQuery {
    pub filter: Filter,
    /// In place of the stored one.
    pub policy: Option<Policy>,
    /// In place of the policy's.
    pub peers_by: Option<Vec<Field>>,
    /// Only findings this bad, or worse.
    pub severity: Option<Severity>,
    pub at: Option<Timestamp>,
}

pub struct Audited {
    pub audit: Audit,
    pub notes: Notes,
}

/// What the rules find, not yet in words.
pub(crate) struct Surveyed {
    pub survey: Arc<Survey>,
    pub standing: Standing,
    pub(super) policy: PolicyInForce,
}

#[derive(Default)]
pub(super) struct Audits {
    pub policy: Mutex<PolicyInForce>,
    /// Of the present fleet. It is carried forward from one snapshot to the next.
    kept: Arc<Mutex<Option<Kept>>>,
}

type Kept = (Auditor, Arc<Survey>);

impl Service {
    pub async fn audit(&self, query: AuditQuery) -> Result<Audited, Error> {
        let AuditQuery { filter, policy, peers_by, severity, at } = query;
        let mut policy = policy.map(PolicyInForce::given);
        if let Some(fields) = peers_by {
            let policy = match &mut policy {
                Some(given) => given,
                None => policy.insert(self.policy_in_force().await?),
            };
            Arc::make_mut(&mut policy.parsed).peers_by = fields;
        }
        let Surveyed { survey, standing, policy } = match policy {
            Some(policy) => self.survey_afresh(policy, at).await?,
            None => self.survey(at).await?,
        };
        let note = policy.note();
        let cost = Cost::of_judging(&filter) + Cost::CARDS + Cost::MODERATE;
        let report = self.work_on(Arc::clone(&survey.snapshot), cost, move |snapshot| {
            let mut hints = query::count(snapshot, &filter).notes.hints;
            hints.extend(policy.parsed.peers_by.iter().filter_map(|field| query::absent_label(snapshot, field)));
            (
                survey.report(&filter, &standing),
                Notes { hints, is_fleet_empty: snapshot.is_empty(), ..Notes::default() },
            )
        });
        let (mut audit, mut notes) = report.await?;
        audit.findings.retain(|finding| severity.is_none_or(|least| finding.severity <= least));
        notes.hints.extend(note);
        notes.hints.extend((audit.nodes == 0).then(|| "nothing was audited: no node matches".into()));
        notes.unchecked = audit.unchecked.iter().map(ToString::to_string).collect();
        self.complete(&mut notes, at);
        Ok(Audited { audit, notes })
    }

    pub(crate) async fn worst_findings(&self, at: Option<Timestamp>, worded: usize) -> Result<Worst, Error> {
        self.read_survey(at, Cost::per_node(50 * worded), move |survey, standing| survey.worst(worded, standing)).await
    }

    /// `cost` is what `read` takes beyond a look at each node.
    pub(crate) async fn read_survey<T: Send + 'static>(
        &self,
        at: Option<Timestamp>,
        cost: Cost,
        read: impl FnOnce(&Survey, &Standing) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let Surveyed { survey, standing, .. } = self.survey(at).await?;
        self.work_on(Arc::clone(&survey.snapshot), Cost::NODES + cost, move |_| read(&survey, &standing)).await
    }

    /// By the stored policy.
    pub(crate) async fn survey(&self, at: Option<Timestamp>) -> Result<Surveyed, Error> {
        let policy = self.policy_in_force().await?;
        if at.is_some() {
            return self.survey_afresh(policy, at).await;
        }
        let mut kept = Arc::clone(&self.audits.kept).lock_owned().await;
        let (snapshot, parsed, day) = (self.snapshot(None).await?, Arc::clone(&policy.parsed), self.day(None));
        kept.take_if(|(auditor, _)| !auditor.is_for(&parsed, day));
        if let Some((_, survey)) = kept.as_ref().filter(|(_, survey)| Arc::ptr_eq(&survey.snapshot, &snapshot)) {
            return Ok(self.surveyed(Arc::clone(survey), policy, None));
        }
        // It is not interrupted, since the next reader needs it too.
        let work = tokio::task::spawn_blocking(move || {
            let mut auditor = kept.take().map_or_else(|| Auditor::new(parsed, day), |(auditor, _)| auditor);
            let survey = Arc::new(auditor.survey(&snapshot));
            *kept = Some((auditor, Arc::clone(&survey)));
            survey
        });
        let survey =
            work.await.map_err(|_| Error::Unavailable("the audit did not finish: see the collector's log".into()))?;
        Ok(self.surveyed(survey, policy, None))
    }

    async fn survey_afresh(&self, policy: PolicyInForce, at: Option<Timestamp>) -> Result<Surveyed, Error> {
        let mut auditor = Auditor::new(Arc::clone(&policy.parsed), self.day(at));
        let survey = self.ask(at, Cost::HEAVY, move |snapshot| Arc::new(auditor.survey(snapshot))).await?;
        Ok(self.surveyed(survey, policy, at))
    }

    /// Silences and lives are of the present, and say nothing of a past moment.
    fn surveyed(&self, survey: Arc<Survey>, policy: PolicyInForce, at: Option<Timestamp>) -> Surveyed {
        let registers = if at.is_none() { self.ledger.published.view().registers } else { Default::default() };
        let policy_time = policy.stored.as_ref().map(|stored| stored.time);
        let standing = Standing { silences: registers.silences, lives: registers.lives, policy_time, now: self.now() };
        Surveyed { survey, standing, policy }
    }
}
