//! Compares one field among peers, and among the GPUs of each node. Detection only: `wording` makes the cases.

use std::collections::{BTreeMap, BTreeSet};

use gpucensus_model::{Field, Gpu, Value, catalogue::Scope};

use super::{
    groups::Member,
    sizes::Sizes,
    traits::{self, Traits},
    vote::{Camp, MIN_PEERS, Tally},
};
use crate::audit::hit::Hit;

/// What a node's GPUs of one model show.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reading<'a> {
    Same(Value<'a>),
    /// Slot by slot, so that a server design with one narrow slot is a value like any other.
    Uneven(Vec<Value<'a>>),
}

impl<'a> Reading<'a> {
    fn slots(&self) -> usize {
        if let Self::Uneven(values) = self { values.len() } else { 1 }
    }

    fn in_slot(&self, slot: usize) -> &Value<'a> {
        match self {
            Self::Same(value) => value,
            Self::Uneven(values) => values.get(slot).unwrap_or(&Value::Null),
        }
    }
}

/// A value, and what it should have been.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Oddity<'a> {
    pub found: Value<'a>,
    pub usual: Value<'a>,
    /// How many peers set the norm; `None` where the node's own GPUs do.
    pub peers: Option<usize>,
    /// Only some of a node's GPUs have it.
    pub partly: bool,
}

#[derive(Default)]
pub struct Comparison<'a> {
    pub odd: BTreeMap<Oddity<'a>, Vec<Hit<'a>>>,
    /// The camps that are too large to be mistakes, if there are several.
    pub split: Vec<Camp<'a, Reading<'a>>>,
    /// The first of `split` is a clear majority.
    pub has_majority: bool,
    /// Nodes whose GPUs differ, with nothing to say which are right.
    pub uneven: Vec<Hit<'a>>,
    pub voters: usize,
}

pub struct Reader<'r> {
    pub field: &'r Field,
    pub traits: Traits,
    /// For a field that is a size.
    pub sizes: Option<Sizes>,
}

/// What a camp's value is held against.
enum Standing<'c, 'a> {
    /// Nothing: it is the usual one, or too common to be a mistake.
    Accepted,
    /// The value of these peers.
    Against(&'c Camp<'a, Reading<'a>>),
    /// The value of most of each node's own GPUs.
    AgainstItsOwn(Reading<'a>),
    /// Its nodes' GPUs differ, with nothing to say which are right.
    Uneven,
}

impl Reader<'_> {
    /// Unknown too where another finding explains it.
    pub fn value<'a>(&self, hit: Hit<'a>, gpu: &'a Gpu) -> Value<'a> {
        if (self.traits.is_explained)(hit.node, gpu) {
            return Value::Null;
        }
        if self.traits.is_of_board && traits::shares_a_board(&gpu.spec) {
            let values: BTreeSet<_> =
                traits::board_of(hit.node, gpu).map(|gpu| self.field.value(hit.row(gpu))).collect();
            return if values.contains(&Value::Null) { Value::Null } else { values.into_iter().collect() };
        }
        self.sizes.as_ref().map_or_else(|| self.field.value(hit.row(gpu)), |sizes| sizes.of(gpu))
    }

    /// One GPU stands for all where they cannot differ.
    pub fn gpus_to_read<'a>(&self, member: &Member<'a>) -> impl Iterator<Item = &'a Gpu> + use<'a> {
        let scope = self.field.scope();
        let is_shared = !scope.is_of_gpu() || (scope == Scope::Spec && member.spec.is_some());
        member.gpus.gpus().take(if is_shared { 1 } else { usize::MAX })
    }

