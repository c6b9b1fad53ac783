//! Network file systems: a folder that hangs, and a home folder that all nodes share.

use std::{fs, os::unix::process::CommandExt, path::Path, process::Command};

use gpucensus_tests::{
    agent::{FakeNode, Scenario},
    collector::Collector,
    process::{Signal, run},
};

use super::Story;
use crate::history::{gpus, story};

/// Reading it blocks for ever, as on a dead file server.
fn make_fifo(path: &Path) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let _ = fs::remove_file(path);
    run(Command::new("mkfifo").arg(path)).expect(0);
}

#[test]
fn a_toolkit_folder_that_hangs_stops_no_report() {
    let story = Story::new(Scenario::h100s(1, 2));
    make_fifo(&story.node.root().join("usr/local/cuda/version.json"));
    let agent = story.start(&["--probe-timeout", "3s"]);
    story.wait_for(&["ok", "ok"], &["toolkits_hung"]);
    let config = format!("sys/bus/pci/devices/{}/config", story.node.scenario().gpus[1].pci());
    fs::write(story.node.root().join(config), [0xff; 64]).unwrap();
    agent.signal(Signal::HUP);
    story.wait_for(&["ok", "lost"], &["gpu_lost", "toolkits_hung"]);
    assert!(run(story.agent().args(["doctor", "--probe-timeout", "3s"])).expect(1).stdout.contains("toolkits_hung"));
}

#[test]
fn a_card_whose_files_hang_is_not_ok() {
    let story = Story::healthy(1);
    make_fifo(&story.node.root().join(format!("sys/bus/pci/devices/{}/vendor", story.node.scenario().gpus[0].pci())));
    run(story.agent().args(["--once", "--probe-timeout", "1s"])).expect(0);
    story.seen().expect(&["unknown"], &["probe_hung"]);
}

#[test]
fn the_collector_tells_a_node_whose_last_full_look_is_old() {
    use gpucensus_proto::v1::{Heartbeat, LookAge, stream_request::Message};
    use gpucensus_tests::wire::{WireAgent, block_on, report};
    let collector = Collector::start();
    let agent = WireAgent::joined(&collector.admin_token(), report("a", [1]));
    let (mut stream, _) = block_on(agent.open()).unwrap();
    for (age_seconds, problems) in [(60, "\"\""), (90_000, "probe_stale"), (5, "\"\"")] {
        let look = Some(LookAge { age_seconds, limit_seconds: 7800 });
        block_on(stream.ask(Message::Heartbeat(Heartbeat { look }))).unwrap();
        assert_eq!(gpus(&collector, "state,problems"), [format!("ok,{problems}")]);
    }
}

#[test]
fn nodes_that_share_a_home_folder_each_have_their_own_secret() {
    const NOBODY: u32 = 65_534;
    let (collector, home) = (Collector::start(), tempfile::tempdir().unwrap());
    let join = collector.token("join");
    let nodes = [1, 2, 3].map(|number| {
        let mut scenario = Scenario::h100s(number, 1);
        scenario.files.insert("etc/machine-id".into(), "one-diskless-image".into());
        FakeNode::new(&format!("gpu{number}"), scenario)
    });
    // As release 0.1 left it: one node's secret, at the top of the folder.
    run(nodes[2]
        .agent(&join)
        .arg("--once")
        .env("GPUCENSUS_STATE_DIR", home.path().join(".local/state/gpucensus-agent")))
    .expect(0);

    // Root has a folder of its own, and other accounts may not be able to reach the build's.
    let program = home.path().join("gpucensus-agent");
    run(Command::new("cp").arg(gpucensus_tests::programs::artifact("gpucensus-agent")).arg(&program)).expect(0);
    run(Command::new("chmod").args(["-R", "a+rwX"]).arg(home.path()).args(nodes.iter().map(FakeNode::home))).expect(0);
    for node in nodes.iter().cycle().take(6) {
        let mut agent = gpucensus_tests::programs::command_at(&program, home.path());
        if rustix::process::geteuid().is_root() {
            agent.uid(NOBODY).gid(NOBODY);
        }
        run(node.host(&mut agent).env("GPUCENSUS_JOIN", &join).arg("--once")).expect(0);
    }
    assert_eq!(story(&collector, &["changes"]), ["node_joined gpu3", "node_joined gpu1", "node_joined gpu2"]);
}
