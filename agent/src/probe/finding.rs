//! What a probe child tells its parent, one JSON line for each finding, and the reading that the findings add up to.

use std::{collections::BTreeMap, sync::Arc};

use gpucensus_model::{CudaVersion, DriverVersion, Gpu};
use serde::{Deserialize, Serialize};

/// A driver library. Each is read by a child of its own, so that one's hang or crash leaves us the other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    Nvml,
    Cuda,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nvml => "NVML",
            Self::Cuda => "CUDA",
        }
    }

    /// The name that programs link against. The unversioned one is often absent, or a toolkit's stub.
    pub fn library(self) -> &'static str {
        match self {
            Self::Nvml => "libnvidia-ml.so.1",
            Self::Cuda => "libcuda.so.1",
        }
    }
}

/// Why a source, or one card of it, could not be read. The texts are the same at each try.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failure {
    /// With the loader's words.
    NoLibrary(String),
    /// It lacks a call that every reading needs.
    TooOld,
    Stub,
    /// With the library's version, if its file name tells it.
    Mismatch(Option<DriverVersion>),
    /// The library finds no kernel driver.
    NotLoaded,
    NoDevice,
    FabricNotReady,
    /// `/dev/nvidia-uvm` is absent. A job's first CUDA call may be able to create it, where we are not.
    NoUvm,
    /// By the device files' owner and mode.
    Denied,
    /// By a cgroup.
    Blocked,
    Lost,
    ResetRequired,
    /// CUDA's error 3.
    NotInitialized,
    Error(String),
    Hung,
    /// With how the child ended, or why it did not start.
    Crashed(String),
}

impl Failure {
    /// The probe itself broke off, so this says nothing of the cards.
    pub fn cut_short(&self) -> bool {
        matches!(self, Self::Hung | Self::Crashed(_))
    }
}

/// One GPU as one source sees it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    pub gpu: Gpu,
    /// From NVML: MIG is on. From CUDA: this is one instance, not the card.
    pub sliced: bool,
    /// What the driver has but would not tell this account.
    pub withheld: Option<String>,
    pub errors: Option<ErrorCounts>,
    pub failure: Option<Failure>,
    /// Nothing more will be said of it.
    pub finished: bool,
}

/// Uncorrectable ECC errors.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErrorCounts {
    /// Without persistence mode, the driver forgets these whenever the card's last job ends.
    pub since_load: u64,
    /// Over the card's life.
    pub ever: Option<u64>,
}

impl Card {
    pub fn is_identified(&self) -> bool {
        self.gpu.uuid.is_some() || self.gpu.pci.is_some()
    }
}

/// A GPU that the kernel module lists in procfs, and NVML does not.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unlisted {
    pub gpu: Gpu,
    /// Its device file is closed to us.
    pub hidden: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Finding {
    Driver(DriverVersion),
    CudaLevel(CudaVersion),
    Count(u32),
    /// All that is known so far of the card with this ordinal.
    Card(u32, Box<Card>),
    /// The ordinal is the emulation device of old CUDA drivers.
    NoCard(u32),
    Unlisted(Box<Unlisted>),
    Failed(Failure),
    Done,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reading {
    pub driver: Option<DriverVersion>,
    pub cuda: Option<CudaVersion>,
    /// By the source's own ordinal, which means nothing to any other source.
    pub cards: BTreeMap<u32, Card>,
    pub unlisted: Vec<Unlisted>,
    /// Of the source as a whole.
    pub failure: Option<Failure>,
}

impl Reading {
    pub fn add(&mut self, finding: Finding) {
        match finding {
            Finding::Driver(version) => self.driver = Some(version),
            Finding::CudaLevel(version) => self.cuda = Some(version),
            Finding::Count(count) => (0..count).for_each(|ordinal| _ = self.cards.entry(ordinal).or_default()),
            Finding::Card(ordinal, card) => _ = self.cards.insert(ordinal, *card),
            Finding::NoCard(ordinal) => _ = self.cards.remove(&ordinal),
            Finding::Unlisted(unlisted) => self.unlisted.push(*unlisted),
            Finding::Failed(failure) => self.failure = Some(failure),
            Finding::Done => {}
        }
    }

    /// Blames `failure` on the first unfinished card and returns its ordinal, or on the source if there is none.
    pub fn break_off(&mut self, failure: Failure) -> Option<u32> {
        let Some((&ordinal, card)) = self.cards.iter_mut().find(|(_, card)| !card.finished) else {
            self.failure.get_or_insert(failure);
            return None;
        };
        (card.failure, card.finished) = (Some(failure), true);
        Some(ordinal)
    }

    /// Blames `failure` on every unfinished card, or on the source if there is none.
    pub fn break_off_all(&mut self, failure: &Failure) {
        while self.break_off(failure.clone()).is_some() && self.cards.values().any(|card| !card.finished) {}
    }

    /// Without the properties that are fixed or slow to read, which a routine refresh does not ask again.
    pub fn brief(&self) -> Self {
        let mut brief = self.clone();
        for card in brief.cards.values_mut() {
            let spec = Arc::make_mut(&mut card.gpu.spec);
            (spec.clock, spec.memory_clock, spec.bus_width, spec.pcie_gen) = (None, None, None, None);
            (spec.sram_threshold, spec.inforom_ok) = (None, None);
        }
        brief
    }

    pub fn hung(&self) -> bool {
        let failures = self.cards.values().map(|card| &card.failure).chain([&self.failure]);
        failures.flatten().any(|failure| *failure == Failure::Hung)
    }
}
