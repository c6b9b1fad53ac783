//! All that a collector does, free of any transport. Handlers authenticate, convert, call one method and convert back.

mod admin;
mod agents;
mod audit;
mod authentication;
mod delivery;
mod history;
mod labels;
mod past;
mod policy;
mod queries;
mod run;
mod sessions;
mod show;
mod silences;
mod trend;
mod watch;
mod work;

use std::sync::Arc;

pub use agents::{AgentSession, LookAge};
pub use audit::{AuditQuery, Audited};
pub use authentication::Caller;
use gpucensus_proto::token::{Address, Target};
pub use history::{ChangeCursor, Changes, ChangesQuery};
use jiff::Timestamp;
pub(crate) use sessions::{SESSION_LIFETIME, Sessions};
pub use show::{Shown, Subject};
use tokio_util::sync::CancellationToken;
pub use trend::Trend;

use crate::{
    figures::Figures,
    ledger::{Ledger, Rules},
    store::Store,
    tls::Identity,
};

pub struct Service {
    ledger: Ledger,
    store: Store,
    rules: Rules,
    site: Site,
    stop: CancellationToken,
    failed_logins: authentication::FailedLogins,
    past: past::LastLoaded,
    audits: audit::Audits,
    lanes: work::Lanes,
}

/// How this collector presents itself.
#[derive(Default)]
pub(crate) struct Site {
    pub advertised: Vec<Address>,
    pub identity: Arc<Identity>,
    pub sessions: Sessions,
    pub simulated: bool,
}

impl Service {
    /// Spawns the writer, which ends after `stop`.
    pub(crate) async fn start(
        store: Store,
        rules: Rules,
        site: Site,
        stop: CancellationToken,
    ) -> anyhow::Result<(Arc<Self>, tokio::task::JoinHandle<()>)> {
        let (ledger, writer) = Ledger::open(store.clone(), rules.clone(), stop.clone()).await?;
        let (failed_logins, past, audits, lanes) = Default::default();
        Ok((
            Arc::new(Self { ledger, store, rules, site, stop, failed_logins, past, audits, lanes }),
            tokio::spawn(writer),
        ))
    }

    pub fn now(&self) -> Timestamp {
        self.rules.clock.now()
    }

    /// The day of `at`, or today, in UTC.
    fn day(&self, at: Option<Timestamp>) -> jiff::civil::Date {
        jiff::tz::Offset::UTC.to_datetime(at.unwrap_or_else(|| self.now())).date()
    }

    /// Set while the database fails: answers describe the fleet as it was at this time.
    pub fn stale_since(&self) -> Option<Timestamp> {
        self.ledger.published.stale_since()
    }

    /// Whether it can record reports and its answers are current.
    pub fn is_ready(&self) -> bool {
        self.stale_since().is_none() && !self.stop.is_cancelled()
    }

    /// Returns when [`Self::is_ready`] is no longer `ready`.
    pub(crate) async fn readiness_leaves(&self, ready: bool) {
        let mut views = self.ledger.published.subscribe();
        let _ = views.wait_for(|view| view.stale_since.is_none() != ready).await;
    }

    /// The inventory of a demo or a benchmark.
    pub fn is_simulated(&self) -> bool {
        self.site.simulated
    }

    /// Where new tokens send their holders.
    pub fn target(&self) -> Target {
        Target { addresses: self.site.advertised.clone(), trusted_cas: self.site.identity.trusted_cas() }
    }

    /// In PEM, with its successor if there is one. Empty in plain text.
    pub fn ca_certificates(&self) -> String {
        self.site.identity.ca_pem()
    }

    pub(crate) fn figures(&self) -> &Figures {
        &self.ledger.figures
    }

    /// Cancelled when the collector stops. Every long stream must end on it.
    pub(crate) fn stopping(&self) -> &CancellationToken {
        &self.stop
    }
}
