//! Rough costs of questions: enough to tell a quick one from a slow one.

use std::ops::Add;

use gpucensus_model::{Field, Filter, catalogue::Scope, filter::Predicate};

use super::{Listing, Query, columns};
use crate::snapshot::{IDENTITIES, Part, Snapshot};

// Of one test, in nanoseconds for each node of the fleet.
const PER_SHARED_PART: usize = 2;
const PER_NODE: usize = 20;
const PER_CARD: usize = 400;
/// Ordering by a field costs this many times as much as testing it.
const ORDERING: usize = 8;

/// In nanoseconds.
#[derive(Debug, Clone, Copy, Default)]
pub struct Cost {
    per_node: usize,
    fixed: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Weight {
    /// Under a millisecond: it would spend longer changing threads than working.
    Quick,
    Moderate,
    /// A tenth of a second or more.
    Heavy,
}

impl Cost {
    /// Of a look at every node.
    pub const NODES: Self = Self::per_node(PER_NODE);
    /// Of a look at every card.
    pub const CARDS: Self = Self::per_node(PER_CARD);
    /// Of work that does not depend on the fleet's size, and may take some milliseconds.
    pub const MODERATE: Self = Self { per_node: 0, fixed: 1_000_000 };
    pub const HEAVY: Self = Self { per_node: 0, fixed: 100_000_000 };

    pub const fn per_node(per_node: usize) -> Self {
        Self { per_node, fixed: 0 }
    }

    pub fn weight(self, snapshot: &Snapshot) -> Weight {
        match self.fixed + self.per_node * snapshot.len() {
            cost if cost < Self::MODERATE.fixed => Weight::Quick,
            cost if cost < Self::HEAVY.fixed => Weight::Moderate,
            _ => Weight::Heavy,
        }
    }

    /// Through the index.
    pub fn of_filter(filter: &Filter) -> Self {
        let of_test = |test: &Predicate| match test.other_field() {
            Some(_) => PER_CARD,
            None if test.wanted().is_some() && IDENTITIES.contains(test.field()) => PER_NODE,
            // Each node may have labels of its own.
            None if test.field().scope() == Scope::Labels => PER_NODE,
            None => of_field(test.field()),
        };
        Self::per_node(filter.predicates().into_iter().map(of_test).sum())
    }

    /// Of judging every card one by one, with no index.
    pub fn of_judging(filter: &Filter) -> Self {
        Self::per_node(filter.predicates().len() * PER_CARD)
    }

    /// The same, for some nodes' cards.
    pub fn of_judging_some(filter: &Filter, nodes: usize) -> Self {
        Self { per_node: 0, fixed: nodes * Self::of_judging(filter).per_node }
    }

    pub fn of_query(query: &Query) -> Self {
        let ordering = |names: &[String]| -> usize {
            let of_key = |name: &str| {
                name.trim_start_matches(['-', '+']).parse().map_or(PER_SHARED_PART, |field| of_field(&field))
            };
            columns::names(names).take(super::MAX_KEYS).map(|name| ORDERING * of_key(name)).sum()
        };
        let listing = match &query.listing {
            Listing::Gpus => 0,
            Listing::Nodes { .. } => PER_NODE,
            Listing::Summary { by, .. } => ordering(by),
        };
        let sorting = if query.sort.is_empty() { 0 } else { PER_CARD + ordering(&query.sort) };
        Self::of_filter(&query.filter) + Self::per_node(listing + sorting)
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { per_node: self.per_node + other.per_node, fixed: self.fixed + other.fixed }
    }
}

fn of_field(field: &Field) -> usize {
    match Part::of(field) {
        Some(_) => PER_SHARED_PART,
        None if field.scope() == Scope::Card => PER_CARD,
        None => PER_NODE,
    }
}
