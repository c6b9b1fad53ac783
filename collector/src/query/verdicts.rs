//! A filter's verdict on every row of a snapshot, worked out as coarsely as each of its parts allows.

use gpucensus_model::{
    Row,
    catalogue::Scope,
    filter::{Expression, Predicate},
};

use super::selection::bits;
use crate::{
    interrupt,
    snapshot::{self, IDENTITIES, Part, Snapshot, Span, fingerprint},
};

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
        snapshot.index().numbers(part).iter().map(|&instance| self.each[instance as usize]).collect()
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
    for term in terms.iter().take_while(|_| !interrupt::is_asked()).map(|term| judge(snapshot, term)) {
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
    let (field, other) = (predicate.field(), predicate.other_field());
    let of_row = |row: Row<'_>| verdict(predicate.judge_row(row));
    let of_instances = |part| -> Vec<Verdict> {
        if other.is_some() {
            return snapshot.parts.instances(part).iter().map(|instance| instance.read(of_row)).collect();
        }
        let column = snapshot.parts.column(field, part);
        let of_value: Vec<_> = column.values.iter().map(|value| verdict(predicate.judge(value))).collect();
        column.codes.iter().map(|&code| of_value[code as usize]).collect()
    };
    let fields = || [field].into_iter().chain(other);
    if let Some(part) = Part::of(field).filter(|&part| fields().all(|field| Part::of(field) == Some(part))) {
        return Verdicts { part: Some(part), each: of_instances(part) };
    }
    let spans = snapshot.index().spans.iter();
    let each = if fields().all(|field| field.scope() == Scope::Spec) {
        let of_spec = of_instances(Part::Spec);
        snapshot.cards().map(|cards| gather(u8::MAX, |bit| of_spec[cards.specs[bit as usize] as usize])).collect()
    } else if let Some(each) = look_up(snapshot, predicate) {
        each
    } else if fields().any(snapshot::is_per_card) {
        spans.map(|span| gather(span.rows(), |bit| of_row(span.row(snapshot, bit)))).collect()
    } else {
        spans.map(|span| of_row(span.row(snapshot, 0))).collect()
    };
    Verdicts { part: None, each }
}

fn verdict(holds: Option<bool>) -> Verdict {
    holds.map_or(UNKNOWN, |holds| if holds { YES } else { NO })
}

/// One span's verdict, from the verdict on each of its `rows`.
fn gather(rows: u8, of_row: impl Fn(u32) -> Verdict) -> Verdict {
    bits(rows).fold(NO, |all, bit| all | of_row(bit) & (0x0101 << bit))
}

/// For `serial = ...` and `uuid = ...`: reads only the cards whose fingerprint fits.
fn look_up(snapshot: &Snapshot, predicate: &Predicate) -> Option<Vec<Verdict>> {
    let identity = IDENTITIES.iter().position(|field| field == predicate.field())?;
    let mut wanted: Vec<_> = predicate.wanted()?.map(fingerprint).chain([snapshot::UNKNOWN]).collect();
    wanted.sort_unstable();
    let of_span = |span: &Span, fingerprints: &[u16; 8]| {
        // With few values and no early exit, this compiles to a handful of vector instructions.
        let holds = |wanted: &u16| fingerprints.iter().fold(false, |any, found| any | (found == wanted));
        if wanted.len() <= 8 && !wanted.iter().any(holds) {
            return NO;
        }
        gather(span.rows(), |bit| match fingerprints[bit as usize] {
            snapshot::UNKNOWN => UNKNOWN,
            found if wanted.binary_search(&found).is_ok() => verdict(predicate.judge_row(span.row(snapshot, bit))),
            _ => NO,
        })
    };
    let mut each = Vec::with_capacity(snapshot.index().spans.len());
    let mut spans = snapshot.index().spans.iter();
    for page in snapshot.pages() {
        each.extend(
            page.cards.iter().zip(spans.by_ref()).map(|(cards, span)| of_span(span, &cards.fingerprints[identity])),
        );
    }
    Some(each)
}
