//! Each question, put to the command line, the HTTP API and the pages: the rows and the caveats are the same.

use std::{fs, sync::Arc};

use gpucensus_model::GpuState;
use gpucensus_tests::{
    collector::Collector,
    wire::{WireAgent, card, report},
};

/// An older agent's faulty card, a replaced card, a MIG card, a node that was not read and one that was read in part.
fn troubled_fleet() -> Collector {
    let collector = Collector::start();
    let join = collector.token("join").parse().unwrap();
    let mut agent = WireAgent::joined(&join, report("gpu1", 1..=8));
    agent.tell(|it| Arc::make_mut(&mut it.gpus[2].spec).remap_failed = Some(true));
    agent.tell(|it| {
        it.gpus[0] = card(9, 0);
        Arc::make_mut(&mut it.gpus[0].spec).model = Some("NVIDIA H200".into());
        assert_eq!(it.gpus[2].state, GpuState::Ok);
    });
    let header = "index, name, compute_cap, memory.total, mig.mode.current, driver_version, count";
    let row = |mig, count| format!("{header}\n0, NVIDIA H100 PCIe, 9.0, 81559 MiB, {mig}, 580.65.06, {count}\n");
    let dumps = [
        ("unread", "Failed to initialize NVML: Unknown Error\n".into()),
        ("cut", row("Disabled", 2)),
        ("mig", row("Enabled", 1)),
    ];
    for (name, dump) in dumps {
        fs::write(collector.home().join(name), dump).unwrap();
        collector.cli(&["import", name]).expect(0);
    }
    collector
}

/// The text of a page, with backticks where it shows code.
fn text_of(html: &str) -> String {
    let html = html.replace("<code>", "`").replace("</code>", "`");
    let text: String = html.split('<').map(|part| part.split_once('>').map_or(part, |(_, text)| text)).collect();
    text.replace("&gt;", ">").replace("&lt;", "<").replace("&quot;", "\"").replace("&amp;", "&")
}

struct Question {
    command: &'static [&'static str],
    path: &'static str,
    query: &'static [(&'static str, &'static str)],
    /// The column whose every value the page must show; empty where there is no page.
    on_page: &'static str,
    caveat: &'static str,
    status: i32,
}

#[rustfmt::skip]
const QUESTIONS: [Question; 10] = [
    Question { command: &["gpus", "cc >= 9.0"], path: "gpus", query: &[("filter", "cc >= 9.0")], on_page: "state", caveat: "could not be read", status: 0 },
    Question { command: &["nodes", "--min-gpus", "1"], path: "nodes", query: &[("min_gpus", "1")], on_page: "node", caveat: "not all read", status: 0 },
    Question { command: &["summary"], path: "summary", query: &[], on_page: "", caveat: "in MIG mode and counted whole", status: 0 },
    Question { command: &["audit", "--peers-by", "label.rak"], path: "audit", query: &[("peers_by", "label.rak")], on_page: "message", caveat: "no node has the label rak", status: 1 },
    Question { command: &["changes", "label.rak = 1", "--since", "1d", "--kind", "node_joined"], path: "changes", query: &[("kind", "node_joined"), ("filter", "label.rak = 1"), ("since", "1d")], on_page: "node", caveat: "no node has the label rak", status: 0 },
    Question { command: &["changes", "model ~ HBM3", "--since", "1d", "--kind", "node_joined"], path: "changes", query: &[("kind", "node_joined"), ("filter", "model ~ HBM3"), ("since", "1d")], on_page: "node", caveat: "", status: 0 },
    Question { command: &["can-run", "--arch", "9.0", "--where", "cc >= 9.0 and not mig"], path: "can-run", query: &[("arch", "9.0"), ("filter", "cc >= 9.0 and not mig")], on_page: "reason", caveat: "not all read", status: 1 },
    Question { command: &["can-run", "--cuda", "12.8", "--where", "node = gpu1"], path: "can-run", query: &[("cuda", "12.8"), ("filter", "node = gpu1")], on_page: "reason", caveat: "not ok", status: 0 },
    Question { command: &["targets", "cc >= 9.0"], path: "targets", query: &[("filter", "cc >= 9.0")], on_page: "", caveat: "could not be read", status: 1 },
    Question { command: &["plan-driver", "620", "--where", "cc >= 9.0"], path: "plan-driver", query: &[("driver", "620"), ("filter", "cc >= 9.0")], on_page: "", caveat: "could not be read", status: 1 },
];

