//! All that the rules found in one snapshot, before any of it is put into words.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use gpucensus_model::Node;
use jiff::civil::Date;

use super::{
    Policy,
    case::{Case, Cases, Gap},
    hit::{Hit, Mark},
};
use crate::snapshot::Snapshot;

pub struct Survey {
    pub(crate) snapshot: Arc<Snapshot>,
    /// Stand-ins for nodes that the policy expects. They are numbered after the snapshot's.
    pub(super) absent: Vec<Node>,
    pub(super) policy: Arc<Policy>,
    pub(crate) day: Date,
    /// Worst first, one for each cause. In each, at most one mark for each node, by rising number.
    pub(super) cases: Vec<Case>,
    parts: Vec<Part>,
}

/// What some rules made of some of the nodes.
pub(super) struct Part {
    pub cases: Arc<Cases>,
    pub numbering: Numbering,
}

/// From the numbers in a part's marks to those of the fleet.
pub(super) enum Numbering {
    /// The nodes follow each other, from this one on.
    From(u32),
    Listed(Arc<[u32]>),
}

impl Numbering {
    pub fn apply(&self, mut mark: Mark) -> Mark {
        mark.number = match self {
            Self::From(first) => first + mark.number,
            Self::Listed(numbers) => numbers[mark.number as usize],
        };
        mark
    }
}

impl Survey {
    pub(super) fn new(
        snapshot: Arc<Snapshot>,
        absent: Vec<Node>,
        policy: Arc<Policy>,
        day: Date,
        parts: Vec<Part>,
    ) -> Self {
        let (mut cases, mut positions) = (Vec::<Case>::new(), HashMap::default());
        for Part { cases: of_part, numbering } in &parts {
            for Case { cause, detail, marks } in &of_part.found {
                let position = *positions.entry(&**cause).or_insert_with(|| {
                    cases.push(Case { cause: Arc::clone(cause), detail: detail.clone(), marks: Vec::new() });
                    cases.len() - 1
                });
                cases[position].marks.extend(marks.iter().map(|&mark| numbering.apply(mark)));
            }
        }
        cases.iter_mut().for_each(|case| one_for_each_node(&mut case.marks));
        cases.sort_unstable_by(|a, b| order(a).cmp(&order(b)));
        Self { snapshot, absent, policy, day, cases, parts }
    }

    pub(super) fn hit(&self, mark: Mark) -> Hit<'_> {
        let (nodes, number) = (self.snapshot.nodes(), mark.number as usize);
        mark.on(if number < nodes.len() { &nodes[number] } else { &self.absent[number - nodes.len()] })
    }

    pub(super) fn hits(&self, case: &Case) -> Vec<Hit<'_>> {
        case.marks.iter().map(|&mark| self.hit(mark)).collect()
    }

    pub(super) fn gaps(&self) -> BTreeMap<&Gap, Vec<Mark>> {
        let mut gaps = BTreeMap::<_, Vec<_>>::new();
        for Part { cases, numbering } in &self.parts {
            for (gap, marks) in &cases.gaps {
                gaps.entry(gap).or_default().extend(marks.iter().map(|&mark| numbering.apply(mark)));
            }
        }
        gaps.values_mut().for_each(one_for_each_node);
        gaps
    }
}

fn order(case: &Case) -> impl Ord {
    (case.cause.severity, &case.cause.rule, case.marks.first().map(|mark| mark.number), &case.cause)
}

fn one_for_each_node(marks: &mut Vec<Mark>) {
    marks.sort_by_key(|mark| mark.number);
    marks.dedup_by(|next, kept| {
        let is_same_node = next.number == kept.number;
        if is_same_node {
            *kept = kept.joined(*next);
        }
        is_same_node
    });
}
