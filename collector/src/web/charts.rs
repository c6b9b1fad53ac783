//! The overview's charts of usable GPUs. Sizes are SVG attributes, since the security policy allows no inline style.

use std::collections::{BTreeMap, BTreeSet};

use gpucensus_model::{Field, Value, filter::condition};
use maud::{Markup, html};

use super::{Visit, link::all_of, parts};
use crate::query::Answer;

/// Bars that show at once, and in all.
const OPEN_BARS: usize = 15;
const MAX_BARS: usize = 60;
/// The matrix has at most the square of this many cells.
const MAX_PAIRS: usize = 60;
const SHADES: usize = 4;
const USABLE: &str = "state = ok";

/// `summary` has a field and then `gpus`, with the most first.
pub fn bars(visit: &Visit, field: Field, summary: &Answer) -> Markup {
    let rows = Vec::from_iter(summary.rows().filter(|row| parts::amount(&row[1]) > 0));
    let Some(most) = rows.first().map(|row| parts::amount(&row[1])) else { return parts::nothing("No usable GPUs.") };
    let bars = |rows: &[Vec<Value<'_>>]| {
        html! {
            @for row in rows {
                @let gpus = parts::amount(&row[1]);
                a.bar href=(visit.gpus(&all_of([&condition(&field, &row[0]), USABLE]))) data-gpus=(gpus) {
                    @let label = parts::label(&row[0], field.kind());
                    span title=(label) { (label) }
                    svg aria-hidden="true" { rect width=(percent(gpus.max(most / 100), most)) height="100%" rx="3" {} }
                    b { (parts::number(gpus)) }
                }
            }
        }
    };
    let (open, closed) = rows[..rows.len().min(MAX_BARS)].split_at(rows.len().min(OPEN_BARS));
    html! {
        (bars(open))
        @if !closed.is_empty() {
            details {
                summary { (parts::number(rows.len() - open.len())) " more" } (bars(closed)) (left_out(rows.len(),
                    MAX_BARS))
            }
        }
    }
}

/// `summary` has two fields and then `gpus`, with the most first.
pub fn matrix(visit: &Visit, [down, across]: [Field; 2], summary: &Answer) -> Markup {
    let rows = Vec::from_iter(summary.rows().filter(|row| parts::amount(&row[2]) > 0));
    let cells =
        BTreeMap::from_iter(rows.iter().take(MAX_PAIRS).map(|row| ((&row[0], &row[1]), parts::amount(&row[2]))));
    let Some(&most) = cells.values().max() else { return parts::nothing("No usable GPUs.") };
    let (ccs, sizes): (BTreeSet<_>, BTreeSet<_>) = cells.keys().copied().unzip();
    let link = |one: &str, other: &str| visit.gpus(&all_of([one, other, USABLE]));
    html! {
        div.scroll { table.matrix {
            thead { tr {
                th.muted scope="col" { "cc \\ GB" }
                @for size in &sizes {
                    th scope="col" {
                        a href=(link(&condition(&across, size), "")) { @if size.is_null() { "?" } @else { (size) } }
                    }
                }
            } }
            tbody {
                @for &cc in ccs.iter().rev() {
                    tr {
                        th scope="row" { a href=(link(&condition(&down, cc), "")) {
                            (parts::label(cc, down.kind())) " "
                            @if let Value::Capability(cc) = cc {
                                span.muted { (cc.facts().map_or("", |facts| facts.arch)) }
                            }
                        } }
                        @for &size in &sizes {
                            td { @if let Some(&gpus) = cells.get(&(cc, size)) {
                                // By the root, so that one huge group does not leave all others pale.
                                @let shade = ((gpus as f64 / most as f64).sqrt() * SHADES as f64).ceil();
                                a class={ "shade" (shade) } href=(link(&condition(&down, cc), &condition(&across,
                                    size))) data-gpus=(gpus) {
                                    (parts::number(gpus))
                                }
                            } }
                        }
                    }
                }
            }
        } }
        (left_out(rows.len(), MAX_PAIRS))
    }
}

pub fn percent(part: usize, whole: usize) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole as f64)
}

fn left_out(all: usize, shown: usize) -> Markup {
    html! {
        @if all > shown {
            p.muted {
                "The smallest " (parts::counted(all - shown, "group")) " are left out: " code { "gpucensus summary" }
                    " lists all."
            }
        }
    }
}
