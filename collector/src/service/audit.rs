//! Audits, kept off the threads that serve agents.

use std::sync::Arc;

use gpucensus_model::{Audit, Filter};
use jiff::Timestamp;
use tokio::sync::Mutex;

use super::Service;
use crate::{
    Error,
    audit::{Auditor, Policy, Survey},
    query::{self, Notes, cost},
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

/// Each lock is held while an audit runs, so at most two run at once and a large policy delays no page.
#[derive(Default)]
pub(super) struct Audits {
    policy: Arc<Policy>,
    /// Of the present fleet. It is carried forward from one snapshot to the next.
    usual: Arc<Mutex<Option<Kept>>>,
    others: Arc<Mutex<Option<Kept>>>,
}

type Kept = (Auditor, Arc<Survey>);

impl Service {
    pub async fn audit(&self, AuditQuery { filter, policy, at }: AuditQuery) -> Result<Audited, Error> {
        let peers_by = policy.as_ref().map(|policy| policy.peers_by.clone()).unwrap_or_default();
        let survey = self.survey(policy, at).await?;
        let (audit, mut notes) = self
            .work_on(Arc::clone(&survey.snapshot), cost::SLOW, move |snapshot| {
                let mut hints = query::count(snapshot, &filter).notes.hints;
                hints.extend(peers_by.iter().filter_map(|field| query::absent_label(snapshot, field)));
                (survey.report(&filter), Notes { hints, is_fleet_empty: snapshot.is_empty(), ..Notes::default() })
            })
            .await?;
        notes.hints.extend((audit.nodes == 0).then(|| "nothing was audited: no node matches".into()));
        notes.unchecked = audit.unchecked.iter().map(ToString::to_string).collect();
        self.complete(&mut notes, at);
        Ok(Audited { audit, notes })
    }

    /// What the rules find, not yet in words.
    pub(crate) async fn survey(&self, policy: Option<Policy>, at: Option<Timestamp>) -> Result<Arc<Survey>, Error> {
        let is_usual = policy.is_none() && at.is_none();
        let policy = policy.map_or_else(|| Arc::clone(&self.audits.policy), Arc::new);
        let mut kept = Arc::clone(if is_usual { &self.audits.usual } else { &self.audits.others }).lock_owned().await;
        let (snapshot, day) = (self.snapshot(at).await?, self.day(at));
        kept.take_if(|(auditor, _)| !auditor.is_for(&policy, day));
        if let Some((_, survey)) = kept.as_ref().filter(|(_, survey)| Arc::ptr_eq(&survey.snapshot, &snapshot)) {
            return Ok(Arc::clone(survey));
        }
        let work = tokio::task::spawn_blocking(move || {
            let mut auditor = kept.take().map_or_else(|| Auditor::new(policy, day), |(auditor, _)| auditor);
            let survey = Arc::new(auditor.survey(&snapshot));
            *kept = is_usual.then(|| (auditor, Arc::clone(&survey)));
            survey
        });
        work.await.map_err(|_| Error::Unavailable("the audit did not finish: see the collector's log".into()))
    }
}
