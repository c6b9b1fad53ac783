//! Reports over gRPC. Each counts when it is acknowledged, which is after a durable commit.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures_util::{StreamExt, TryStreamExt, stream};
use gpucensus::simulated::agent::{Agent, Connections, Encoded, Identity};
use gpucensus_collector::{Config, NewToken, Role};
use gpucensus_proto::token::{Secret, Token};
use gpucensus_tests::collector::Collector;
use jiff::{SignedDuration, Timestamp};

use crate::{
    http::Http,
    measure::{Times, row},
    queries,
    workload::{Bounds, Workload},
};

/// Reports on their way at once. The peers commit 500 at a time, one batch after another.
const IN_FLIGHT: usize = 1000;

pub async fn measure(
    collector: &Collector,
    workload: &mut Workload,
    enrolled: Option<Vec<Identity>>,
) -> anyhow::Result<(Vec<Identity>, Vec<Agent>)> {
    let (mut join, nodes): (Token, _) = (collector.token("join").parse()?, workload.reports.len());
    // In plain text, as the peers are.
    join.target.trusted_cas.clear();
    let connections = Connections::open(&join, nodes).await?;
    let rate = |work, time: Duration| row(work, nodes as f64 / time.as_secs_f64(), "/s");
    let (is_first, start) = (enrolled.is_none(), Instant::now());
    let identities = match enrolled {
        Some(identities) => identities,
        None => enrol(&connections, workload).await.inspect(|_| rate("enrolments, durable", start.elapsed()))?,
    };
    let start = Instant::now();
    let mut agents = open(&connections, &identities, workload).await?;
    rate("streams opened", start.elapsed());
    if is_first {
        rate("first reports, durable", send(payloads(&mut agents, workload)).await?);
    }
    workload.roll_out();
    rate("changed reports, durable", send(payloads(&mut agents, workload)).await?);

    workload.roll_out();
    let (payloads, done, mut http) =
        (payloads(&mut agents, workload), Arc::new(AtomicBool::new(false)), Http::connect(collector)?);
    // A rollout changes no count, and working one out between the calls would slow them.
    let expected: Vec<_> = (0..64).map(|call| workload.count(Bounds::of_call(call))).collect();
    let go_on = {
        let done = Arc::clone(&done);
        move |call| call == 0 || !done.load(Relaxed)
    };
    let counts = std::thread::spawn(move || {
        Times::of(go_on, |call| {
            // Without a pause, the many quick calls between two stalls would hide the stalls.
            std::thread::sleep(Duration::from_millis(1));
            queries::count(&mut http, Bounds::of_call(call % 64), expected[call % 64])
        })
    });
    send(payloads).await?;
    done.store(true, Relaxed);
    let counts = counts.join().expect("no panic")?;
    row("count during a rollout, median", counts.quantile(0.5), "ms");
    row("count during a rollout, p99", counts.quantile(0.99), "ms");
    Ok((identities, agents))
}

/// In this process, since only here can the collector's clock be set back a year.
pub async fn make_history(database: &str, workload: &mut Workload) -> anyhow::Result<Vec<Identity>> {
    let config = Config { simulated: true, ..Config::new(database.parse()?) };
    let (clock, month) = (config.clock.clone(), SignedDuration::from_hours(730));
    clock.set(Timestamp::now() - month * 13);
    let collector = gpucensus_collector::Collector::start(config).await?;
    let (_, join) =
        collector.service().create_token("bench".into(), NewToken::new(Role::Join), Secret::generate()).await?;
    let connections = Connections::open(&join, workload.reports.len()).await?;
    let identities = enrol(&connections, workload).await?;
    let mut agents = open(&connections, &identities, workload).await?;
    for months_ago in (1..=12).rev() {
        clock.set(Timestamp::now() - month * months_ago);
        workload.roll_out();
        send(payloads(&mut agents, workload)).await?;
    }
    drop(agents);
    collector.run_until(async {}).await?;
    Ok(identities)
}

async fn enrol(connections: &Connections, workload: &Workload) -> anyhow::Result<Vec<Identity>> {
    let enrolments = workload.reports.iter().enumerate().map(|(number, report)| connections.enrol(number, report));
    stream::iter(enrolments).buffered(IN_FLIGHT).try_collect().await
}

async fn open(connections: &Connections, identities: &[Identity], workload: &Workload) -> anyhow::Result<Vec<Agent>> {
    let streams =
        identities.iter().zip(&workload.reports).map(|(identity, report)| connections.start(identity, report));
    stream::iter(streams).buffered(IN_FLIGHT).try_collect().await
}

type Payloads<'a> = Vec<(&'a mut Agent, Encoded)>;

/// In shuffled order, as the peers get theirs.
fn payloads<'a>(agents: &'a mut [Agent], workload: &Workload) -> Payloads<'a> {
    let prepare = |(agent, report): (&'a mut Agent, _)| {
        let encoded = agent.prepare(report);
        (agent, encoded)
    };
    let mut payloads: Vec<_> = agents.iter_mut().zip(&workload.reports).map(prepare).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut payloads);
    payloads
}

async fn send(payloads: Payloads<'_>) -> anyhow::Result<Duration> {
    let start = Instant::now();
    stream::iter(payloads).map(Ok).try_for_each_concurrent(IN_FLIGHT, |(agent, report)| agent.send(report)).await?;
    Ok(start.elapsed())
}
