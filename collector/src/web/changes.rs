//! The history, newest first: its own page, and its tables on others.

use gpucensus_model::{Change, Value};
use jiff::SignedDuration;
use maud::{Markup, html};

use super::{Link, Page, Visit, card, controls, parts};
use crate::{
    Changes, ChangesQuery, Error,
    http::params::{FILTER, KIND, SINCE, UNTIL},
};

pub const CHANGES_ON_A_PAGE: usize = 100;
/// Characters.
const LONGEST_DESCRIPTION: usize = 240;

pub static PAGE: Page = Page {
    path: "/changes",
    title: "Changes",
    subject: None,
    params: &[FILTER, KIND, SINCE, UNTIL],
    controls: |visit| {
        let times = html! { (controls::time(visit, &SINCE, "From")) (controls::time(visit, &UNTIL, "Until")) };
        controls::form(
            visit,
            &[],
            "Apply",
            &html! { (controls::filter(visit)) (controls::text(visit, &KIND, "Kinds", "finding_opened")) (times) },
        )
    },
    content: |visit| Box::pin(content(visit)),
};

async fn content(visit: &Visit) -> Result<Markup, Error> {
    let Visit { service, params, now, .. } = visit;
    let (since, until) = (params.time(&SINCE, *now)?, params.time(&UNTIL, *now)?);
    let query = ChangesQuery {
        filter: params.filter(*now)?,
        node: None,
        kinds: params.kinds()?,
        since,
        until,
        newest: Some(CHANGES_ON_A_PAGE + 1),
    };
    let Changes { changes, notes } = service.latest_changes(query).await?;
    let csv = visit.carry(Link::to("/api/v1/changes"), PAGE.params);
    Ok(html! {
        div.toolbar { h2 { "Newest first" } (parts::download(csv, "changes", service.is_simulated())) }
        @if params.get(&FILTER).is_some() { p.muted { "The filter is judged on nodes and cards as they are now, or as they were last known." } }
        (parts::notes(&notes))
        section.panel.flush { (table(visit, &changes)) }
        nav.pager aria-label="Pages of the list" {
            @if until.is_some() { a.button href=(visit.here().set(UNTIL.name, "")) { "Newest" } }
            @if let Some(link) = older(visit.here(), &changes) { a.button rel="next" href=(link) { "Older" } }
        }
    })
}

/// To the changes that [`table`] leaves out, if there are any.
pub fn older(view: Link, changes: &[Change]) -> Option<Link> {
    changes.get(CHANGES_ON_A_PAGE)?;
    Some(view.set(UNTIL.name, changes[CHANGES_ON_A_PAGE - 1].time - SignedDuration::from_micros(1)))
}

/// With the notes that are about the history.
pub fn noted(visit: &Visit, history: &Changes) -> Markup {
    html! { (parts::notes(&history.notes)) (table(visit, &history.changes)) }
}

pub fn table(visit: &Visit, changes: &[Change]) -> Markup {
    if changes.is_empty() {
        return parts::nothing("No changes.");
    }
    let rows = html! {
        @for change in changes.iter().take(CHANGES_ON_A_PAGE) {
            tr {
                td { @match &change.node {
                    Some(node) => a href=(visit.node(node).set("at", change.time))
                        title="The node just after this change" {
                        (parts::time(change.time))
                    },
                    None => (parts::time(change.time)),
                } }
                td { (node(visit, change)) }
                td { (gpu(visit, change)) }
                td.wrap { (description(change)) }
            }
        }
    };
    parts::table(["time", "node", "gpu", "change"], &rows)
}

pub fn brief(visit: &Visit, changes: &[Change]) -> Markup {
    html! {
        @if changes.is_empty() { (parts::nothing("No changes.")) }
        ul.entries {
            @for change in changes {
                li {
                    span.muted { (parts::time(change.time)) }
                    div { (description(change)) " " (gpu(visit, change)) }
                    (node(visit, change))
                }
            }
        }
    }
}

fn description(change: &Change) -> String {
    parts::cut_at(&change.description().replace(" -> ", " → "), LONGEST_DESCRIPTION)
}

fn node(visit: &Visit, change: &Change) -> Markup {
    html! { @if let Some(node) = &change.node { a href=(visit.node(node)) { (node) } } }
}

fn gpu(visit: &Visit, change: &Change) -> Markup {
    let (node, uuid, pci) = (Value::from(&change.node), Value::from(change.uuid), Value::from(change.pci));
    let link = card::link(visit, [&node, &uuid, &pci, &Value::Null]);
    html! { @if let Some(link) = link { a href=(link) { code { (if pci.is_null() { &uuid } else { &pci }) } } }
    @if let Some(serial) = &change.serial { " " code.muted { (serial) } } }
}
