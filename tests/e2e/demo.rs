//! A newcomer tries the demo, on a machine that may well have a real inventory.

use std::{collections::BTreeSet, fs, path::PathBuf, process::Command};

use gpucensus_tests::{
    collector::Collector,
    process::{Finished, Process, Signal, run},
    programs::command,
    wait_for,
};
use serde_json::Value as Json;
use tempfile::TempDir;

struct Demo {
    process: Process,
    /// Where it makes its folder. A shell must get the name in quotes.
    scratch: PathBuf,
    home: TempDir,
}

impl Demo {
    fn start(prepare: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let home = tempfile::tempdir().unwrap();
        let scratch = home.path().join("it's $mine");
        fs::create_dir(&scratch).unwrap();
        let mut process =
            Process::spawn(prepare(command("gpucensus", home.path()).arg("demo").env("TMPDIR", &scratch)));
        process.wait_for_line("Ctrl-C");
        Self { process, scratch, home }
    }

    fn cli(&self, arguments: &[&str]) -> Finished {
        let folder = fs::read_dir(&self.scratch).unwrap().next().unwrap().unwrap().path();
        run(command("gpucensus", self.home.path()).args(arguments).arg("--data-dir").arg(folder))
    }

    fn stop(mut self, signal: Signal) {
        assert!(self.process.stop(signal).success());
        assert_eq!(fs::read_dir(&self.scratch).unwrap().count(), 0);
    }
}

fn column(rows: &Json, key: &str) -> BTreeSet<String> {
    rows.as_array().unwrap().iter().map(|row| row[key].as_str().unwrap().to_owned()).collect()
}

#[test]
fn it_has_a_mixed_fleet_a_history_and_faults_to_find() {
    let demo = Demo::start(|command| command);
    let architectures = column(&demo.cli(&["summary", "--by", "arch", "-o", "json"]).expect(0).json(), "arch");
    assert_eq!(architectures.len(), 9, "{architectures:?}");

    let audit = |at: &[&str]| demo.cli(&[&["audit", "-o", "json"], at].concat());
    let findings =
        wait_for("the silent node", || Some(audit(&[])).filter(|found| found.stdout.contains("node_offline")));
    assert!(findings.stderr.contains("200 nodes") && findings.stderr.contains("simulated"), "{findings:?}");
    let found = findings.expect(1).json();
    let rows = found.as_array().unwrap().iter();
    let alarms = rows.filter(|row| row["severity"] != "info" && row["rule"] != "driver_end_of_life");
    let alarms: Vec<_> = alarms.map(|row| format!("{} {}", row["rule"], row["hostlist"]).replace('"', "")).collect();
    #[rustfmt::skip]
    assert_eq!(alarms, [
        "gpu_lost a100-001", "gpu_missing l40s-002", "remap_failed h100-021", "driver_vulnerable h100-[003,037]",
"driver_vulnerable k80-[001-006]",
"ecc_pending v100-003",
        "mig_no_instances mig-004", "node_offline t4-002", "odd_driver h100-[003,037]", "odd_pcie_width h100-001",
        "odd_power_limit h100-011",
    ]);
    let past = audit(&["--at", "16d"]).expect(1).json();
    assert_eq!((&past[0]["hostlist"], &past[1]["severity"]), (&"h200-002".into(), &"warning".into()));
    assert_eq!(demo.cli(&["nodes", "--count", "--at", "30d"]).expect(0).stdout, "182\n");
    demo.stop(Signal::INT);
}

#[test]
fn its_commands_work_when_pasted_and_it_leaves_a_real_inventory_alone() {
    let real = Collector::start();
    let token = real.admin_token().expose();
    let settings = [
        ("GPUCENSUS_DATA_DIR", real.data_dir().display().to_string()),
        ("GPUCENSUS_DB", real.data_dir().join("other.db").display().to_string()),
        ("GPUCENSUS_TOKEN", token.clone()),
        ("GPUCENSUS_TOKEN_FILE", real.data_dir().join("admin.token").display().to_string()),
        ("GPUCENSUS_LISTEN", real.address.clone()),
    ];
    let demo = Demo::start(|command| {
        command.args(["--nodes", "20"]).envs(settings.clone()).env("GPUCENSUS_COLLECTOR", &real.address)
    });
    let log = demo.process.log();
    assert!(log.contains("20 simulated nodes") && log.contains("http://127.0.0.1:"), "{log}");

    let lines: Vec<_> = log.lines().filter(|line| line.contains("--token-file")).collect();
    assert_eq!(lines.len(), 5);
    for line in lines {
        let pasted =
            run(Command::new("/bin/sh").args(["-c", line]).env_clear().envs(settings.clone()).current_dir("/"));
        assert!(pasted.code < Some(2) && pasted.stdout.lines().count() > 1, "{line}: {pasted:?}");
        assert!(pasted.stderr.contains("simulated"), "{line}: {pasted:?}");
    }
    demo.stop(Signal::HUP);
    assert_eq!(real.cli(&["nodes", "--count"]).expect(0).stdout, "0\n");
    assert_eq!(real.admin_token().expose(), token);
    assert!(!real.data_dir().join("other.db").exists());
}

#[test]
fn stopped_while_it_starts_it_leaves_nothing() {
    let home = tempfile::tempdir().unwrap();
    let mut demo =
        Process::spawn(command("gpucensus", home.path()).args(["demo", "--nodes", "3000"]).env("TMPDIR", home.path()));
    demo.wait_for_line("Simulating");
    assert!(demo.stop(Signal::TERM).success());
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
}
