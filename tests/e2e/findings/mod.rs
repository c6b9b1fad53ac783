//! From a finding to a fix: being told, silencing it, draining the node, and the end of it.

mod drain;
mod lives;
mod notifications;
mod repair;
mod silences;

use std::sync::Arc;

use gpucensus_model::{Gpu, Report};
use gpucensus_tests::{
    collector::Collector,
    wait_until,
    wire::{WireAgent, report},
};
use serde_json::Value as Json;

/// With a driver that no rule minds.
fn sound(name: &str, cards: impl IntoIterator<Item = u32>) -> Report {
    let mut report = report(name, cards);
    report.system.driver = "620.32.03".parse().ok();
    report
}

fn join(collector: &Collector, name: &str, cards: impl IntoIterator<Item = u32>) -> WireAgent {
    WireAgent::joined(&collector.admin_token(), sound(name, cards))
}

fn set_brake(gpu: &mut Gpu, is_on: bool) {
    Arc::make_mut(&mut gpu.spec).power_brake = Some(is_on);
}

/// `KIND RULE NODE SERIAL`, for a notification's events or for changes.
fn line(event: &Json) -> String {
    let words = ["kind", "rule", "field", "node", "serial"].into_iter().filter_map(|key| event[key].as_str());
    words.collect::<Vec<_>>().join(" ")
}

fn events(message: &Json) -> Vec<String> {
    message["events"].as_array().unwrap().iter().map(line).collect()
}

/// Without `node_offline`, which agents that hang up get sooner or later.
fn history(collector: &Collector) -> Vec<String> {
    let changes = collector.json(&["changes", "--kind", "finding_opened,finding_closed"]);
    changes.as_array().unwrap().iter().filter(|it| it["field"] != "node_offline").map(line).collect()
}

#[track_caller]
fn wait_for_history(collector: &Collector, expected: &[&str]) {
    wait_until("the findings' history", || history(collector).len() >= expected.len());
    assert_eq!(history(collector), expected);
}

/// Each error as `[covered] RULE SERIALS`.
fn errors(collector: &Collector, more: &[&str]) -> Vec<String> {
    let findings = collector.cli(&[&["audit", "--severity", "error", "-o", "json"], more].concat()).json();
    let line = |finding: &Json| {
        let serials = finding["gpus"].as_array().unwrap().iter().map(|gpu| gpu["serial"].as_str().unwrap());
        let words = (!finding["waived"].is_null()).then_some("covered").into_iter().chain(finding["rule"].as_str());
        words.chain(serials).collect::<Vec<_>>().join(" ")
    };
    findings.as_array().unwrap().iter().map(line).collect()
}

fn silence(collector: &Collector, subject: &str, length: &str) -> String {
    collector.cli(&["silence", "add", subject, "--for", length, "--reason", "RMA 4711"]).expect(0).stdout.trim().into()
}

fn metrics(collector: &Collector) -> String {
    collector.http().get("/metrics", &[]).expect(200).body
}
