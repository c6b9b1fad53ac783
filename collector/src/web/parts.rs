//! Small pieces that several pages show.

use gpucensus_model::{Field, Kind, Row, Text, Value, cell_text, hostlist, printable_lines};
use jiff::Timestamp;
use maud::{Markup, html};

use super::{Link, Visit};
use crate::{http::params::OFFSET, query::Notes};

/// Characters of a value that a page shows. The CSV has the rest.
const LONGEST_VALUE: usize = 100;
/// Bytes of a host list that a link carries.
const LONGEST_LINKED_LIST: usize = 2500;

pub fn cut(text: &str) -> String {
    cut_at(text, LONGEST_VALUE)
}

pub fn cut_at(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", printable_lines(&text[..end])),
        None => printable_lines(text).into_owned(),
    }
}

/// With commas between the thousands.
pub fn number(count: usize) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", number(count / 1000), count % 1000),
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// Of a column of counts; unknown counts as none.
pub fn amount(value: &Value<'_>) -> usize {
    if let Value::Integer(count) = value { *count as usize } else { 0 }
}

pub fn time(time: Timestamp) -> Markup {
    html! { time { (time.strftime("%F %T")) } }
}

/// A value in words, for a chart or a legend.
pub fn label(value: &Value<'_>, kind: Kind) -> String {
    if value.is_null() { "unknown".into() } else { cut(&cell_text(value, kind)) }
}

pub fn value(name: &str, kind: Kind, value: &Value<'_>) -> Markup {
    match value {
        Value::Null => html! { span.muted title="unknown" { "–" } },
        Value::Time(moment) => time(*moment),
        Value::Text(word) if ["state", "node_status"].contains(&name) => badge(word),
        Value::List(items) if items.is_empty() => html! { span.muted { "none" } },
        Value::Uuid(_) | Value::Pci(_) => html! { code { (value) } },
        _ => html! { (label(value, kind)) },
    }
}

/// A state, status, severity or verdict. The style sheet gives each tone a sign as well as a colour.
pub fn badge(word: &str) -> Markup {
    let tone = match word {
        "ok" | "online" | "native" | "jit" => "good",
        "warning" | "offline" | "unknown" | "partial" => "warn",
        "error" | "faulty" | "unusable" | "lost" | "missing" | "no" => "bad",
        _ => "plain",
    };
    html! { span.badge.(tone) { (word) } }
}

/// Text in which `backticks` mark what can be typed.
pub fn prose(text: &str) -> Markup {
    html! {
        @for (position, part) in text.split('`').enumerate() {
            @if position % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

/// A filter's error has further lines, which point at the place.
pub fn error(detail: &str) -> Markup {
    let (message, pointer) = detail.split_once('\n').unwrap_or((detail, ""));
    html! { div.error role="alert" { p { (prose(message)) } @if !pointer.is_empty() { pre { (pointer) } } } }
}

/// Without those that the banners give.
pub fn notes(notes: &Notes) -> Markup {
    let sentences = Notes { simulated: false, stale_since: None, ..notes.clone() }.sentences();
    html! {
        @if !sentences.is_empty() {
            ul.notes aria-label="Notes" { @for sentence in sentences { li { (prose(&cut_at(&sentence, 400))) } } }
        }
    }
}

pub fn panel(title: &str, more: Option<Link>, content: &Markup) -> Markup {
    html! {
        section.panel {
            header {
                h2 { (title) } @if let Some(link) = more { a href=(link) aria-label={ "All: " (title) } { "See all" } }
            }
            (content)
        }
    }
}

pub fn table<'a>(headings: impl IntoIterator<Item = &'a str>, rows: &Markup) -> Markup {
    html! {
        div.scroll {
            table { thead { tr { @for heading in headings { th scope="col" { (heading) } } } } tbody { (rows) } }
        }
    }
}

pub fn properties<'a>(fields: impl IntoIterator<Item = &'a Field>, row: Row<'_>) -> Markup {
    html! {
        dl.properties {
            @for field in fields {
                @let known = field.value(row);
                div {
                    dt title=[matches!(field, Field::Fixed(_)).then(|| field.help())] { (field) }
                    dd {
                        (value(&field.name(), field.kind(), &known))
                        @if field.kind() == Kind::Integer && !known.is_null() { " " (field.unit()) }
                    }
                }
            }
        }
    }
}

/// To the list of these nodes, or of as many as a link can name.
pub fn nodes_link(visit: &Visit, nodes: &[Text]) -> Markup {
    let mut named = nodes;
    let list = loop {
        let list = hostlist::fold(named);
        if list.len() <= LONGEST_LINKED_LIST {
            break list;
        }
        named = &named[..named.len() * LONGEST_LINKED_LIST / list.len() * 9 / 10];
    };
    let list = visit.nodes(&format!("node in ({list})"));
    html! {
        @match nodes {
            [] => {}
            [node] => a href=(visit.node(node)) { (node) },
            _ if named.len() == nodes.len() => a href=(list) { (counted(nodes.len(), "node")) },
            _ => a href=(list) { "the first " (number(named.len())) " of " (counted(nodes.len(), "node")) },
        }
    }
}

pub fn pager(visit: &Visit, offset: usize, size: usize, total: usize) -> Markup {
    let page =
        |offset: usize| visit.here().set(OFFSET.name, if offset == 0 { String::new() } else { offset.to_string() });
    let (end, last) = (offset.saturating_add(size).min(total), total.saturating_sub(1) / size * size);
    html! {
        @if offset > 0 || end < total {
            nav.pager aria-label="Pages of the list" {
                @if offset < end { span.muted { (number(offset + 1)) "–" (number(end)) " of " (number(total)) } }
                @if offset > 0 {
                    a.button href=(page(0)) { "First" }
                    a.button rel="prev" href=(page(offset.saturating_sub(size).min(last))) { "Previous" }
                }
                @if end < total {
                    a.button rel="next" href=(page(end)) { "Next" }
                    a.button href=(page(last)) { "Last" }
                }
            }
        }
    }
}

pub fn download(link: Link, name: &str, simulated: bool) -> Markup {
    let file = format!("{}{name}.csv", if simulated { "simulated-" } else { "" });
    html! { a.button href=(link.set("format", "csv")) download=(file) { "Download CSV" } }
}

pub fn nothing(words: &str) -> Markup {
    html! { p.nothing { (words) } }
}
