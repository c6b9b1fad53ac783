//! Files and rows that this release did not write: emptied, damaged, or from a later release.

use std::fs;

use gpucensus_tests::{
    collector::Collector,
    process::Signal,
    wire::{WireAgent, report},
};

use super::sqlite;
use crate::history::{gpus, story};

fn stopped_after(sql: &str) -> (Collector, WireAgent) {
    let mut collector = Collector::start_with(&["--db", "census.db"]);
    let mut agent = WireAgent::joined(&collector.admin_token(), report("a", [1]));
    agent.tell(|it| it.system.driver = "580.65.06".parse().ok());
    collector.stop(Signal::TERM);
    sqlite(&collector.home().join("census.db"), sql);
    (collector, agent)
}

#[test]
fn an_emptied_database_is_neither_served_nor_backed_up() {
    let (collector, _) = stopped_after("");
    fs::write(collector.home().join("census.db"), "").unwrap();
    for command in [&["serve", "--listen", "127.0.0.1:0"][..], &["backup", "copy.db"], &["token", "recover"]] {
        collector.cli(&[command, &["--db", "census.db"]].concat()).expect_error("restore a backup");
    }
    assert_eq!(fs::read(collector.home().join("census.db")).unwrap(), b"");
}

#[test]
fn a_backup_replaces_what_a_killed_one_left() {
    let (collector, _) = stopped_after("");
    let folder = collector.home().join("backups");
    fs::create_dir(&folder).and_then(|()| fs::write(folder.join("gpucensus-backup.unfinished"), "torn")).unwrap();
    collector.cli(&["backup", "backups/copy.db", "--db", "census.db"]).expect(0);
    assert_eq!(Vec::from_iter(fs::read_dir(folder).unwrap().map(|file| file.unwrap().file_name())), ["copy.db"]);
}

#[test]
fn names_from_a_later_release_are_kept_and_shown() {
    let (mut collector, _) = stopped_after(
        r#"UPDATE gpu_versions SET state = 'quarantined';
           UPDATE node_versions SET status = 'asleep';
           UPDATE history SET kind = 'gpu_polished' WHERE kind = 'field_changed';
           UPDATE gpu_specs SET properties = json_set(properties, '$.attributes.warp_drive', 9, '$.colour', 'red');
           INSERT INTO tokens SELECT 'new', changed_at, 'auditor', printf('%064d', 1), created, NULL, 0, NULL, '{}', 0, 0 FROM tokens;
           INSERT INTO registers VALUES ('wishes/1', 1, '[]');
           ALTER TABLE gpu_versions ADD COLUMN later TEXT"#,
    );
    for rack in ["rack=r1", "rack=r2"] {
        collector.start_again();
        assert_eq!(gpus(&collector, "state,node_status,attr.warp_drive"), ["quarantined,asleep,9"]);
        assert_eq!(story(&collector, &["changes"])[1], "gpu_polished a driver 570.124.06>580.65.06");
        assert_eq!(collector.json(&["token", "list"])[1]["role"], "auditor");
        assert!(collector.cli(&["audit"]).expect(1).stdout.contains("does not know"));
        collector.cli(&["show", "a"]).expect(0);
        collector.http().get("/", &[]).expect(200);
        collector.cli(&["node", "label", "a", rack]).expect(0);
        collector.stop(Signal::TERM);
    }
}

#[test]
fn a_row_that_cannot_be_read_is_not_taken_for_an_outage() {
    let (mut collector, _) = stopped_after(
        "UPDATE node_versions SET labels = '{' WHERE at = (SELECT min(at) FROM node_versions);
         UPDATE history SET value_after = '{' WHERE field = 'driver'",
    );
    collector.start_again();
    let changes = collector.changes(&["node = a"]);
    assert_eq!(changes[1]["after"], "{");
    let first = sqlite(&collector.home().join("census.db"), "SELECT min(at) || '' FROM node_versions").remove(0);
    let at = jiff::Timestamp::from_microsecond(first.parse().unwrap()).unwrap().to_string();
    collector
        .cli(&["gpus", "--at", &at])
        .expect_error(&format!("the database works, but the stored labels of the row with at = {first}"));
}

#[test]
fn a_collector_is_not_ready_before_its_admin_token_is_there() {
    let (home, address) = (tempfile::tempdir().unwrap(), format!("127.0.0.1:{}", gpucensus_tests::reserve_port()));
    let mut serve = gpucensus_tests::programs::command("gpucensus", home.path());
    let _collector =
        gpucensus_tests::process::Process::spawn(serve.args(["serve", "--listen", &address, "--data-dir", "."]));
    gpucensus_tests::wait_until("the port", || std::net::TcpStream::connect(&address).is_ok());
    gpucensus_tests::http::Client::new(&address).get("/readyz", &[]).expect(200);
    assert!(home.path().join("admin.token").exists());
}
