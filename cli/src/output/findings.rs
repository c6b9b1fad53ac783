//! Findings, laid out for people.

use gpucensus_model::{Finding, hostlist};

use super::Table;

/// Bytes. A list that can be pasted is worth a few lines; JSON and CSV have all of it.
const LONGEST_HOSTLIST: usize = 400;

pub fn print(findings: &[Finding]) -> anyhow::Result<()> {
    let mut table = Table::new(vec!["severity".into(), "finding".into()]);
    for finding in findings {
        let severity = if finding.waived.is_some() { "waived" } else { finding.severity.into() };
        table.push(&[severity.into(), format!("{}: {}", finding.rule, finding.message).into()]);
        let is_named = finding.message.contains(&finding.hostlist);
        let nodes = (!is_named).then(|| format!("nodes: {}", shown(&finding.hostlist)));
        let evidence = finding.evidence.iter().map(|line| format!("- {line}"));
        let last = match &finding.waived {
            Some(terms) => format!("waived until {}: {}", terms.expires, terms.reason),
            None => format!("advice: {}", finding.advice),
        };
        for line in nodes.into_iter().chain(evidence).chain([last, String::new()]) {
            table.push(&["".into(), line.into()]);
        }
    }
    table.print()
}

fn shown(hosts: &str) -> String {
    if hosts.len() <= LONGEST_HOSTLIST { hosts.into() } else { hostlist::abridge(hosts) }
}
