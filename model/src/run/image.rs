//! One piece of compiled code, and the GPUs that can load it.

use std::{fmt, str::FromStr};

use crate::{ComputeCapability, CudaVersion, ParseError};

/// Jetson Thor is 10.1 under CUDA 12, and 11.0 since.
const THOR_BEFORE_13: ComputeCapability = ComputeCapability::new(10, 1);
const THOR: ComputeCapability = ComputeCapability::new(11, 0);
/// From here on, Jetson Orin loads the cubins of desktop Ampere.
const ORIN_JOINS_AMPERE: CudaVersion = CudaVersion::new(13, 2);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Suffix {
    None,
    /// `a`: this capability alone.
    Architecture,
    /// `f`: this capability and later ones of its family.
    Family,
}

/// What code was compiled for. It prints as the `90a` of `sm_90a`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    pub cc: ComputeCapability,
    pub suffix: Suffix,
}

impl Target {
    pub fn plain(cc: ComputeCapability) -> Self {
        Self { cc, suffix: Suffix::None }
    }

    /// The first toolkit that builds it; `None` for a capability newer than our table.
    pub fn first_cuda(self) -> Option<CudaVersion> {
        let first = self.cc.facts()?.first_cuda;
        Some(match self.suffix {
            Suffix::None => first,
            Suffix::Architecture => first.max(CudaVersion::new(12, 0)),
            Suffix::Family => first.max(CudaVersion::new(12, 9)),
        })
    }

    /// False where the table says that `toolkit` cannot.
    pub fn is_built_by(self, toolkit: CudaVersion) -> bool {
        self.first_cuda().is_none_or(|first| first <= toolkit)
            && self.cc.facts().and_then(|facts| facts.last_cuda).is_none_or(|last| toolkit <= last)
    }

    /// The rule that cubins and PTX share. Plain PTX alone crosses from one major to the next.
    pub(super) fn reaches(self, gpu: ComputeCapability, across_majors: bool) -> bool {
        let renamed = |cc| if cc == THOR_BEFORE_13 { THOR } else { cc };
        let (code, gpu) = (renamed(self.cc), renamed(gpu));
        match self.suffix {
            Suffix::Architecture => code == gpu,
            Suffix::None if across_majors => code <= gpu,
            Suffix::None | Suffix::Family => code.major == gpu.major && code <= gpu,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.suffix {
            Suffix::None => "",
            Suffix::Architecture => "a",
            Suffix::Family => "f",
        };
        write!(f, "{}{suffix}", self.cc.sm())
    }
}

/// The version of the PTX language, which decides the drivers that can compile it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PtxVersion {
    pub major: u8,
    pub minor: u8,
}

impl PtxVersion {
    /// The version that `toolkit` writes.
    pub fn of(toolkit: CudaVersion) -> Self {
        let (major, minor) = match (toolkit.major, toolkit.minor) {
            (..7, _) => (4, 1),
            (7, ..5) => (4, 2),
            (7, _) => (4, 3),
            (8, _) => (5, 0),
            (9, minor) => (6, minor.min(2)),
            (10, minor) => (6, 3 + minor.min(2)),
            (12, minor @ 6..) => (8, minor - 1),
            (major, minor) => (major - 4, minor),
        };
        Self { major, minor }
    }

    /// The lowest CUDA level at which a driver compiles it.
    pub fn first_cuda(self) -> CudaVersion {
        let (major, minor) = match (self.major, self.minor) {
            (..4, _) | (4, ..2) => (6, 5),
            (4, 2) => (7, 0),
            (4, _) => (7, 5),
            (5, _) => (8, 0),
            (6, minor @ ..3) => (9, minor),
            (6, minor) => (10, minor - 3),
            (8, minor @ 6..) => (12, minor.saturating_add(1)),
            (major, minor) => (major.saturating_add(4), minor),
        };
        CudaVersion::new(major, minor)
    }
}

impl fmt::Display for PtxVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Image {
    /// Machine code.
    Cubin(Target),
    /// Code that the driver compiles.
    Ptx(Target, PtxVersion),
    /// A kind of entry that we cannot judge, such as LTO or Tile IR.
    Other,
}