#[test]
fn every_front_gives_the_same_rows_and_the_same_caveats() {
    let collector = troubled_fleet();
    // A finding gets its age a moment after its cause.
    gpucensus_tests::wait_until("the findings' ages", || {
        !collector.http().get("/api/v1/audit", &[]).body.contains(r#""since":null"#)
    });
    for Question { command, path, query, on_page, caveat, status } in QUESTIONS {
        let printed = collector.cli(&[command, &["-o", "json"]].concat()).expect(status);
        let reply = collector.http().get(&format!("/api/v1/{path}"), query).expect(200);
        assert_eq!(printed.json(), reply.json(), "{command:?}");
        let notes: Vec<_> = printed.stderr.lines().filter_map(|line| line.strip_prefix("note: ")).collect();
        let headers = reply.headers.get_all("gpucensus-note").iter().map(|value| value.to_str().unwrap());
        assert_eq!(notes, Vec::from_iter(headers), "{command:?}");
        assert!(printed.stderr.contains(caveat), "{printed:?}");
        if let Some(holds) = reply.header("gpucensus-holds") {
            assert_eq!(holds == "true", status == 0);
        }
        if !on_page.is_empty() {
            let (page, rows) =
                (text_of(&collector.http().get(&format!("/{path}"), query).expect(200).body), reply.json());
            let values = rows.as_array().unwrap().iter().filter_map(|row| row[on_page].as_str());
            for words in values.chain(notes) {
                assert!(page.replace('`', "").contains(&words.replace('`', "")), "{command:?}: no {words:?} in {page}");
            }
        }
    }
}

#[test]
fn swapped_dates_are_refused_on_every_front() {
    let collector = Collector::start();
    collector.cli(&["changes", "--since", "1d", "--until", "2d"]).expect_error("swap");
    for path in ["/api/v1/changes", "/changes"] {
        collector.http().get(path, &[("since", "1d"), ("until", "2d")]).expect(400).saying("swap");
    }
}

#[test]
fn a_faulty_card_is_faulty_everywhere() {
    let collector = troubled_fleet();
    assert_eq!(collector.cli(&["nodes", "state = faulty", "-o", "hostlist"]).stdout, "gpu1\n");
    assert_eq!(collector.cli(&["can-run", "--cuda", "12.8", "--where", "node = gpu1", "-o", "hostlist"]).stdout, "");
    assert!(collector.cli(&["show", "gpu1"]).stdout.contains("have the card replaced"));
    fs::write(collector.home().join("sinfo"), "gpu1|gpu:8\n").unwrap();
    assert!(collector.cli(&["reconcile", "slurm", "sinfo"]).expect(1).stdout.contains("faulty"));
    collector.http().get("/", &[]).saying("gpu1: faulty");
    collector.http().get("/metrics", &[]).saying("state=\"faulty\"} 1");
}

#[test]
fn a_card_that_has_left_is_judged_as_it_was_last_known() {
    let collector = troubled_fleet();
    let serial = card(1, 0).serial.unwrap();
    let changes = collector.changes(&[&format!("serial = {serial}")]);
    assert_eq!([&changes[0]["kind"], &changes[0]["serial_before"]], ["gpu_replaced", serial.as_str()]);
    assert_eq!(collector.json(&["show", &serial])["departed"][0]["model"], "NVIDIA H100 80GB HBM3");
    assert_eq!(collector.json(&["show", &card(2, 1).serial.unwrap()])["gpus"][0]["gpu_count"], 8);
}
