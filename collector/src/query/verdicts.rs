//! A filter's verdict on every row of a snapshot, worked out as coarsely as each of its parts allows.

use gpucensus_model::{
    catalogue::Scope,
    filter::{Expression, Predicate},
};

use super::selection::bits;
use crate::snapshot::{Part, Snapshot};

/// The verdicts on a span's eight rows. The low byte has a bit for each row that matches, and the high byte for each
/// that matches or is unknown, so that `&` and `|` are the `and` and `or` of three-valued logic.
pub type Verdict = u16;

const YES: Verdict = 0xffff;
const UNKNOWN: Verdict = 0xff00;
const NO: Verdict = 0;

pub fn matching(verdict: Verdict) -> u8 {
    verdict as u8
}

pub fn unknown(verdict: Verdict) -> u8 {
    (verdict >> 8) as u8 & !matching(verdict)
}

/// One verdict for each span. The bits of rows that a span lacks mean nothing.
pub fn of_spans(snapshot: &Snapshot, expression: &Expression) -> Vec<Verdict> {
    judge(snapshot, expression).by_span(snapshot)
}

/// One verdict for each instance of `part`, or without one, for each span.
struct Verdicts {
    part: Option<Part>,
    each: Vec<Verdict>,
}

impl Verdicts {
    fn by_span(self, snapshot: &Snapshot) -> Vec<Verdict> {
        let Some(part) = self.part else { return self.each };
        snapshot.index().instances(part).of_span.iter().map(|&instance| self.each[instance as usize]).collect()
    }
}

fn judge(snapshot: &Snapshot, expression: &Expression) -> Verdicts {
    match expression {
        Expression::Test(predicate) => test(snapshot, predicate),
        Expression::All(terms) => combine(snapshot, terms, |a, b| a & b),
        Expression::Any(terms) => combine(snapshot, terms, |a, b| a | b),
        Expression::Not(inner) => {
            let mut verdicts = judge(snapshot, inner);
            verdicts.each.iter_mut().for_each(|verdict| *verdict = !verdict.swap_bytes());
            verdicts
        }
    }
}

/// Terms on the same part are joined before they are spread over the spans.
fn combine(snapshot: &Snapshot, terms: &[Expression], join: impl Fn(Verdict, Verdict) -> Verdict) -> Verdicts {
    let merge = |into: &mut [Verdict], from: &[Verdict]| into.iter_mut().zip(from).for_each(|(a, b)| *a = join(*a, *b));
    let mut by_part: Vec<Verdicts> = Vec::new();
    for term in terms.iter().map(|term| judge(snapshot, term)) {
        match by_part.iter_mut().find(|joined| joined.part == term.part) {
            Some(joined) => merge(&mut joined.each, &term.each),
            None => by_part.push(term),
        }
    }
    let all = by_part.into_iter().reduce(|joined, next| {
        let mut each = joined.by_span(snapshot);
        merge(&mut each, &next.by_span(snapshot));
        Verdicts { part: None, each }
    });
    // Only the empty filter has no terms.
    all.unwrap_or_else(|| Verdicts { part: None, each: vec![YES; snapshot.index().spans.len()] })
}

fn test(snapshot: &Snapshot, predicate: &Predicate) -> Verdicts {
    let (nodes, index, field) = (snapshot.nodes(), snapshot.index(), predicate.field());
    let verdict = |value: &_| predicate.judge(value).map_or(UNKNOWN, |holds| if holds { YES } else { NO });
    if predicate.other_field().is_some() {
        return compare_fields(snapshot, predicate);
    }
    let part = Part::of(field);
    let each = if let Some(part) = part {
        let column = index.column(nodes, field, part);
        let of_value: Vec<_> = column.values.iter().map(verdict).collect();
        column.codes.iter().map(|&code| of_value[code as usize]).collect()
    } else if field.scope() == Scope::Card {
        let of_card = |span: crate::snapshot::Span, bit| verdict(&field.value(span.row(nodes, bit))) & (0x0101 << bit);
        let spans = index.spans.iter().zip(&index.rows);
        spans.map(|(span, rows)| bits(*rows).fold(NO, |all, bit| all | of_card(*span, bit))).collect()
    } else {
        index.spans.iter().map(|span| verdict(&field.value(span.row(nodes, 0)))).collect()
    };
    Verdicts { part, each }
}

fn compare_fields(snapshot: &Snapshot, predicate: &Predicate) -> Verdicts {
    let (nodes, index) = (snapshot.nodes(), snapshot.index());
    let verdict = |row| predicate.judge_row(row).map_or(UNKNOWN, |holds| if holds { YES } else { NO });
    let part = Part::of(predicate.field()).filter(|&part| predicate.other_field().and_then(Part::of) == Some(part));
    let each = match part {
        Some(part) => index.instances(part).examples.iter().map(|span| verdict(span.row(nodes, 0))).collect(),
        None => (index.spans.iter().zip(&index.rows))
            .map(|(span, rows)| bits(*rows).fold(NO, |all, bit| all | verdict(span.row(nodes, bit)) & (0x0101 << bit)))
            .collect(),
    };
    Verdicts { part, each }
}
