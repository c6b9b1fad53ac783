//! The rows that a filter selects, and what an answer must say about the others.

use std::{iter, sync::Arc};

use gpucensus_model::{
    Field, Filter, NodeStatus, Row, Value,
    catalogue::Scope,
    filter::{Expression, Predicate},
};

use super::{
    Notes, notes,
    verdicts::{self, Verdict},
};
use crate::snapshot::{Snapshot, Span, is_per_card};

/// Looking a name up costs about as much as judging this many nodes.
const NODES_PER_LOOKUP: usize = 32;

pub struct Selection {
    /// The snapshot that was asked, or only those of its nodes that the filter names.
    pub snapshot: Arc<Snapshot>,
    /// For each span, the bits of its matching rows.
    pub rows: Vec<u8>,
    /// Matching GPUs.
    pub gpus: usize,
    pub notes: Notes,
}

/// Some rows of one span.
#[derive(Debug, Clone, Copy)]
pub struct Unit {
    pub span: u32,
    pub rows: u8,
}

impl Unit {
    pub fn first_row(self, snapshot: &Snapshot) -> Row<'_> {
        snapshot.index().spans[self.span as usize].row(snapshot, self.rows.trailing_zeros())
    }

    pub fn each_row(self) -> impl Iterator<Item = Self> {
        bits(self.rows).map(move |bit| Self { rows: 1 << bit, ..self })
    }
}

impl Selection {
    pub fn new(whole: &Arc<Snapshot>, filter: &Filter) -> Self {
        let snapshot = narrowed(whole, filter.root()).map_or_else(|| whole.clone(), Arc::new);
        let verdicts = verdicts::of_spans(&snapshot, filter.root());
        let rows = |of: fn(Verdict) -> u8, verdicts: &[Verdict]| -> Vec<u8> {
            verdicts.iter().zip(&snapshot.index().rows).map(|(verdict, rows)| of(*verdict) & rows).collect()
        };
        let (matching, mut unknown) = (rows(verdicts::matching, &verdicts), rows(verdicts::unknown, &verdicts));
        let mut by_box = filter.with_box_sizes().map_or_else(Vec::new, |meant| {
            let meant = rows(verdicts::matching, &verdicts::of_spans(&snapshot, &meant));
            meant.iter().zip(&matching).map(|(meant, found)| meant & !found).collect()
        });
        let notes = Notes { simulated: whole.is_simulated(), is_fleet_empty: whole.is_empty(), ..Notes::default() };
        let mut selection = Self { snapshot, rows: matching, gpus: 0, notes };
        if !filter.asks_for_retired() {
            selection.hide_retired([&mut unknown, &mut by_box]);
        }
        let bare_nodes = selection.count_bare_nodes([&mut unknown, &mut by_box]);
        selection.count_remarkable_gpus();
        selection.gpus = count_bits(&selection.rows) - bare_nodes;
        selection.notes.unjudged_gpus = count_bits(&unknown);
        selection.notes.unknown_fields = notes::unknown_fields(&selection.snapshot, filter, &unknown);
        selection.notes.partly_read_nodes = notes::partly_read_nodes(&selection.snapshot, filter);
        if filter.fields().into_iter().any(notes::is_about_mig) {
            selection.notes.mig_gpus = 0;
        }
        selection.notes.box_size_gpus = count_bits(&by_box);
        if selection.gpus + bare_nodes == 0 {
            selection.notes.hints = notes::hints(&selection);
        }
        selection.notes.hints.extend(notes::misreadings(whole, filter));
        selection
    }

    /// Also clears them in `others`, which have bits for each span or are empty.
    fn hide_retired(&mut self, mut others: [&mut [u8]; 2]) {
        let mut last_node = None;
        for (position, span) in remarkable(&self.snapshot).filter(|(_, span)| span.status == NodeStatus::Retired) {
            if std::mem::take(&mut self.rows[position]) != 0 && last_node.replace(span.node) != Some(span.node) {
                self.notes.retired_nodes += 1;
            }
            others.iter_mut().filter_map(|rows| rows.get_mut(position)).for_each(|rows| *rows = 0);
        }
    }

