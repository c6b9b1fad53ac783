//! `gpucensus probe` on the recorded H100, and on machines with nothing to find.

use gpucensus_tests::{
    agent::{FakeGpu, FakeNode, Library, Scenario, attribute},
    process::run,
};
use serde_json::{Value, json};

fn recorded() -> Scenario {
    let mut scenario = Scenario::new([FakeGpu::recorded()]);
    scenario.add_file("usr/local/cuda-13.0/version.json", r#"{"cuda": {"version": "13.0.2"}}"#);
    scenario
}

fn print(node: &FakeNode, form: &str) -> String {
    run(node.command("gpucensus").args(["probe", "-o", form])).expect(0).stdout
}

fn codes(report: &Value) -> Vec<&str> {
    report["problems"].as_array().unwrap().iter().map(|problem| problem["code"].as_str().unwrap()).collect()
}

#[test]
fn the_recorded_h100_gives_the_recorded_device_query() {
    let from_detected = |text: &str| text[text.find("Detected").unwrap()..].to_owned();
    let ours = print(&FakeNode::new("gpu1", recorded()), "devicequery");
    assert_eq!(from_detected(&ours), from_detected(include_str!("../recordings/h100/deviceQuery.txt")));
}

#[test]
fn the_recorded_h100_has_the_values_of_nvidia_smi() {
    let node = FakeNode::new("gpu1", recorded());
    let report = node.probe();
    gpucensus_tests::nvidia_smi::assert_agrees(&report, include_str!("../recordings/h100/nvidia-smi.csv"));
    let expected = json!({
        "node": "gpu1", "cuda": "13.0", "kernel_module": "open", "toolkits": ["13.0"], "os": "Fake Linux 1",
        "kernel": "6.8.0-fake", "problems": [], "partial": false,
    });
    expected.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(&report[field], value, "{field}"));
    let expected = json!({
        "state": "ok", "memory": 85_520_809_984_u64, "memory_usable": 85_017_493_504_u64, "memory_nominal": 80,
        "sms": 132, "cores": 16896, "minor": 0, "part_number": "692-2G520-0202-000", "pcie_gen": 5, "pcie_width": 16,
        "persistence": true, "numa_node": null, "virtualization": "passthrough", "kernel_driver": "nvidia",
    });
    let gpu = report["gpus"][0].as_object().unwrap();
    expected.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(&gpu[field], value, "{field}"));
    assert_eq!(gpu.keys().filter(|key| key.starts_with("attr.")).count(), 147);
    assert!(print(&node, "table").lines().nth(1).unwrap().contains("NVIDIA H100 80GB HBM3  9.0  79.6 GiB  132  16896"));
}

#[test]
fn device_query_guesses_no_cores_and_shows_peers_and_ecc_as_they_are() {
    let mut scenario = Scenario::h100s(1, 3);
    scenario.gpus[2] = FakeGpu::h100(1, 2).into_model("NVIDIA Future", 0x3fff, (14, 2), 20, 8192);
    scenario.gpus[2].attributes.insert(attribute::ECC, 0);
    let text = print(&FakeNode::new("gpu1", scenario), "devicequery");
    let future = text.split("Device 2:").nth(1).unwrap();
    assert!(future.contains("(020) Multiprocessors\n") && future.contains("support:                        Disabled"));
    assert!(future.contains("(GPU0) -> NVIDIA H100 80GB HBM3 (GPU1) : Yes"), "{future}");
    assert!(future.contains("(GPU0) -> NVIDIA Future (GPU2) : No"), "{future}");
}

#[test]
fn no_gpu_no_driver_and_driver_too_old_are_three_answers() {
    let mut scenario = Scenario::new([]);
    (scenario.module, scenario.nvml, scenario.cuda) = (None, Library::Absent, Library::Absent);
    let mut node = FakeNode::new("cpu1", scenario);
    let report = node.probe();
    assert_eq!((codes(&report), &report["gpus"], &report["partial"]), (vec!["no_gpu"], &json!([]), &json!(false)));

    let mut card = FakeGpu::h100(1, 0);
    card.bind_to(None);
    node.change(|scenario| scenario.gpus.push(card));
    assert_eq!(codes(&node.probe()), ["no_driver"]);

    node.change(|scenario| {
        scenario.set_driver("470.256.02", 11040);
        (scenario.nvml, scenario.cuda) = (Library::Current, Library::Current);
    });
    assert_eq!(codes(&node.probe()), ["driver_too_old"]);
}

#[test]
fn the_emulation_device_is_no_gpu() {
    let mut emulator = FakeGpu::recorded().into_model("Device Emulation (CPU)", 0, (9999, 9999), 16, 4096);
    (emulator.in_sysfs, emulator.in_nvml) = (false, false);
    let report = FakeNode::new("cpu1", Scenario::new([emulator])).probe();
    assert_eq!((codes(&report), &report["gpus"]), (vec!["no_gpu"], &json!([])));
}

#[test]
fn bad_options_say_what_to_change() {
    let node = FakeNode::new("gpu1", recorded());
    for (option, value, words) in [
        ("--label", "rack", "KEY=VALUE"),
        ("--node", "a b", "--node"),
        ("--sysroot", "nowhere", "not a folder"),
        ("--probe-timeout", "30", "30s"),
    ] {
        run(node.command("gpucensus").args(["probe", option, value])).expect_error(words);
    }
}

#[test]
fn the_container_toolkits_version_is_that_of_the_library_in_use() {
    let mut scenario = Scenario::h100s(1, 1);
    scenario.add_file("usr/lib64/libnvidia-container.so.1.16.0", "");
    scenario.add_file("usr/lib64/libnvidia-container.so.1.17.8", "");
    let node = FakeNode::new("gpu1", scenario);
    assert!(node.probe()["container_toolkit"].is_null());
    std::os::unix::fs::symlink("libnvidia-container.so.1.17.8", node.root().join("usr/lib64/libnvidia-container.so.1"))
        .unwrap();
    assert_eq!(node.probe()["container_toolkit"], "1.17.8");
}
