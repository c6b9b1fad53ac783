use gpucensus_tests::{
    collector::Collector,
    process::Process,
    wire::{WireAgent, block_on, report},
};

use super::{gpus, story, wait_for_status};

#[test]
fn a_silent_node_goes_offline_keeps_its_gpus_and_comes_back() {
    let collector = Collector::start_with(&["--heartbeat", "300ms"]);
    let agent = WireAgent::joined(&collector.admin_token(), report("a", [1]));
    wait_for_status(&collector, "a", "offline");
    assert_eq!(gpus(&collector, "serial,state,node_status"), ["S1,ok,offline"]);

    assert!(block_on(agent.open()).unwrap().1.has_digest);
    let expected = ["node_joined a", "node_offline a online>offline", "node_online a offline>online"];
    assert_eq!(story(&collector, &["changes"])[..3], expected);
}

#[test]
fn an_operators_label_wins_and_outlasts_a_new_enrolment() {
    let collector = Collector::start();
    let mut node = report("a", [1]);
    node.labels.insert("rack".into(), "r1".into());
    WireAgent::joined(&collector.admin_token(), node.clone());

    collector.cli(&["node", "label", "a,nobody", "rack=r9"]).expect_error("no node nobody");
    assert_eq!(gpus(&collector, "label.rack"), ["r1"]);
    collector.cli(&["node", "label", "a", "rack=r2"]).expect(0);
    collector.cli(&["node", "reset", "a"]).expect(0);
    WireAgent::joined(&collector.admin_token(), node);
    assert_eq!(gpus(&collector, "label.rack"), ["r2"]);
    collector.cli(&["node", "label", "a", "--remove", "rack"]).expect(0);
    assert_eq!(gpus(&collector, "label.rack"), ["r1"]);

    let changes = collector.changes(&["node = a"]);
    assert_eq!((&changes[1]["field"], &changes[1]["actor"]), (&"label.rack".into(), &"admin-1".into()));
    assert_eq!((&changes[2]["kind"], &changes[2]["actor"]), (&"node_reset".into(), &"admin-1".into()));
}

#[test]
fn a_retired_node_keeps_its_history_and_returns_if_it_reports() {
    let collector = Collector::start();
    let mut agent = WireAgent::joined(&collector.admin_token(), report("a", [1]));
    collector.cli(&["node", "retire", "a"]).expect(0);
    assert!(gpus(&collector, "serial").is_empty());
    assert_eq!(collector.json(&["nodes", "node_status = retired"])[0]["node"], "a");

    agent.tell(|_| {});
    let expected = ["node_joined a", "node_retired a online>retired", "node_online a retired>online"];
    assert_eq!(story(&collector, &["changes"]), expected);
}

#[test]
fn following_prints_only_new_changes_and_ends_with_its_token() {
    let collector = Collector::start();
    let mut agent = WireAgent::joined(&collector.admin_token(), report("a", [1]));
    let mut follow = collector.command();
    let mut follower =
        Process::spawn(follow.env("GPUCENSUS_TOKEN", collector.token("read")).args(["changes", "--follow"]));
    follower.wait_for_line("following");

    agent.tell(|it| it.system.driver = "580.65.06".parse().ok());
    follower.wait_for_line("a  driver: 570.124.06 -> 580.65.06");
    assert!(!follower.log().contains("node_joined"));

    collector.cli(&["token", "revoke", "read-1"]).expect(0);
    assert_eq!(follower.wait().code(), Some(2));
    assert!(follower.log().contains("read-1 is revoked"));
}

/// In process, since only there can a test move the collector's clock.
#[test]
fn a_node_last_seen_under_a_wrong_clock_still_goes_offline() {
    use gpucensus_collector::{Config, Database, NewToken, Role};
    let config = Config { heartbeat: std::time::Duration::from_millis(300), ..Config::new(Database::Memory) };
    let clock = config.clock.clone();
    clock.set(jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1000));
    let collector = block_on(gpucensus_collector::Collector::start(config)).unwrap();
    let secret = gpucensus_proto::token::Secret::generate();
    let (_, join) =
        block_on(collector.service().create_token("test".into(), NewToken::new(Role::Join), secret)).unwrap();
    WireAgent::joined(&join, report("a", [1]));

    clock.set(jiff::Timestamp::now());
    let status = || block_on(collector.service().snapshot(None)).unwrap().node("a").unwrap().status;
    gpucensus_tests::wait_until("it to go offline", || status() == gpucensus_model::NodeStatus::Offline);
}
