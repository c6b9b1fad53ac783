//! What the collector remembers: changes, cards' lives, and the past.

mod cards;
mod clock;
mod life;
mod nodes;
mod past;

use gpucensus_tests::collector::Collector;
use serde_json::Value as Json;

/// One line for each change of a node: `KIND NODE [FIELD] [BEFORE>AFTER]`, with test cards' UUIDs cut to `#N`.
pub fn story(collector: &Collector, arguments: &[&str]) -> Vec<String> {
    lines(&collector.json(arguments))
}

pub fn lines(changes: &Json) -> Vec<String> {
    let text = |value: &Json| match value.as_str() {
        Some(text) if text.starts_with("GPU-7e57") => format!("#{}", u32::from_str_radix(&text[32..], 16).unwrap()),
        Some(text) => text.replace("NVIDIA H100 80GB HBM3", "H100"),
        None if value.is_null() => String::new(),
        None => value.to_string(),
    };
    let line = |it: &Json| {
        let values = format!("{}>{}", text(&it["before"]), text(&it["after"]));
        let words = [text(&it["kind"]), text(&it["node"]), text(&it["uuid"]), text(&it["field"]), values];
        words.into_iter().filter(|word| !["", ">"].contains(&word.as_str())).collect::<Vec<_>>().join(" ")
    };
    changes
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| !it["node"].is_null() && !it["kind"].as_str().unwrap().starts_with("finding_"))
        .map(line)
        .collect()
}

/// The CSV rows, without the header, of these columns of the GPUs.
pub fn gpus(collector: &Collector, columns: &str) -> Vec<String> {
    let csv = collector.cli(&["gpus", "--columns", columns, "-o", "csv"]).expect(0).stdout;
    csv.lines().skip(1).map(String::from).collect()
}

pub fn wait_for_status(collector: &Collector, node: &str, status: &str) {
    let filter = format!("node = {node} and node_status = {status}");
    collector.wait_for_json(&["nodes", &filter], |nodes| nodes[0]["node"] == node);
}
