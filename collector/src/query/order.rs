//! Sorting and grouping, which both turn each row's values into one small number.

use gpucensus_model::{Field, Value, catalogue::Scope};

use super::selection::Unit;
use crate::snapshot::{Dictionary, Part, Snapshot};

/// Up to this many possible ranks, gaps between those in use cost less than closing them.
const SPARSE_RANKS: u64 = 4096;

/// A number for each row that orders as the row's keys do, and is equal where they all are.
pub struct Ranks {
    pub of_row: Vec<u64>,
    /// Above every rank, and at most the larger of the row count and [`SPARSE_RANKS`].
    pub bound: u64,
}

impl Ranks {
    pub fn new(rows: usize) -> Self {
        Self { of_row: vec![0; rows], bound: 1 }
    }

    /// Breaks ties by a field, which has one value in each unit.
    pub fn then_by_field(&mut self, snapshot: &Snapshot, units: &[Unit], field: &Field, descending: bool) {
        if field.scope() == Scope::Spec && !field.is_of_product() {
            let (column, cards) = (snapshot.parts.column(field, Part::Spec), Vec::from_iter(snapshot.cards()));
            let spec = |unit: &Unit| cards[unit.span as usize].specs[unit.rows.trailing_zeros() as usize];
            return self.refine(&column.values, units.iter().map(|unit| column.codes[spec(unit) as usize]), descending);
        }
        let Some(part) = Part::of(field) else {
            return self.then_by(units.iter().map(|unit| field.value(unit.first_row(snapshot))), descending);
        };
        let column = snapshot.parts.column(field, part);
        let instances = snapshot.index().numbers(part);
        let codes = units.iter().map(|unit| column.codes[instances[unit.span as usize] as usize]);
        self.refine(&column.values, codes, descending);
    }

    /// Breaks ties by one value for each row.
    pub fn then_by<'a>(&mut self, values: impl Iterator<Item = Value<'a>>, descending: bool) {
        let column = Dictionary::from_iter(values);
        self.refine(&column.values, column.codes.iter().copied(), descending);
    }

    fn refine(&mut self, values: &[Value<'_>], codes: impl Iterator<Item = u32>, descending: bool) {
        let count = values.len() as u64;
        // Unknown has the highest code, and keeps it.
        let reversed = if descending { count - u64::from(values.last().is_some_and(Value::is_null)) } else { 0 };
        for (rank, code) in self.of_row.iter_mut().zip(codes.map(u64::from)) {
            *rank = *rank * count + if code < reversed { reversed - 1 - code } else { code };
        }
        self.bound *= count;
        if self.bound > SPARSE_RANKS.max(self.of_row.len() as u64) {
            let mut used = self.of_row.clone();
            used.sort_unstable();
            used.dedup();
            self.of_row.iter_mut().for_each(|rank| *rank = used.partition_point(|other| other < rank) as u64);
            self.bound = used.len() as u64;
        }
    }

    /// `rows` by rising rank; ties keep their order.
    pub fn sorted<T>(self, rows: Vec<T>) -> Vec<T> {
        if self.bound <= 1 {
            return rows;
        }
        let mut ranked: Vec<_> = self.of_row.into_iter().zip(rows).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, row)| row).collect()
    }
}