/// How an image suits a GPU, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Native,
    Jit,
    /// With the cause.
    Unknown(&'static str),
    /// The PTX suits the GPU, and is too new for the driver.
    PtxTooNew(PtxVersion),
    None,
}

impl Image {
    /// With the version of PTX, as `compute_80/8.7`. It parses back to this image.
    pub fn exact_name(self) -> String {
        if let Self::Ptx(_, version) = self { format!("{self}/{version}") } else { self.to_string() }
    }

    pub fn target(self) -> Option<Target> {
        match self {
            Self::Cubin(target) | Self::Ptx(target, _) => Some(target),
            Self::Other => None,
        }
    }

    /// `toolkit` built the image, and `level` is the driver's CUDA level.
    pub(super) fn fit(self, gpu: ComputeCapability, toolkit: Option<CudaVersion>, level: Option<CudaVersion>) -> Fit {
        let Some(target) = self.target() else {
            return Fit::Unknown("holds a kind of code that gpucensus cannot read");
        };
        if !target.reaches(gpu, matches!(self, Self::Ptx(..))) {
            return Fit::None;
        }
        if target.suffix == Suffix::Family && target.cc != gpu && gpu.facts().is_none() {
            return Fit::Unknown("this GPU is newer than gpucensus, which does not know its family");
        }
        match (self, level) {
            (Self::Ptx(..), None) => Fit::Unknown("has only PTX for this GPU, and the driver is not known"),
            (Self::Ptx(_, version), Some(level)) if level < version.first_cuda() => Fit::PtxTooNew(version),
            (Self::Ptx(..), Some(_)) => Fit::Jit,
            _ => cubin_fit(target.cc, gpu, toolkit, level),
        }
    }
}

/// The exceptions, all of Tegra, to the rule that a cubin serves the later GPUs of its major.
fn cubin_fit(
    code: ComputeCapability,
    gpu: ComputeCapability,
    toolkit: Option<CudaVersion>,
    level: Option<CudaVersion>,
) -> Fit {
    let is_tegra = |cc: ComputeCapability| cc.facts().is_some_and(|facts| facts.tegra);
    let either_is_before = |version| [toolkit, level].into_iter().flatten().any(|known| known < version);
    match (code.sm(), gpu.sm()) {
        _ if code == gpu => Fit::Native,
        (101, 110) | (110, 101) => Fit::Unknown("sm_101 and sm_110 both name Jetson Thor, under CUDA 12 and 13"),
        (_, 87) if either_is_before(ORIN_JOINS_AMPERE) => Fit::None,
        (_, 87) if toolkit.and(level).is_some() => Fit::Native,
        (_, 87) => {
            Fit::Unknown("Jetson Orin loads sm_80 and sm_86 only with a toolkit and driver of CUDA 13.2 or later")
        }
        (_, 88) if either_is_before(CudaVersion::new(13, 1)) => Fit::None,
        (88, _) | (_, 88) => Fit::Unknown("NVIDIA does not say which other cubins go with 8.8"),
        _ if is_tegra(code) || is_tegra(gpu) => Fit::None,
        _ => Fit::Native,
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cubin(target) => write!(f, "sm_{target}"),
            Self::Ptx(target, _) => write!(f, "compute_{target}"),
            Self::Other => f.write_str("other"),
        }
    }
}

impl FromStr for Image {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let target = |name: &str| {
            let suffix = match name.chars().next_back()? {
                'a' => Suffix::Architecture,
                'f' => Suffix::Family,
                _ => Suffix::None,
            };
            Some(Target { cc: ComputeCapability::from_sm(name.trim_end_matches(['a', 'f']).parse().ok()?)?, suffix })
        };
        let ptx = || {
            let (name, version) = text.strip_prefix("compute_")?.split_once('/')?;
            let (major, minor) = version.split_once('.')?;
            Some(Self::Ptx(target(name)?, PtxVersion { major: major.parse().ok()?, minor: minor.parse().ok()? }))
        };
        let cubin = || target(text.strip_prefix("sm_")?).map(Self::Cubin);
        let image = if text == "other" { Some(Self::Other) } else { cubin().or_else(ptx) };
        image.ok_or_else(|| ParseError::new(text, "an image such as sm_90a or compute_80/8.7"))
    }
}
