//! An agent's enrolment, and its side of a stream.

use std::{sync::Arc, time::Duration};

use gpucensus_model::{Report, Text, limits};
use gpucensus_proto::token::{Secret, Sha256};

use super::Service;
use crate::{
    Error,
    ledger::{Claim, Credential, Enrolment, Greeting, Hardware, presence::REPORTS_PER_MINUTE},
    records::{NodeId, ReportMark, TokenRecord},
    store::Subjects,
};

/// Even with a very short heartbeat, a stream may be silent for this long.
const LEAST_SILENCE: Duration = Duration::from_secs(10);

/// How long ago an agent last had a full look at its node, and the longest that its schedule allows.
#[derive(Debug, Clone, Copy)]
pub struct LookAge {
    pub age: Duration,
    pub limit: Duration,
}

pub struct Welcome {
    pub node: Text,
    pub has_digest: bool,
    pub heartbeat: Duration,
}

/// One accepted stream. The node counts as connected until it is dropped.
pub struct AgentSession {
    service: Arc<Service>,
    claim: Arc<Claim>,
    name: Text,
    /// Of the agent's newest report.
    digest: u64,
    /// See `Greeting`; 0 once this stream holds the node.
    displaced: u64,
    /// This stream has held the node.
    holds: bool,
    told_cas: Vec<Sha256>,
}

impl Service {
    pub(crate) async fn enrol(
        &self,
        token: &TokenRecord,
        name: Text,
        secret: &Secret,
        hardware: Hardware,
    ) -> Result<(), Error> {
        limits::check_node_name(&name)?;
        let enrolment = Enrolment { token: token.name.clone(), name, secret: secret.hash(), hardware };
        let owner = match self.ledger.published.credential(&enrolment.secret) {
            None => None,
            Some(Credential::Node { id, .. }) => Some(id),
            Some(Credential::Token(_)) => {
                return Err(Error::Invalid("a node's secret must be its own, not a token's".into()));
            }
        };
        self.ledger
            .apply_to(Subjects::named([enrolment.name.clone()]), move |draft| draft.enrol(enrolment, owner))
            .await
    }

    pub(crate) async fn open_session(
        self: &Arc<Self>,
        claim: Claim,
        digest: u64,
    ) -> Result<(AgentSession, Welcome), Error> {
        self.spend_report(claim.node)?;
        let claim = Arc::new(claim);
        let greeting = Arc::clone(&claim);
        let Greeting { name, has_digest, displaced } =
            self.ledger.apply(move |draft| draft.greet(&greeting, digest)).await?;
        let welcome = Welcome { node: name.clone(), has_digest, heartbeat: self.rules.heartbeat };
        let mut session = AgentSession {
            service: Arc::clone(self),
            claim,
            name,
            digest,
            displaced,
            holds: false,
            told_cas: Vec::new(),
        };
        if has_digest {
            session.hold();
        }
        Ok((session, welcome))
    }

    /// The rules for any report, an agent's or a dump's.
    pub(super) fn check_report(&self, report: &mut Report) -> Result<(), Error> {
        limits::check_report(report)?;
        if report.system.simulated && !self.site.simulated {
            return Err(Error::Invalid(
                "the report is simulated, and this is a real inventory: use `gpucensus demo`".into(),
            ));
        }
        report.gpus.iter_mut().for_each(|gpu| (gpu.duplicate, gpu.labels.0) = (false, None));
        Ok(())
    }

    fn spend_report(&self, node: NodeId) -> Result<(), Error> {
        if self.ledger.presence.may_report(node) {
            return Ok(());
        }
        Err(Error::OverLimit(format!("more than {REPORTS_PER_MINUTE} reports and connections a minute: slow down")))
    }
}

impl AgentSession {
    pub fn name(&self) -> &Text {
        &self.name
    }

    pub fn longest_silence(&self) -> Duration {
        self.service.rules.offline_after().max(LEAST_SILENCE)
    }

    /// `Error::Invalid` concerns only this report; any other error ends the stream.
    pub async fn report(&mut self, number: u64, digest: u64, report: Result<Report, Error>) -> Result<(), Error> {
        let (outcome, figures) = (self.record(number, digest, report).await, self.service.figures());
        if outcome.is_ok() { &figures.reports_recorded } else { &figures.reports_rejected }.inc();
        outcome
    }

    async fn record(&mut self, number: u64, digest: u64, report: Result<Report, Error>) -> Result<(), Error> {
        self.service.spend_report(self.claim.node)?;
        self.digest = digest;
        let mut report = report?;
        self.service.check_report(&mut report)?;
        let (claim, displaced) = (Arc::clone(&self.claim), self.displaced);
        let mark = ReportMark { run: claim.run, number, digest };
        let subjects =
            Subjects { cards: report.gpus.iter().filter_map(|gpu| gpu.uuid).collect(), ..Subjects::default() };
        self.service
            .ledger
            .apply_to(subjects, move |draft| draft.record_report(&claim, displaced, mark, report))
            .await?;
        self.hold();
        Ok(())
    }

    /// Returns whether the collector wants the report again. Until it has it, heartbeats do not keep the node online:
    /// they would vouch for a state that is out of date.
    pub async fn heartbeat(&mut self, look: Option<LookAge>) -> Result<bool, Error> {
        // Other collectors would not learn of this heartbeat, so the agent should try one of them.
        if self.service.stale_since().is_some() {
            return Err(Error::cannot_write());
        }
        let ledger = &self.service.ledger;
        let Some(Credential::Node { report: recorded, is_stale, .. }) = ledger.published.credential(&self.claim.secret)
        else {
            return Err(Error::node_was_reset());
        };
        if self.holds && ![0, self.claim.run].contains(&recorded.run) {
            return Err(Error::superseded(&self.name));
        }
        let current = recorded.run == self.claim.run && recorded.digest == self.digest;
        if current {
            ledger.presence.heard(self.claim.node, self.service.now());
        }
        let overdue = look.filter(|look| look.age > look.limit);
        if current && overdue.is_some() != is_stale {
            let (claim, since) =
                (Arc::clone(&self.claim), overdue.and_then(|look| self.service.now().checked_sub(look.age).ok()));
            ledger.apply(move |draft| draft.mark_stale(&claim, since)).await?;
        }
        Ok(!current)
    }

    /// The CAs to trust, if this stream has not been told them yet.
    pub fn new_cas(&mut self) -> Vec<Sha256> {
        let cas = self.service.site.identity.trusted_cas();
        if cas == self.told_cas {
            return Vec::new();
        }
        self.told_cas.clone_from(&cas);
        cas
    }

    fn hold(&mut self) {
        self.displaced = 0;
        let (presence, now) = (&self.service.ledger.presence, self.service.now());
        if !std::mem::replace(&mut self.holds, true) {
            presence.opened(self.claim.node, self.claim.run, now);
            self.service.figures().agents_connected.inc();
        }
        presence.heard(self.claim.node, now);
    }
}

impl Drop for AgentSession {
    fn drop(&mut self) {
        if self.holds {
            self.service.ledger.presence.closed(self.claim.node, self.claim.run);
            self.service.figures().agents_connected.dec();
        }
    }
}
