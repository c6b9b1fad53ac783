//! Asking NVML and CUDA, and asking again where one answer is not enough.

use std::{sync::Arc, time::Duration};

use gpucensus_model::{GpuState, GpuUuid, faults};

use super::{
    Depth, Look,
    children::Children,
    finding::{Card, Failure, Reading},
};

/// A power supply can pull the brake for a moment, as when the load jumps.
const BRAKE_MUST_LAST: Duration = Duration::from_secs(1);

/// NVML's reading and CUDA's.
pub async fn read(children: &Children<'_>, depth: Depth, last: &Look) -> (Reading, Reading) {
    if let (Depth::Routine, Some(nvml), Some(cuda)) = (depth, &last.nvml, &last.cuda) {
        match children.nvml(true).await {
            now if now.brief() == nvml.brief() => return (nvml.clone(), cuda.clone()),
            // More children would only get stuck behind it.
            now if now.hung() => return (now, cuda.clone()),
            _changed => {}
        }
    }
    let (mut nvml, mut cuda) = tokio::join!(children.nvml(false), children.cuda(&[]));
    confirm_power_brakes(children, &mut nvml, last).await;
    if cuda.failure == Some(Failure::NotInitialized) && offers_no_device(&nvml) {
        cuda.failure = Some(Failure::NoDevice);
    }
    let whole = overshadowed(&nvml, &cuda);
    if whole.is_empty() {
        return (nvml, cuda);
    }
    let narrowed = children.cuda(&whole).await;
    (nvml, if narrowed.failure.is_none() { narrowed } else { cuda })
}

/// Takes back each new brake that a second look finds released.
async fn confirm_power_brakes(children: &Children<'_>, nvml: &mut Reading, last: &Look) {
    let brake_in = |reading: &Reading, card: &Card| {
        let is_it = |other: &&Card| (other.gpu.uuid, other.gpu.pci) == (card.gpu.uuid, card.gpu.pci);
        reading.cards.values().find(is_it)?.gpu.spec.power_brake
    };
    let was_braked = |card: &Card| last.nvml.as_ref().and_then(|last| brake_in(last, card)) == Some(true);
    let is_new = |card: &Card| card.gpu.spec.power_brake == Some(true) && !was_braked(card);
    if nvml.hung() || !nvml.cards.values().any(is_new) {
        return;
    }
    tokio::time::sleep(BRAKE_MUST_LAST).await;
    let second = children.nvml(true).await;
    for card in nvml.cards.values_mut() {
        if is_new(card) && brake_in(&second, card) == Some(false) {
            Arc::make_mut(&mut card.gpu.spec).power_brake = Some(false);
        }
    }
}

/// Every card is in MIG mode with no instances. Some drivers then fail `cuInit` with 3, and others with 100.
fn offers_no_device(nvml: &Reading) -> bool {
    let is_empty = |card: &Card| card.sliced && card.gpu.mig_instances().is_some_and(<[_]>::is_empty);
    !nvml.cards.is_empty() && nvml.cards.values().all(is_empty)
}

/// One MIG card hides all whole cards from CUDA, and one broken card can fail its start, unless the whole cards are
/// asked for by name, as a scheduler does. Returns them if that may be the case.
fn overshadowed(nvml: &Reading, cuda: &Reading) -> Vec<GpuUuid> {
    let is_healthy = |card: &&Card| card.failure.is_none() && faults::state_by_flags(&card.gpu) != GpuState::Unusable;
    let whole = nvml.cards.values().filter(|card| !card.sliced).filter(is_healthy);
    let whole: Vec<_> = whole.filter_map(|card| card.gpu.uuid).collect();
    let seen = |uuid: &GpuUuid| cuda.cards.values().any(|card| card.gpu.uuid == Some(*uuid));
    let worth_asking = whole.len() < nvml.cards.len() && !whole.iter().all(seen) && !nvml.hung() && !cuda.hung();
    if worth_asking { whole } else { Vec::new() }
}
