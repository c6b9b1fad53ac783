//! The audit, whole and printable, and in brief for other pages.

use gpucensus_model::{Audit, Finding, Severity, hostlist};
use maud::{Markup, html};

use super::{Link, Page, Visit, controls, parts};
use crate::{
    Audited, Error,
    http::params::{AT, FILTER, OFFSET, PEERS_BY},
};

const FINDINGS_ON_A_PAGE: usize = 50;
/// Characters.
const LONGEST_MESSAGE: usize = 400;
const LONGEST_EVIDENCE: usize = 240;
const MAX_UNCHECKED: usize = 20;

pub static PAGE: Page = Page {
    path: "/audit",
    title: "Audit",
    subject: None,
    params: &[FILTER, PEERS_BY, OFFSET, AT],
    controls: |visit| {
        let peers = controls::text(visit, &PEERS_BY, "Peers also share", "label.cluster");
        controls::form(visit, &[], "Apply", &html! { (controls::filter(visit)) (peers) (controls::at(visit)) })
    },
    content: |visit| Box::pin(content(visit)),
};

async fn content(visit: &Visit) -> Result<Markup, Error> {
    let offset = visit.params.count(&OFFSET)?.unwrap_or(0);
    let Audited { audit, mut notes } = visit.service.audit(visit.params.audit(visit.now)?).await?;
    // These have a panel of their own.
    notes.unchecked.clear();
    let csv = visit.carry(Link::to("/api/v1/audit"), &[FILTER, PEERS_BY, AT]);
    Ok(html! {
        div.toolbar {
            h2 {
                (parts::counted(audit.count(Severity::Error), "error")) ", "
                (parts::counted(audit.count(Severity::Warning), "warning")) " and " (audit.count(Severity::Info))
                    " info"
            }
            button hidden data-print { "Print" }
            (parts::download(csv, "audit", notes.simulated))
        }
        p.muted {
            (parts::counted(audit.nodes as usize, "node")) " with " (parts::counted(audit.gpus as usize, "GPU"))
            @if let Some(filter) = visit.params.get(&FILTER) { " that match " code { (filter) } }
            @if let Some(fields) = visit.params.get(&PEERS_BY) { ", compared within " code { (fields) } }
            ", by the driver facts of " (audit.facts_date)
            @if let Some(date) = audit.bulletins_date { " and the security bulletins up to " (date) } "."
        }
        (parts::notes(&notes))
        @if audit.findings.is_empty() { section.panel { (no_findings(&audit)) } }
        @for finding in audit.findings.iter().skip(offset).take(FINDINGS_ON_A_PAGE) { (whole(visit, finding)) }
        (parts::pager(visit, offset, FINDINGS_ON_A_PAGE, audit.findings.len()))
        @if !audit.unchecked.is_empty() { (parts::panel("Not checked", None, &unchecked(&audit))) }
    })
}

pub fn whole(visit: &Visit, finding: &Finding) -> Markup {
    html! {
        article.panel.finding {
            header {
                (badge(finding))
                h3 { (parts::cut_at(&finding.message, LONGEST_MESSAGE)) }
                code.muted { (finding.rule) }
            }
            ul { @for line in &finding.evidence { li { (parts::cut_at(line, LONGEST_EVIDENCE)) } } }
            @if let Some(since) = finding.since { p.muted { "Since " (parts::time(since)) } }
            @if let Some(terms) = &finding.waived { p { "It is " (parts::cut_at(&terms.to_string(), LONGEST_MESSAGE)) } }
            p { strong { "What to do: " } (parts::prose(&parts::cut_at(&finding.advice, 2 * LONGEST_MESSAGE))) }
            p {
                (parts::nodes_link(visit, &finding.nodes))
                @if finding.nodes.len() > 1 { " " code.muted { (hostlist::abridged(&finding.nodes)) } }
            }
        }
    }
}

fn badge(finding: &Finding) -> Markup {
    parts::badge(finding.waived.as_ref().map_or(finding.severity.into(), |terms| terms.word()))
}

fn unchecked(audit: &Audit) -> Markup {
    html! {
        ul.notes {
            @for entry in audit.unchecked.iter().take(MAX_UNCHECKED) {
                li { (parts::cut_at(&entry.to_string(), LONGEST_MESSAGE)) }
            }
            @if audit.unchecked.len() > MAX_UNCHECKED { li { "and more: " code { "gpucensus audit" } " lists all" } }
        }
    }
}

pub fn no_findings(audit: &Audit) -> Markup {
    parts::nothing(match (audit.nodes, audit.unchecked.is_empty()) {
        (0, _) => "Nothing was audited: no node matches.",
        (_, true) => "No findings.",
        (_, false) => "No findings, but some checks could not be made.",
    })
}

pub fn list<'a>(visit: &Visit, findings: impl Iterator<Item = &'a Finding>) -> Markup {
    html! {
        ul.entries {
            @for finding in findings {
                li {
                    (badge(finding))
                    div { (parts::cut_at(&finding.message, LONGEST_MESSAGE)) }
                    (parts::nodes_link(visit, &finding.nodes))
                }
            }
        }
    }
}
