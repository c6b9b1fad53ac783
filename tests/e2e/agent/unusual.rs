//! Healthy nodes that trip other tools.

use gpucensus_tests::{
    agent::{FakeGpu, Fault, Library, Scenario, attribute},
    process::run,
};
use serde_json::json;

use super::{Story, assert_has};

const NOT_SUPPORTED: Fault = Fault::Error(3);
const NO_PERMISSION: Fault = Fault::Error(4);

fn integrated(name: &str, device_id: u16, cc: (i32, i32), mib: u64) -> FakeGpu {
    let mut gpu = FakeGpu::h100(1, 0).into_model(name, device_id, cc, 16, mib);
    gpu.attributes.insert(attribute::INTEGRATED, 1);
    gpu.fail("nvmlDeviceGetMemoryInfo", NOT_SUPPORTED);
    gpu
}

#[test]
fn mixed_cards_keep_their_own_values_whatever_the_orders_and_cuda_visible_devices() {
    let mut gpus = [
        FakeGpu::h100(1, 0).into_model("Tesla P100-PCIE-16GB", 0x15f8, (6, 0), 56, 16384),
        FakeGpu::h100(1, 1).into_model("NVIDIA A100-SXM4-40GB", 0x20b0, (8, 0), 108, 40536),
        FakeGpu::h100(1, 2).into_model("NVIDIA A100-SXM4-40GB", 0x20b0, (8, 0), 108, 40536),
    ];
    for (gpu, (rank, minor)) in gpus.iter_mut().zip([(2, 1), (0, 2), (1, 0)]) {
        (gpu.cuda_rank, gpu.minor) = (rank, minor);
    }
    let story = Story::new(Scenario::new(gpus));
    run(story.agent().arg("--once").env("CUDA_VISIBLE_DEVICES", "1")).expect(0);
    let seen = story.seen().expect(&["ok", "ok", "ok"], &[]);
    assert_has(&seen.gpus[0], json!({"index": 0, "minor": 1, "cc": "6.0", "sms": 56, "peers": []}));
    assert_has(&seen.gpus[1], json!({"index": 1, "minor": 2, "cc": "8.0", "sms": 108, "peers": [2]}));
    assert_eq!(story.count("memory >= 40GB"), 2);
}

#[test]
fn mig_instances_are_children_and_lend_their_card_no_figures() {
    let mut scenario = Scenario::h100s(1, 3);
    scenario.gpus[0].slice(&[("1g.10gb", 9984, 16), ("1g.10gb", 9984, 16), ("3g.40gb", 40448, 60)]);
    scenario.gpus[1].slice(&[]);
    let mut story = Story::new(scenario);
    let seen = story.report().expect(&["ok", "ok", "ok"], &[]);
    let card = json!({"model": "NVIDIA H100 80GB HBM3", "memory_nominal": 80, "memory_usable": null, "sms": null});
    assert_has(&seen.gpus[0], json!({"mig": true, "mig_layout": "2x1g.10gb+1x3g.40gb"}));
    assert_has(&seen.gpus[1], json!({"mig": true, "mig_instances": 0}));
    assert_has(&seen.gpus[2], json!({"mig": false, "sms": 132}));
    assert_eq!((story.count("mig_profile = 3g.40gb"), story.count("mig_memory >= 30GiB")), (1, 1));

    // With no whole card, CUDA shows one instance in its card's place.
    story.node.change(|node| node.gpus[2].slice(&[]));
    assert_has(&story.report().expect(&["ok", "ok", "ok"], &[]).gpus[0], card);
    assert_eq!(story.count("attr.multiprocessor_count = 16"), 0);
}

#[test]
fn a_mig_card_whose_size_is_withheld_says_so_and_is_not_given_a_slices() {
    let mut scenario = Scenario::h100s(1, 1);
    scenario.gpus[0].slice(&[("1g.10gb", 9984, 16)]);
    scenario.gpus[0].fail("nvmlDeviceGetMemoryInfo", NO_PERMISSION);
    let mut story = Story::new(scenario);
    let seen = story.report().expect(&["ok"], &["permission_denied"]);
    seen.says("NVIDIA_MIG_MONITOR_DEVICES");
    assert_has(&seen.gpus[0], json!({"memory": null, "mig_profile": ["1g.10gb"], "mig_memory": [9984_u64 << 20]}));

    story.node.change(|node| node.gpus[0].fail("nvmlDeviceGetMigDeviceHandleByIndex", NO_PERMISSION));
    assert_has(&story.report().gpus[0], json!({"mig": true, "mig_instances": null}));
    story.node.change(|node| node.nvml = Library::Absent);
    let seen = story.report().expect(&["ok"], &["nvml_failed"]);
    assert_has(&seen.gpus[0], json!({"mig": true, "mig_instances": null, "memory": null, "sms": null}));
}

#[test]
fn a_vgpu_exists_though_most_calls_are_unsupported() {
    let mut gpu = FakeGpu::h100(1, 0).into_model("GRID A100D-20C", 0x20b5, (8, 0), 108, 20480);
    gpu.virtualization = 2;
    for call in ["Serial", "Power", "MaxClock", "Curr", "MaxPcie", "Mig", "Remapped", "NvLink", "Board", "Field"] {
        gpu.fail(&format!("nvmlDeviceGet{call}"), NOT_SUPPORTED);
    }
    let seen = Story::new(Scenario::new([gpu])).report().expect(&["ok"], &[]);
    assert_has(
        &seen.gpus[0],
        json!({"virtualization": "vgpu", "memory_nominal": 20, "power_limit": null, "mig": false}),
    );
}

