//! One node: its problems and findings, its GPUs, its software and its history.

use gpucensus_model::{Field, Node, NodeStatus, fields, filter::condition};
use maud::{Markup, html};

use super::{Link, Page, Visit, card, changes, controls, findings, parts};
use crate::{
    ChangesQuery, Error, Shown, Subject,
    http::params::{AT, FILTER, Param},
};

pub const NAME: Param = Param::text("name", "The node's name").required();
const GPU_COLUMNS: [Field; 9] = {
    use fields::*;
    [INDEX, MODEL, CC, MEMORY, STATE, MIG_LAYOUT, PCI, SERIAL, UUID]
};

pub static PAGE: Page = Page {
    path: "/node",
    title: "Node",
    subject: Some(|params| params.get(&NAME).unwrap_or_default().into()),
    params: &[NAME, AT],
    controls: |visit| controls::form(visit, &[NAME], "Show", &controls::at(visit)),
    content: |visit| Box::pin(content(visit)),
};

async fn content(visit: &Visit) -> Result<Markup, Error> {
    let (service, at, name) = (&visit.service, visit.at()?, visit.params.get(&NAME).unwrap_or_default());
    let newest = Some(changes::CHANGES_ON_A_PAGE + 1);
    let history = ChangesQuery { node: Some(name.into()), until: at, newest, ..ChangesQuery::default() };
    let (shown, history) = tokio::join!(service.show(Subject::Node(name.into()), at), service.latest_changes(history));
    let (Shown { nodes, findings, notes, .. }, filter) = (shown?, condition(&fields::NODE, &name.into()));
    let node = &nodes[0].node;

    let all_changes = Link::to(changes::PAGE.path).set(FILTER.name, &filter);
    let older = history.as_ref().ok().and_then(|history| changes::older(all_changes, &history.changes));
    let history = history.map_or_else(|error| parts::error(&error.to_string()), |it| changes::noted(visit, &it));

    let is_own = |field: &Field| !field.scope().is_of_gpu() && ![fields::NODE, fields::SIMULATED].contains(field);
    let own = Vec::from_iter(Field::all().filter(is_own).chain(Field::labels_of([&*node.labels])));
    Ok(html! {
        (parts::notes(&notes))
        (standing(node))
        @for finding in &findings { (findings::whole(visit, finding)) }
        (parts::panel("GPUs", None, &gpus(visit, node)))
        (parts::panel("Properties", None, &parts::properties(&own, node.row())))
        (parts::panel("History", older, &history))
    })
}

/// A warning where the page does not describe a node that is reporting.
pub fn standing(node: &Node) -> Markup {
    html! {
        @if node.status != NodeStatus::Online {
            p.standing {
                (parts::badge(node.status.name())) " This is " (node.name) " as it was last seen"
                @if let Some(time) = node.last_seen.get() { ", at " (parts::time(time)) } "."
            }
        }
    }
}

fn gpus(visit: &Visit, node: &Node) -> Markup {
    if node.gpus.is_empty() {
        return parts::nothing(if node.is_unread() { "Its GPUs could not be read." } else { "It has no GPUs." });
    }
    let (fields, keys) = (GPU_COLUMNS, card::KEYS);
    let rows = html! {
        @for row in node.rows() {
            @let link = card::link(visit, keys.each_ref().map(|key| key.value(row)).each_ref());
            tr { @for field in &fields {
                @let value = parts::value(&field.name(), field.kind(), &field.value(row));
                td { @if card::LINKED.contains(field) { a href=[&link] { (value) } } @else { (value) } }
            } }
        }
    };
    parts::table(fields.each_ref().map(Field::name).iter().map(AsRef::as_ref), &rows)
}
