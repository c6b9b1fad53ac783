//! When to look, and how deep: the bus at each heartbeat, NVML every few minutes, CUDA hourly or upon a change.

use std::{pin::pin, sync::Arc, time::Duration};

use gpucensus_model::{Gpu, GpuState, ProblemCode, Report, faults};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until},
};

use crate::{
    features::FeatureFile,
    probe::{self, Depth, Prober},
    stream::Outbox,
};

/// Problems that probing again cannot mend.
const SETTLED: [ProblemCode; 4] =
    [ProblemCode::ToolkitsHung, ProblemCode::NoGpu, ProblemCode::GpuOtherDriver, ProblemCode::ProbePaused];

#[derive(Debug, Clone, Copy, clap::Args)]
#[command(next_help_heading = "Probe")]
pub struct Schedule {
    /// How often to ask NVML
    #[arg(long, env = "GPUCENSUS_REFRESH_INTERVAL", value_name = "DURATION", default_value = "5m")]
    #[arg(value_parser = probe::duration)]
    pub refresh_interval: Duration,
    /// How often to ask CUDA when nothing has changed
    #[arg(long, env = "GPUCENSUS_CUDA_INTERVAL", value_name = "DURATION", default_value = "1h")]
    #[arg(value_parser = probe::duration)]
    pub cuda_interval: Duration,
}

impl Schedule {
    /// Longer than this between two full looks means that the agent is stuck or paused.
    pub(crate) fn longest_gap(&self, probe_timeout: Duration) -> Duration {
        2 * self.cuda_interval + 10 * probe_timeout
    }
}

impl Default for Schedule {
    fn default() -> Self {
        Self { refresh_interval: Duration::from_secs(300), cuda_interval: Duration::from_secs(3600) }
    }
}

pub struct Monitor {
    pub prober: Prober,
    pub schedule: Schedule,
    pub probe_now: Arc<Notify>,
    pub heartbeat: watch::Receiver<Duration>,
    pub outbox: watch::Sender<Outbox>,
    pub features: Option<FeatureFile>,
}

impl Monitor {
    pub async fn run(mut self) -> ! {
        let (mut depth, mut full_due, mut failures) = (Depth::Full, Instant::now(), 0);
        loop {
            let report = self.probe(depth).await;
            let Schedule { refresh_interval, cuda_interval } = self.schedule;
            if depth == Depth::Full {
                full_due = Instant::now() + jittered(cuda_interval);
            }
            let failing = may_mend(&report);
            failures = if failing { (failures + 1).min(16) } else { 0 };
            let changed = self.rest(full_due.min(Instant::now() + jittered(refresh_interval)), failures).await;
            depth = if changed || failing || Instant::now() >= full_due { Depth::Full } else { Depth::Routine };
        }
    }

    /// Looks and publishes. A card that leaves the bus meanwhile is published at once, however slow the driver is.
    pub async fn probe(&mut self, depth: Depth) -> Report {
        let (eyes, started) = (self.prober.eyes.clone(), Instant::now());
        // A look during which the bus changed mixes two states of the node, so it is taken again, but only once.
        for last_try in [false, true] {
            let last = self.prober.look.clone();
            let mut look = pin!(eyes.look(depth, &last));
            let look = loop {
                tokio::select! {
                    look = &mut look => break look,
                    () = self.tick() => drop(self.watch_bus().await),
                }
            };
            let now = eyes.bus(&look.bus).await;
            if last_try || now == look.bus {
                self.prober.look = look;
                self.prober.look.bus = self.prober.look.bus.with_losses_of(&now);
                break;
            }
        }
        tracing::debug!(?depth, microseconds = started.elapsed().as_micros() as u64, "probed");
        if depth == Depth::Full && !self.prober.look.paused {
            self.outbox.send_if_modified(|outbox| {
                outbox.note_full_look();
                false
            });
        }
        self.publish()
    }

    /// Waits until `due`, or less after `failures` probes in a row that found a fault. True if a change ended the wait.
    async fn rest(&mut self, due: Instant, failures: u32) -> bool {
        let (start, probe_now) = (Instant::now(), self.probe_now.clone());
        loop {
            tokio::select! {
                () = sleep_until(due) => return false,
                () = probe_now.notified() => return true,
                () = self.tick() => {}
            }
            let retry = failures > 0 && start.elapsed() >= *self.heartbeat.borrow() * (1 << failures) / 2;
            if self.watch_bus().await || self.prober.eyes.paused() != self.prober.look.paused || retry {
                return true;
            }
        }
    }

    /// One heartbeat, or less if the collector has just set another interval.
    async fn tick(&mut self) {
        let interval = *self.heartbeat.borrow_and_update();
        tokio::select! {
            () = sleep(interval) => {}
            Ok(()) = self.heartbeat.changed() => {}
        }
    }

    /// Publishes any loss that the bus shows. True if it differs at all from the last look's.
    async fn watch_bus(&mut self) -> bool {
        if let Some(features) = &mut self.features {
            features.renew();
        }
        let (now, known) = (self.prober.eyes.bus(&self.prober.look.bus).await, &mut self.prober.look.bus);
        let (changed, with_losses) = (now != *known, known.with_losses_of(&now));
        if with_losses != *known {
            *known = with_losses;
            self.publish();
        }
        changed
    }

    fn publish(&mut self) -> Report {
        let report = self.prober.report();
        if self.outbox.send_if_modified(|outbox| {
            outbox.machine_id = self.prober.machine_id();
            outbox.offer(&report)
        }) {
            tracing::info!(gpus = report.gpus.len(), "read this node");
            for diagnosis in faults::diagnose(&report.gpus, &report.problems) {
                tracing::warn!("{diagnosis}");
            }
        }
        if let Some(features) = &mut self.features {
            features.write(&report);
        }
        report
    }
}

/// Whether it has a fault that may soon be gone, such as a fabric that is still coming up.
fn may_mend(report: &Report) -> bool {
    let is_down = |gpu: &Gpu| {
        gpu.state == GpuState::Unusable
            && gpu.spec.kernel_driver.as_deref() == Some("nvidia")
            && !gpu.spec.is_vgpu_host()
    };
    report.gpus.iter().any(is_down) || report.problems.iter().any(|it| !SETTLED.iter().any(|&code| it.is(code)))
}

/// Up to a fifth shorter, so that nodes which booted together do not probe together.
fn jittered(interval: Duration) -> Duration {
    interval.mul_f64(1.0 - fastrand::f64() / 5.0)
}
