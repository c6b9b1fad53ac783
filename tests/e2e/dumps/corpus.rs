//! Public dumps from many years, against model-labelled answers.

use std::fs;

use gpucensus_tests::{
    process::run,
    programs::{command, shared},
};
use serde_json::{Value, json};

/// Where a label's note says that the printed value is not the card's: the file, the GPU, the label and the truth.
fn corrected(file: &str, position: usize, key: &str, label: &Value) -> Value {
    let is_mig_slice = file.ends_with("mig-a100-1g.10gb-mapsm.txt");
    match (key, label.as_str()) {
        ("uuid", Some(uuid)) if uuid.contains("XXX") || uuid == "GPU-00000000-0000-0000-0000-000000000000" => {
            json!(null)
        }
        ("memory_mib", _) if file.ends_with("cuda2-layout.txt") && position == 0 => json!(null),
        ("memory_mib" | "sm_count", _) if is_mig_slice => json!(null),
        ("name", _) if is_mig_slice => json!("NVIDIA A100 80GB PCIe"),
        _ => label.clone(),
    }
}

/// What the labels leave open because the dump does not print it rightly, and NVIDIA's specifications give.
const TRUE_CORES: [(&str, u64); 6] = [
    ("GeForce GTX 1080", 2560),
    ("Quadro 2000", 192),
    ("GeForce GTX 480", 480),
    ("Quadro 4000", 256),
    ("TITAN X (Pascal)", 3584),
    ("NVIDIA GeForce RTX 5060", 3840),
];
#[rustfmt::skip]
const TRUE_CAPABILITIES: [(&str, &str); 21] = [
    ("K520", "3.0"), ("GTX 680", "3.0"), ("GT 730", "3.5"), ("K20m", "3.5"), ("K80", "3.7"), ("M60", "5.2"),
    ("P100", "6.0"), ("V100", "7.0"), ("T4", "7.5"), ("Graphics Device", "7.5"), ("2080", "7.5"), ("A100", "8.0"),
    ("Ada", "8.9"), ("L4", "8.9"), ("4090", "8.9"), ("H100", "9.0"), ("H200", "9.0"), ("GB300", "10.3"),
    ("PRO 6000", "12.0"), ("5090", "12.0"), ("5070", "12.0"),
];
const INCOMPLETE: [&str; 6] = ["k80x4-cuda7.5", "gtx560ti", "gb10", "v100-sxm3", "mig-a100", "c2075-cuda4.2"];

#[test]
#[ignore = "needs ../shared"]
fn every_public_dump_matches_its_labels() {
    let (folder, home) = (shared().join("dumps"), tempfile::tempdir().unwrap());
    let labels = fs::read_to_string(folder.join("expected.jsonl")).unwrap();
    let formats = fs::read_dir(&folder).unwrap().filter_map(|entry| fs::read_dir(entry.unwrap().path()).ok());
    assert_eq!(labels.lines().count(), formats.flatten().count(), "every dump has labels");

    for expected in labels.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let file = expected["file"].as_str().unwrap();
        let mut import = command("gpucensus", home.path());
        let reports = run(import.args(["import", "--dry-run", "-o", "json"]).arg(folder.join(file))).expect(0).json();
        let [report] = reports.as_array().unwrap().as_slice() else { panic!("{file} is one node") };
        assert_eq!(report["driver"], expected["driver_version"], "{file}");
        if !expected["cuda_driver_version"].is_null() || expected["driver_version"].is_null() {
            assert_eq!(report["cuda"], expected["cuda_driver_version"], "{file}");
        }
        let troubled = expected["error"] == true || INCOMPLETE.iter().any(|name| file.contains(name));
        assert_eq!((report["partial"] == true, report["problems"] != json!([])), (troubled, troubled), "{file}");

        let (gpus, labelled) = (report["gpus"].as_array().unwrap(), expected["gpus"].as_array().unwrap());
        assert_eq!(gpus.len(), labelled.len(), "{file}");
        for (position, (gpu, label)) in gpus.iter().zip(labelled).enumerate() {
            let label = |key| corrected(file, position, key, &label[key]);
            let model = gpu["model"].as_str().unwrap();
            let cores = TRUE_CORES.iter().find(|card| card.0 == model).map(|card| card.1);
            let cc = TRUE_CAPABILITIES.iter().find(|card| model.contains(card.0) && !gpu["pci_id"].is_null());
            let or = |label: Value, truth: Value| if label.is_null() { truth } else { label };
            // All eight cards have the power brake on.
            let state = if file.ends_with("h100x8-535.txt") { "faulty" } else { "ok" };
            let mebibytes = gpu["memory"].as_u64().map(|bytes| bytes >> 20);
            assert_eq!(
                json!([model, gpu["uuid"], mebibytes, gpu["sms"], gpu["state"]]),
                json!([label("name"), label("uuid"), label("memory_mib"), label("sm_count"), state]),
                "{file}"
            );
            assert_eq!(gpu["cores"], or(label("cuda_cores"), json!(cores)), "{file}");
            assert_eq!(gpu["cc"], or(label("cc"), json!(cc.map(|card| card.1))), "{file}");
            assert!(file.starts_with("smi-csv") || !gpu["cc"].is_null(), "{file}");
        }
    }
}
