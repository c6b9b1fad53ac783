//! The agent's side of enrolment and of the stream, when collectors stop, move, freeze or forget.

use std::{fs, os::unix::fs::PermissionsExt};

use gpucensus_proto::token::Token;
use gpucensus_tests::{
    agent::{FakeNode, Scenario},
    collector::Collector,
    process::{Process, Signal, run},
    reserve_port, wait_until,
};
use serde_json::{Value, json};

use super::{NODE, Story};

fn state(node: &FakeNode) -> Value {
    serde_json::from_slice(&fs::read(node.state_dir().join("state.json")).unwrap()).unwrap()
}

fn saved(node: &FakeNode) -> Token {
    state(node)["confirmed"].as_str().unwrap().parse().unwrap()
}

fn once_without_a_join_token(node: &FakeNode) -> std::process::Command {
    let mut agent = node.command("gpucensus-agent");
    agent.arg("--once");
    agent
}

fn unused_address() -> String {
    format!("127.0.0.1:{}", reserve_port())
}

#[test]
fn the_secret_is_private_and_a_report_that_the_collector_has_is_not_sent_again() {
    let story = Story::healthy(1);
    let mode = fs::metadata(story.node.state_dir().join("state.json")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    let log = run(once_without_a_join_token(&story.node).args(["--log-level", "debug"])).expect(0).stderr;
    assert!(log.contains("connected") && !log.contains("acknowledged"), "{log}");
    assert!(!log.contains(saved(&story.node).secret.expose()));
}

#[test]
fn the_secret_is_saved_before_it_is_offered_so_a_lost_reply_locks_nobody_out() {
    let mut story = Story::new(Scenario::h100s(1, 1));
    story.collector.stop(Signal::TERM);
    story.node.report_once(&story.join).expect_error("cannot reach the collector");
    let before = state(&story.node);
    story.collector.start_again();
    story.report();
    assert_eq!(state(&story.node)["confirmed"], before["offered"][1]);

    // As if the agent had died before the reply, and the join token had gone since.
    fs::write(story.node.state_dir().join("state.json"), before.to_string()).unwrap();
    run(&mut once_without_a_join_token(&story.node)).expect(0);
}

#[test]
fn a_refused_agent_says_why_and_enrols_with_a_new_secret_when_it_gets_a_token() {
    let story = Story::healthy(1);
    let old = saved(&story.node);
    story.collector.cli(&["node", "reset", NODE]).expect(0);
    run(&mut once_without_a_join_token(&story.node)).expect_error("token create --role join");

    let mut agent = Process::spawn(story.node.command("gpucensus-agent").args(["--join-file", "join.token"]));
    assert!(agent.wait_for_line("keeps trying").contains("refused"));
    assert_eq!(saved(&story.node), old);
    fs::write(story.node.home().join("join.token"), &story.join).unwrap();
    agent.wait_for_line("connected");
    assert_ne!(saved(&story.node).secret, old.secret);
}

#[test]
fn a_card_that_dropped_out_and_came_back_during_an_outage_is_in_the_history() {
    let mut story = Story::new(Scenario::h100s(1, 2));
    let mut agent = story.start(&[]);
    story.wait_for(&["ok", "ok"], &[]);
    story.collector.stop(Signal::KILL);
    story.node.change(|node| node.gpus[1].fall_off_the_bus());
    agent.wait_for_line("gpu_lost");
    story.node.change(|node| node.gpus = Scenario::h100s(1, 2).gpus);
    wait_until("the card's return", || agent.log().rsplit("gpu_lost").next().unwrap().contains("read this node"));

    story.collector.start_again();
    let states = || story.changes().into_iter().filter(|change| change["field"] == "state").collect::<Vec<_>>();
    wait_until("both changes", || states().len() == 2);
    assert!(states().iter().any(|change| change["after"] == "lost"));
    story.seen().expect(&["ok", "ok"], &[]);
}

#[test]
fn a_collector_that_moved_is_found_by_option_or_by_a_new_join_token() {
    let mut story = Story::healthy(1);
    let secret = saved(&story.node).secret;
    story.collector.stop(Signal::TERM);
    story.collector.address = unused_address();
    story.collector.start_again();
    let addresses = format!("{},{}", unused_address(), story.collector.address);
    run(&mut once_without_a_join_token(&story.node)).expect_error("cannot reach");
    run(once_without_a_join_token(&story.node).args(["--collector", &addresses])).expect(0);

    story.node.report_once(&story.collector.token("join")).expect(0);
    run(&mut once_without_a_join_token(&story.node)).expect(0);
    assert_eq!(saved(&story.node).secret, secret);
}

#[test]
fn a_collector_that_freezes_is_given_up_on() {
    let story = Story::new(Scenario::h100s(1, 1));
    let mut agent = story.start(&[]);
    agent.wait_for_line("acknowledged");
    story.collector.process.signal(Signal::STOP);
    agent.wait_for_line("did not answer in time");
    story.collector.process.signal(Signal::CONT);
    wait_until("a new stream", || agent.log().rsplit("in time").next().unwrap().contains("connected"));
}

#[test]
fn a_token_of_another_collector_does_not_replace_a_secret_that_works() {
    let story = Story::healthy(1);
    let other = Collector::start_with(&["--tls"]);
    let before = saved(&story.node);
    story.node.report_once(&other.token("join")).expect(0);
    assert_eq!((saved(&story.node), other.json(&["nodes"])), (before, json!([])));

    story.collector.cli(&["node", "reset", NODE]).expect(0);
    story.node.report_once(&other.token("join")).expect(0);
    assert_eq!(other.json(&["nodes"])[0]["node"], NODE);
}

#[test]
fn a_damaged_or_newer_state_file_is_named_and_left_alone() {
    let story = Story::healthy(1);
    let path = story.node.state_dir().join("state.json");
    for (text, words) in [(r#"{"version": 1, "confirmed": "gc1_"#, "damaged"), (r#"{"version": 2}"#, "newer agent")] {
        fs::write(&path, text).unwrap();
        story.node.report_once(&story.join).expect_error(words);
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}

#[test]
fn a_secret_made_for_tls_is_never_sent_in_plain_text() {
    let (plain, mut secure) = (Collector::start_with(&["--plain-text"]), Collector::start_with(&["--tls"]));
    let node = gpucensus_tests::agent::FakeNode::new("gpu1", Scenario::h100s(1, 1));
    node.report_once(&secure.token("join")).expect(0);
    secure.stop(Signal::TERM);
    let failure = node.report_once(&plain.token("join")).expect_error("cannot reach").stderr;
    assert!(!failure.contains("refused:") && !plain.process.log().contains("refused a login"), "{failure}");
}
