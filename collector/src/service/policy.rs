//! The policy that the collector keeps.

use std::{sync::Arc, time::Duration};

use gpucensus_model::Text;
use jiff::Timestamp;

use super::Service;
use crate::{
    Error,
    audit::Policy,
    registers::{ONLY, StoredPolicy},
};

/// A policy that reads a time, as in `last_seen > 1h ago`, is read again this often.
pub(super) const REREAD_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub(super) struct PolicyInForce {
    pub parsed: Arc<Policy>,
    /// `None` if there is none, or if this one came with the question.
    pub stored: Option<StoredPolicy>,
    /// Why the stored one cannot be read, as when a later release has set it.
    pub mistake: Option<Arc<str>>,
    expires: Option<Timestamp>,
}

impl PolicyInForce {
    pub fn given(policy: Policy) -> Self {
        Self { parsed: policy.into(), ..Self::default() }
    }

    /// What a reader of the audit should know of it.
    pub fn note(&self) -> Option<String> {
        let StoredPolicy { author, time, .. } = self.stored.as_ref()?;
        Some(match &self.mistake {
            None => format!("judged by the policy that {author} set at {time:.0}"),
            Some(mistake) => format!("the stored policy is left out, because this collector cannot read it: {mistake}"),
        })
    }
}

impl Service {
    /// Off the threads that serve agents, since its host lists can stand for a million names.
    pub(crate) async fn parse_policy(&self, text: Arc<str>, now: Timestamp) -> Result<Policy, Error> {
        let policy =
            tokio::task::spawn_blocking(move || Policy::parse(&text, now)).await.map_err(|_| Error::stopping())?;
        policy.map_err(|error| Error::Invalid(format!("in the policy, {error}")))
    }

    /// `None` keeps none. Returns whether that is a change.
    pub async fn set_policy(&self, actor: Text, text: Option<Arc<str>>) -> Result<bool, Error> {
        if let Some(text) = &text {
            if text.trim().is_empty() {
                return Err(Error::Invalid("the policy is empty: to keep none, run `gpucensus policy clear`".into()));
            }
            self.parse_policy(Arc::clone(text), self.now()).await?;
        }
        self.ledger.apply(move |draft| Ok(draft.by(actor).set_policy(text))).await
    }

    pub(crate) fn stored_policy(&self) -> Option<StoredPolicy> {
        self.ledger.published.view().registers.policy.get(ONLY).cloned()
    }

    pub(super) async fn policy_in_force(&self) -> Result<PolicyInForce, Error> {
        let mut known = self.audits.policy.lock().await;
        let (stored, now) = (self.stored_policy(), self.now());
        let id = |stored: &Option<StoredPolicy>| stored.as_ref().map(|it| (it.time, Arc::as_ptr(&it.text).addr()));
        if id(&known.stored) == id(&stored) && known.expires.is_none_or(|expires| now < expires) {
            return Ok(known.clone());
        }
        let text = stored.as_ref().map(|stored| Arc::clone(&stored.text)).unwrap_or_default();
        let (parsed, mistake) = match self.parse_policy(text, now).await {
            Ok(policy) => (policy, None),
            Err(Error::Invalid(mistake)) => {
                tracing::error!(
                    mistake,
                    "cannot read the stored policy: upgrade this collector, or set the policy again"
                );
                (Policy::default(), Some(mistake.into()))
            }
            Err(error) => return Err(error),
        };
        let expires = now.checked_add(REREAD_AFTER).ok().filter(|_| parsed.reads_time());
        *known = PolicyInForce { parsed: parsed.into(), stored, mistake, expires };
        Ok(known.clone())
    }
}
