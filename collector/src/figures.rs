//! What a collector counts about its own work, for `/metrics`.

use std::time::Duration;

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Registry, Unit},
};

type Labels<const N: usize> = [(&'static str, &'static str); N];

/// Clones count together.
#[derive(Clone)]
pub struct Figures {
    pub reports_recorded: Counter,
    pub reports_rejected: Counter,
    pub agents_connected: Gauge,
    pub notifications_sent: Counter,
    pub notification_failures: Counter,
    pub commit_seconds: Histogram,
    requests: Family<Labels<2>, Counter>,
    request_seconds: Family<Labels<1>, Histogram>,
}

#[derive(Debug, Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Ok,
    /// The caller was not admitted.
    Refused,
    Error,
}

impl Default for Figures {
    fn default() -> Self {
        Self {
            reports_recorded: Counter::default(),
            reports_rejected: Counter::default(),
            agents_connected: Gauge::default(),
            notifications_sent: Counter::default(),
            notification_failures: Counter::default(),
            commit_seconds: durations(),
            requests: Family::default(),
            request_seconds: Family::new_with_constructor(durations),
        }
    }
}

/// From 0.1 ms to 26 s.
fn durations() -> Histogram {
    Histogram::new(exponential_buckets(0.0001, 4.0, 10))
}

impl Figures {
    /// `route` is static so that no caller can add series.
    pub fn count_request(&self, route: &'static str, outcome: Outcome, time: Duration) {
        self.requests.get_or_create(&[("route", route), ("outcome", outcome.into())]).inc();
        if !matches!(outcome, Outcome::Refused) {
            self.request_seconds.get_or_create(&[("route", route)]).observe(time.as_secs_f64());
        }
    }

    pub fn register(&self, registry: &mut Registry) {
        let it = self.clone();
        registry.register("reports_recorded", "Agents' reports that were committed", it.reports_recorded);
        registry.register("reports_rejected", "Agents' reports that were not recorded", it.reports_rejected);
        registry.register("agents_connected", "Agents with a stream to this collector", it.agents_connected);
        registry.register("notifications_sent", "Notifications that the receiver took", it.notifications_sent);
        registry.register("notification_failures", "Attempts to post one that failed", it.notification_failures);
        registry.register("requests", "HTTP and gRPC requests", it.requests);
        registry.register_with_unit("commit_duration", "Time for one commit", Unit::Seconds, it.commit_seconds);
        registry.register_with_unit(
            "request_duration",
            "Time until an answer begins",
            Unit::Seconds,
            it.request_seconds,
        );
    }
}
