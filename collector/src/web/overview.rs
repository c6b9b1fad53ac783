//! The first page: the whole fleet at a glance.

use std::sync::Arc;

use gpucensus_model::{NodeStatus, Severity, fields, memory};
use maud::{Markup, html};

use super::{Link, Page, Visit, changes, charts, controls, findings, map, parts};
use crate::{
    AuditQuery, ChangesQuery, Error,
    audit::Worst,
    http::params::AT,
    query::{Answer, Cost, Listing, Notes, Query},
    snapshot::Snapshot,
};

const FINDINGS: usize = 7;
const CHANGES: usize = 6;

pub static PAGE: Page = Page {
    path: "/",
    title: "Overview",
    subject: None,
    params: &[AT, map::COLOUR, map::GROUP],
    controls: |visit| controls::form(visit, &[map::COLOUR, map::GROUP], "Show", &controls::at(visit)),
    content: |visit| Box::pin(content(visit)),
};

/// The parts that come from one snapshot.
struct Fleet {
    totals: Markup,
    notes: Markup,
    matrix: Markup,
    models: Markup,
    drivers: Markup,
    map: Markup,
}

async fn content(visit: &Visit) -> Result<Markup, Error> {
    let (service, at, own) = (&visit.service, visit.at()?, visit.clone());
    let (fleet, audit, latest) = tokio::join!(
        service.ask(at, Cost::CARDS, move |snapshot| fleet(&own, snapshot)),
        service.worst_findings(at, FINDINGS),
        service.latest_changes(ChangesQuery { until: at, newest: Some(CHANGES), ..ChangesQuery::default() }),
    );
    let Some(fleet) = fleet?? else {
        return Ok(if at.is_some() { parts::nothing("No node had been recorded by then.") } else { welcome() });
    };
    let worst = audit?;
    let worst_findings = if worst.findings.is_empty() {
        findings::no_findings(&service.audit(AuditQuery { at, ..AuditQuery::default() }).await?.audit)
    } else {
        findings::list(visit, worst.findings.iter())
    };
    // The rest of the page needs no database.
    let latest = latest.map_or_else(
        |error| parts::error(&error.to_string()),
        |it| html! { (parts::notes(&it.notes)) (changes::brief(visit, &it.changes)) },
    );
    let all_changes = Link::to(changes::PAGE.path).set("until", visit.params.get(&AT).unwrap_or_default());
    Ok(html! {
        div.tiles { (fleet.totals) (findings_tile(visit, &worst)) }
        (parts::notes(&service.notes(at)))
        (fleet.notes)
        (fleet.map)
        div.pair {
            (parts::panel("Usable GPUs by compute capability and memory", None, &fleet.matrix))
            (parts::panel("Worst findings", Some(visit.link(findings::PAGE.path)), &worst_findings))
            (parts::panel("Models", None, &fleet.models))
            div.stack {
                (parts::panel("Drivers", None, &fleet.drivers))
                (parts::panel("Recent changes", Some(all_changes), &latest))
            }
        }
    })
}

/// `None` if there are no nodes.
fn fleet(visit: &Visit, snapshot: &Arc<Snapshot>) -> Result<Option<Fleet>, Error> {
    let summary = |by: &str, sort: &str| {
        let listing = Listing::Summary { by: vec![by.into()], total: false };
        let columns = vec![format!("{by},gpus,not_ok,memory")];
        Query { listing, columns, sort: vec![sort.into()], ..Query::default() }.answer(snapshot)
    };
    let models = summary("model", "-gpus")?;
    if models.notes.is_fleet_empty {
        return Ok(None);
    }
    // The tiles give these two.
    let notes = Notes { not_ok_gpus: 0, offline_nodes: 0, ..models.notes.clone() };
    Ok(Some(Fleet {
        totals: totals(visit, snapshot, &models),
        notes: parts::notes(&notes),
        matrix: charts::matrix(visit, [fields::CC, fields::MEMORY_NOMINAL], &summary("cc,memory_nominal", "-gpus")?),
        models: charts::bars(visit, fields::MODEL, &models),
        drivers: charts::bars(visit, fields::DRIVER, &summary("driver", "-gpus")?),
        map: map::panel(visit, snapshot)?,
    }))
}

fn totals(visit: &Visit, snapshot: &Snapshot, models: &Answer) -> Markup {
    let [usable, not_ok, bytes] = [1, 2, 3].map(|column| models.rows().map(|row| parts::amount(&row[column])).sum());
    let with = |status| snapshot.nodes().iter().filter(|node| node.status == status).count();
    let (offline, imported) = (with(NodeStatus::Offline), with(NodeStatus::Imported));
    let with_status = |status| visit.nodes(&format!("node_status = {status}"));
    html! {
        (tile("Usable GPUs", visit.gpus("state = ok"), &parts::number(usable), &html! {
            @if not_ok > 0 {
                a.badge.bad href=(visit.gpus("state != ok")) { (parts::number(not_ok)) " more not ok" }
            } @else { "none in another state" }
        }))
        (tile("Nodes", visit.nodes(""), &parts::number(snapshot.nodes().len() - with(NodeStatus::Retired)), &html! {
            @if offline > 0 {
                a.badge.warn href=(with_status(NodeStatus::Offline)) {
                    (parts::number(offline)) " offline, counted as last seen"
                }
            } @else if imported == 0 { "none offline" }
            @if imported > 0 {
                a.badge.plain href=(with_status(NodeStatus::Imported)) { (parts::number(imported)) " imported" }
            }
        }))
        (tile("GPU memory", visit.gpus("state = ok").set("sort", "-memory"), &memory::human(bytes as u64), &html! {
            "in " (parts::counted(models.rows().filter(|row| parts::amount(&row[1]) > 0).count(), "model"))
        }))
    }
}

fn findings_tile(visit: &Visit, worst: &Worst) -> Markup {
    let (errors, warnings) = (worst.count(Severity::Error), worst.count(Severity::Warning));
    let detail = html! {
        @if errors > 0 { span.badge.bad { (parts::counted(errors, "error")) } }
        @if warnings > 0 { span.badge.warn { (parts::counted(warnings, "warning")) } }
        @if errors + warnings == 0 { "no errors or warnings" }
    };
    tile("Findings", visit.link(findings::PAGE.path), &parts::number(worst.all.len()), &detail)
}

fn tile(title: &str, link: Link, figure: &str, detail: &Markup) -> Markup {
    html! { div.panel.tile { a href=(link) { span { (title) } strong { (figure) } } p { (detail) } } }
}

/// In place of an empty fleet.
pub fn welcome() -> Markup {
    html! {
        section.panel.welcome {
            h2 { "No nodes yet" }
            p.muted { "The collector is running. Nodes appear here as soon as they report, in any of these ways." }
            div.ways {
                div {
                    h3 { "Run an agent on each node" }
                    p {
                        "It keeps the inventory current. For other machines, the collector needs " code {
                            "--listen 0.0.0.0:7141" } "."
                    }
                    pre { "gpucensus token create --role join > join.token\ngpucensus-agent --join-file join.token" }
                }
                div {
                    h3 { "Import what you have" }
                    p { "Saved output of nvidia-smi or deviceQuery will do." }
                    pre { "nvidia-smi -q -x > gpu001.xml\ngpucensus import gpu001.xml" }
                }
                div {
                    h3 { "Look around first" }
                    p { "The demo has its own collector, with a simulated cluster." }
                    pre { "gpucensus demo" }
                }
            }
        }
    }
}
