//! The end of a node's life: retiring, a name that is used again, renaming and deleting.

use gpucensus_tests::{
    collector::Collector,
    postgres::Postgres,
    process::Signal,
    wait_until,
    wire::{WireAgent, block_on, report},
};

use super::{gpus, story, wait_for_status};

fn quick() -> Collector {
    Collector::start_with(&["--heartbeat", "200ms"])
}

/// A plain query remarks on the retired nodes that are still in memory.
fn wait_for_archiving(collector: &Collector, node: &str) {
    wait_until("it to leave memory", || {
        !collector.cli(&["gpus", &format!("node = {node}")]).stderr.contains("retired")
    });
}

fn names(collector: &Collector, filter: &str) -> String {
    collector.cli(&["nodes", filter, "-o", "hostlist"]).expect(0).stdout.trim().into()
}

/// Without the silences of agents that only report when told to.
fn events(collector: &Collector, arguments: &[&str]) -> Vec<String> {
    let mut lines = story(collector, arguments);
    lines.retain(|line| !line.starts_with("node_o"));
    lines
}

#[test]
fn new_hardware_takes_the_name_of_an_ephemeral_or_retired_node_and_history_keeps_them_apart() {
    let collector = quick();
    let ephemeral = collector.cli(&["token", "create", "--role", "join", "--ephemeral"]).stdout.parse().unwrap();
    let lasting = collector.token("join").parse().unwrap();
    let first = WireAgent::joined(&ephemeral, report("a", [1]));
    WireAgent::joined(&lasting, report("b", [2]));
    ["a", "b"].into_iter().for_each(|node| wait_for_status(&collector, node, "offline"));
    assert!(block_on(WireAgent::new(&lasting, report("b", [4])).enrol(&lasting.secret)).is_err());
    collector.cli(&["node", "retire", "b"]).expect(0);
    wait_for_archiving(&collector, "b");

    WireAgent::joined(&ephemeral, report("a", [3]));
    WireAgent::joined(&lasting, report("b", [4]));
    assert_eq!(gpus(&collector, "node,serial,state"), ["a,S3,ok", "b,S4,ok"]);
    assert_eq!(events(&collector, &["changes", "node = a"]), ["node_joined a"]);
    let old = collector.json(&["gpus", "node_status = retired"]);
    assert!(old[0]["node"].as_str().unwrap().starts_with("a.until-") && old[0]["serial"] == "S1", "{old}");
    assert!(block_on(first.open()).is_err());
}

#[test]
fn a_retired_node_leaves_memory_stays_in_history_and_can_come_back() {
    let mut collector = quick();
    let token = collector.admin_token();
    let mut agent = WireAgent::joined(&token, report("a", [1]));
    WireAgent::joined(&token, report("b", [2]));
    let before = jiff::Timestamp::now().to_string();
    collector.cli(&["node", "retire", "a,b"]).expect(0);
    ["a", "b"].into_iter().for_each(|node| wait_for_archiving(&collector, node));
    collector.restart();
    assert!(!collector.cli(&["gpus", "node = a"]).stderr.contains("retired"));

    assert_eq!(names(&collector, "node_status = retired"), "a,b");
    assert_eq!(collector.json(&["gpus", "--at", &before]).as_array().unwrap().len(), 2);
    assert_eq!(collector.json(&["show", "a"])["node_status"], "retired");
    assert!(collector.cli(&["show", "S1"]).expect(0).stdout.contains("H100"));
    assert_eq!(events(&collector, &["changes", "serial = S1"]).len(), 2);
    assert_eq!(events(&collector, &["diff", &before]).len(), 2);

    agent.restarted().tell(|_| {});
    agent = WireAgent::joined(&token, report("c", [2]));
    assert!(events(&collector, &["changes"]).contains(&"gpu_moved c #2 b>c".into()));
    collector.restart();
    agent.tell(|_| {});
    assert_eq!(gpus(&collector, "node,serial"), ["a,S1", "c,S2"]);
}

#[test]
fn a_renamed_node_keeps_its_history_labels_and_secret() {
    let collector = Collector::start();
    let token = collector.admin_token();
    let mut agent = WireAgent::joined(&token, report("a", [1, 2]));
    agent.tell(|it| it.gpus.truncate(1));
    WireAgent::joined(&token, report("b", [2]));
    collector.cli(&["node", "label", "a", "rack=r1"]).expect(0);
    let before = jiff::Timestamp::now().to_string();
    collector.cli(&["node", "rename", "a", "b"]).expect_error("already");
    collector.cli(&["node", "rename", "a", "x y"]).expect(2);
    collector.cli(&["node", "rename", "a", "z"]).expect(0);
    agent.tell(|_| {});

    assert_eq!(gpus(&collector, "node,label.rack"), ["b,", "z,r1"]);
    let lines = story(&collector, &["changes", "node = z"]);
    for line in ["node_joined z", "gpu_moved b #2 z>b", "node_renamed z a>z"] {
        assert!(lines.iter().any(|it| it == line), "{lines:?}");
    }
    assert_eq!(story(&collector, &["diff", &before]), [""; 0]);
}

#[test]
fn deleting_says_what_it_removes_and_asks_first() {
    let mut collector = Collector::start();
    let token = collector.admin_token();
    let agent = WireAgent::joined(&token, report("a", [1, 2]));
    WireAgent::joined(&token, report("b", [3]));
    let before = jiff::Timestamp::now().to_string();
    collector.cli(&["node", "delete", "a"]).expect_error("1 node, with 2 GPUs and 1 change").expect_error("--yes");
    collector.cli(&["node", "delete", "a,c", "--yes"]).expect_error("no node c");
    assert_eq!(collector.json(&["gpus", "--at", &before]).as_array().unwrap().len(), 3);
    collector.cli(&["node", "delete", "a", "--yes"]).expect(0);
    for _ in 0..2 {
        assert_eq!(collector.json(&["gpus", "--at", &before]).as_array().unwrap().len(), 1);
        assert_eq!(story(&collector, &["changes"]), ["node_joined b"]);
        assert!(collector.cli(&["changes"]).stdout.contains("node_deleted"));
        collector.cli(&["show", "S1"]).expect(2);
        assert!(block_on(agent.open()).is_err());
        collector.restart();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn another_collector_follows_archiving_a_return_and_a_deletion() {
    let server = Postgres::start();
    let options = ["--db", &server.database(), "--heartbeat", "200ms"];
    let [mut one, other] = [(); 2].map(|()| Collector::start_with(&options));
    let agent = WireAgent::joined(&one.admin_token(), report("a", [1]));
    one.cli(&["node", "retire", "a"]).expect(0);
    [&one, &other].into_iter().for_each(|collector| wait_for_archiving(collector, "a"));
    agent.restarted().tell(|_| {});
    other.wait_for_json(&["gpus"], |gpus| gpus[0]["serial"] == "S1");
    one.cli(&["node", "delete", "a", "--yes"]).expect(0);
    other.wait_for_json(&["gpus"], |gpus| gpus[0].is_null());
    one.stop(Signal::TERM);
    assert!(!other.process.log().contains("ERROR"));
}

#[test]
fn an_operator_is_told_when_there_is_no_way_back_in() {
    let collector = Collector::start();
    WireAgent::joined(&collector.admin_token(), report("a", [1]));
    assert!(collector.cli(&["node", "reset", "a"]).expect(0).stderr.contains("cannot enrol again"));
    assert!(collector.cli(&["token", "revoke", "admin-1"]).expect(0).stderr.contains("gpucensus token recover"));
}
