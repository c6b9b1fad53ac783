//! `gpucensus audit`, against a collector and against dumps.

use std::{fs, path::Path};

use gpucensus_tests::{collector::Collector, process::run, programs::command};
use serde_json::json;

/// Ten nodes as nvidia-smi's CSV, on a branch too new to have an end of life; `gpu03` has ECC off.
fn write_dump(folder: &Path) {
    let header = "node, index, name, driver_version, memory.total [MiB], ecc.mode.current\n".to_owned();
    let row = |n| {
        let ecc = if n == 3 { "Disabled" } else { "Enabled" };
        format!("gpu{n:02}, 0, NVIDIA H100 80GB HBM3, 990.10.01, 81559 MiB, {ecc}\n")
    };
    fs::write(folder.join("fleet.csv"), header + &(1..=10).map(row).collect::<String>()).unwrap();
}

fn collector() -> Collector {
    let collector = Collector::start();
    write_dump(collector.home());
    collector.cli(&["import", "fleet.csv"]).expect(0);
    collector
}

#[test]
fn findings_come_in_three_forms_and_set_the_exit_status() {
    let collector = collector();
    let table = collector.cli(&["audit"]).expect(1);
    let message = "gpu03 has ECC off; 9 other H100 80GB HBM3 nodes have ECC on";
    assert!(table.stdout.contains(&format!("warning   odd_ecc: {message}\n")), "{table:?}");
    assert!(table.stderr.contains("10 nodes with 10 GPUs: 0 errors, 1 warning, 0 info, 0 waived"), "{table:?}");
    assert!(table.stderr.lines().any(|line| line.contains("could not check") && line.contains("the VBIOS")));

    let found = collector.json(&["audit", "--fail-on", "error"]);
    let shape = ["rule", "severity", "nodes", "message", "waived"].map(|key| found[0][key].clone());
    assert_eq!(json!(shape), json!(["odd_ecc", "warning", ["gpu03"], message, null]));
    let csv = collector.cli(&["audit", "-o", "csv", "--fail-on", "never"]).expect(0).stdout;
    assert!(csv.lines().nth(1).unwrap().starts_with(&format!("odd_ecc,warning,gpu03,\"{message}\",")), "{csv}");

    assert_eq!(collector.json(&["audit", "node != gpu03", "--fail-on", "info"]), json!([]));
    collector.cli(&["audit", "--at", "1d"]).expect_error("nothing was audited");
    collector.cli(&["audit", "label.clustr = a"]).expect_error("nothing was audited");
    collector.cli(&["node", "label", "gpu03", "cluster=test"]).expect(0);
    assert_eq!(collector.json(&["audit", "--peers-by", "label.cluster"]), json!([]));
    assert!(collector.cli(&["audit", "--peers-by", "label.clustr"]).stderr.contains("no node has the label clustr"));
    collector.cli(&["audit", "--peers-by", "cluster"]).expect_error("label.cluster");
}

#[test]
fn a_policy_is_applied_however_it_was_saved_and_its_text_stays_text() {
    let collector = collector();
    let policy = "nodes = 'gpu[01-10]'\r\n[[waiver]]\r\nrule = 'odd_ecc'\r\nreason = \"=1+1 \\u001b[2J\"\r\nexpires = 2999-01-01\r\n";
    let utf16 = "\u{feff}".encode_utf16().chain(policy.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for bytes in [policy.into(), format!("\u{feff}{policy}").into_bytes(), utf16] {
        fs::write(collector.home().join("site.toml"), bytes).unwrap();
        let table = collector.cli(&["audit", "--policy", "site.toml"]).expect(0);
        assert!(table.stdout.contains("waived until 2999-01-01: =1+1 \\u001b[2J") && table.stderr.contains("1 waived"));
    }
    assert!(collector.cli(&["audit", "--policy", "site.toml", "-o", "csv"]).stdout.contains("'=1+1"));
    fs::write(collector.home().join("site.toml"), "[[rule]]\nrequire = 'eccc'\n").unwrap();
    collector.cli(&["audit", "--policy", "site.toml"]).expect_error("site.toml: line 2: there is no field \"eccc\"");
    fs::write(collector.home().join("site.toml"), "\n").unwrap();
    collector.cli(&["audit", "--policy", "site.toml"]).expect_error("is empty");
    collector.cli(&["audit", "--policy", "absent.toml"]).expect_error("cannot read the policy absent.toml");
}

#[test]
fn dumps_are_audited_with_no_collector() {
    let home = tempfile::tempdir().unwrap();
    write_dump(home.path());
    let found = run(command("gpucensus", home.path()).args(["audit", "--from", "fleet.csv", "-o", "json"])).expect(1);
    assert_eq!(found.json()[0]["nodes"], json!(["gpu03"]));
}
