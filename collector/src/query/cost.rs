//! Rough costs of queries, in nanoseconds for each node of the fleet: enough to tell a quick one from a slow one.

use gpucensus_model::{Field, Filter, catalogue::Scope, filter::Predicate};

use super::{Listing, Query, columns};
use crate::snapshot::{Part, Snapshot};

const QUICK_NANOSECONDS: usize = 1_000_000;

/// For a question that is never worth answering on the thread that received it.
pub const SLOW: usize = QUICK_NANOSECONDS;
const PER_SHARED_PART: usize = 1;
pub const PER_NODE: usize = 20;
pub const PER_CARD: usize = 200;
/// Ordering by a field costs this many times as much as testing it.
const ORDERING: usize = 8;

pub fn is_quick(cost: usize, snapshot: &Snapshot) -> bool {
    cost.max(1) * snapshot.len() < QUICK_NANOSECONDS
}

pub fn of_filter(filter: &Filter) -> usize {
    let of_test = |test: &Predicate| if test.other_field().is_some() { PER_CARD } else { of_field(test.field()) };
    filter.predicates().into_iter().map(of_test).sum()
}

pub fn of_query(query: &Query) -> usize {
    let ordering = |name: &str| ORDERING * name.parse().map_or(0, |field| of_field(&field));
    let listing = match &query.listing {
        Listing::Gpus => 0,
        Listing::Nodes { .. } => PER_NODE,
        Listing::Summary { by } => columns::names(by).take(super::MAX_KEYS).map(ordering).sum(),
    };
    of_filter(&query.filter) + listing + if query.sort.is_empty() { 0 } else { PER_CARD }
}

fn of_field(field: &Field) -> usize {
    match Part::of(field) {
        Some(_) => PER_SHARED_PART,
        None if field.scope() == Scope::Card => PER_CARD,
        None => PER_NODE,
    }
}
