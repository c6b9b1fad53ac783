//! Questions as people ask them: now and then, each the first after a node has changed, while all agents are connected.

use std::time::Duration;

use anyhow::ensure;
use gpucensus::simulated::agent::Agent;
use gpucensus_model::Report;
use gpucensus_tests::collector::Collector;
use tokio::{
    runtime::{Handle, Runtime},
    sync::oneshot,
};

use crate::{
    http::Http,
    measure::{Times, row},
    queries::QUESTIONS,
    workload::Workload,
};

/// Long enough for the processor's caches to go cold.
const PAUSE: Duration = Duration::from_millis(500);
const CALLS: usize = 9;

/// All agents but one beat from now on. That one changes its report when told to.
pub struct Fleet {
    runtime: Handle,
    /// Dropping it ends the thread that drives the agents, which closes their connections.
    _stop: oneshot::Sender<()>,
    restless: (Agent, Report),
}

impl Fleet {
    pub fn keep_alive(runtime: Runtime, mut agents: Vec<Agent>, workload: &Workload) -> Self {
        let restless = (agents.pop().expect("a node"), workload.reports[agents.len()].clone());
        for (mut agent, report) in agents.into_iter().zip(workload.reports.clone()) {
            runtime.spawn(async move { agent.heartbeat_until_failure(&report).await });
        }
        let ((_stop, stopped), handle) = (oneshot::channel(), runtime.handle().clone());
        std::thread::spawn(move || runtime.block_on(stopped));
        Self { runtime: handle, _stop, restless }
    }

    fn change_a_node(&mut self, call: usize) -> anyhow::Result<()> {
        let (agent, report) = &mut self.restless;
        report.gpus[0].vbios = Some(format!("96.00.{:02X}.00.01", call % 2).into());
        self.runtime.block_on(agent.report(report))
    }

    /// `ask` is called `after` each change.
    pub fn time(
        &mut self,
        work: &str,
        after: Duration,
        mut ask: impl FnMut(usize) -> anyhow::Result<Duration>,
    ) -> anyhow::Result<()> {
        let once = |call| {
            std::thread::sleep(PAUSE - after);
            self.change_a_node(call)?;
            std::thread::sleep(after);
            ask(call)
        };
        row(work, Times::of(|call| call < CALLS, once)?.quantile(0.5), "ms");
        Ok(())
    }

    pub fn measure(&mut self, collector: &Collector, workload: &Workload) -> anyhow::Result<()> {
        let mut http = Http::connect(collector)?;
        for (name, question) in QUESTIONS {
            self.time(&format!("now and then: {name}"), PAUSE, |call| question(&mut http, workload, call))?;
        }
        for (name, question) in [QUESTIONS[0], QUESTIONS[1], QUESTIONS[4]] {
            self.time(&format!("at once after a change: {name}"), Duration::ZERO, |call| {
                question(&mut http, workload, call)
            })?;
        }
        let card = &workload.any(1).gpus[0];
        let (model, card_page) =
            (card.spec.model.as_deref().expect("a model"), format!("/card?id={}", card.uuid.expect("a UUID")));
        for (name, path, expected) in [
            ("/healthz, which does nothing", "/healthz", "ok"),
            ("/metrics", "/metrics", model),
            ("the overview", "/", model),
            ("a card's page", &card_page, model),
        ] {
            self.time(&format!("now and then: {name}"), PAUSE, |_| {
                let (body, time) = http.get(path)?;
                ensure!(body.contains(expected), "{body:.300}");
                Ok(time)
            })?;
        }
        ensure!(collector.cli(&["nodes", "node_status = offline", "--count"]).stdout.trim() == "0");
        Ok(())
    }
}
