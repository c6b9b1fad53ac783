//! All that the rules know of a GPU and its host, and what its driver can run.

use super::{Judgement, Verdict};
use crate::{
    ComputeCapability, CudaVersion, DriverVersion, GpuSpec, System,
    drivers::{Branch, Compatibility},
};

/// Few are distinct in a fleet, so code is judged once for each.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Device<'a> {
    pub cc: Option<ComputeCapability>,
    pub driver: Option<DriverVersion>,
    /// The driver's CUDA level.
    pub level: Option<CudaVersion>,
    pub cpu_arch: Option<&'a str>,
}

impl<'a> Device<'a> {
    pub fn new(system: &'a System, spec: &GpuSpec) -> Self {
        let device = Self { cc: spec.cc, driver: system.driver, level: None, cpu_arch: system.cpu_arch.as_deref() };
        let of_branch = || Some(system.driver.filter(|_| !device.is_tegra())?.facts()?.cuda);
        Self { level: system.cuda.or_else(of_branch), ..device }
    }

    pub(super) fn is_tegra(&self) -> bool {
        self.cc.and_then(ComputeCapability::facts).is_some_and(|facts| facts.tegra)
    }

    fn last_branch(&self) -> Option<u16> {
        self.cc?.facts()?.last_driver
    }

    /// Whether the driver still supports the GPU.
    pub(super) fn is_driven(&self) -> Judgement {
        match self.last_branch().zip(self.driver) {
            Some((last, driver)) if driver.branch() > last => {
                Verdict::No.because(format!("driver {driver} does not support this GPU: install branch {last}"))
            }
            _ => Judgement::fine(),
        }
    }

    /// Whether the driver runs the machine code and the runtime of `toolkit`.
    pub(super) fn runs_toolkit(&self, toolkit: CudaVersion) -> Judgement {
        let Some(level) = self.level else {
            return Verdict::Unknown.because(format!("needs CUDA {toolkit}, and the driver's CUDA level is not known"));
        };
        match Compatibility::of(toolkit, level) {
            Compatibility::Full => return Judgement::fine(),
            Compatibility::NeedsLevel(needed) => return Verdict::No.because(self.needs_level(needed)),
            Compatibility::MinorVersion => {}
        }
        let too_early = |first: &[u16]| self.driver.is_some_and(|has| has.numbers().len() > 1 && has.numbers() < first);
        match toolkit.major {
            11 if too_early(&[450, 80, 2]) && !self.is_tegra() => Verdict::No.because(self.needs("driver 450.80.02")),
            12 if too_early(&[525, 60, 13]) && !self.is_tegra() => Verdict::No.because(self.needs("driver 525.60.13")),
            _ => Verdict::Native.because(format!("CUDA {toolkit} on a {level} driver, by minor-version compatibility")),
        }
    }

    /// The reason and the remedy for a driver below `level`.
    pub(super) fn needs_level(&self, level: CudaVersion) -> String {
        match Branch::first_with(level).filter(|_| !self.is_tegra()) {
            Some(branch) => {
                let needs = self.needs(&format!("driver {}", branch.number));
                match self.last_branch().filter(|&last| last < branch.number) {
                    Some(last) => format!("{needs}, and {last} is the last for this GPU: build with an older CUDA"),
                    None => needs,
                }
            }
            None => {
                let what = if self.is_tegra() { "a JetPack" } else { "a driver" };
                let has = self.level.map(|has| format!(", has CUDA {has}")).unwrap_or_default();
                format!("needs {what} with CUDA {level} or newer{has}")
            }
        }
    }

    fn needs(&self, driver: &str) -> String {
        match (self.driver, self.level) {
            (Some(has), _) => format!("needs {driver} or newer, has {has}"),
            (None, Some(level)) => format!("needs {driver} or newer, has one for CUDA {level}"),
            (None, None) => format!("needs {driver} or newer"),
        }
    }
}
