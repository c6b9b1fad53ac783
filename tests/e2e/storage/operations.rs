use std::{fs, path::Path};

use gpucensus_tests::{
    agent::{FakeNode, Scenario},
    collector::Collector,
    postgres::{Postgres, psql},
    process::Signal,
    wire::{WireAgent, report},
};

use super::sqlite;
use crate::history::{gpus, story};

fn on_sqlite(options: &[&str]) -> Collector {
    Collector::start_with(&[&["--db", "census.db"], options].concat())
}

#[test]
fn a_backup_of_a_running_collector_restores_with_its_keys_and_newer_agents_enrol_again() {
    let mut collector = on_sqlite(&["--tls"]);
    let join = collector.token("join");
    let [old, new] = [1, 2].map(|number| FakeNode::new(&format!("gpu{number}"), Scenario::h100s(number, 1)));
    old.report_once(&join).expect(0);
    collector.cli(&["backup", "copy.db", "--db", "census.db"]).expect(0);
    collector.cli(&["backup", "copy.db", "--db", "census.db"]).expect_error("exists already");
    new.report_once(&join).expect(0);

    collector.stop(Signal::TERM);
    fs::rename(collector.home().join("copy.db"), collector.home().join("census.db")).unwrap();
    collector.start_again();
    assert_eq!(gpus(&collector, "node"), ["gpu1"]);
    old.report_once("").expect(0);
    new.report_once(&join).expect(0);
    assert_eq!(gpus(&collector, "node"), ["gpu1", "gpu2"]);
}

/// What the manual promises of the views, as one text column so that both databases can be compared.
const VIEWS: [(&str, &[&str]); 3] = [
    (
        r#"SELECT node || ' ' || "index" || ' ' || serial || ' ' || cc || ' ' || memory_nominal || ' ' || state
           || ' ' || (labels ->> 'rack') FROM gpus WHERE sm >= 80 AND ecc = 1 ORDER BY 1"#,
        &["a 0 S1 9.0 80 ok r1", "a 1 S2 9.0 80 missing r1"],
    ),
    (
        "SELECT node || ' ' || node_status || ' ' || gpus || ' ' || driver FROM nodes WHERE last_seen > '2020-01-01'",
        &["a online 1 580.65.06"],
    ),
    (
        "SELECT node || ' ' || before || ' ' || after FROM changes WHERE field = 'driver' ORDER BY time",
        &["a 570.124.06 580.65.06"],
    ),
];

fn make_history(collector: &Collector) -> WireAgent {
    let mut agent = WireAgent::joined(&collector.admin_token(), report("a", [1, 2]));
    agent.tell(|it| (it.system.driver, it.gpus) = ("580.65.06".parse().ok(), it.gpus[..1].to_vec()));
    collector.cli(&["node", "label", "a", "rack=r1"]).expect(0);
    WireAgent::joined(&collector.admin_token(), report("gone", [3]));
    collector.cli(&["node", "retire", "gone"]).expect(0);
    agent
}

#[test]
fn the_views_answer_on_sqlite() {
    let collector = on_sqlite(&[]);
    make_history(&collector);
    for (sql, expected) in VIEWS {
        assert_eq!(sqlite(&collector.home().join("census.db"), sql), expected);
    }
    assert_eq!(sqlite(&collector.home().join("census.db"), "PRAGMA journal_mode"), ["wal"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_inventory_moves_to_postgres_whole_and_its_agents_carry_on() {
    let (server, mut collector) = (Postgres::start(), on_sqlite(&["--tls"]));
    let (url, mut agent) = (server.database(), make_history(&collector));
    let all = |collector: &Collector| {
        (collector.changes(&[]), collector.json(&["token", "list"]), gpus(collector, "node,uuid,state,label.rack"))
    };
    let (before, copy) = (all(&collector), ["copy-db", "--db", "census.db", "--to", &url]);
    collector.cli(&copy).expect_error("another collector is using it");

    collector.stop(Signal::TERM);
    collector.cli(&copy).expect(0);
    collector.cli(&copy).expect_error("new, empty database");
    collector.options[1].clone_from(&url);
    collector.start_again();
    assert_eq!(all(&collector), before);
    for (sql, expected) in VIEWS {
        assert_eq!(psql(&url, sql).lines().collect::<Vec<_>>(), expected);
    }
    agent.tell(|it| it.system.driver = "595.91.07".parse().ok());
}

/// Every release must open what each earlier schema stored. Add a fixture with each migration, and never edit one.
fn assert_opens_schema_1(collector: &Collector) {
    let expected = |name| fs::read_to_string(fixture(name)).unwrap();
    let (ours, theirs) = (collector.json(&["gpus", "--columns", "all,label.*,attr.*"]), expected("schema-1.gpus.json"));
    let theirs: Vec<serde_json::Map<_, _>> = serde_json::from_str(&theirs).unwrap();
    assert_eq!(ours.as_array().unwrap().len(), theirs.len());
    for (ours, theirs) in ours.as_array().unwrap().iter().zip(theirs) {
        theirs.iter().for_each(|(field, value)| assert_eq!(&ours[field], value, "{field}"));
    }
    let changes = story(collector, &["changes", "--since", "2020-01-01"]);
    assert_eq!(changes, crate::history::lines(&expected("schema-1.changes.json").parse().unwrap()));
    assert_eq!(
        collector.json(&["token", "list"]).as_array().unwrap().iter().filter(|it| it["name"] == "join-1").count(),
        1
    );
}

fn fixture(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/databases").join(name)
}

#[test]
fn a_sqlite_database_of_schema_1_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("census.db");
    sqlite(&file, &fs::read_to_string(fixture("schema-1.sqlite.sql")).unwrap());
    assert_opens_schema_1(&Collector::start_with(&["--db", file.to_str().unwrap()]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_postgres_database_of_schema_1_opens_whole() {
    let server = Postgres::start();
    let url = server.database();
    psql(&url, &fs::read_to_string(fixture("schema-1.postgres.sql")).unwrap());
    assert_opens_schema_1(&Collector::start_with(&["--db", &url]));
}
