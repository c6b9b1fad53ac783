//! `import` and `--from`, through the real programs.

use std::{fs, path::Path};

use gpucensus_tests::{
    agent::{FakeGpu, FakeNode, Scenario},
    collector::Collector,
    process::{run, run_with_input},
    programs::command,
};
use serde_json::{Value, json};

use super::{fixture, prefixed};

fn save(folder: &Path, name: &str, content: impl AsRef<[u8]>) {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn counts(recorded: u8, unchanged: u8, refused: u8, unreadable: u8) -> Value {
    json!([{ "recorded": recorded, "unchanged": unchanged, "refused": refused, "unreadable": unreadable }])
}

/// Five nodes, from three tools.
fn save_fleet(folder: &Path) {
    save(folder, "dumps/fleet.csv", fixture("dumps/fleet.csv"));
    save(folder, "dumps/h1/deviceQuery.txt", fixture("recordings/h100/deviceQuery.txt"));
    save(
        folder,
        "dumps/pdsh.txt",
        prefixed("h1", &fixture("recordings/h100/nvidia-smi.xml")) + "h2: No devices were found\n",
    );
    save(folder, "dumps/.DS_Store", "\0");
}

#[test]
fn dumps_give_the_same_answers_with_and_without_a_collector() {
    let collector = Collector::start();
    save_fleet(collector.home());
    assert_eq!(collector.json(&["import", "dumps"]), counts(5, 0, 0, 0));
    assert_eq!(
        collector.json(&["gpus", "node = h1", "--columns", "memory,cores,node_status,attr.warp_size"]),
        json!([{ "memory": 85_520_809_984_u64, "cores": 16896, "node_status": "imported", "attr.warp_size": 32 }])
    );

    let elsewhere = tempfile::tempdir().unwrap();
    save_fleet(elsewhere.path());
    for question in [
        "gpus cc>=8 --columns node,uuid,memory,state",
        "nodes --columns node,gpu_count,problems",
        "summary --by cc",
        "audit",
        "can-run --arch 8.0 --cuda 12.4",
        "targets",
        "plan-driver 590",
    ] {
        let arguments: Vec<_> = question.split(' ').chain(["-o", "json"]).collect();
        let from_dumps = run(command("gpucensus", elsewhere.path()).args(&arguments).args(["--from", "dumps"]));
        let from_collector = collector.cli(&arguments);
        assert!(from_dumps.code < Some(2) && from_dumps.stdout.len() > 10, "{question}: {}", from_dumps.stderr);
        assert!(!from_dumps.stderr.contains("simulated"), "{question}: {}", from_dumps.stderr);
        // Dumps have no past, so their findings have no age.
        let ageless = |json: &str| json.lines().filter(|line| !line.contains("\"since\":")).collect::<String>();
        assert_eq!(
            (from_dumps.code, ageless(&from_dumps.stdout)),
            (from_collector.code, ageless(&from_collector.stdout)),
            "{question}"
        );
    }
    assert_eq!(fs::read_dir(elsewhere.path()).unwrap().count(), 1, "--from leaves nothing behind");
}

#[test]
fn a_second_import_changes_only_what_differs() {
    let collector = Collector::start();
    save_fleet(collector.home());
    collector.json(&["import", "dumps"]);
    let (changes, gpus) = (collector.changes(&[]), collector.json(&["gpus"]));
    assert_eq!(collector.json(&["import", "dumps"]), counts(0, 5, 0, 0));
    assert_eq!((collector.changes(&[]), collector.json(&["gpus"])), (changes, gpus));

    save(collector.home(), "dumps/fleet.csv", fixture("dumps/fleet.csv").replace("535.161.08", "535.183.01"));
    assert_eq!(collector.json(&["import", "dumps"]), counts(1, 4, 0, 0));
    let changes = collector.changes(&["node = gpu2"]);
    assert!(
        changes.as_array().unwrap().iter().any(|it| it["field"] == "driver" && it["after"] == "535.183.01"),
        "{changes}"
    );

    save(collector.home(), "gpu1.txt", "Failed to initialize NVML: Driver/library version mismatch\n");
    collector.json(&["import", "gpu1.txt"]);
    assert_eq!(
        collector.json(&["gpus", "node = gpu1", "--columns", "state"]),
        json!([{ "state": "unknown" }, { "state": "unknown" }])
    );
}

#[test]
fn an_unreadable_file_is_named_and_the_others_are_imported() {
    let collector = Collector::start();
    save_fleet(collector.home());
    save(collector.home(), "dumps/notes.txt", "\nBuy more GPUs\n");
    fs::File::create(collector.home().join("sparse")).unwrap().set_len((1 << 30) + 1).unwrap();

    let import = collector.cli(&["import", "dumps", "absent", "sparse", "-o", "json"]).expect(2);
    assert_eq!(import.json(), counts(5, 0, 0, 3));
    for words in ["dumps/notes.txt:2: this is not", "absent: No such file", "sparse: it is above the limit of 1 GiB"] {
        assert!(import.stderr.contains(words), "{}", import.stderr);
    }
    let count = collector.cli(&["gpus", "--count", "--from", "dumps"]).expect(2);
    assert!(count.stdout == "5\n" && count.stderr.contains("the answer leaves out 1"), "{}", count.stderr);
    collector.cli(&["gpus", "--from", "dumps/notes.txt"]).expect_error("no dump could be read");
}

#[test]
fn standard_input_needs_a_name_only_to_be_kept() {
    let collector = Collector::start();
    let pipe = |arguments: &[&str], file| run_with_input(collector.command().args(arguments), fixture(file));
    let smi = "recordings/h100/nvidia-smi.txt";
    assert_eq!(pipe(&["nodes", "--from", "-", "-o", "hostlist"], smi).expect(0).stdout, "stdin\n");
    assert!(pipe(&["import", "-"], smi).expect(2).stderr.contains("add --node NAME"));
    assert!(pipe(&["import", "-", "--node", "a"], "dumps/fleet.csv").expect(2).stderr.contains("leave --node out"));
    pipe(&["import", "-", "--node", "gpu9"], smi).expect(0);
    assert_eq!(collector.cli(&["nodes", "-o", "hostlist"]).stdout, "gpu9\n");
}

#[test]
fn an_agent_takes_over_by_name_or_uuid_and_is_not_replaced() {
    for (dump, imported_as) in [("deviceQuery.txt", "gpu1"), ("nvidia-smi.txt", "old-name")] {
        let collector = Collector::start();
        save(collector.home(), "dump", fixture(&format!("recordings/h100/{dump}")));
        let import = || collector.cli(&["import", "dump", "--node", imported_as, "-o", "json"]);
        import().expect(0);
        let first_change = |node| {
            let changes = collector.changes(&[&format!("node = {node}")]);
            changes.as_array().unwrap().iter().map(|change| change["time"].to_string()).min().unwrap()
        };
        let imported_at = first_change(imported_as);

        FakeNode::new("gpu1", Scenario::new([FakeGpu::recorded()])).report_once(&collector.token("join")).expect(0);
        let gpus = || collector.json(&["gpus", "--columns", "node,state,sms,serial"]);
        let taken_over = json!([{ "node": "gpu1", "state": "ok", "sms": 132, "serial": "1650000000001" }]);
        assert_eq!(gpus(), taken_over, "{dump}");
        assert_eq!(first_change("gpu1"), imported_at, "{dump}");

        let refused = import().expect(2);
        assert!(
            refused.json() == counts(0, 0, 1, 0) && refused.stderr.contains("an agent reports"),
            "{}",
            refused.stderr
        );
        assert_eq!(gpus(), taken_over, "{dump}");
    }
}

#[test]
fn a_fleet_larger_than_one_request_is_imported_whole() {
    let home = tempfile::tempdir().unwrap();
    let row =
        |gpu| format!("n{},{},Tesla T4,GPU-5eed0000-0000-4000-8000-{gpu:012x},{}\n", gpu / 8, gpu % 8, "7".repeat(250));
    save(
        home.path(),
        "fleet.csv",
        "node,index,name,uuid,serial\n".to_owned() + &(0..8000).map(row).collect::<String>(),
    );
    let count = run(command("gpucensus", home.path()).args(["gpus", "--count", "--from", "fleet.csv"])).expect(0);
    assert_eq!(count.stdout, "8000\n");
}
