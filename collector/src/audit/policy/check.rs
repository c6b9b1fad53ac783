//! Holds the fleet against a policy's rules, expected counts and list of nodes.

use std::collections::BTreeSet;

use gpucensus_model::{
    Field, Gpu, GpuState, Kind, Node, NodeStatus, Row, Severity, Value, counted, filter::Filter, memory, natural,
};

use super::{ExpectedCount, Policy, Rule};
use crate::{
    audit::{
        case::{Case, Cases, Cause, Gap, Opening, group, listed},
        hit::Hit,
    },
    snapshot::Snapshot,
};

pub const ABSENT: &str = "node_absent";
pub const UNEXPECTED: &str = "node_unexpected";
pub const EXPECTED_GPUS: &str = "expected_gpus";
pub const UNUSED: &str = "policy_unused";
const UNDECIDED: &str = "the policy reads a value that is unknown";

/// The entries of the policy that apply to some node.
pub type Usage = BTreeSet<Entry>;

/// By position among its like.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Entry {
    Rule(usize),
    Count(usize),
}

/// Stand-ins for the nodes that should exist, and that the inventory lacks or has retired.
pub fn absent_nodes(policy: &Policy, snapshot: &Snapshot) -> Vec<Node> {
    let blank = Node { status: NodeStatus::Offline, ..Node::default() };
    // Both lists are in natural order.
    let (mut known, mut absent) = (snapshot.nodes().iter().peekable(), Vec::new());
    for name in policy.nodes.iter().flatten() {
        while known.next_if(|node| node.name != *name && natural::compare(&node.name, name).is_lt()).is_some() {}
        match known.next_if(|node| node.name == *name) {
            Some(node) if node.status == NodeStatus::Retired => absent.push(Node::clone(node)),
            Some(_) => {}
            None => absent.push(Node { name: name.clone(), ..blank.clone() }),
        }
    }
    absent
}

