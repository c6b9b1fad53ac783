//! The agent's side of the protocol: enrol, keep one stream open, send what changed, and come back after any failure.

mod backoff;
mod credentials;
mod join;
mod outbox;
mod session;

use std::{error::Error, time::Duration};

use anyhow::{Context, anyhow, bail};
pub(crate) use credentials::{Credentials, Route};
use gpucensus_model::printable;
use gpucensus_proto::{
    connection::Unreachable,
    token::Secret,
    v1::{self, agent_service_client::AgentServiceClient},
};
pub use join::Join;
pub(crate) use outbox::Outbox;
use tokio::{sync::watch, time::sleep};
use tonic::{Code, Status};

pub use self::backoff::Backoff;
use self::session::Session;
pub(crate) use self::session::{GREETING_TIMEOUT, within};

/// Until a collector says otherwise.
pub(crate) const DEFAULT_HEARTBEAT: Duration = Duration::from_secs(30);
const SHORTEST_HEARTBEAT: Duration = Duration::from_millis(50);

pub(crate) struct Reporter {
    credentials: Credentials,
    /// Between two full looks, while all is well.
    longest_gap: Duration,
    outbox: watch::Sender<Outbox>,
    heartbeat: watch::Sender<Duration>,
    run: u64,
    /// A collector has taken a report of this run.
    resumed: bool,
    backoff: Backoff,
    /// The last attempt was refused, which is not worth repeating soon.
    refused: bool,
    /// What the log last said, so that an outage is one line.
    last_complaint: String,
}

/// An open stream, with the secret and route that opened it.
struct Link {
    session: Session,
    secret: Secret,
    route: Route,
}

impl Reporter {
    pub fn new(
        credentials: Credentials,
        longest_gap: Duration,
        outbox: watch::Sender<Outbox>,
        heartbeat: watch::Sender<Duration>,
    ) -> Self {
        let (run, backoff, last_complaint) = (fastrand::u64(1..), Backoff::default(), String::new());
        Self {
            credentials,
            longest_gap,
            outbox,
            heartbeat,
            run,
            resumed: false,
            backoff,
            refused: false,
            last_complaint,
        }
    }

    /// Succeeds when the collector holds the newest report.
    pub async fn report_once(&mut self) -> anyhow::Result<()> {
        let mut link = self.connect().await?;
        let outcome = self.flush(&mut link.session).await.map_err(|status| explain(&link.route, &status))?;
        outcome.map_err(|reason| anyhow!("the collector rejected the report: {reason}"))
    }

    pub async fn run(mut self) -> ! {
        let _ = self.outbox.subscribe().wait_for(|outbox| outbox.digest().is_some()).await;
        loop {
            let error = match self.connect().await {
                Ok(mut link) => {
                    let status = self.keep_up(&mut link).await;
                    self.refused = is_refusal(&status);
                    explain(&link.route, &status)
                }
                Err(error) => error,
            };
            let complaint = format!("{error:#}");
            if complaint != self.last_complaint {
                tracing::warn!("{complaint} (the agent keeps trying)");
                self.last_complaint = complaint;
            }
            self.credentials.next_turn();
            // A collector that comes back waits only three heartbeats for its nodes.
            let cap = if self.refused { backoff::LONGEST } else { *self.heartbeat.borrow() };
            sleep(self.backoff.next_wait(cap)).await;
        }
    }

    /// Opens a stream with a saved secret, or enrols if there is none that the collector knows.
    async fn connect(&mut self) -> anyhow::Result<Link> {
        let saved = self.credentials.saved();
        let (mut failures, mut unknown_secret) = (Vec::new(), saved.is_empty());
        self.refused = false;
        for token in saved {
            for route in self.credentials.routes_for(&token) {
                match self.open(&route, &token.secret).await {
                    Ok(link) => return Ok(link),
                    Err(status) => {
                        unknown_secret |= status.code() == Code::Unauthenticated;
                        self.note(&mut failures, &route, &status);
                    }
                }
            }
        }
        if !unknown_secret {
            bail!(failures.join("; "));
        }
        let join = self.credentials.join_token().map_err(|error| match failures.join("; ") {
            failures if failures.is_empty() => error,
            failures => error.context(format!("{failures}; the agent cannot enrol again")),
        })?;
        let secret = self.credentials.offer(&join.target).context("cannot save this node's secret")?;
        failures.clear();
        for mut route in self.credentials.routes_for(&join) {
            let enrolled = async {
                self.enrol(&route, &join.secret, &secret).await?;
                self.credentials.confirm(&secret, &mut route.target, &[]);
                self.open(&route, &secret).await
            };
            match enrolled.await {
                Ok(link) => return Ok(link),
                Err(status) => self.note(&mut failures, &route, &status),
            }
        }
        bail!("cannot enrol as {}: {}", self.credentials.node, failures.join("; "))
    }

    fn note(&mut self, failures: &mut Vec<String>, route: &Route, status: &Status) {
        self.refused |= is_refusal(status);
        failures.push(explain(route, status).to_string());
        // In one order whichever address came first, so that the log sees the same complaint.
        failures.sort();
        failures.dedup();
    }

