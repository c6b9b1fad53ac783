//! The lists of GPUs and of nodes.

use gpucensus_model::{Field, Kind, Value, fields, sheet::Column};
use maud::{Markup, html};

use super::{Link, Page, Visit, card, controls, overview, parts};
use crate::{
    Error,
    http::params::{AT, COLUMNS, FILTER, MIN_GPUS, OFFSET, SORT},
    query::{Answer, Listing, Query, USUAL_NODE_COLUMNS},
};

const USUAL_GPU_COLUMNS: [&str; 10] =
    ["node", "index", "model", "cc", "memory", "driver", "cuda", "state", "node_status", "uuid"];
const ROWS: usize = 100;
/// A page of very many columns has fewer rows.
const MAX_CELLS: usize = 2500;
/// Each heading's link repeats the whole view, so a long one leaves room for only some.
const SORT_LINK_BYTES: usize = 150_000;

pub static GPUS: Page = Page {
    path: "/gpus",
    title: "GPUs",
    subject: None,
    params: &[FILTER, COLUMNS, SORT, OFFSET, AT],
    controls: |visit| form(visit, &html! {}),
    content: |visit| Box::pin(content(visit)),
};

pub static NODES: Page = Page {
    path: "/nodes",
    title: "Nodes",
    params: &[FILTER, MIN_GPUS, COLUMNS, SORT, OFFSET, AT],
    controls: |visit| form(visit, &controls::text(visit, &MIN_GPUS, "Least GPUs", "any")),
    ..GPUS
};

fn lists_gpus(visit: &Visit) -> bool {
    visit.page.path == GPUS.path
}

fn usual_columns(visit: &Visit) -> String {
    if lists_gpus(visit) { USUAL_GPU_COLUMNS.join(",") } else { USUAL_NODE_COLUMNS.join(",") }
}

fn columns(visit: &Visit) -> String {
    visit.params.get(&COLUMNS).map_or_else(|| usual_columns(visit), String::from)
}

fn form(visit: &Visit, more: &Markup) -> Markup {
    let chosen = columns(visit);
    let choice = |name: &str, help: &str| {
        let checked = chosen.split(',').any(|it| it.trim() == name);
        html! { label title=(help) { input type="checkbox" value=(name) checked[checked]; (name) } }
    };
    let boxes = html! {
        (controls::filter(visit)) (more) (controls::at(visit))
        details.columns {
            summary.button { "Columns" }
            div.popup {
                (controls::text(visit, &COLUMNS, "In this order", &usual_columns(visit)))
                div.choices {
                    @if !lists_gpus(visit) {
                        (choice("gpus", "Matching GPUs")) (choice("not_ok", "Matching GPUs that are not ok"))
                    }
                    @for field in Field::all() { (choice(&field.name(), field.help())) }
                    (choice("label.*", "Every label")) (choice("attr.*", "Every CUDA attribute"))
                }
            }
        }
    };
    controls::form(visit, &[SORT], "Apply", &boxes)
}

async fn content(visit: &Visit) -> Result<Markup, Error> {
    let (service, at, of_gpus) = (&visit.service, visit.at()?, lists_gpus(visit));
    let listing = if of_gpus { Listing::Gpus } else { Listing::Nodes { min_gpus: visit.params.count(&MIN_GPUS)? } };
    let mut query = Query { columns: vec![columns(visit)], ..visit.params.query(listing.clone(), visit.now)? };
    let headings = Query { listing, columns: query.columns.clone(), limit: Some(0), ..Query::default() };
    let shown = service.answer(headings, at).await?.columns;
    let (offset, size) = (query.offset, (MAX_CELLS / shown.len()).clamp(1, ROWS));
    query.limit = Some(size);
    query.columns = shown.iter().map(|column| column.name.to_string()).collect();
    // Shown or not, for the link to the card.
    query.columns.extend(card::KEYS.iter().filter(|_| of_gpus).map(Field::to_string));
    let answer = service.answer(query, at).await?;
    if answer.notes.is_fleet_empty && at.is_none() {
        return Ok(overview::welcome());
    }

    let (noun, api) = if of_gpus { ("GPU", "/api/v1/gpus") } else { ("node", "/api/v1/nodes") };
    let csv = visit.carry(Link::to(api), &[FILTER, MIN_GPUS, SORT, AT]).set(COLUMNS.name, columns(visit));
    let hosts = visit.carry(Link::to("/api/v1/nodes"), &[FILTER, MIN_GPUS, AT]).set("format", "hostlist");
    Ok(html! {
        div.toolbar {
            h2 #total { (parts::counted(answer.total, noun)) }
            a.button href=(hosts) data-copy { "Copy as host list" }
            (parts::download(csv, &visit.page.path[1..], answer.notes.simulated))
        }
        (parts::notes(&answer.notes))
        section.panel.flush {
            @if answer.is_empty() {
                (parts::nothing(if answer.total == 0 { "Nothing matches." } else { "This page is past the end." }))
            } @else {
                (table(visit, &answer, &shown))
            }
        }
        (parts::pager(visit, offset, size, answer.total))
    })
}

fn table(visit: &Visit, answer: &Answer, shown: &[Column]) -> Markup {
    let position = |field: Field| answer.columns.iter().position(|column| *column == (&field).into());
    let of_card = lists_gpus(visit).then(|| card::KEYS.map(|name| position(name).unwrap_or_default()));
    let sortable = SORT_LINK_BYTES / visit.here().to_string().len();
    let cell = |column: &Column, value: &Value<'_>, row: &[Value<'_>]| {
        let is = |field: &Field| *column == field.into();
        let link = match of_card {
            _ if is(&fields::NODE) => Some(visit.node(&value.to_string())),
            Some(at) if card::LINKED.iter().any(is) => card::link(visit, at.map(|at| &row[at])),
            _ => None,
        };
        let value = parts::value(&column.name, column.kind, value);
        html! {
            td.number[is_number(column)] { @if let Some(link) = link { a href=(link) { (value) } } @else { (value) } }
        }
    };
    html! {
        div.scroll tabindex="0" role="region" aria-labelledby="total" {
            table {
                thead {
                    tr {
                        @for (place, column) in shown.iter().enumerate() { (heading(visit, column, place < sortable)) }
                    }
                }
                tbody {
                    @for row in answer.rows() {
                        tr { @for (column, value) in shown.iter().zip(&row) { (cell(column, value, &row)) } }
                    }
                }
            }
        }
    }
}

fn heading(visit: &Visit, column: &Column, sortable: bool) -> Markup {
    let (name, first) = (&*column.name, visit.params.get(&SORT).and_then(|keys| keys.split(',').next()));
    let (order, next) = match first.filter(|key| key.trim_start_matches('-') == name) {
        Some(key) if key == name => (Some("ascending"), format!("-{name}")),
        Some(_) => (Some("descending"), name.into()),
        None => (None, name.into()),
    };
    html! {
        th.number[is_number(column)] scope="col" aria-sort=[order] {
            @if sortable { a href=(visit.here().set(SORT.name, next).set(OFFSET.name, "")) { (name) } } @else { (name) }
        }
    }
}

fn is_number(column: &Column) -> bool {
    matches!(column.kind, Kind::Integer | Kind::Size | Kind::NominalSize)
}