/// Judges each of `nodes`. Also returns the numbers of those whose count of GPUs the policy sets.
pub fn nodes(policy: &Policy, nodes: &[Hit<'_>], cases: &mut Cases) -> (Usage, Vec<u32>) {
    let (mut usage, mut counted) = (Usage::new(), Vec::new());
    for (position, rule) in policy.rules.iter().enumerate() {
        usage.extend(check_rule(rule, nodes, cases).then_some(Entry::Rule(position)));
    }
    for (position, expected) in policy.counts.iter().enumerate() {
        usage.extend(check_count(expected, nodes, &mut counted, cases).then_some(Entry::Count(position)));
    }
    if policy.nodes.is_some() {
        let is_unlisted = |hit: &Hit<'_>| !policy.expects(&hit.node.name);
        cases.add(
            Cause::new(UNEXPECTED, Severity::Info, Opening::IS, "not on the policy's list of nodes")
                .advice("Add it to the list, or run `gpucensus node retire`.")
                .on(nodes.iter().copied().filter(is_unlisted)),
        );
    }
    (usage, counted)
}

/// What only the whole fleet shows: nodes that are absent, and entries that apply to nothing.
pub fn fleet<'a>(policy: &Policy, absent: impl Iterator<Item = Hit<'a>>, usage: &Usage, cases: &mut Cases) {
    for (is_retired, hits) in group(absent.map(|hit| (hit.node.status == NodeStatus::Retired, hit))) {
        let cause = if is_retired {
            Cause::new(ABSENT, Severity::Error, Opening::IS, "retired, but should exist")
                .advice("Start the node's agent again, or take the node off the policy's list.")
        } else {
            Cause::new(ABSENT, Severity::Error, Opening::HAS, "never reported")
                .advice("Install the agent or import a dump, and check the node's name.")
        };
        cases.add(cause.facts(["listed under nodes in the policy".into()]).on(hits));
    }
    for (_, rule) in policy.rules.iter().enumerate().filter(|(position, _)| !usage.contains(&Entry::Rule(*position))) {
        cases.found.push(unused(rule.line, &format!("rule {}", rule.name), &rule.scope));
    }
    for (_, count) in policy.counts.iter().enumerate().filter(|(position, _)| !usage.contains(&Entry::Count(*position)))
    {
        cases.found.push(unused(count.line, "the expected count", &count.scope));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Compliance {
    OutOfScope,
    Met,
    Broken,
    /// A value that decides it is unknown.
    Undecided,
}

fn compliance(rule: &Rule, row: Row<'_>) -> Compliance {
    let scope = rule.scope.judge(row);
    if scope == Some(false) {
        return Compliance::OutOfScope;
    }
    match (scope, rule.require.judge(row)) {
        (Some(_), Some(true)) => Compliance::Met,
        (Some(_), Some(false)) => Compliance::Broken,
        // Whether or not the rule is for this row, the row does not break it.
        (None, Some(true)) => Compliance::OutOfScope,
        (None, _) | (_, None) => Compliance::Undecided,
    }
}

/// Returns whether the rule applies to any of `nodes`.
fn check_rule(rule: &Rule, nodes: &[Hit<'_>], cases: &mut Cases) -> bool {
    let filters = [&rule.scope, &rule.require];
    let reads_gpus = filters.iter().flat_map(|filter| filter.fields()).any(|field| field.scope().is_of_gpu());
    let names_state = filters.iter().any(|filter| filter.names_state());
    let is_judged = |gpu: &Gpu| names_state || gpu.state != GpuState::Missing;
    let (mut broken, mut undecided, mut applies) = (Vec::new(), Vec::new(), false);
    for &node in nodes {
        let mut judge = |row: Row<'_>, hit| {
            applies = applies || rule.scope.judge(row) == Some(true);
            match compliance(rule, row) {
                Compliance::Broken => broken.push(hit),
                Compliance::Undecided => undecided.push(hit),
                Compliance::Met | Compliance::OutOfScope => {}
            }
        };
        if !reads_gpus || node.node.is_unread() {
            judge(node.node.row(), node);
            continue;
        }
        for (position, gpu) in node.node.gpus.iter().enumerate().filter(|(_, gpu)| is_judged(gpu)) {
            judge(node.row(gpu), node.only(position));
        }
    }
    let subject = format!("the rule {}", rule.name).into();
    cases.cannot_check(Gap { reason: UNDECIDED, rule: rule.name.clone(), subject }, undecided);
    if !broken.is_empty() {
        cases.add(breach(rule, broken));
    }
    applies
}

fn breach(rule: &Rule, hits: Vec<Hit<'_>>) -> Case {
    let (opening, message) = match &rule.message {
        Some(message) => (Opening::Names, message.clone()),
        None => (Opening::Verb("does", "do"), format!("not meet `{:.200}`", rule.require.to_string())),
    };
    let advice = rule.advice.as_deref().unwrap_or("Change the node, or add a waiver with a reason to the policy.");
    let require = std::sync::Arc::clone(&rule.require);
    Cause::new(rule.name.clone(), rule.severity, opening, message)
        .facts([format!("line {} of the policy requires {:.200}", rule.line, rule.require.to_string())])
        .advice(advice.to_owned())
        .on(hits)
        .detail(move |hit| failures(hit, &require))
}

/// The comparisons that make `require` fail, with the values that they read.
fn failures(hit: Hit<'_>, require: &Filter) -> String {
    let shown = |field: &Field, row| match field.value(row) {
        Value::Null => format!("{field} is unknown"),
        Value::List(items) if items.is_empty() => format!("{field} is empty"),
        Value::Integer(bytes) if field.kind() == Kind::Size => format!("{field} is {}", memory::human(bytes as u64)),
        value => format!("{field} is {value}"),
    };
    let rows = hit.gpus().map(|gpu| hit.row(gpu)).chain(hit.is_whole().then(|| hit.node.row()));
    listed(rows.flat_map(|row| {
        require.failures(row).into_iter().map(move |(comparison, test)| {
            let values: Vec<_> =
                [Some(test.field()), test.other_field()].into_iter().flatten().map(|it| shown(it, row)).collect();
            format!("`{comparison:.200}` fails: {}", values.join(", "))
        })
    }))
}

/// Counts the GPUs that `where` matches, so that a display card beside them changes nothing. The first entry that
/// matches a node is the one that counts for it. Returns whether this one applies to any of `nodes`.
fn check_count(expected: &ExpectedCount, nodes: &[Hit<'_>], counted_nodes: &mut Vec<u32>, cases: &mut Cases) -> bool {
    let (mut wrong, mut undecided, mut applies) = (Vec::new(), Vec::new(), false);
    for &hit in nodes {
        if counted_nodes.contains(&hit.mark.number) {
            continue;
        }
        let (node, mut present, mut doubtful) = (hit.node, 0, 0);
        let mut matches = node.gpus.is_empty() && expected.scope.judge(node.row()) == Some(true);
        for (row, gpu) in node.rows().zip(node.gpus.iter()) {
            let verdict = expected.scope.judge(row);
            matches |= verdict == Some(true);
            match verdict {
                Some(true) if gpu.state != GpuState::Missing => present += 1,
                Some(false) => {}
                // A missing card, or a lost one of unknown model, has its own finding.
                _ => doubtful += 1,
            }
        }
        if !matches {
            undecided.extend((doubtful > 0).then_some(hit));
            continue;
        }
        applies = true;
        counted_nodes.push(hit.mark.number);
        if node.is_unread() {
            undecided.push(hit);
        } else if !(present..=present + doubtful).contains(&expected.gpus) {
            wrong.push((present, hit));
        }
    }
    let subject = "the expected number of GPUs".into();
    cases.cannot_check(Gap { reason: UNDECIDED, rule: EXPECTED_GPUS.into(), subject }, undecided);
    for (found, hits) in group(wrong) {
        let severity = if found < expected.gpus { Severity::Error } else { Severity::Warning };
        let message = format!("{}; the policy expects {}", counted(found, "GPU"), expected.gpus);
        cases.add(
            Cause::new(EXPECTED_GPUS, severity, Opening::HAS, message)
                .facts([format!("line {} of the policy", expected.line)])
                .advice("Compare with lspci on the node; then mend the node or the policy.")
                .on(hits),
        );
    }
    applies
}

fn unused(line: usize, what: &str, scope: &Filter) -> Case {
    let message = format!("{what}, at line {line} of the policy, matches nothing");
    Cause::new(UNUSED, Severity::Warning, Opening::None, message)
        .facts([format!("where = {:.200}", scope.to_string())])
        .advice("Try its filter with `gpucensus gpus`; then correct or remove it.")
        .on([])
}
