//! Reading this machine: sysfs here, the driver's libraries in short-lived children, and one report from them all.

mod args;
mod children;
mod deadline;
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

use std::{path::PathBuf, time::Duration};

pub use args::ProbeArgs;
pub use args::duration;
pub(crate) use children::ProbeLock;
pub use driver::run_child_if_asked;
use gpucensus_model::{Labels, Report, Text};
pub(crate) use sysfs::Bus;

use self::{
    children::Children,
    deadline::FileSource,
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
            eyes: Eyes { args, lock: None, pause_file: None, files: Files::default() },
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

    /// As the last look found it.
    pub(crate) fn machine_id(&self) -> Option<String> {
        self.look.host.machine_id.clone().map(String::from)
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
    files: Files,
}

#[derive(Clone, Default)]
struct Files {
    bus: FileSource,
    system: FileSource,
    toolkits: FileSource,
}

/// Toolkits say nothing of the cards, so a report waits no longer for them.
const TOOLKITS_DEADLINE: Duration = Duration::from_secs(10);

impl Eyes {
    /// If sysfs hangs, it is as it was `last`, and says so.
    pub async fn bus(&self, last: &Bus) -> Bus {
        let root = self.args.root();
        let bus = self.files.bus.read(self.args.probe_timeout, move || Bus::read(&root)).await;
        bus.unwrap_or_else(|| Bus { hung: true, ..last.clone() })
    }

    async fn host(&self) -> Host {
        let deadline = self.args.probe_timeout.min(TOOLKITS_DEADLINE);
        let (args, root, folders) = (self.args.clone(), self.args.root(), self.args.toolkit_dir.clone());
        let (host, toolkits) = tokio::join!(
            self.files.system.read(self.args.probe_timeout, move || Host::read(&args)),
            self.files.toolkits.read(deadline, move || host::toolkits(&root, &folders)),
        );
        let mut host = host.unwrap_or_else(|| Host { hung: true, ..Host::default() });
        host.toolkits_hung = toolkits.is_none();
        host.system.toolkits = toolkits;
        host
    }

    pub fn paused(&self) -> bool {
        self.pause_file.as_ref().is_some_and(|file| file.exists())
    }

    pub async fn look(&self, depth: Depth, last: &Look) -> Look {
        let lock = match &self.lock {
            Some(lock) => lock.acquire(self.args.probe_timeout).await.map(|held| held.map(Some)),
            None => Ok(Some(None)),
        };
        let bus = self.bus(&last.bus).await;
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
