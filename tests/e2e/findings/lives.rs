use std::fs;

use gpucensus_tests::{
    collector::Collector,
    process::{Process, Signal},
    wait_until,
};

use super::*;

#[test]
fn a_finding_opens_once_through_restarts_renames_and_a_growing_group() {
    let mut collector = Collector::start();
    let mut agent = join(&collector, "a", [1, 2]);
    agent.tell(|it| set_brake(&mut it.gpus[1], true));
    wait_for_history(&collector, &["finding_opened power_brake a S2"]);
    let since = |collector: &Collector| collector.cli(&["audit", "-o", "json"]).json()[0]["since"].clone();
    let first = since(&collector);
    assert!(first.is_string());

    collector.restart();
    collector.cli(&["node", "rename", "a", "z"]).expect(0);
    join(&collector, "b", [3]).tell(|it| set_brake(&mut it.gpus[0], true));
    wait_for_history(&collector, &["finding_opened power_brake z S2", "finding_opened power_brake b S3"]);
    assert_eq!(since(&collector), first);
    assert_eq!(collector.cli(&["audit", "-o", "hostlist"]).expect(1).stdout, "b,z\n");
}

#[test]
fn a_flapping_card_is_one_finding() {
    let collector = Collector::start();
    let mut agent = join(&collector, "a", [1]);
    for round in 0..3 {
        for is_on in [true, false] {
            agent.tell(|it| set_brake(&mut it.gpus[0], is_on));
            // Once this other node's finding is recorded, the collector has seen the flap.
            let number = 10 + 2 * round + u32::from(is_on);
            join(&collector, &format!("n{number}"), [number]).tell(|it| set_brake(&mut it.gpus[0], true));
            wait_until("the audit", || history(&collector).iter().any(|line| line.ends_with(&format!("S{number}"))));
        }
    }
    let own: Vec<_> = history(&collector).into_iter().filter(|line| line.ends_with(" a S1")).collect();
    assert_eq!(own, ["finding_opened power_brake a S1"]);
}

#[test]
fn a_stored_policy_holds_on_every_front_and_a_bad_one_changes_nothing() {
    let mut collector = Collector::start();
    join(&collector, "a", [1]);
    let policy = "[[rule]]\nname = 'gpu_lost'\nrequire = 'ecc and memory >= 100GB'\nseverity = 'error'\n";
    fs::write(collector.home().join("good.toml"), policy).unwrap();
    fs::write(collector.home().join("bad.toml"), "[[rule]]\nrequire = 'memroy > 1'\n").unwrap();
    fs::write(collector.home().join("other.toml"), "nodes = 'a'").unwrap();
    collector.cli(&["policy", "set", "good.toml"]).expect(0);
    collector.cli(&["policy", "set", "bad.toml"]).expect_error("line 2");
    collector.restart();

    assert_eq!(collector.cli(&["policy", "show"]).expect(0).stdout, policy);
    assert!(collector.cli(&["audit"]).expect(1).stdout.contains("`memory >= 100GB` fails"));
    assert!(collector.http().get("/audit", &[]).body.contains("memory &gt;= 100GB"));
    assert_eq!(collector.http().get("/api/v1/audit", &[("format", "hostlist"), ("severity", "error")]).body, "a\n");
    assert!(metrics(&collector).contains(r#"gpucensus_finding{rule="gpu_lost",severity="error",node="a""#));
    collector.cli(&["audit", "--policy", "other.toml"]).expect(0);

    collector.cli(&["policy", "clear"]).expect(0);
    collector.cli(&["audit"]).expect(0);
    let changes = collector.json(&["changes", "--kind", "policy_set,POLICY_CLEARED"]);
    let authors: Vec<_> =
        changes.as_array().unwrap().iter().map(|it| format!("{} {}", it["kind"], it["actor"])).collect();
    assert_eq!(authors, [r#""policy_set" "admin-1""#, r#""policy_cleared" "admin-1""#]);
    collector.cli(&["changes", "--kind", "policy"]).expect_error("finding_opened");
}

#[test]
fn following_goes_on_after_a_restart_with_nothing_missed_or_repeated() {
    let mut collector = Collector::start();
    join(&collector, "old", [1]);
    let mut follower = Process::spawn(collector.command().args(["changes", "--follow", "--kind", "node_joined"]));
    follower.wait_for_line("following the changes");
    join(&collector, "first", [2]);
    follower.wait_for_line("first");

    follower.signal(Signal::STOP);
    collector.restart();
    join(&collector, "second", [3]);
    collector.restart();
    follower.signal(Signal::CONT);
    join(&collector, "third", [4]);
    follower.wait_for_line("third");
    let log = follower.log();
    let names: Vec<_> =
        log.lines().filter(|line| line.ends_with("node_joined")).map(|line| line.split("  ").nth(1).unwrap()).collect();
    assert_eq!(names, ["first", "second", "third"]);
}
