//! Which groups of peers the nodes of one page belong to, and a digest of all that each comparison reads of them.

use std::{
    hash::{BuildHasher, Hash},
    sync::Arc,
};

use foldhash::{HashMap, quality::RandomState};
use gpucensus_model::{Field, Kind as ValueKind};

use super::{Comparisons, compare::Reader, count, groups, groups::Member};
use crate::audit::rules::software;

pub type Digest = u64;

pub fn digest(hasher: &RandomState, value: impl Hash) -> Digest {
    hasher.hash_one(value)
}

/// Depends on the order.
fn then(digest: Digest, next: Digest) -> Digest {
    (digest.rotate_left(23) ^ next).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Nodes with one model, which should agree in every field.
    Models,
    /// Nodes with the same set of models, which should have as many GPUs.
    Servers,
}

#[derive(Clone, Copy)]
pub struct Seat {
    /// Which of the node's models, in the order of [`groups::by_model`].
    pub model: u8,
    /// A policy says how many GPUs it should have.
    pub is_counted: bool,
}

#[derive(Default)]
pub struct Seating(Vec<Bench>);

/// The nodes of one group on one page.
struct Bench {
    key: Digest,
    kind: Kind,
    numbers: Vec<u32>,
    seats: Vec<Seat>,
    /// One for each comparison.
    digests: Vec<Digest>,
}

/// The nodes of one group in the fleet.
pub struct Group {
    pub key: Digest,
    pub kind: Kind,
    pub numbers: Arc<[u32]>,
    pub seats: Vec<Seat>,
    pub digests: Vec<Digest>,
}

impl Seating {
    /// `members` are one node's.
    pub(super) fn add(&mut self, of: &Comparisons, members: &[Member<'_>], peers_by: &[Field], is_counted: bool) {
        let Some(main) = members.first() else { return };
        let (node, number, hasher) = (main.gpus.node, main.gpus.mark.number, &of.hasher);
        let split = groups::split(node, peers_by);
        if let Some(server) = count::Server::of(members) {
            let key = digest(hasher, (Kind::Servers, &server.models, &split));
            let read = digest(hasher, (&node.name, server.gpus, server.short_board, is_counted));
            self.sit(key, Kind::Servers, number, Seat { model: 0, is_counted }, [read].into_iter());
        }
        for (member, model) in members.iter().zip(0..) {
            let positions: Vec<_> = member.gpus.mark.positions().collect();
            let standing =
                (member.is_main, member.installed, member.has_sick, member.has_mig, software::last_branch(node));
            let common =
                digest(hasher, (&node.name, node.status == gpucensus_model::NodeStatus::Imported, positions, standing));
            let read = of.fields.iter().map(|(field, traits)| {
                let (reader, hit) = (Reader { field, traits: *traits, sizes: None }, member.gpus);
                let values = reader.gpus_to_read(member).map(|gpu| {
                    // Which sizes count as the same depends on the ECC mode.
                    let ecc = gpu.spec.ecc.filter(|_| field.kind() == ValueKind::Size);
                    digest(hasher, (reader.value(hit, gpu), (traits.is_explained)(hit.node, gpu), ecc))
                });
                let given = (traits.given == super::traits::Given::Driver).then_some(node.system.driver);
                values.fold(digest(hasher, (common, given)), then)
            });
            let key = digest(hasher, (Kind::Models, member.model, &split));
            self.sit(key, Kind::Models, number, Seat { model, is_counted }, read);
        }
    }

    fn sit(&mut self, key: Digest, kind: Kind, number: u32, seat: Seat, read: impl ExactSizeIterator<Item = Digest>) {
        let position = self.0.iter().position(|bench| bench.key == key).unwrap_or_else(|| {
            self.0.push(Bench { key, kind, numbers: Vec::new(), seats: Vec::new(), digests: vec![0; read.len()] });
            self.0.len() - 1
        });
        let bench = &mut self.0[position];
        bench.numbers.push(number);
        bench.seats.push(seat);
        bench.digests.iter_mut().zip(read).for_each(|(digest, next)| *digest = then(*digest, next));
    }
}

/// Joins the pages' benches. Each seating comes with the number of its page's first node.
pub fn groups<'s>(seatings: impl Iterator<Item = (u32, &'s Seating)>) -> Vec<Group> {
    let mut joined = HashMap::<Digest, Bench>::default();
    for (first, seating) in seatings {
        for Bench { key, kind, numbers, seats, digests } in &seating.0 {
            let empty = || Bench {
                key: *key,
                kind: *kind,
                numbers: Vec::new(),
                seats: Vec::new(),
                digests: vec![0; digests.len()],
            };
            let all = joined.entry(*key).or_insert_with(empty);
            all.numbers.extend(numbers.iter().map(|number| first + number));
            all.seats.extend_from_slice(seats);
            all.digests.iter_mut().zip(digests).for_each(|(digest, &next)| *digest = then(*digest, next));
        }
    }
    let group =
        |Bench { key, kind, numbers, seats, digests }| Group { key, kind, numbers: numbers.into(), seats, digests };
    joined.into_values().map(group).collect()
}