    /// How many nodes without GPUs match. Notes the unread ones, and clears their bits in the other two, which count GPUs.
    fn count_bare_nodes(&mut self, [unknown, by_box]: [&mut [u8]; 2]) -> usize {
        let mut bare_nodes = 0;
        for (position, span) in remarkable(&self.snapshot).filter(|(_, span)| span.is_empty()) {
            let may_match = self.rows[position] | std::mem::take(&mut unknown[position]) != 0;
            self.notes.unread_nodes += usize::from(may_match && span.node(&self.snapshot).is_unread());
            bare_nodes += usize::from(self.rows[position]);
            by_box.get_mut(position).into_iter().for_each(|rows| *rows = 0);
        }
        bare_nodes
    }

    fn count_remarkable_gpus(&mut self) {
        let (notes, mut last_node) = (&mut self.notes, None);
        for (position, span) in remarkable(&self.snapshot).filter(|(_, span)| !span.is_empty()) {
            let gpus = self.rows[position].count_ones() as usize;
            if gpus > 0 && span.status == NodeStatus::Offline && last_node.replace(span.node) != Some(span.node) {
                notes.offline_nodes += 1;
            }
            notes.duplicate_gpus += if span.is_duplicate { gpus } else { 0 };
            notes.mig_gpus += if span.is_mig && span.is_ok { gpus } else { 0 };
            notes.not_ok_gpus += if span.is_ok { 0 } else { gpus };
        }
    }

    /// Whether the matching rows of `span` count as GPUs in this answer.
    pub fn counts(&self, span: Span) -> bool {
        span.is_ok || !(self.notes.capacity_only || span.is_empty())
    }

    /// The matching GPUs, span by span.
    pub fn units(&self) -> impl Iterator<Item = Unit> {
        let spans = &self.snapshot.index().spans;
        let units = self.rows.iter().zip(0..).map(|(&rows, span)| Unit { span, rows });
        units.filter(|unit| unit.rows != 0 && !spans[unit.span as usize].is_empty())
    }

    /// The matching GPUs, in units within which each of `fields` has one value.
    pub fn units_alike_in<'a>(&self, mut fields: impl Iterator<Item = &'a Field>) -> Vec<Unit> {
        let by_card = fields.any(is_per_card);
        let mut units = Vec::with_capacity(if by_card { self.gpus } else { self.rows.len() });
        if by_card {
            units.extend(self.units().flat_map(Unit::each_row))
        } else {
            units.extend(self.units())
        }
        units
    }
}

/// Each with its position.
fn remarkable(snapshot: &Snapshot) -> impl Iterator<Item = (usize, Span)> {
    let index = snapshot.index();
    index.remarkable.iter().map(|&position| (position as usize, index.spans[position as usize]))
}

/// The nodes that the filter confines itself to by name, if looking them up is quicker than judging all.
fn narrowed(whole: &Snapshot, expression: &Expression) -> Option<Snapshot> {
    let by_name = |test: &Predicate| {
        let names = test
            .wanted()
            .filter(|names| test.field().scope() == Scope::Name && names.len() * NODES_PER_LOOKUP <= whole.len())?;
        let find = |name: &Value<'_>| if let Value::Text(name) = name { whole.node(name).cloned() } else { None };
        Some(Snapshot::new(names.filter_map(find).collect()))
    };
    match expression {
        Expression::Test(test) => by_name(test),
        Expression::All(terms) => terms.iter().find_map(|term| narrowed(whole, term)),
        Expression::Any(_) | Expression::Not(_) => None,
    }
}

/// The positions of the bits that are set.
pub fn bits(mut byte: u8) -> impl Iterator<Item = u32> {
    iter::from_fn(move || {
        let lowest = (byte != 0).then(|| byte.trailing_zeros());
        byte &= byte.wrapping_sub(1);
        lowest
    })
}

fn count_bits(bytes: &[u8]) -> usize {
    let (words, rest) = bytes.as_chunks();
    let in_words: u64 = words.iter().map(|word| u64::from(u64::from_ne_bytes(*word).count_ones())).sum();
    in_words as usize + rest.iter().map(|byte| byte.count_ones() as usize).sum::<usize>()
}
