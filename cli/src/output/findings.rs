//! Findings, laid out for people.

use gpucensus_model::{Finding, hostlist};

use super::Table;

/// Bytes. A list that can be pasted is worth a few lines; JSON and CSV have all of it.
const LONGEST_HOSTLIST: usize = 400;

pub fn print(findings: &[Finding]) -> anyhow::Result<()> {
    let mut table = Table::new(vec!["severity".into(), "finding".into()]);
    for finding in findings {
        let severity = severity(finding);
        table.push(&[severity.into(), format!("{}: {}", finding.rule, finding.message).into()]);
        let is_named = finding.message.contains(&finding.hostlist);
        let nodes = (!is_named).then(|| format!("nodes: {}", shown(&finding.hostlist)));
        let evidence = finding.evidence.iter().map(|line| format!("- {line}"));
        let last = match &finding.waived {
            Some(terms) => terms.to_string(),
            None => format!("advice: {}", finding.advice),
        };
        for line in nodes
            .into_iter()
            .chain(evidence)
            .chain(finding.since.map(|since| format!("since {since:.0}")))
            .chain([last, String::new()])
        {
            table.push(&["".into(), line.into()]);
        }
    }
    table.print()
}

/// One line for each.
pub fn print_briefly(findings: &[&Finding]) -> anyhow::Result<()> {
    let row = |finding: &&Finding| {
        [severity(finding).into(), format!("{}: {}", finding.rule, finding.message).into(), finding.since.into()]
    };
    super::print_rows(super::Format::Table, ["severity", "finding", "since"], findings.iter().map(row))
}

fn severity(finding: &Finding) -> &'static str {
    finding.waived.as_ref().map_or(finding.severity.into(), |terms| terms.word())
}

fn shown(hosts: &str) -> String {
    if hosts.len() <= LONGEST_HOSTLIST { hosts.into() } else { hostlist::abridge(hosts) }
}
