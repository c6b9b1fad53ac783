//! What each compute capability is and can do, from NVIDIA's programming guide and PTX release history.
//! A capability that the table lacks has no facts: nothing is guessed.

use crate::{ComputeCapability, CudaVersion};

/// Arithmetic in hardware. Each level includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arithmetic {
    Fp32,
    Fp16,
    TensorCores,
    /// With TF32.
    Bf16,
    Fp8,
    Fp4,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CapabilityFacts {
    pub cc: ComputeCapability,
    pub arch: &'static str,
    pub cores_per_sm: u32,
    pub arithmetic: Arithmetic,
    /// The first toolkit that compiles for it.
    pub first_cuda: CudaVersion,
    /// The last toolkit that does; `None` while it is supported.
    pub last_cuda: Option<CudaVersion>,
    /// The last driver branch that runs it; `None` while it is supported, and for Tegra.
    pub last_driver: Option<u16>,
    /// Its driver comes with Jetson Linux, so the branch table does not apply.
    pub tegra: bool,
}

const fn row(
    sm: u8,
    arch: &'static str,
    cores_per_sm: u32,
    arithmetic: Arithmetic,
    first_cuda: (u8, u8),
) -> CapabilityFacts {
    let (last_cuda, last_driver) = match sm {
        ..20 => (Some(CudaVersion::new(6, 5)), Some(340)),
        20..30 => (Some(CudaVersion::new(8, 0)), Some(390)),
        30..35 => (Some(CudaVersion::new(10, 2)), Some(470)),
        35..50 => (Some(CudaVersion::new(11, 8)), Some(470)),
        50..75 | 101 => (Some(CudaVersion::new(12, 9)), Some(580)),
        _ => (None, None),
    };
    let tegra = matches!(sm, 32 | 53 | 62 | 72 | 87 | 101 | 110);
    CapabilityFacts {
        cc: ComputeCapability::new(sm / 10, sm % 10),
        arch,
        cores_per_sm,
        arithmetic,
        first_cuda: CudaVersion::new(first_cuda.0, first_cuda.1),
        last_cuda,
        last_driver: if tegra { None } else { last_driver },
        tegra,
    }
}

/// By rising capability.
pub static CAPABILITIES: [CapabilityFacts; 32] = {
    use Arithmetic::*;
    [
        row(10, "Tesla", 8, Fp32, (1, 0)),
        row(11, "Tesla", 8, Fp32, (1, 0)),
        row(12, "Tesla", 8, Fp32, (2, 0)),
        row(13, "Tesla", 8, Fp32, (2, 0)),
        row(20, "Fermi", 32, Fp32, (3, 0)),
        row(21, "Fermi", 48, Fp32, (3, 2)),
        row(30, "Kepler", 192, Fp32, (4, 2)),
        row(32, "Kepler", 192, Fp32, (6, 0)),
        row(35, "Kepler", 192, Fp32, (5, 0)),
        row(37, "Kepler", 192, Fp32, (6, 5)),
        row(50, "Maxwell", 128, Fp32, (6, 0)),
        row(52, "Maxwell", 128, Fp32, (6, 5)),
        row(53, "Maxwell", 128, Fp16, (7, 0)),
        row(60, "Pascal", 64, Fp16, (8, 0)),
        row(61, "Pascal", 128, Fp16, (8, 0)),
        row(62, "Pascal", 128, Fp16, (8, 0)),
        row(70, "Volta", 64, TensorCores, (9, 0)),
        row(72, "Volta", 64, TensorCores, (9, 1)),
        row(75, "Turing", 64, TensorCores, (10, 0)),
        row(80, "Ampere", 64, Bf16, (11, 0)),
        row(86, "Ampere", 128, Bf16, (11, 1)),
        row(87, "Ampere", 128, Bf16, (11, 4)),
        row(88, "Ampere", 128, Bf16, (13, 0)),
        row(89, "Ada", 128, Fp8, (11, 8)),
        row(90, "Hopper", 128, Fp8, (11, 8)),
        row(100, "Blackwell", 128, Fp4, (12, 8)),
        // The name that 11.0 had before CUDA 13.
        row(101, "Blackwell", 128, Fp4, (12, 8)),
        row(103, "Blackwell", 128, Fp4, (12, 9)),
        row(107, "Rubin", 128, Fp4, (13, 4)),
        row(110, "Blackwell", 128, Fp4, (13, 0)),
        row(120, "Blackwell", 128, Fp4, (12, 8)),
        row(121, "Blackwell", 128, Fp4, (12, 9)),
    ]
};

impl ComputeCapability {
    pub fn facts(self) -> Option<&'static CapabilityFacts> {
        CAPABILITIES.binary_search_by_key(&self, |facts| facts.cc).ok().map(|position| &CAPABILITIES[position])
    }

    /// FP32 cores in one SM. For 8.8 and 10.7 no source confirms the figure, so it is unknown.
    pub fn cores_per_sm(self) -> Option<u32> {
        self.facts().filter(|_| !matches!(self.sm(), 88 | 107)).map(|facts| facts.cores_per_sm)
    }
}

/// Turing chips TU116 and TU117 have capability 7.5 but no tensor cores. These words name the cards built on them.
pub fn is_turing_without_tensor_cores(model: &str) -> bool {
    let mut words = model.split([' ', '[', ']', '/']);
    words.any(|word| {
        word.starts_with("TU116")
            || word.starts_with("TU117")
            || ["GTX", "MX450", "MX550", "30HX", "T400", "T400E", "T500", "T550", "T600", "T1000", "T1200", "T2000"]
                .contains(&word)
    })
}
