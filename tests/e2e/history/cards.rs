use std::sync::Arc;

use gpucensus_model::{Gpu, GpuState, Problem, ProblemCode};
use gpucensus_tests::{
    collector::Collector,
    wire::{WireAgent, block_on, card, report, uuid},
};

use super::{gpus, lines, story, wait_for_status};

#[test]
fn a_vanished_card_stays_missing_until_it_returns_is_replaced_or_is_accepted() {
    let collector = Collector::start();
    let mut agent = WireAgent::joined(&collector.admin_token(), report("a", [1, 2, 3, 4]));
    agent.tell(|it| it.gpus.truncate(1));
    assert_eq!(gpus(&collector, "serial,state"), ["S1,ok", "S2,missing", "S3,missing", "S4,missing"]);

    agent.tell(|it| it.gpus.extend([card(2, 1), card(9, 2)]));
    assert_eq!(gpus(&collector, "serial,state"), ["S1,ok", "S2,ok", "S9,ok", "S4,missing"]);
    collector.cli(&["node", "accept", "a"]).expect(0);
    agent.tell(|it| it.gpus.push(card(5, 7)));
    assert_eq!(gpus(&collector, "serial"), ["S1", "S2", "S9", "S5"]);

    let expected = [
        "node_joined a",
        "gpu_missing a #2 state ok>missing",
        "gpu_missing a #3 state ok>missing",
        "gpu_missing a #4 state ok>missing",
        "field_changed a #2 state missing>ok",
        "gpu_replaced a #9 #3>#9",
        "gpu_removed a #4 H100>",
        "gpu_added a #5 >H100",
    ];
    assert_eq!(story(&collector, &["changes"]), expected);

    // The card that went back to its maker is in no node, and still has a life to tell.
    let shown = collector.json(&["show", "S3"]);
    assert_eq!(lines(&shown["history"]), ["node_joined a #3", expected[2], expected[5]]);
    assert_eq!(story(&collector, &["changes", &format!("uuid = {}", uuid(3))]), [expected[2], expected[5]]);
}

#[test]
fn two_gpus_of_one_board_share_its_serial_and_its_history() {
    let collector = Collector::start();
    let mut board = report("a", [1, 2, 3]);
    board.gpus[1].serial = Some("S1".into());
    WireAgent::joined(&collector.admin_token(), board);
    let shown = collector.json(&["show", "S1"]);
    assert_eq!(shown["gpus"].as_array().unwrap().len(), 2);
    assert_eq!(lines(&shown["history"]), ["node_joined a #1", "node_joined a #2"]);
}

#[test]
fn a_moved_card_is_counted_once_whichever_node_speaks_first() {
    let collector = Collector::start();
    let mut a = WireAgent::joined(&collector.admin_token(), report("a", [1, 2, 3]));
    let mut b = WireAgent::joined(&collector.admin_token(), report("b", [4]));

    a.tell(|it| it.gpus.truncate(2));
    b.tell(|it| it.gpus.push(card(3, 1)));
    assert_eq!(story(&collector, &["changes", "--limit", "1"]), ["gpu_moved b #3 a>b"]);

    b.tell(|it| it.gpus.push(card(2, 2)));
    let both = ["a,S1,false", "a,S2,true", "b,S4,false", "b,S3,false", "b,S2,true"];
    assert_eq!(gpus(&collector, "node,serial,duplicate"), both);
    a.tell(|it| it.gpus.truncate(1));
    assert_eq!(gpus(&collector, "node,serial,duplicate"), ["a,S1,false", "b,S4,false", "b,S3,false", "b,S2,false"]);

    let of_a = story(&collector, &["changes", "node = a"]);
    assert_eq!(
        of_a.iter().filter(|line| line.starts_with("gpu_moved")).collect::<Vec<_>>(),
        ["gpu_moved b #3 a>b", "gpu_moved b #2 a>b"]
    );
}

