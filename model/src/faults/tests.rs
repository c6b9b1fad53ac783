use strum::VariantNames;

use super::*;
use crate::{GpuState::*, ProblemCode};

type Edit = fn(&mut GpuSpec);

fn card(bus: u8, state: GpuState, edit: Edit) -> Gpu {
    let mut spec = GpuSpec::default();
    edit(&mut spec);
    Gpu { state, pci: format!("{bus:02x}:00.0").parse().ok(), spec: spec.into(), ..Gpu::default() }
}

/// The states, and each diagnosis as `SEVERITY CODE`.
fn verdict(mut gpus: Vec<Gpu>, problems: &[Problem]) -> (Vec<GpuState>, String) {
    settle(&mut gpus, problems);
    let told = diagnose(&gpus, problems).into_iter().map(|it| format!("{} {}", it.severity, it.fault.code));
    (gpus.iter().map(|gpu| gpu.state).collect(), told.collect::<Vec<_>>().join(", "))
}

#[test]
fn every_problem_has_a_row_and_every_row_its_words() {
    for code in ProblemCode::VARIANTS {
        assert_eq!(Fault::of(code).code, *code);
    }
    assert_eq!(Fault::of("from_the_future").code, "node_problem");
    for fault in FAULTS {
        assert!(!fault.cause.is_empty() && fault.remedy.ends_with('.'), "{}", fault.code);
        assert!(std::ptr::eq(Fault::of(fault.code), fault), "{} has two rows", fault.code);
    }
}

#[test]
fn each_flag_leads_to_its_state_and_is_told_once() {
    let cases: [(Edit, GpuState, &str); 19] = [
        (|_| {}, Ok, ""),
        (|it| it.remap_failed = Some(true), Faulty, "error remap_failed"),
        (|it| it.sram_threshold = Some(true), Faulty, "error sram_threshold"),
        (|it| it.unrepairable_memory = Some(true), Faulty, "error unrepairable_memory"),
        (|it| it.power_brake = Some(true), Faulty, "error power_brake"),
        (|it| it.recovery_action = Some("reset".into()), Unusable, "error reset_required"),
        (|it| it.recovery_action = Some("reboot".into()), Unusable, "error reset_required"),
        (|it| it.recovery_action = Some("drain_and_reset".into()), Faulty, "error drain_needed"),
        // Release 0.1 sends the actions that it does not know by number.
        (|it| it.recovery_action = Some("5".into()), Ok, "warning recovery_requested"),
        (|it| it.recovery_action = Some("7".into()), Unusable, "error reset_required"),
        (|it| it.fabric_state = Some("in_progress".into()), Unusable, "error fabric_manager"),
        (|it| it.fabric_state = Some("ready".into()), Ok, ""),
        (|it| it.fabric_health = Some("degraded".into()), Ok, "warning fabric_degraded"),
        (|it| it.remap_pending = Some(true), Ok, "warning reset_needed"),
        (|it| it.repair_pending = Some(true), Ok, "warning repair_pending"),
        (|it| it.inforom_ok = Some(false), Ok, "warning inforom_corrupt"),
        (|it| it.vgpu_licensed = Some(false), Ok, "warning vgpu_unlicensed"),
        (|it| it.virtualization = Some("host_vgpu".into()), Unusable, "info vgpu_host"),
        (|it| (it.remap_failed, it.ecc_errors) = (Some(true), Some(true)), Faulty, "error remap_failed"),
    ];
    for (edit, state, told) in cases {
        assert_eq!(verdict(vec![card(1, Ok, edit)], &[]), (vec![state], told.into()));
    }
}

#[test]
fn a_state_never_gets_better_and_always_has_a_cause() {
    let failed: Edit = |it| it.remap_failed = Some(true);
    assert_eq!(verdict(vec![card(1, Lost, failed)], &[]), (vec![Lost], "error gpu_lost".into()));
    assert_eq!(verdict(vec![card(1, Missing, failed)], &[]), (vec![Missing], "error gpu_missing".into()));
    let both = "error remap_failed, error gpu_unreadable";
    assert_eq!(verdict(vec![card(1, Unknown, failed)], &[]), (vec![Unknown], both.into()));
    assert_eq!(verdict(vec![card(1, Faulty, |_| {})], &[]), (vec![Faulty], "error gpu_faulty".into()));
}

#[test]
fn a_problem_of_the_node_reaches_only_the_cards_that_it_takes_away() {
    let cards = || vec![card(1, Ok, |_| {}), card(2, Ok, |it| it.vendor = Some("AMD".into()))];
    let of_node = |code| [Problem::new(code, "why")];
    let mismatch = verdict(cards(), &of_node(ProblemCode::DriverMismatch));
    assert_eq!(mismatch, (vec![Unusable, Ok], "error driver_mismatch".into()));
    assert_eq!(verdict(cards(), &of_node(ProblemCode::NvmlFailed)), (vec![Ok, Ok], "warning nvml_failed".into()));
    // A card that NVML cannot name is none of those that it can.
    assert_eq!(verdict(cards(), &of_node(ProblemCode::GpuLost)), (vec![Ok, Ok], "error gpu_lost".into()));
    let host = card(1, Unusable, |it| it.virtualization = Some("host_vgpu".into()));
    assert_eq!(verdict(vec![host], &of_node(ProblemCode::CudaFailed)).1, "info vgpu_host");
}
