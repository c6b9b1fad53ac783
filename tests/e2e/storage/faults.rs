//! Nothing acknowledged is lost, and nothing is recorded twice, whatever is killed or cut.
//!
//! `GPUCENSUS_FAULT_ROUNDS` and `GPUCENSUS_FAULT_SEED` make a longer or another run.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use gpucensus_proto::{token::Token, v1::stream_response::Message as Reply};
use gpucensus_tests::{
    collector::Collector,
    postgres::Postgres,
    process::Signal,
    proxy::Proxy,
    wait_until,
    wire::{WireAgent, block_on, card, report, spawn},
};
use tonic::Code;

const AGENTS: u32 = 200;

#[derive(Default)]
struct Progress {
    acknowledged: AtomicU64,
    interrupted: AtomicU64,
    finish: AtomicBool,
}

/// Report N sets the label `n` to N, and every third also replaces a card, so the history shows each report. An
/// unacknowledged report is sent again until it is. Returns the number of reports.
async fn keep_reporting(number: u32, join: Token, seed: u64, progress: Arc<Progress>) -> u64 {
    let mut rng = fastrand::Rng::with_seed(seed ^ u64::from(number));
    let mut agent = WireAgent::new(&join, report(&format!("n{number}"), [number << 16, number << 16 | 0xffff]));
    let (mut enrolled, mut stream, mut unacknowledged) = (false, None, None);
    while unacknowledged.is_some() || agent.number == 0 || !progress.finish.load(Relaxed) {
        tokio::time::sleep(Duration::from_millis(rng.u64(..1000))).await;
        let said = unacknowledged.take().unwrap_or_else(|| {
            let next = agent.number + 1;
            agent.report.labels.insert("n".into(), next.to_string().into());
            agent.report.gpus[0] = card(number << 16 | (next / 3) as u32, 0);
            agent.next_report()
        });
        rng.shuffle(&mut agent.target.addresses);
        let attempt = async {
            if !enrolled {
                agent.enrol(&join.secret).await?;
                enrolled = true;
            }
            let mut open = match stream.take() {
                Some(open) => open,
                None => agent.open().await?.0,
            };
            open.ask(said.clone()).await.map(|reply| (open, reply))
        };
        match attempt.await {
            Ok((open, reply)) => {
                assert!(matches!(reply, Reply::Acknowledgement(it) if it.number == agent.number));
                (stream, agent.resumed) = (Some(open), true);
                progress.acknowledged.fetch_add(1, Relaxed);
            }
            Err(status) => {
                assert!(![Code::Unauthenticated, Code::AlreadyExists].contains(&status.code()), "{status}");
                unacknowledged = Some(said);
                progress.interrupted.fetch_add(1, Relaxed);
            }
        }
    }
    agent.number
}

fn survive_faults(mut collectors: Vec<Collector>, mut database: Option<(Postgres, Proxy)>) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let (rounds, seed) = (setting("GPUCENSUS_FAULT_ROUNDS", 8), setting("GPUCENSUS_FAULT_SEED", 1));
    let proxies: Vec<_> = collectors.iter().map(|collector| Proxy::to(&collector.address)).collect();
    let mut join: Token = collectors[0].token("join").parse().unwrap();
    join.target.addresses = proxies.iter().map(|proxy| proxy.address.parse().unwrap()).collect();
    let progress = Arc::new(Progress::default());
    let agents: Vec<_> =
        (1..=AGENTS).map(|number| spawn(keep_reporting(number, join.clone(), seed, progress.clone()))).collect();

    let (mut rng, mut faults) = (fastrand::Rng::with_seed(seed), HashMap::<_, u32>::new());
    for round in 0..rounds {
        let goal = progress.acknowledged.load(Relaxed) + rng.u64(20..200);
        wait_until("reports to flow", || progress.acknowledged.load(Relaxed) > goal);
        let which = rng.usize(..collectors.len());
        let fault = match (round % 4, &mut database) {
            (1, Some((server, _))) => {
                server.stop();
                server.start_again();
                "database crashes"
            }
            (2, Some((_, link))) => {
                link.cut();
                "database links cut"
            }
            (3, _) => {
                proxies[which].cut();
                "agent links cut"
            }
            _ => {
                collectors[which].stop(Signal::KILL);
                collectors[which].start_again();
                "collectors killed"
            }
        };
        *faults.entry(fault).or_default() += 1;
    }
    progress.finish.store(true, Relaxed);
    let reports: Vec<_> = agents.into_iter().map(|agent| block_on(agent).unwrap()).collect();
    let total: u64 = reports.iter().sum();

    let answers = collectors.iter().map(|collector| {
        let last_reports = |nodes: &serde_json::Value| {
            let label = |node: &serde_json::Value| node["label.n"].as_str().unwrap().parse::<u64>().unwrap();
            nodes.as_array().unwrap().iter().map(label).eq(reports.iter().copied())
        };
        collector.wait_for_json(&["nodes", "--columns", "label.n"], last_reports);
        (collector.changes(&[]), collector.json(&["gpus", "--columns", "node,uuid,state,label.n,problems"]))
    });
    let answers: Vec<_> = answers.collect();
    assert!(answers.iter().all(|answer| *answer == answers[0]));
    let mut recorded = HashMap::<_, Vec<_>>::new();
    for line in crate::history::lines(&answers[0].0) {
        recorded.entry(line.split(' ').nth(1).unwrap().to_owned()).or_default().push(line);
    }
    for (number, &last) in (1..=AGENTS).zip(&reports) {
        assert_eq!(recorded[&format!("n{number}")], expected_history(number, last));
    }
    let (changes, interrupted) = (recorded.values().map(Vec::len).sum::<usize>(), progress.interrupted.load(Relaxed));
    assert!(interrupted > 0);
    println!(
        "{rounds} rounds {faults:?}: {total} reports acknowledged, {interrupted} tries interrupted, {changes} changes"
    );
}

fn expected_history(node: u32, reports: u64) -> Vec<String> {
    let mut lines = vec![format!("node_joined n{node}")];
    for number in 2..=reports {
        lines.push(format!("field_changed n{node} label.n {}>{number}", number - 1));
        let new = node << 16 | (number / 3) as u32;
        lines.extend((number % 3 == 0).then(|| format!("gpu_replaced n{node} #{new} #{}>#{new}", new - 1)));
    }
    lines
}

#[test]
fn one_collector_on_sqlite() {
    survive_faults(vec![Collector::start_with(&["--db", "census.db"])], None);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_collectors_on_postgres() {
    let server = Postgres::start();
    let url = server.database();
    let address = url.split(['@', '/']).nth(3).unwrap();
    let link = Proxy::to(address);
    let url = url.replace(address, &link.address);
    survive_faults([(); 2].map(|()| Collector::start_with(&["--db", &url])).into(), Some((server, link)));
}
