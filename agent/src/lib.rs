//! Reads a node's GPUs and streams reports to a collector.
//!
//! A program that probes must call [`run_child_if_asked`] first in its `main`: the probe runs that program again.

pub mod command;
pub mod config;
mod doctor;
mod features;
pub mod logging;
mod monitor;
pub mod probe;
pub mod signals;
mod state;
mod stream;
pub mod systemd;

use std::{fs::File, path::PathBuf, sync::Arc};

use gpucensus_proto::token::{Address, Secret};
use tokio::sync::{Notify, watch};

use crate::{
    features::FeatureFile,
    monitor::Monitor,
    probe::{Depth, Prober},
    state::StateFolder,
    stream::{Credentials, Outbox, Reporter},
};
pub use crate::{
    monitor::Schedule,
    probe::{ProbeArgs, run_child_if_asked},
    stream::{Backoff, Join},
};

#[derive(Debug, Clone)]
pub struct Settings {
    pub probe: ProbeArgs,
    pub(crate) state: StateFolder,
    /// Needed only while no collector knows the saved secret.
    pub join: Option<Join>,
    /// If any, these replace the addresses of the saved secret and of the join token.
    pub collectors: Vec<Address>,
    pub schedule: Schedule,
    /// Where to write labels for Node Feature Discovery.
    pub nfd_file: Option<PathBuf>,
    /// Each notification starts a full probe.
    pub probe_now: Arc<Notify>,
}

impl Settings {
    pub fn new(probe: ProbeArgs, state_dir: PathBuf, join: Option<Join>) -> Self {
        let (schedule, probe_now) = Default::default();
        Self {
            probe,
            state: StateFolder::at(state_dir),
            join,
            collectors: Vec::new(),
            schedule,
            nfd_file: None,
            probe_now,
        }
    }
}

/// An agent whose settings are checked and whose folder is locked.
pub struct Agent {
    monitor: Monitor,
    reporter: Reporter,
    _lock: File,
}

impl Agent {
    pub fn new(settings: Settings) -> anyhow::Result<Self> {
        let Settings { probe, state, join, collectors, schedule, nfd_file, probe_now } = settings;
        let (node, longest_gap) = (probe.node_name()?, schedule.longest_gap(probe.probe_timeout));
        let (mut prober, folder) = (Prober::new(probe)?, state);
        let lock = folder.lock()?;
        (prober.eyes.lock, prober.eyes.pause_file) = (Some(folder.probe_lock()), Some(folder.pause_file()));
        prober.errors.keep_in(folder.ecc_file());
        let (outbox, heartbeat) =
            (watch::Sender::new(Outbox::default()), watch::Sender::new(stream::DEFAULT_HEARTBEAT));
        outbox.send_modify(Outbox::note_full_look);
        let monitor = Monitor {
            prober,
            schedule,
            probe_now,
            heartbeat: heartbeat.subscribe(),
            outbox: outbox.clone(),
            features: nfd_file.map(FeatureFile::new),
        };
        let credentials = Credentials::load(folder, node, join, collectors)?;
        // Built without .cargo/config.toml, TLS's first random number costs 60 ms, which can pass while the driver starts.
        std::thread::spawn(Secret::generate);
        Ok(Self { monitor, reporter: Reporter::new(credentials, longest_gap, outbox, heartbeat), _lock: lock })
    }

    /// Reports until `shutdown`. No failure of the driver or the collector ends it.
    pub async fn run(self, shutdown: impl Future<Output = ()>) {
        tokio::select! {
            _ = self.monitor.run() => {}
            _ = self.reporter.run() => {}
            () = shutdown => {}
        }
    }

    /// Probes, and succeeds when the collector holds the report.
    pub async fn report_once(&mut self) -> anyhow::Result<()> {
        self.monitor.probe(Depth::Full).await;
        self.reporter.report_once().await
    }
}

/// [`Agent::new`], then [`Agent::run`].
pub async fn run(settings: Settings, shutdown: impl Future<Output = ()>) -> anyhow::Result<()> {
    Agent::new(settings)?.run(shutdown).await;
    Ok(())
}
