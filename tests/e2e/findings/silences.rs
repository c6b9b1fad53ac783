use std::fs;

use gpucensus_model::GpuState;
use gpucensus_tests::wire::card;

use super::*;

#[test]
fn a_cards_silence_follows_it_and_covers_no_other() {
    let collector = Collector::start();
    let mut agent = join(&collector, "a", [1, 2, 3]);
    agent.tell(|it| it.gpus[2].state = GpuState::Lost);
    let id = silence(&collector, "S3", "14d");
    assert_eq!(errors(&collector, &[]), ["covered gpu_lost S3"]);
    assert!(collector.cli(&["audit"]).expect(0).stdout.contains("by admin-1 (silence 1): RMA 4711"));
    assert!(collector.http().get("/audit", &[]).body.contains("RMA 4711"));
    assert!(!metrics(&collector).contains("gpu_lost"));
    assert_eq!(collector.json(&["gpus", "serial = S3"])[0]["state"], "lost");

    agent.tell(|it| it.gpus.truncate(1));
    assert_eq!(errors(&collector, &[]), ["gpu_missing S2", "covered gpu_missing S3"]);
    agent.tell(|it| it.gpus.extend([card(2, 1), card(9, 2)]));
    agent.tell(|it| it.gpus[2].state = GpuState::Lost);
    assert_eq!(errors(&collector, &[]), ["gpu_lost S9"]);

    assert_eq!(collector.json(&["silence", "list"])[0]["reason"], "RMA 4711");
    collector.cli(&["silence", "end", &id]).expect(0);
    collector.cli(&["silence", "end", &id]).expect_error("no silence 1");
    assert_eq!(silence(&collector, "a", "1h"), "2");
    assert_eq!(errors(&collector, &[]), ["covered gpu_lost S9"]);
}

#[test]
fn a_waiver_of_a_nodes_lost_card_follows_that_card_and_covers_no_other() {
    let collector = Collector::start();
    let mut agent = join(&collector, "a", [1, 2, 3]);
    agent.tell(|it| it.gpus[2].state = GpuState::Lost);
    wait_for_history(&collector, &["finding_opened gpu_lost a S3"]);
    let waiver = "[[waiver]]\nrule = 'gpu_lost'\nnodes = 'a'\nreason = 'RMA'\nexpires = 2099-01-01\n";
    fs::write(collector.home().join("node.toml"), waiver).unwrap();
    fs::write(collector.home().join("card.toml"), format!("{waiver}cards = 'S2'")).unwrap();
    collector.cli(&["policy", "set", "node.toml"]).expect(0);

    agent.tell(|it| it.gpus.truncate(1));
    wait_for_history(&collector, &["finding_opened gpu_lost a S3", "finding_opened gpu_missing a S2"]);
    for options in [&[][..], &["--policy", "node.toml"]] {
        assert_eq!(errors(&collector, options), ["gpu_missing S2", "covered gpu_missing S3"]);
    }
    assert_eq!(errors(&collector, &["--policy", "card.toml"]), ["gpu_missing S3", "covered gpu_missing S2"]);
}

#[test]
fn a_silence_that_would_cover_nothing_is_refused() {
    let collector = Collector::start();
    join(&collector, "a", [1]);
    for (arguments, cause) in [
        ("S7 --for 1d", "no node or card"),
        ("a,b --for 1d", "no node b"),
        ("a --for 1d --rule gpu_lots", "no rule gpu_lots"),
        ("a --for 1d --slot 3b:00.0", "a at 0000:3b:00.0"),
        ("a --for 2y", "a year"),
        ("a --for 5", "length of time"),
    ] {
        let words = ["silence", "add", "--reason", "x"].into_iter().chain(arguments.split(' '));
        collector.cli(&words.collect::<Vec<_>>()).expect_error(cause);
    }
    assert_eq!(collector.json(&["silence", "list"]), serde_json::json!([]));
}
