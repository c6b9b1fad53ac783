//! A report's GPUs, read in the light of the node's past. "Could not read" is never "removed".

use std::sync::Arc;

use gpucensus_model::{Gpu, GpuState, ProblemCode, Report, limits::MAX_GPUS};

use crate::history::pairing::{Origin, pair};

/// How far a report can be taken at its word.
#[derive(Debug, Clone, Copy)]
pub struct Reliability {
    absence: Absence,
    /// A source failed, so a working card may lack what that source gives.
    troubled: bool,
    /// Each tool shows only some properties, so what a dump lacks is as it was.
    is_dump: bool,
}

/// What it means that a report lacks a known card.
#[derive(Debug, Clone, Copy)]
enum Absence {
    Gone,
    /// The look failed, so the card may be in any state.
    Unreadable,
    /// The dump was cut off or the host was not reached, which says nothing of the card.
    Untold,
}

impl Reliability {
    pub fn of(report: &Report, is_dump: bool) -> Self {
        let failures = || report.problems.iter().filter(|problem| problem.is_failed_look());
        let troubled = failures().next().is_some();
        let absence = if !report.partial {
            Absence::Gone
        } else if is_dump && troubled && failures().all(|problem| problem.is(ProblemCode::DumpIncomplete)) {
            Absence::Untold
        } else {
            Absence::Unreadable
        };
        Self { absence, troubled, is_dump }
    }

    pub fn says_nothing_of_absent_cards(self) -> bool {
        matches!(self.absence, Absence::Untold)
    }
}

/// The reported GPUs, then those that were known and are not reported.
pub fn merge(known: &[Gpu], mut gpus: Vec<Gpu>, reliability: Reliability) -> Vec<Gpu> {
    let pairing = pair(known, &gpus);
    for (gpu, origin) in gpus.iter_mut().zip(pairing.origins) {
        let Origin::Same(old) = origin else { continue };
        let old = &known[old];
        if !gpu.state.works() {
            keep_last_known(gpu, old);
        } else if reliability.is_dump && is_same_product(gpu, old) {
            gpu.fill_from(old);
        } else if reliability.troubled {
            keep_identity(gpu, old);
            keep_raised_flags(gpu, old);
        }
        gpu.keep_lasting(old);
    }
    let absent = |gpu: &Gpu| {
        let state = match (reliability.absence, gpu.state) {
            (Absence::Gone, _) => GpuState::Missing,
            (Absence::Untold, _) | (Absence::Unreadable, GpuState::Lost | GpuState::Missing) => gpu.state,
            (Absence::Unreadable, _) => GpuState::Unknown,
        };
        Gpu { state, ..gpu.clone() }
    };
    // The newest come first, so a node that keeps changing its cards drops the longest gone.
    gpus.extend(pairing.gone.into_iter().take(MAX_GPUS).map(|position| absent(&known[position])));
    gpus
}

/// A short dump can pair two cards by their index alone, and one of another model must not inherit from it.
fn is_same_product(gpu: &Gpu, old: &Gpu) -> bool {
    let name = |gpu: &Gpu| gpu.spec.model.as_deref().map(|model| model.trim_start_matches("NVIDIA ").to_lowercase());
    let is_identified =
        (gpu.uuid.is_some() && gpu.uuid == old.uuid) || (gpu.serial.is_some() && gpu.serial == old.serial);
    is_identified || name(gpu).zip(name(old)).is_none_or(|(new, old)| new == old)
}

fn keep_last_known(gpu: &mut Gpu, old: &Gpu) {
    let (named_by_the_driver, kernel_driver) = (gpu.uuid.is_some(), gpu.spec.kernel_driver.clone());
    gpu.fill_from(old);
    let spec = Arc::make_mut(&mut gpu.spec);
    if !named_by_the_driver && old.spec.model.is_some() {
        spec.model.clone_from(&old.spec.model);
    }
    // On a card that is there, no driver is a fact, not a gap.
    if gpu.state == GpuState::Unusable {
        spec.kernel_driver = kernel_driver;
    }
}

/// Only what cannot change while it is the same card.
fn keep_identity(gpu: &mut Gpu, old: &Gpu) {
    gpu.uuid = gpu.uuid.or(old.uuid);
    gpu.serial = gpu.serial.take().or_else(|| old.serial.clone());
    if gpu.spec.memory_total.is_none() || gpu.spec.part_number.is_none() {
        let spec = Arc::make_mut(&mut gpu.spec);
        spec.memory_total = spec.memory_total.or(old.spec.memory_total);
        spec.part_number = spec.part_number.take().or_else(|| old.spec.part_number.clone());
    }
}

/// A card does not get well because NVML stops answering for it.
fn keep_raised_flags(gpu: &mut Gpu, old: &Gpu) {
    if old.state != GpuState::Faulty {
        return;
    }
    let spec = Arc::make_mut(&mut gpu.spec);
    spec.power_brake = spec.power_brake.or(old.spec.power_brake);
    spec.recovery_action = spec.recovery_action.take().or_else(|| old.spec.recovery_action.clone());
    spec.fabric_health = spec.fabric_health.take().or_else(|| old.spec.fabric_health.clone());
}
