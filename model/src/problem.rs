//! Failure as data: what is wrong with a node, in a stable code and in words.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Gpu, PciAddress, Text};

/// The codes are part of the product's interface: add new ones, but never rename one.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum ProblemCode {
    NoGpu,
    NoDriver,
    DriverTooOld,
    DriverMismatch,
    GpuLost,
    GpuUnreadable,
    ResetRequired,
    InforomCorrupt,
    GpuNotInDriver,
    GpuOtherDriver,
    NvmlFailed,
    CudaFailed,
    FabricManager,
    StubLibrary,
    PermissionDenied,
    DevicesLost,
    ProbeHung,
    ProbeCrashed,
    ProbePaused,
    ProbeStale,
    ToolkitsHung,
    DumpIncomplete,
    IdentityConflict,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Problem {
    /// A [`ProblemCode`], as text because a newer agent may know more of them.
    pub code: Text,
    /// The cause, then the remedy.
    pub message: String,
    /// The GPU it concerns; absent if it is the whole node's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pci: Option<PciAddress>,
}

impl Problem {
    pub fn new(code: ProblemCode, message: impl Into<String>) -> Self {
        Self { code: Text::const_new(code.into()), message: message.into(), pci: None }
    }

    pub fn on_gpu(self, pci: Option<PciAddress>) -> Self {
        Self { pci, ..self }
    }

    /// Whether it is about `gpu`: it names its slot, or it is the node's and `gpu` depends on NVIDIA's driver.
    pub fn concerns(&self, gpu: &Gpu) -> bool {
        if self.pci.is_some() { self.pci == gpu.pci } else { gpu.spec.is_nvidia() }
    }

    /// Whether it is about what the last look at the GPUs found, and not about the node's name, software or agent.
    pub fn is_failed_look(&self) -> bool {
        ![ProblemCode::IdentityConflict, ProblemCode::ProbeStale, ProblemCode::ToolkitsHung]
            .into_iter()
            .any(|code| self.is(code))
    }

    pub fn is(&self, code: ProblemCode) -> bool {
        self.code == <&str>::from(code)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pci {
            Some(pci) => write!(f, "{} at {pci}: {}", self.code, self.message),
            None => write!(f, "{}: {}", self.code, self.message),
        }
    }
}
