//! Will it run? The rules that decide whether CUDA code runs on a GPU, and their answers for a fleet.
//!
//! Each layer uses the one before it: an [`Image`] fits a [`Device`] or not; a [`Library`] is containers of images; a
//! [`Program`] is libraries; a [`Job`] adds memory; and [`Job::judge_fleet`] groups GPUs by verdict. [`targets`] and
//! [`rollout`] answer the reverse questions from the same rules. Reading files is the caller's work.

mod arch_list;
mod device;
mod fleet;
mod image;
mod job;
mod library;
mod memory;
mod program;
pub mod rollout;
pub mod targets;
#[cfg(test)]
mod tests;

pub use arch_list::ArchList;
pub use device::Device;
pub use fleet::{Alike, FleetVerdict, Group};
pub use image::{Image, PtxVersion, Suffix, Target};
pub use job::Job;
pub use library::{Container, Library, Toolkit};
pub use program::Program;

/// From best to worst.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, strum::Display, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    /// Machine code for the GPU is there.
    Native,
    /// The driver compiles PTX for the GPU at first use.
    Jit,
    Unknown,
    /// Some of it runs and some may fail.
    Partial,
    No,
}

impl Verdict {
    pub fn runs(self) -> bool {
        self <= Self::Jit
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Judgement {
    pub verdict: Verdict,
    /// Why, and what to do about it.
    pub reason: String,
}

impl Verdict {
    fn because(self, reason: impl Into<String>) -> Judgement {
        Judgement { verdict: self, reason: reason.into() }
    }
}

impl Judgement {
    /// Both must hold. Every obstacle is told, so that mending one does not lead straight to the next.
    fn and(self, other: Self) -> Self {
        let (worse, better) = if other.verdict > self.verdict { (other, self) } else { (self, other) };
        if better.verdict.runs() == worse.verdict.runs() { worse.noting(&better.reason) } else { worse }
    }

    fn noting(mut self, note: &str) -> Self {
        if !note.is_empty() {
            self.reason += if self.reason.is_empty() { "" } else { "; " };
            self.reason += note;
        }
        self
    }

    /// A condition that holds, and needs no words.
    fn fine() -> Self {
        Verdict::Native.because("")
    }
}
