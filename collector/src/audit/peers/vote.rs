//! When a difference among peers is a small minority against a clear majority.

use std::{cmp::Reverse, hash::Hash};

use crate::audit::hit::Hit;

/// Fewer nodes than this give no verdict.
pub const MIN_PEERS: usize = 4;
pub const TOO_FEW: &str = "fewer than 4 nodes are alike, which is too few to compare";

/// The nodes that share a value.
pub struct Camp<'a, V> {
    pub value: V,
    pub hits: Vec<Hit<'a>>,
}

pub struct Tally<'a, V> {
    /// Largest first.
    pub camps: Vec<Camp<'a, V>>,
    pub voters: usize,
}

impl<'a, V: Ord + Hash> Tally<'a, V> {
    pub fn new(votes: impl IntoIterator<Item = (V, Hit<'a>)>) -> Self {
        let mut camps = foldhash::HashMap::<V, Vec<Hit<'a>>>::default();
        votes.into_iter().for_each(|(value, hit)| camps.entry(value).or_default().push(hit));
        let mut camps: Vec<_> = camps.into_iter().map(|(value, hits)| Camp { value, hits }).collect();
        camps.sort_unstable_by(|a, b| (Reverse(a.hits.len()), &a.value).cmp(&(Reverse(b.hits.len()), &b.value)));
        Self { voters: camps.iter().map(|camp| camp.hits.len()).sum(), camps }
    }

    /// The camp of at least four nodes in five.
    pub fn majority(&self) -> Option<&Camp<'a, V>> {
        self.camps.first().filter(|camp| camp.hits.len() >= MIN_PEERS && camp.hits.len() * 5 >= self.voters * 4)
    }

    /// Up to three nodes, or one in ten. More than that were probably meant to differ.
    pub fn is_small(&self, nodes: usize) -> bool {
        nodes <= 3 || nodes * 10 <= self.voters
    }
}
