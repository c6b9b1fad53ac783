//! A node as the collector knows it: its last report, merged with its past and with what operators said.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{CudaVersion, DriverVersion, Gpu, Problem, ProblemCode, Row, Text};

pub type Labels = BTreeMap<Text, Text>;

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum NodeStatus {
    #[default]
    Online,
    Offline,
    Imported,
    Retired,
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
    pub kernel: Option<Text>,
    pub os: Option<Text>,
    /// As `uname -m` prints it.
    pub cpu_arch: Option<Text>,
    pub agent_version: Option<Text>,
    /// Made up by the demo or a benchmark. A real inventory refuses it.
    pub simulated: bool,
}

/// Cheap to clone: the large parts are shared, and equal parts are usually the same `Arc`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node {
    pub name: Text,
    pub status: NodeStatus,
    pub last_seen: Option<Timestamp>,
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

    /// It has problems and shows no GPU at all: a failed probe is not "zero GPUs".
    pub fn is_unread(&self) -> bool {
        let hides_gpus =
            |problem: &Problem| !problem.is(ProblemCode::NoGpu) && !problem.is(ProblemCode::IdentityConflict);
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