#[test]
fn a_gb10_has_the_hosts_memory_and_not_zero() {
    let gpu = integrated("NVIDIA GB10", 0x2e12, (12, 1), 122_970);
    let seen = Story::new(Scenario::new([gpu])).report().expect(&["ok"], &[]);
    assert_has(&seen.gpus[0], json!({"integrated": true, "memory": 122_570_u64 << 20}));
}

#[test]
fn a_jetson_is_one_gpu_with_partial_nvml_or_none() {
    let mut gpu = FakeGpu { in_sysfs: false, bus: 0, ..integrated("Orin", 0, (8, 7), 62_841) };
    gpu.fail("nvmlDeviceGetPciInfo", NOT_SUPPORTED);
    gpu.fail("nvmlDeviceGetUUID", NOT_SUPPORTED);
    let mut scenario = Scenario { module: None, driver: "540.4.0".into(), ..Scenario::new([gpu]) };
    scenario.add_file("etc/nv_tegra_release", "# R36 (release)");
    let mut story = Story::new(scenario);
    for nvml in [Library::Current, Library::Absent] {
        story.node.change(|node| node.nvml = nvml);
        assert_has(&story.report().expect(&["ok"], &[]).gpus[0], json!({"cc": "8.7", "integrated": true, "pci": null}));
    }
}

#[test]
fn wsl_has_no_bus_no_module_and_a_garbled_name() {
    let gpu = FakeGpu::h100(1, 0).into_model("NVIDIA GeForce RTX 4090", 0x2684, (8, 9), 128, 24564);
    let gpu = FakeGpu { in_sysfs: false, nvml_name: Some(vec![0xf8, 0x95, 0xa0, 0x81]), ..gpu };
    let mut scenario = Scenario { module: None, ..Scenario::new([gpu]) };
    scenario.add_file("dev/dxg", "");
    let mut story = Story::new(scenario);
    assert_has(&story.report().expect(&["ok"], &[]).gpus[0], json!({"model": "NVIDIA GeForce RTX 4090"}));
    story.node.change(|node| (node.nvml, node.cuda) = (Library::Absent, Library::Absent));
    story.report().expect(&["unknown"], &["no_driver"]);
}

#[test]
fn a_card_newer_than_our_tables_is_reported_and_nothing_is_guessed() {
    let mut gpu = FakeGpu::h100(1, 0).into_model("NVIDIA Future", 0x3fff, (14, 2), 300, 400_000);
    gpu.attributes.insert(300, 7);
    let story = Story::new(Scenario::new([gpu]));
    let seen = story.report().expect(&["ok"], &[]);
    assert_has(&seen.gpus[0], json!({"cc": "14.2", "sms": 300, "cores": null, "arch": null}));
    assert_eq!(story.count("attr.300 = 7"), 1);
}

#[test]
fn other_vendors_cards_are_listed_and_display_adapters_are_not() {
    let devices = [
        (0x1002, 0x74a1, 0x12_0000, "amdgpu"),
        (0x8086, 0x0bd5, 0x03_8000, "i915"),
        (0x1a03, 0x2000, 0x03_0000, "ast"),
        (0x102b, 0x0536, 0x03_0000, "mgag200"),
        (0x1002, 0x515e, 0x03_0000, "radeon"),
        (0x8086, 0x3e92, 0x03_0000, "i915"),
        (0x10de, 0x22a3, 0x06_8000, "nvidia-nvswitch"),
    ];
    let cards = devices.into_iter().zip(0..).map(|((vendor_id, device_id, class, driver), position)| {
        let mut card = FakeGpu { vendor_id, device_id, class, ..FakeGpu::h100(1, position) };
        card.bind_to(Some(driver));
        card
    });
    let scenario = Scenario { module: None, nvml: Library::Absent, cuda: Library::Absent, ..Scenario::new(cards) };
    let seen = Story::new(scenario).report().expect(&["ok", "ok"], &[]);
    assert_has(&seen.gpus[0], json!({"vendor": "AMD", "cc": null, "driver": null}));
    assert!(seen.gpus[0]["model"].as_str().unwrap().contains("MI300X"));
    assert_has(&seen.gpus[1], json!({"vendor": "Intel"}));
}

#[test]
fn what_audits_need_is_reported_and_an_idle_link_is_not() {
    let mut scenario = Scenario::h100s(1, 2);
    let gpu = &mut scenario.gpus[1];
    (gpu.nvlinks[4], gpu.fabric, gpu.ecc_next, gpu.mig_next) = (false, Some(([0xab; 16], 7)), false, true);
    (gpu.remap_pending, gpu.remap_failed, gpu.ecc_errors, gpu.recovery_action) = (true, true, 2, 1);
    let seen = Story::new(scenario).report().expect(&["ok", "unusable"], &[]);
    for (gpu, sick) in seen.gpus.iter().zip([false, true]) {
        for flag in ["ecc_pending", "mig_pending", "remap_pending", "remap_failed", "ecc_errors"] {
            assert_eq!(gpu[flag], sick, "{flag}");
        }
    }
    assert_has(
        &seen.gpus[0],
        json!({"nvlinks_up": 18, "recovery_action": "none", "fabric_clique": null, "pcie_gen": 5}),
    );
    let clique = "abababab-abab-abab-abab-abababababab.7";
    assert_has(&seen.gpus[1], json!({"nvlinks_up": 17, "recovery_action": "reset", "fabric_clique": clique}));
}