    /// `None` if the value is unknown on all of the GPUs.
    pub fn reading<'a>(&self, member: &Member<'a>) -> Option<Reading<'a>> {
        let values = || self.gpus_to_read(member).map(|gpu| self.value(member.gpus, gpu));
        let mut known = values().filter(|value| !value.is_null());
        let value = known.next()?;
        Some(if known.all(|other| other == value) { Reading::Same(value) } else { Reading::Uneven(values().collect()) })
    }

    pub fn compare<'a>(&self, votes: Vec<(Reading<'a>, Hit<'a>)>) -> Comparison<'a> {
        let tally = Tally::new(votes);
        let has_majority = tally.majority().is_some();
        let mut result = Comparison { voters: tally.voters, has_majority, ..Comparison::default() };
        let norms: Vec<_> = tally.camps.iter().filter(|camp| could_be_a_norm(camp, &tally)).collect();
        let mut accepted = Vec::new();
        for camp in &tally.camps {
            let standing = self.standing(camp, &norms, &tally);
            accepted.push(matches!(standing, Standing::Accepted));
            for &hit in &camp.hits {
                match &standing {
                    Standing::Accepted => break,
                    Standing::Against(peers) => {
                        self.hold_against(&peers.value, Some(peers.hits.len()), hit, &mut result)
                    }
                    Standing::AgainstItsOwn(norm) => self.hold_against(norm, None, hit, &mut result),
                    Standing::Uneven => result.uneven.push(hit),
                }
            }
        }
        if tally.voters >= MIN_PEERS && accepted.iter().filter(|&&is_accepted| is_accepted).count() > 1 {
            result.split = tally.camps.into_iter().zip(accepted).filter(|camp| camp.1).map(|camp| camp.0).collect();
        }
        result
    }

    /// `norms` are the camps that could be one, largest first.
    ///
    /// Take 126 nodes, of which 20 have one x8 link. The 20 are too many to be an accident, and would pass as a second
    /// kind of server if lanes had no worse direction. As they have, the 20 are held against the 106.
    fn standing<'c, 'a>(
        &self,
        camp: &Camp<'a, Reading<'a>>,
        norms: &[&'c Camp<'a, Reading<'a>>],
        tally: &'c Tally<'a, Reading<'a>>,
    ) -> Standing<'c, 'a> {
        if self.traits.less_is_worse && tally.voters >= MIN_PEERS {
            let largest = norms.iter().take_while(|norm| norm.hits.len() == norms[0].hits.len());
            let mut better = largest.filter(|norm| fits(&norm.value, &camp.hits) && is_less(&camp.value, &norm.value));
            if let Some(norm) = better.next().filter(|norm| norm.hits.len() >= camp.hits.len()) {
                return Standing::Against(norm);
            }
        }
        let outvoted_by = tally.majority().filter(|most| self.is_outvoted(camp, most, tally));
        if outvoted_by.is_none() && could_be_a_norm(camp, tally) {
            return Standing::Accepted;
        }
        let own = self.own_norm(&camp.value);
        // One odd card in a node of an accepted minority is held against its neighbours, not against the majority.
        let is_of_a_minority = |most: &Camp<'a, Reading<'a>>| {
            let mut minorities =
                norms.iter().filter(|norm| norm.value != most.value && !self.is_outvoted(norm, most, tally));
            own.is_some() && minorities.any(|norm| Some(&norm.value) == own.as_ref())
        };
        match (outvoted_by.filter(|most| fits(&most.value, &camp.hits) && !is_of_a_minority(most)), own) {
            (Some(most), _) => Standing::Against(most),
            (None, Some(own)) => Standing::AgainstItsOwn(own),
            (None, None) if matches!(camp.value, Reading::Uneven(_)) => Standing::Uneven,
            (None, None) => Standing::Accepted,
        }
    }

    /// Whether `camp` is a small minority beside `most`.
    fn is_outvoted<'a>(
        &self,
        camp: &Camp<'a, Reading<'a>>,
        most: &Camp<'a, Reading<'a>>,
        tally: &Tally<'a, Reading<'a>>,
    ) -> bool {
        let dissenters = if self.traits.varies { tally.voters - most.hits.len() } else { camp.hits.len() };
        most.value != camp.value && tally.is_small(dissenters)
    }

    /// The value of at least three in four of a node's GPUs; where less is worse, also the best one if most have it.
    fn own_norm<'a>(&self, reading: &Reading<'a>) -> Option<Reading<'a>> {
        let (Reading::Uneven(values), false) = (reading, self.traits.varies) else { return None };
        let known = || values.iter().filter(|value| !value.is_null());
        let (total, count) = (known().count(), |value: &Value<'_>| known().filter(|other| *other == value).count());
        let best = known().max().filter(|best| self.traits.less_is_worse && count(best) * 2 > total);
        // A value that three in four have is among the first half.
        let commonest = || known().take(total / 4 + 1).find(|value| count(value) * 4 >= total * 3);
        best.or_else(commonest).cloned().map(Reading::Same)
    }

    fn hold_against<'a>(&self, norm: &Reading<'a>, peers: Option<usize>, hit: Hit<'a>, result: &mut Comparison<'a>) {
        let pairs: Vec<_> =
            hit.gpus().enumerate().map(|(slot, gpu)| (self.value(hit, gpu), norm.in_slot(slot))).collect();
        let differ =
            |(found, usual): &&(Value<'a>, &Value<'a>)| !found.is_null() && !usual.is_null() && found != *usual;
        for pair in pairs.iter().filter(differ).collect::<BTreeSet<_>>() {
            let mut slots = pairs.iter();
            let Some(gpus) = hit.narrowed(|_| slots.next() == Some(pair)) else { continue };
            let partly = gpus.gpu_count() < hit.gpu_count();
            let oddity = Oddity { found: pair.0.clone(), usual: pair.1.clone(), peers, partly };
            result.odd.entry(oddity).or_default().push(gpus);
        }
    }
}

/// Whether `norm` has a value for each slot of these nodes.
fn fits(norm: &Reading<'_>, hits: &[Hit<'_>]) -> bool {
    match norm {
        Reading::Same(_) => true,
        Reading::Uneven(values) => hits.iter().all(|hit| hit.gpu_count() == values.len()),
    }
}

/// An uneven pattern that many nodes repeat is how those servers are built.
fn could_be_a_norm<'a>(camp: &Camp<'a, Reading<'a>>, tally: &Tally<'a, Reading<'a>>) -> bool {
    matches!(camp.value, Reading::Same(_)) || (camp.hits.len() >= 2 && camp.hits.len() * 10 > tally.voters)
}

/// Whether `reading` is below `norm` in some slot, and above it in none.
fn is_less(reading: &Reading<'_>, norm: &Reading<'_>) -> bool {
    let slots = 0..reading.slots().max(norm.slots());
    let pairs = slots.map(|slot| (reading.in_slot(slot), norm.in_slot(slot)));
    let mut known = pairs.filter(|(found, usual)| !found.is_null() && !usual.is_null());
    known.clone().any(|(found, usual)| found < usual) && known.all(|(found, usual)| found <= usual)
}
