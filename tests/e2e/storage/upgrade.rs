//! The real upgrade: the released collector, agent and command line, with their data, meet this release.

use gpucensus_tests::{
    agent::{FakeNode, Scenario},
    collector::Collector,
    postgres::Postgres,
    process::{Finished, Process, run},
    programs::{artifact, command_at, released},
    wire::{WireAgent, report},
};

use crate::history::{gpus, lines, story};

fn old_cli(collector: &Collector, arguments: &[&str]) -> Finished {
    run(command_at(&released("gpucensus"), collector.home()).args(arguments))
}

fn old_agent(node: &FakeNode, join: &str, collectors: &[&Collector]) -> Process {
    let mut agent = command_at(&released("gpucensus-agent"), node.home());
    let addresses = Vec::from_iter(collectors.iter().map(|it| it.address.as_str())).join(",");
    node.host(&mut agent)
        .env("GPUCENSUS_JOIN", join)
        .args(["--collector", &addresses, "--state-dir"])
        .arg(node.state_dir());
    let mut agent = Process::spawn(&mut agent);
    agent.wait_for_line("acknowledged");
    agent
}

fn upgrade(collector: &mut Collector) {
    collector.program = artifact("gpucensus").into();
    collector.restart();
}

fn one_collector(database: &str) {
    let mut collector = Collector::start_program(released("gpucensus"), &["--db", database, "--heartbeat", "2s"]);
    let (join, read) = (collector.token("join"), collector.token("read"));
    let mut scenario = Scenario::h100s(1, 3);
    scenario.gpus[1].remap_failed = true;
    let mut node = FakeNode::new("a", scenario);
    let agent = old_agent(&node, &join, &[&collector]);
    WireAgent::joined(&join.parse().unwrap(), report("gone", [9]));
    old_cli(&collector, &["node", "retire", "gone"]).expect(0);
    let history = lines(&old_cli(&collector, &["changes", "-o", "json"]).json());
    assert_eq!(gpus(&collector, "state"), ["ok", "ok", "ok"]);

    upgrade(&mut collector);
    assert_eq!(gpus(&collector, "state"), ["ok", "faulty", "ok"]);
    assert_eq!(story(&collector, &["changes"])[..history.len()], history);
    assert_eq!(collector.json(&["gpus", "node_status = retired"])[0]["serial"], "S9");
    node.change(|scenario| scenario.gpus[2].fall_off_the_bus());
    collector.wait_for_json(&["gpus"], |gpus| gpus[2]["state"] == "lost");
    collector.cli(&["node", "rename", "a", "b"]).expect(0);

    for (line, status, words) in [
        ("gpus", 0, "faulty"),
        ("summary", 0, "H100"),
        ("show b", 0, "H100"),
        ("changes", 0, "lost"),
        ("audit", 1, "remap_failed"),
        ("can-run --arch 9.0", 0, "native"),
        ("export slurm", 0, "NodeName=b"),
    ] {
        let answer = old_cli(&collector, &Vec::from_iter(line.split(' '))).expect(status);
        assert!(answer.stdout.contains(words), "{line}: {answer:?}");
    }
    run(collector.command().env("GPUCENSUS_TOKEN", read).arg("gpus")).expect(0);
    drop(agent);
    node.report_once("").expect(0);
    assert_eq!(gpus(&collector, "node"), ["b"; 3]);
}

#[test]
#[ignore = "needs the released programs"]
fn on_sqlite() {
    one_collector("census.db");
}

#[test]
#[ignore = "needs the released programs and PostgreSQL"]
fn on_postgres() {
    one_collector(&Postgres::start().database());
}

#[test]
#[ignore = "needs the released programs and PostgreSQL"]
fn two_collectors_one_after_the_other() {
    let server = Postgres::start();
    let options = ["--db", &server.database(), "--heartbeat", "1s"];
    let [mut first, mut second] = [(); 2].map(|()| Collector::start_program(released("gpucensus"), &options));
    let mut node = FakeNode::new("a", Scenario::h100s(1, 2));
    let _agent = old_agent(&node, &first.token("join"), &[&first, &second]);
    upgrade(&mut first);

    // Each writes, and the other follows.
    let mut sick = report("new", [1]);
    std::sync::Arc::make_mut(&mut sick.gpus[0].spec).power_brake = Some(true);
    WireAgent::joined(&first.admin_token(), sick);
    first.cli(&["node", "rename", "new", "newer"]).expect(0);
    WireAgent::joined(&second.admin_token(), report("old", [2]));
    node.change(|scenario| scenario.gpus[1].fall_off_the_bus());
    for (collector, braked) in [(&first, "faulty"), (&second, "unusable")] {
        let expected = ["a,ok", "a,lost", &format!("newer,{braked}"), "old,ok"];
        gpucensus_tests::wait_until("both to agree", || gpus(collector, "node,state") == expected);
        old_cli(collector, &["changes"]).expect(0);
    }
    assert!(!second.process.log().contains("ERROR"));

    upgrade(&mut second);
    assert_eq!(gpus(&second, "node,serial,state"), gpus(&first, "node,serial,state"));
    assert!(second.cli(&["show", "S2"]).expect(0).stdout.contains("node_joined"));
}