    fn hardware(&self) -> Option<v1::Hardware> {
        let outbox = self.outbox.borrow();
        Some(v1::Hardware { gpu_uuids: outbox.gpu_uuids().to_vec(), machine_id: outbox.machine_id.clone() })
    }

    fn look_age(&self) -> v1::LookAge {
        let seconds = |time: Duration| time.as_secs().try_into().unwrap_or(u32::MAX);
        v1::LookAge { age_seconds: seconds(self.outbox.borrow().look_age()), limit_seconds: seconds(self.longest_gap) }
    }

    async fn enrol(&mut self, route: &Route, join: &Secret, secret: &Secret) -> Result<(), Status> {
        let node = self.credentials.node.to_string();
        let request = v1::EnrolRequest { node, secret: secret.expose().into(), hardware: self.hardware() };
        let mut client = AgentServiceClient::new(route.connect(join).await.map_err(unreachable)?);
        within(GREETING_TIMEOUT, client.enrol(request)).await?;
        tracing::info!(node = self.credentials.node.as_str(), "enrolled");
        self.resumed = false;
        Ok(())
    }

    async fn open(&mut self, route: &Route, secret: &Secret) -> Result<Link, Status> {
        let connection = route.connect(secret).await.map_err(unreachable)?;
        let digest = self.outbox.borrow().digest().unwrap_or_default();
        let only_as = self.credentials.only_as();
        let hello = v1::Hello { run: self.run, resumed: self.resumed, digest, hardware: self.hardware(), only_as };
        let (session, welcome) = Session::open(connection, hello).await?;

        let mut route = route.clone();
        self.credentials.confirm(secret, &mut route.target, &welcome.trusted_cas);
        let interval = Duration::from_millis(welcome.heartbeat_millis.into()).max(SHORTEST_HEARTBEAT);
        self.heartbeat.send_if_modified(|known| std::mem::replace(known, interval) != interval);
        self.outbox.send_modify(|outbox| if welcome.has_digest { outbox.excuse(digest) } else { outbox.repeat() });
        self.resumed |= welcome.has_digest && self.outbox.borrow().next().is_none();
        tracing::info!(node = welcome.node, collector = route.address.as_str(), "connected");
        if welcome.node != self.credentials.node {
            let (enrolled, wanted) = (&welcome.node, &self.credentials.node);
            tracing::warn!(
                "the collector knows this node as {enrolled:?}: to change that, run `gpucensus node rename {enrolled} {wanted}`"
            );
        }
        Ok(Link { session, secret: secret.clone(), route })
    }

    /// Sends the waiting reports, oldest first. The inner error is why the last one was rejected.
    async fn flush(&mut self, session: &mut Session) -> Result<Result<(), String>, Status> {
        let mut outcome = Ok(());
        loop {
            let Some(report) = self.outbox.borrow().next().cloned() else { return Ok(outcome) };
            let number = report.number;
            outcome = session.report(report).await?;
            self.outbox.send_modify(|outbox| outbox.settle(number));
            self.resumed |= outcome.is_ok();
            match &outcome {
                Ok(()) => tracing::info!(number, "report acknowledged"),
                Err(reason) => tracing::error!(number, "the collector rejected the report: {reason}"),
            }
        }
    }

    /// Reports and beats until the stream fails.
    async fn keep_up(&mut self, link: &mut Link) -> Status {
        let (interval, mut outbox) = (*self.heartbeat.borrow(), self.outbox.subscribe());
        loop {
            if let Err(status) = self.flush(&mut link.session).await {
                return status;
            }
            let changed = async { outbox.wait_for(|outbox| outbox.next().is_some()).await.is_ok() };
            tokio::select! {
                status = link.session.ended() => return status,
                true = changed => continue,
                () = sleep(interval) => {}
            }
            let reply = match link.session.heartbeat(interval, self.look_age()).await {
                Ok(reply) => reply,
                Err(status) => return status,
            };
            // Only now, so that a stream which opens and fails at once still backs off.
            (self.backoff, self.last_complaint) = Default::default();
            self.credentials.confirm(&link.secret, &mut link.route.target, &reply.trusted_cas);
            if reply.report_wanted {
                self.outbox.send_modify(Outbox::repeat);
            }
        }
    }
}

fn is_refusal(status: &Status) -> bool {
    use Code::*;
    matches!(status.code(), Unauthenticated | PermissionDenied | AlreadyExists | ResourceExhausted | InvalidArgument)
}

fn unreachable(error: Unreachable) -> Status {
    Status::from_error(Box::new(error))
}

fn explain(route: &Route, status: &Status) -> anyhow::Error {
    let (address, message) = (&route.address, printable(status.message()).into_owned());
    match status.source() {
        Some(cause) if cause.is::<Unreachable>() => anyhow!(message),
        _ if is_refusal(status) => anyhow!("the collector at {address} refused: {message}"),
        _ => anyhow!("lost the collector at {address}: {message}"),
    }
}
