//! Reading this machine: sysfs here, the driver's libraries in short-lived children, and one report from them all.

mod args;
mod children;
mod diagnosis;
mod driver;
mod ecc;
mod finding;
mod host;
mod join;
mod libraries;
mod problems;
mod root;
mod sysfs;

use std::path::PathBuf;

pub use args::ProbeArgs;
pub use args::duration;
pub(crate) use children::ProbeLock;
pub use driver::run_child_if_asked;
use gpucensus_model::{Labels, Report, Text};
pub(crate) use host::machine_id;
pub(crate) use sysfs::Bus;

use self::{
    children::Children,
    diagnosis::Earlier,
    ecc::ErrorWatch,
    finding::{Failure, Reading},
    host::Host,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// NVML alone, unless it shows a change.
    Routine,
    Full,
}

/// What each source said. A library that was not asked has no reading.
#[derive(Debug, Clone, Default)]
pub(crate) struct Look {
    host: Host,
    pub bus: Bus,
    nvml: Option<Reading>,
    cuda: Option<Reading>,
    pub paused: bool,
}

/// Probes one machine again and again, and keeps the last answers.
pub struct Prober {
    pub(crate) eyes: Eyes,
    pub(crate) look: Look,
    earlier: Earlier,
    pub(crate) errors: ErrorWatch,
    node: Text,
    labels: Labels,
}

impl Prober {
    pub fn new(args: ProbeArgs) -> anyhow::Result<Self> {
        let sysroot = &args.sysroot;
        anyhow::ensure!(
            sysroot.is_dir(),
            "--sysroot {} is not a folder: check the path and its mount",
            sysroot.display()
        );
        let (node, labels) = (args.node_name()?, args.labels()?);
        Ok(Self {
            eyes: Eyes { args, lock: None, pause_file: None },
            look: Look::default(),
            earlier: Earlier::default(),
            errors: ErrorWatch::default(),
            node,
            labels,
        })
    }

    pub async fn probe(&mut self, depth: Depth) -> Report {
        self.look = self.eyes.look(depth, &self.look).await;
        self.report()
    }

    /// The report of the present look.
    pub(crate) fn report(&mut self) -> Report {
        let mut report = diagnosis::diagnose(&self.look, &self.earlier);
        self.errors.apply(&self.look, &mut report);
        self.earlier.update(&self.look, &report);
        Report { node: self.node.clone(), labels: self.labels.clone(), ..report }
    }
}

/// The part of a prober that waits, apart so that the bus can be watched while a library is slow.
#[derive(Clone)]
pub(crate) struct Eyes {
    pub args: ProbeArgs,
    pub lock: Option<ProbeLock>,
    pub pause_file: Option<PathBuf>,
}

impl Eyes {
    pub async fn bus(&self) -> Bus {
        let root = self.args.root();
        unblock(move || Bus::read(&root)).await
    }

    async fn host(&self) -> Host {
        let args = self.args.clone();
        unblock(move || Host::read(&args)).await
    }

    pub fn paused(&self) -> bool {
        self.pause_file.as_ref().is_some_and(|file| file.exists())
    }

    pub async fn look(&self, depth: Depth, last: &Look) -> Look {
        let lock = match &self.lock {
            Some(lock) => lock.acquire(self.args.probe_timeout).await.map(|held| held.map(Some)),
            None => Ok(Some(None)),
        };
        let bus = self.bus().await;
        // Asked under the lock, so that once `pause` has had the lock no probe starts.
        if self.paused() {
            // The libraries' last answers stand for as long as the bus looks the same.
            let kept = if bus == last.bus { last.clone() } else { Look::default() };
            return Look { bus, host: self.host().await, paused: true, ..kept };
        }
        if bus.would_load_module() {
            return Look { bus, host: self.host().await, ..Look::default() };
        }
        let failed = |failure: Failure| {
            let reading = Some(Reading { failure: Some(failure), ..Reading::default() });
            (reading.clone(), reading)
        };
        let readings = async {
            match lock {
                Ok(Some(lock)) => {
                    let depth = if bus == last.bus { depth } else { Depth::Full };
                    let (nvml, cuda) = libraries::read(&Children { args: &self.args, lock }, depth, last).await;
                    (Some(nvml), Some(cuda))
                }
                // An earlier child is still stuck in the driver, and another would only join it.
                Ok(None) if last.nvml.iter().chain(&last.cuda).any(Reading::hung) => {
                    (last.nvml.clone(), last.cuda.clone())
                }
                Ok(None) => failed(Failure::Hung),
                Err(error) => failed(Failure::Crashed(format!("cannot lock the state folder's probe.lock: {error}"))),
            }
        };
        let ((nvml, cuda), host) = tokio::join!(readings, self.host());
        Look { host, bus, nvml, cuda, paused: false }
    }
}

/// Files can block too: a card in reset, or toolkits on a dead file server. Heartbeats must go on meanwhile.
async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        Err(_shutting_down) => std::future::pending().await,
    }
}
