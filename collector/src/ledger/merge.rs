//! A report's GPUs, read in the light of the node's past. "Could not read" is never "removed".

use std::sync::Arc;

use gpucensus_model::{Gpu, GpuState, limits::MAX_GPUS};

use crate::history::pairing::{Origin, pair};

/// How far a report can be taken at its word.
#[derive(Debug, Clone, Copy)]
pub struct Reliability {
    /// It may have missed cards.
    pub partial: bool,
    /// A source failed, so a working card may lack what that source gives.
    pub troubled: bool,
}

/// The reported GPUs, then those that were known and are not reported.
pub fn merge(known: &[Gpu], mut gpus: Vec<Gpu>, reliability: Reliability) -> Vec<Gpu> {
    let pairing = pair(known, &gpus);
    for (gpu, origin) in gpus.iter_mut().zip(pairing.origins) {
        let Origin::Same(old) = origin else { continue };
        if !gpu.state.works() {
            keep_last_known(gpu, &known[old]);
        } else if reliability.troubled {
            keep_identity(gpu, &known[old]);
            keep_raised_flags(gpu, &known[old]);
        }
        gpu.keep_lasting(&known[old]);
    }
    let absent = |gpu: &Gpu| {
        let state = match gpu.state {
            GpuState::Lost | GpuState::Missing if reliability.partial => gpu.state,
            _ if reliability.partial => GpuState::Unknown,
            _ => GpuState::Missing,
        };
        Gpu { state, ..gpu.clone() }
    };
    // The newest come first, so a node that keeps changing its cards drops the longest gone.
    gpus.extend(pairing.gone.into_iter().take(MAX_GPUS).map(|position| absent(&known[position])));
    gpus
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
