//! A node as the collector knows it: its last report, merged with its past and with what operators said.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{CudaVersion, DriverVersion, Gpu, Problem, ProblemCode, Row, Text};

pub type Labels = BTreeMap<Text, Text>;

crate::open_enum! {
    #[derive(Default)]
    pub enum NodeStatus {
        #[default]
        Online = "online",
        Offline = "offline",
        Imported = "imported",
        Retired = "retired",
    }
}

/// A node's software, which many nodes share. Its serde form is stored: add fields, but never rename one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct System {
    pub driver: Option<DriverVersion>,
    /// `open` or `proprietary`.
    pub kernel_module: Option<Text>,
    /// The highest CUDA level that the driver supports.
    pub cuda: Option<CudaVersion>,
    /// Installed toolkits, oldest first. `None` if nobody looked.
    pub toolkits: Option<Vec<CudaVersion>>,
    /// The NVIDIA Container Toolkit's version, which is written and compared as a driver's is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_toolkit: Option<DriverVersion>,
    pub kernel: Option<Text>,
    pub os: Option<Text>,
    /// As `uname -m` prints it.
    pub cpu_arch: Option<Text>,
    pub agent_version: Option<Text>,
    /// Made up by the demo or a benchmark. A real inventory refuses it.
    pub simulated: bool,
}

impl System {
    /// Fills whatever is unknown here from `other`, a second view of the same node.
    pub fn fill_from(&mut self, other: &Self) {
        let differ = |ours: Option<CudaVersion>| ours.zip(other.cuda).is_some_and(|(ours, theirs)| ours != theirs);
        // A driver and its CUDA level go together, so one that has changed makes the other's old value wrong.
        if !differ(self.cuda) && self.driver.is_none_or(|driver| other.driver.is_none_or(|theirs| theirs == driver)) {
            self.driver = self.driver.or(other.driver);
            self.cuda = self.cuda.or(other.cuda);
            self.kernel_module = self.kernel_module.take().or_else(|| other.kernel_module.clone());
        }
        self.toolkits = self.toolkits.take().or_else(|| other.toolkits.clone());
        self.container_toolkit = self.container_toolkit.or(other.container_toolkit);
        self.kernel = self.kernel.take().or_else(|| other.kernel.clone());
        self.os = self.os.take().or_else(|| other.os.clone());
        self.cpu_arch = self.cpu_arch.take().or_else(|| other.cpu_arch.clone());
        self.simulated |= other.simulated;
    }
}

/// When a node was last heard from. It is the one part of a shared node that changes in place, so that a heartbeat
/// makes no new node, and costs no index and no audit.
#[derive(Debug)]
pub struct LastSeen(AtomicI64);

impl LastSeen {
    /// Outside the range of a timestamp.
    const UNKNOWN: i64 = i64::MIN;

    pub fn get(&self) -> Option<Timestamp> {
        Some(self.0.load(Relaxed))
            .filter(|&micros| micros != Self::UNKNOWN)
            .and_then(|micros| Timestamp::from_microsecond(micros).ok())
    }

    pub fn set(&self, time: Timestamp) {
        self.0.store(time.as_microsecond(), Relaxed);
    }
}

impl From<Option<Timestamp>> for LastSeen {
    fn from(time: Option<Timestamp>) -> Self {
        Self(time.map_or(Self::UNKNOWN, Timestamp::as_microsecond).into())
    }
}

impl From<Timestamp> for LastSeen {
    fn from(time: Timestamp) -> Self {
        Some(time).into()
    }
}

impl Default for LastSeen {
    fn default() -> Self {
        None.into()
    }
}

impl Clone for LastSeen {
    fn clone(&self) -> Self {
        Self(self.0.load(Relaxed).into())
    }
}

impl PartialEq for LastSeen {
    fn eq(&self, other: &Self) -> bool {
        self.0.load(Relaxed) == other.0.load(Relaxed)
    }
}

/// Cheap to clone: the large parts are shared, and equal parts are usually the same `Arc`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node {
    pub name: Text,
    pub status: NodeStatus,
    pub last_seen: LastSeen,
    pub system: Arc<System>,
    /// The agent's, overridden by the join token's, overridden by operators'.
    pub labels: Arc<Labels>,
    pub problems: Vec<Problem>,
    pub gpus: Arc<[Gpu]>,
}

impl Node {
    /// One row for each GPU.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.gpus.iter().map(|gpu| Row { node: self, gpu: Some(gpu) })
    }

    /// As [`Self::rows`], but a node without GPUs has one row, for itself.
    pub fn rows_or_alone(&self) -> impl Iterator<Item = Row<'_>> {
        self.rows().chain(self.gpus.is_empty().then(|| self.row()))
    }

    /// It has problems and shows no GPU at all: a failed probe is not "zero GPUs".
    pub fn is_unread(&self) -> bool {
        let hides_gpus = |problem: &Problem| problem.is_failed_look() && !problem.is(ProblemCode::NoGpu);
        self.gpus.is_empty() && self.problems.iter().any(hides_gpus)
    }

    /// It shows some GPUs, and may have more: its dump is cut off, or the driver counts a card that it cannot name.
    pub fn is_partly_read(&self) -> bool {
        let hides_gpus = |problem: &Problem| {
            let is_of_a_card = problem.is(ProblemCode::GpuLost) || problem.is(ProblemCode::GpuUnreadable);
            problem.is(ProblemCode::DumpIncomplete) || (is_of_a_card && problem.pci.is_none())
        };
        !self.gpus.is_empty() && self.problems.iter().any(hides_gpus)
    }

    /// The node alone: every GPU field is unknown.
    pub fn row(&self) -> Row<'_> {
        Row { node: self, gpu: None }
    }
}
