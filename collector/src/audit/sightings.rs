//! A survey's findings one by one, each with its identity: its rule, its node and perhaps a card.

use gpucensus_model::{Gpu, Node, Severity, Text, faults::FAULTS};

use super::{
    Survey,
    case::{Case, Cause},
    cover::{Covers, Standing},
    hit::Hit,
    rules,
};

#[derive(Clone, Copy)]
pub struct Sighting<'a> {
    case: &'a Case,
    hit: Hit<'a>,
    /// `None` if it is the node's.
    pub gpu: Option<&'a Gpu>,
    pub is_silenced: bool,
}

impl<'a> Sighting<'a> {
    pub fn node(&self) -> &'a Node {
        self.hit.node
    }

    /// Its node's position in the fleet.
    pub(super) fn number(&self) -> u32 {
        self.hit.mark.number
    }

    pub fn rule(&self) -> &'a Text {
        &self.case.cause.rule
    }

    pub fn severity(&self) -> Severity {
        self.case.cause.severity
    }

    /// About it alone.
    pub fn message(&self) -> String {
        self.case.cause.message(&[self.hit], &self.hit.node.name)
    }

    pub fn advice(&self) -> &'a str {
        &self.case.cause.advice
    }
}

/// Whether each card has this finding for itself, as it has a fault of its hardware.
pub(super) fn is_of_cards(cause: &Cause) -> bool {
    cause.rule == rules::identity::DUPLICATE || FAULTS.iter().any(|fault| cause.rule == fault.code)
}

impl Survey {
    /// Those that are `least` bad or worse, with one list for each cause, worst first.
    pub fn sightings(&self, standing: &Standing, least: Severity) -> Vec<Vec<Sighting<'_>>> {
        let mut covers = Covers::new(self, standing);
        let cases = self.cases.iter().filter(|case| case.cause.severity <= least);
        cases.map(|case| self.sightings_of(case, &mut covers)).collect()
    }

    fn sightings_of<'a>(&'a self, case: &'a Case, covers: &mut Covers<'_>) -> Vec<Sighting<'a>> {
        let (is_of_cards, mut sightings) = (is_of_cards(&case.cause), Vec::with_capacity(case.marks.len()));
        for (cover, hits) in covers.split(&case.cause, self.hits(case)) {
            for hit in hits {
                // What all of a node's cards share, such as their power limit, is the node's.
                let is_of_some = || case.cause.severity <= Severity::Warning && hit.gpu_count() < hit.node.gpus.len();
                let whole = Sighting { case, hit, gpu: None, is_silenced: cover.is_some() };
                if hit.is_whole() || !(is_of_cards || is_of_some()) {
                    sightings.push(whole);
                    continue;
                }
                let of_card =
                    |position| Sighting { hit: hit.only(position), gpu: Some(&hit.node.gpus[position]), ..whole };
                sightings.extend(hit.mark.positions().map(of_card));
            }
        }
        sightings
    }
}
