//! Odd one out: nodes with the same GPU model should agree on every field that the catalogue marks so.

mod compare;
mod count;
mod field;
mod groups;
mod seating;
mod sizes;
mod traits;
mod vote;
mod wording;

use std::{cell::LazyCell, mem, sync::Arc};

use foldhash::{HashMap, HashSet, quality::RandomState};
use gpucensus_model::{DriverVersion, Field, Gpu, Node, Severity, fields};
use jiff::civil::Date;

pub use self::seating::Seating;
use self::{
    groups::{Member, Peers},
    seating::{Digest, Group, Kind},
    traits::Traits,
};
use super::{
    case::{Cases, Cause, Gap, Opening},
    hit::Hit,
    rules::software::UsualDrivers,
    survey::{Numbering, Part},
};

pub const MIXED_MODEL: &str = "mixed_model";

pub fn fields() -> impl Iterator<Item = Field> {
    Field::all().filter(Field::peers_should_agree)
}

/// The comparisons of the last audit, each with the digest of all that it read.
pub struct Comparisons {
    /// All but `gpu_count`, which has rules of its own.
    fields: Vec<(Field, Traits)>,
    hasher: RandomState,
    /// By group, and by position in `fields`.
    known: HashMap<(Digest, usize), (Digest, Outcome)>,
}

/// What one comparison found. Nodes are numbered by their position in the group.
#[derive(Clone, Default)]
struct Outcome {
    cases: Arc<Cases>,
    /// Nodes with fewer GPUs than their peers.
    short: Vec<u32>,
    usual_drivers: Vec<(u32, DriverVersion)>,
}

impl Default for Comparisons {
    fn default() -> Self {
        let compared = fields().filter(|field| *field != fields::GPU_COUNT);
        let fields = compared.map(|field| (field.clone(), traits::of(&field))).collect();
        Self { fields, hasher: RandomState::default(), known: HashMap::default() }
    }
}

impl Comparisons {
    /// Finds the groups of one page's nodes, and judges what needs no peers. For the nodes in `counted`, a policy says
    /// how many GPUs there should be.
    pub fn seat(&self, nodes: &[Hit<'_>], peers_by: &[Field], counted: &[u32], cases: &mut Cases) -> Seating {
        let (mut seating, mut mixed, mut nameless) = (Seating::default(), Vec::new(), Vec::new());
        for &node in nodes {
            let members = groups::by_model(node);
            mixed.extend((members.len() > 1).then_some(node));
            if members.iter().map(|member| member.gpus.gpu_count()).sum::<usize>() < node.node.gpus.len() {
                nameless.extend(node.gpus_where(|gpu: &Gpu| groups::is_compared(gpu) && groups::model(gpu).is_none()));
            }
            seating.add(self, &members, peers_by, counted.contains(&node.mark.number));
        }
        cases.cannot_check(against_peers("the model is unknown"), nameless);
        let models = |hit: Hit<'_>| {
            let members = groups::by_model(hit).into_iter();
            members
                .map(|member| format!("{} x {}", member.gpus.gpu_count(), member.model))
                .collect::<Vec<_>>()
                .join(", ")
        };
        cases.add(
            Cause::new(MIXED_MODEL, Severity::Info, Opening::HAS, "GPUs of more than one model")
                .advice("If this is meant, do nothing. Otherwise a card was replaced with the wrong model.")
                .on(mixed)
                .detail(models),
        );
        seating
    }

    /// Adds a part for each group and field. Each seating comes with the number of its page's first node.
    pub fn compare<'s>(
        &mut self,
        seatings: impl Iterator<Item = (u32, &'s Seating)>,
        nodes: &[Arc<Node>],
        peers_by: &[Field],
        day: Date,
        parts: &mut Vec<Part>,
    ) -> UsualDrivers {
        let (mut last, groups) = (mem::take(&mut self.known), seating::groups(seatings));
        let mut recall = |group: &Group, position, digest, compare: &dyn Fn() -> Outcome| {
            let key = (group.key, position);
            let kept = last.remove(&key).filter(|(read, _)| *read == digest);
            let outcome = kept.map_or_else(compare, |(_, outcome)| outcome);
            self.known.insert(key, (digest, outcome.clone()));
            let numbering = Numbering::Listed(Arc::clone(&group.numbers));
            parts.push(Part { cases: Arc::clone(&outcome.cases), numbering });
            outcome
        };
        let (mut short, mut usual_drivers) = (HashSet::default(), UsualDrivers::default());
        for group in groups.iter().filter(|group| group.kind == Kind::Servers) {
            let outcome = recall(group, 0, group.digests[0], &|| count::check(group, nodes, peers_by));
            short.extend(outcome.short.iter().map(|&seat| group.numbers[seat as usize]));
        }
        for group in groups.iter().filter(|group| group.kind == Kind::Models) {
            let is_short = |seat: &u32| short.contains(&group.numbers[*seat as usize]);
            let short: Vec<_> = (0..group.numbers.len() as u32).filter(is_short).collect();
            let peers = LazyCell::new(|| Peers::new(group, nodes, peers_by));
            for (position, (field, traits)) in self.fields.iter().enumerate() {
                let digest = if traits.given == traits::Given::WholeServer {
                    seating::digest(&self.hasher, (group.digests[position], &short))
                } else {
                    group.digests[position]
                };
                let outcome = recall(group, position, digest, &|| field::check(field, *traits, &peers, &short, day));
                let in_fleet = |&(seat, driver): &(u32, _)| (group.numbers[seat as usize], driver);
                usual_drivers.extend(outcome.usual_drivers.iter().map(in_fleet));
            }
        }
        usual_drivers
    }
}

/// No field could be compared.
fn against_peers(reason: &'static str) -> Gap {
    Gap { reason, rule: "odd_*".into(), subject: "for differences from peers".into() }
}

fn compares(field: &Field, member: &Member<'_>) -> bool {
    member.is_main || field.scope().is_of_gpu()
}
