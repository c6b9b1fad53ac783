//! An administrator audits a cluster. The rules are tested on snapshots, and `command` goes the whole way.

mod bulletins;
mod cases;
mod command;
mod faults;
mod peers;
mod planted;
mod policy;
mod random;

use std::sync::Arc;

use gpucensus::simulated::Fleet;
use gpucensus_collector::{
    audit::{self, Policy},
    snapshot::Snapshot,
};
use gpucensus_model::{Audit, Finding, Gpu, GpuSpec, GpuState, Node, System, filter::Filter};
use jiff::{
    Timestamp,
    civil::{Date, date},
};

const TODAY: Date = date(2027, 1, 2);

/// Healthy nodes `gpu001` and up, each with 8 H100s.
fn h100s(count: usize) -> Vec<Node> {
    let fleet = Fleet::mixed(1);
    let reports = (0..).map(|number| fleet.report(number)).filter(|report| report.node.starts_with("h100"));
    (1..=count).zip(reports).map(|(n, report)| Node { name: format!("gpu{n:03}").into(), ..report.to_node() }).collect()
}

fn gpus(node: &mut Node) -> &mut [Gpu] {
    Arc::make_mut(&mut node.gpus)
}

fn spec(node: &mut Node, gpu: usize) -> &mut GpuSpec {
    Arc::make_mut(&mut gpus(node)[gpu].spec)
}

fn all_specs(node: &mut Node, edit: impl Fn(&mut GpuSpec)) {
    (0..node.gpus.len()).for_each(|gpu| edit(spec(node, gpu)));
}

fn all_states(node: &mut Node, state: GpuState) {
    gpus(node).iter_mut().for_each(|gpu| gpu.state = state);
}

fn system(node: &mut Node) -> &mut System {
    Arc::make_mut(&mut node.system)
}

fn set_driver(node: &mut Node, version: &str) {
    let system = system(node);
    system.driver = version.parse().ok();
    system.cuda = system.driver.and_then(|driver| driver.facts()).map(|branch| branch.cuda);
}

fn set_ecc(spec: &mut GpuSpec, on: bool) {
    (spec.ecc, spec.ecc_next) = (Some(on), Some(on));
}

fn keep_gpus(node: &mut Node, count: usize) {
    node.gpus = node.gpus[..count].into();
}

/// With the states that the ledger would give.
fn snapshot(nodes: &[Node]) -> Arc<Snapshot> {
    let settled = |mut node: Node| {
        gpucensus_model::faults::settle(Arc::make_mut(&mut node.gpus), &node.problems);
        Arc::new(node)
    };
    Arc::new(Snapshot::new(nodes.iter().cloned().map(settled).collect()))
}

/// Without `driver_vulnerable`, which nearly every old driver has, and which `bulletins` tests.
fn audit_on(day: Date, nodes: &[Node], filter: &str, policy: &str) -> Audit {
    let mut audit = whole_audit_on(day, nodes, filter, policy);
    audit.findings.retain(|finding| finding.rule != "driver_vulnerable");
    audit
}

fn whole_audit_on(day: Date, nodes: &[Node], filter: &str, policy: &str) -> Audit {
    let snapshot = snapshot(nodes);
    let filter = Filter::parse(filter, Timestamp::UNIX_EPOCH).unwrap();
    let audit = audit::audit(&snapshot, &filter, Policy::parse(policy, Timestamp::UNIX_EPOCH).unwrap(), day);
    for finding in &audit.findings {
        assert!(!finding.evidence.is_empty() && !finding.advice.is_empty(), "{finding:?}");
        assert!(!policy.is_empty() || audit::rule_names().contains(&finding.rule), "{finding:?}");
    }
    audit
}

fn audit(nodes: &[Node]) -> Audit {
    audit_on(TODAY, nodes, "", "")
}

/// Each finding as `SEVERITY RULE HOSTS`.
fn lines(audit: &Audit) -> Vec<String> {
    let line = |finding: &Finding| {
        let waived = if finding.waived.is_some() { "waived " } else { "" };
        format!("{waived}{} {} {}", finding.severity, finding.rule, finding.hostlist).trim_end().to_owned()
    };
    audit.findings.iter().map(line).collect()
}

#[track_caller]
fn expect(nodes: &[Node], expected: &[&str]) -> Audit {
    let audit = audit(nodes);
    assert_eq!(lines(&audit), expected, "{:#?}", audit.findings);
    audit
}

/// Audits 20 nodes, of which `gpu002` is edited.
#[track_caller]
fn expect_of_one(edit: impl FnOnce(&mut Node), expected: &[&str]) -> Audit {
    let mut nodes = h100s(20);
    edit(&mut nodes[1]);
    expect(&nodes, expected)
}

/// The nodes on which `rule` could not be checked, folded.
fn unchecked(audit: &Audit, rule: &str) -> String {
    let entries = audit.unchecked.iter().filter(|entry| entry.rules.iter().any(|name| name == rule));
    gpucensus_model::hostlist::fold(entries.flat_map(|entry| &entry.nodes))
}

#[test]
fn the_manual_lists_every_rule() {
    let page = |name| std::fs::read_to_string(gpucensus_tests::programs::workspace().join(name)).unwrap();
    let manual = page("docs/audit.md") + &page("docs/faults.md");
    for rule in audit::rule_names() {
        let is_listed = |name: &str| manual.contains(&format!("`{name}`"));
        let by_its_twin = rule.strip_prefix("mixed_").is_some_and(|field| is_listed(&format!("odd_{field}")));
        assert!(is_listed(&rule) || by_its_twin, "{rule}");
    }
}
