//! A column of values, stored as its distinct values and a small number for each row.

use foldhash::HashMap;
use gpucensus_model::Value;

pub struct Dictionary<'a> {
    /// Distinct and rising, so codes order as values do.
    pub values: Vec<Value<'a>>,
    /// For each row, its value's position in `values`.
    pub codes: Vec<u32>,
}

impl<'a> FromIterator<Value<'a>> for Dictionary<'a> {
    fn from_iter<I: IntoIterator<Item = Value<'a>>>(column: I) -> Self {
        let mut arrivals = HashMap::default();
        let arrival = |value| {
            let next = arrivals.len() as u32;
            *arrivals.entry(value).or_insert(next)
        };
        let mut codes: Vec<u32> = column.into_iter().map(arrival).collect();
        // Back in the order of arrival, a column that came sorted (as names do) sorts in one pass.
        let mut distinct: Vec<_> = arrivals.into_iter().collect();
        distinct.sort_unstable_by_key(|(_, arrival)| *arrival);
        distinct.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let mut ranks = vec![0; distinct.len()];
        distinct.iter().zip(0..).for_each(|((_, arrival), rank)| ranks[*arrival as usize] = rank);
        codes.iter_mut().for_each(|code| *code = ranks[*code as usize]);
        Self { values: distinct.into_iter().map(|(value, _)| value).collect(), codes }
    }
}
