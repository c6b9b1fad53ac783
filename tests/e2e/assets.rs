//! Cards' labels, a card that goes back to its vendor, and reports for people.

use std::fs;

use gpucensus_tests::{
    collector::Collector,
    wire::{WireAgent, card, report, uuid},
};

use crate::history::gpus;

#[test]
fn labels_wait_for_their_card_go_where_it_goes_and_outlast_it() {
    let mut collector = Collector::start();
    let mut a = WireAgent::joined(&collector.admin_token(), report("a", [1, 2]));
    let mut b = WireAgent::joined(&collector.admin_token(), report("b", [3]));
    let list =
        "Delivery 7\n\nSerial No.;Warranty End;Owner\ns1;14.03.2029;Physics\nS2;14.03.2028;\nS9;14.03.2029;Biology\n";
    fs::write(collector.home().join("list.csv"), list).unwrap();
    assert_eq!(collector.cli(&["card", "label", "--file", "list.csv"]).expect(1).stdout, "S9\n");
    collector.cli(&["card", "label", &uuid(3).to_string(), "owner=Chemistry"]).expect(0);

    a.tell(|it| it.gpus[0] = card(9, 0));
    b.tell(|it| it.gpus.push(card(1, 1)));
    collector.restart();
    assert_eq!(
        gpus(&collector, "node,serial,card.*"),
        ["a,S9,Biology,2029-03-14", "a,S2,,2028-03-14", "b,S3,Chemistry,", "b,S1,Physics,2029-03-14"]
    );
    assert_eq!(collector.json(&["gpus", "card.warranty_end < 2029"])[0]["serial"], "S2");
    assert_eq!(collector.json(&["summary", "--by", "card.warranty_end"])[1]["gpus"], 2);

    b.tell(|it| it.gpus[1] = card(8, 1));
    collector.cli(&["card", "label", "--file", "list.csv"]).expect(0);
    let form = collector.cli(&["show", "S1"]).expect(0).stdout;
    assert!(
        form.lines().count() <= 24 && ["H100", "Physics", "570.124.06"].iter().all(|word| form.contains(word)),
        "{form}"
    );
    assert!(collector.cli(&["show", "S1", "--all"]).stdout.contains("pci_id") && !form.contains("pci_id"));

    collector.cli(&["card", "label", "S3", "--remove", "owner"]).expect(0);
    assert_eq!(collector.json(&["changes", "--kind", "field_changed", "--limit", "1"])[0]["before"], "Chemistry");
    collector.cli(&["card", "label", "a", "owner=x"]).expect_error("is a node");
}

#[test]
fn a_table_by_node_labels_nodes_or_their_cards_and_is_taken_whole_or_not_at_all() {
    let collector = Collector::start();
    WireAgent::joined(&collector.admin_token(), report("a", [1, 2]));
    fs::write(collector.home().join("good.csv"), "Host,Order\na,17\n").unwrap();
    fs::write(collector.home().join("bad.csv"), "Host,Order\na,18\nb,18\n").unwrap();
    for owner in ["node", "card"] {
        collector.cli(&[owner, "label", "--file", "good.csv"]).expect(0);
        collector.cli(&[owner, "label", "--file", "bad.csv"]).expect_error("no node b");
    }
    assert_eq!(gpus(&collector, "label.order,card.order"), ["17,17"; 2]);
}

#[test]
fn tables_fold_like_changes_and_a_summary_has_a_total_and_a_trend() {
    let collector = Collector::start();
    let mut agents =
        [1, 2, 3].map(|it| WireAgent::joined(&collector.admin_token(), report(&format!("n{it}"), [it, 10 + it])));
    let joined =
        collector.json(&["changes", "--kind", "node_joined", "--limit", "1"])[0]["time"].as_str().unwrap().to_owned();
    agents.iter_mut().for_each(|agent| agent.tell(|it| it.system.driver = "580.65.06".parse().ok()));
    for command in [&["diff", &joined][..], &["changes", "--kind", "field_changed"]] {
        let table = collector.cli(command).expect(0).stdout;
        assert!(
            table.lines().count() == 2
                && table.contains("driver: 570.124.06 -> 580.65.06")
                && table.ends_with("n[1-3]\n"),
            "{table}"
        );
        assert_eq!(collector.json(command).as_array().unwrap().len(), 3);
    }

    let table = collector.cli(&["summary", "--by", "index"]).expect(0).stdout;
    assert_eq!(table.lines().last().unwrap().split_whitespace().take(4).collect::<Vec<_>>(), ["total", "6", "0", "3"]);
    let over_http = collector.http().get("/api/v1/summary", &[("since", "2w")]).json();
    for trend in [collector.json(&["summary", "--since", "2w", "--every", "1w"]), over_http] {
        assert_eq!(trend.as_array().unwrap().iter().map(|row| row["gpus"].clone()).collect::<Vec<_>>(), [0, 0, 6]);
    }
    collector.cli(&["summary", "--since", "90d", "--every", "1m"]).expect_error("400 moments");
}
