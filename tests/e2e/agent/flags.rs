//! Cards that answer every call, and are sick all the same; and healthy ones that only look odd.

use gpucensus_tests::agent::{FakeGpu, Fault};

use super::*;

const RESET_REQUIRED: u32 = 16;
const CORRUPTED_INFOROM: u32 = 14;
const POWER_BRAKE: u64 = 0x80;

type Edit = fn(&mut FakeGpu);

fn on_fabric(gpu: &mut FakeGpu, condition: (u8, u32, u8)) {
    (gpu.fabric, gpu.fabric_condition) = (Some(([7; 16], 1)), condition);
}

#[test]
fn each_flag_gives_its_state_and_show_probe_and_doctor_name_it() {
    let cases: [(Edit, &str, &str); 14] = [
        (|it| it.remap_failed = true, "faulty", "remap_failed"),
        (|it| it.sram_threshold = true, "faulty", "sram_threshold"),
        (|it| it.unrepairable_memory = true, "faulty", "unrepairable_memory"),
        (|it| it.clock_reasons = POWER_BRAKE | 8, "faulty", "power_brake"),
        (|it| it.recovery_action = 2, "unusable", "reset_required"),
        (|it| it.recovery_action = 5, "ok", "recovery_requested"),
        (|it| it.fail("nvmlDeviceGetPowerManagementLimit", Fault::Error(RESET_REQUIRED)), "unusable", "reset_required"),
        (|it| it.fail("nvmlDeviceGetHandleByIndex", Fault::Error(RESET_REQUIRED)), "unusable", "reset_required"),
        (|it| on_fabric(it, (2, 0, 0)), "unusable", "fabric_manager"),
        (|it| on_fabric(it, (3, 23, 0)), "unusable", "fabric_manager"),
        (|it| it.fail("nvmlDeviceValidateInforom", Fault::Error(CORRUPTED_INFOROM)), "ok", "inforom_corrupt"),
        (|it| (it.virtualization, it.licensed) = (2, false), "ok", "vgpu_unlicensed"),
        (|it| it.channel_repair_pending = true, "ok", "repair_pending"),
        (
            |it| {
                *it = FakeGpu {
                    retirement_pending: true,
                    ..it.clone().into_model("Tesla V100", 0x1db5, (7, 0), 80, 32768)
                }
            },
            "ok",
            "reset_needed",
        ),
    ];
    let mut story = Story::healthy(2);
    for (edit, state, fault) in cases {
        // Another card each time, since some damage stays with its card.
        story.node.change(|node| {
            node.gpus[1] = FakeGpu::h100(fault.bytes().map(u16::from).sum(), 1);
            edit(&mut node.gpus[1]);
        });
        let seen = story.report();
        assert_eq!([&seen.gpus[0]["state"], &seen.gpus[1]["state"]], ["ok", state], "{fault}: {}", seen.shown);
        seen.says(&format!("{fault}: 1 GPU of gpu1"));
        seen.says("advice: ");
        let told = format!("{fault} at 0000:11:00.0: ");
        assert!(run(story.node.command("gpucensus").arg("probe")).stderr.contains(&told), "{fault}");
        let doctor = run(story.agent().arg("doctor")).expect(i32::from(state != "ok"));
        assert!(doctor.stdout.contains(&told), "{doctor:?}");
    }
}

#[test]
fn a_power_brake_that_lets_go_at_once_is_no_fault() {
    let mut scenario = Scenario::h100s(1, 1);
    (scenario.gpus[0].clock_reasons, scenario.gpus[0].clock_reasons_last) = (POWER_BRAKE, Some(1));
    assert_has(&Story::new(scenario).report().gpus[0], json!({"state": "ok", "power_brake": false}));
}

#[test]
fn a_failed_remapping_is_not_forgotten_in_mig_mode() {
    let mut story = Story::healthy(1);
    story.node.change(|node| node.gpus[0].remap_failed = true);
    story.report().expect(&["faulty"], &[]);
    story.node.change(|node| node.gpus[0].slice(&[("7g.80gb", 80384, 132)]));
    assert_eq!(story.node.probe()["gpus"][0]["remap_failed"], Value::Null);
    story.report().expect(&["faulty"], &[]);
}

#[test]
fn uncorrectable_errors_outlast_the_job_until_a_reboot() {
    let mut scenario = Scenario::h100s(1, 1);
    (scenario.gpus[0].persistence, scenario.gpus[0].old_ecc_errors) = (false, 3);
    scenario.add_file("proc/sys/kernel/random/boot_id", "first");
    let mut story = Story::new(scenario);
    assert_eq!(story.report().gpus[0]["ecc_errors"], false);
    // A job hit an error and ended, and the driver's own count is 0 again.
    story.node.change(|node| node.gpus[0].old_ecc_errors = 4);
    assert_eq!(story.report().gpus[0]["ecc_errors"], true);
    story.node.change(|node| node.add_file("proc/sys/kernel/random/boot_id", "second"));
    assert_eq!(story.report().gpus[0]["ecc_errors"], false);
}

#[test]
fn a_link_that_narrows_while_idle_is_no_fault_and_no_history() {
    let mut story = Story::healthy(1);
    let before = story.changes();
    story.node.change(|node| (node.gpus[0].pcie_width, node.gpus[0].performance_state) = (8, 8));
    assert_eq!(story.report().gpus[0]["pcie_width"], 16);
    assert_eq!(story.changes(), before);
    story.node.change(|node| node.gpus[0].performance_state = 0);
    story.report();
    assert_eq!(story.count("pcie_width < pcie_width_max"), 1);
}

#[test]
fn a_vgpu_host_and_empty_mig_cards_raise_no_error() {
    let mut host = Scenario::h100s(1, 2);
    host.gpus.iter_mut().for_each(|gpu| gpu.virtualization = 3);
    host.cuda = gpucensus_tests::agent::Library::Absent;
    let mut empty = Scenario::h100s(1, 2);
    empty.gpus.iter_mut().for_each(|gpu| gpu.slice(&[]));
    empty.fail("cuInit", Fault::Error(3));
    for (scenario, state, rule) in [(host, "unusable", "vgpu_host"), (empty, "ok", "mig_no_instances")] {
        let story = Story::new(scenario);
        story.report().expect(&[state; 2], &[]);
        let findings = story.collector.json(&["audit", "--fail-on", "error"]);
        assert_eq!(Vec::from_iter(findings.as_array().unwrap().iter().map(|it| &it["rule"])), [rule]);
    }
}

#[test]
fn the_probe_does_not_join_mps() {
    let node = FakeNode::new(NODE, Scenario::h100s(1, 1));
    run(node.command("gpucensus").arg("probe").env("CUDA_MPS_PIPE_DIRECTORY", node.home())).expect(0);
    assert_eq!((node.driver_events("cuInit").len(), node.driver_events("mps").len()), (1, 0));
}