#[test]
fn a_card_taken_from_a_node_that_was_switched_off_has_moved() {
    let collector = Collector::start_with(&["--heartbeat", "300ms"]);
    let a = WireAgent::joined(&collector.admin_token(), report("a", [1, 2]));
    // Before or after `a` is marked offline, the outcome is the same.
    WireAgent::joined(&collector.admin_token(), report("b", [2]));
    wait_for_status(&collector, "a", "offline");
    assert_eq!(gpus(&collector, "node,serial,duplicate"), ["a,S1,false", "b,S2,false"]);
    // If `a` still has the card, it must say so again.
    assert!(!block_on(a.open()).unwrap().1.has_digest);
}

#[test]
fn what_could_not_be_read_is_not_removed() {
    let collector = Collector::start();
    let mut agent = WireAgent::joined(&collector.admin_token(), report("a", [1, 2]));
    agent.tell(|it| {
        it.gpus = vec![Gpu { pci: it.gpus[0].pci, state: GpuState::Lost, ..Gpu::default() }];
        (it.partial, it.system.driver) = (true, None);
        it.problems.push(Problem::new(ProblemCode::ProbeHung, "it hung"));
    });
    assert_eq!(gpus(&collector, "serial,cc,state,driver"), ["S1,9.0,lost,", "S2,9.0,unknown,"]);

    // The driver was unknown for a while, and its upgrade is still one change.
    agent.tell(|it| {
        *it = report("a", [1, 2]);
        it.system.driver = "580.65.06".parse().ok();
    });
    let drivers: Vec<_> = story(&collector, &["changes"]).into_iter().filter(|line| line.contains("driver")).collect();
    assert_eq!(drivers, ["field_changed a driver 570.124.06>580.65.06"]);
}

#[test]
fn a_restart_and_a_newly_reported_field_add_no_change() {
    let collector = Collector::start();
    let mut agent = WireAgent::joined(&collector.admin_token(), report("a", [1])).restarted();
    assert!(block_on(agent.open()).unwrap().1.has_digest);
    agent.tell(|it| {
        it.gpus[0].vbios = Some("96.00".into());
        it.gpus[0].index = Some(5);
        it.system.kernel = Some("6.8".into());
    });
    assert_eq!(story(&collector, &["changes"]), ["node_joined a"]);

    agent.tell(|it| Arc::make_mut(&mut it.gpus[0].spec).ecc = Some(false));
    assert_eq!(story(&collector, &["changes"])[1..], ["field_changed a #1 ecc true>false"]);
}

#[test]
fn one_uuid_twice_in_a_node_fails_no_report() {
    let collector = Collector::start();
    WireAgent::joined(&collector.admin_token(), report("a", [1, 1, 2]));
    assert_eq!(gpus(&collector, "serial,duplicate"), ["S1,true", "S1,true", "S2,false"]);
}

#[test]
fn a_uuid_on_two_unusable_nodes_is_flagged_and_does_not_move() {
    let collector = Collector::start();
    for name in ["a", "b"] {
        let mut node = report(name, [1]);
        node.gpus[0].state = GpuState::Unusable;
        WireAgent::joined(&collector.admin_token(), node);
    }
    assert_eq!(gpus(&collector, "node,duplicate"), ["a,true", "b,true"]);
}

#[test]
fn a_card_does_not_vanish_into_a_retired_node() {
    let collector = Collector::start();
    let [mut new, _] = ["new", "old"].map(|name| WireAgent::joined(&collector.admin_token(), report(name, [1])));
    collector.cli(&["node", "retire", "old"]).expect(0);
    new.tell(|it| it.gpus.clear());
    assert_eq!(gpus(&collector, "node,serial,state"), ["new,S1,missing"]);
}

#[test]
fn a_card_whose_uuid_was_read_late_still_has_an_arrival() {
    let collector = Collector::start();
    let mut node = report("a", [1]);
    node.gpus[0].uuid = None;
    WireAgent::joined(&collector.admin_token(), node).tell(|it| *it = report("a", [1]));
    assert_eq!(lines(&collector.json(&["show", "S1"])["history"]), ["gpu_added a #1"]);
}
