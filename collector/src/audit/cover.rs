//! Which silence or waiver covers a finding. Neither changes a card's state: they only say that the fault is known.

use foldhash::HashMap;
use gpucensus_model::{Gpu, GpuUuid, Node, Severity, Waived};
use jiff::Timestamp;

use super::{
    Survey,
    case::{Cause, group},
    hit::Hit,
    policy::Waiver,
};
use crate::registers::{Life, Lives, Phase, Register, Silence};

/// What the ledger knows of the findings, beside what the rules find. The default is nothing.
#[derive(Clone, Default)]
pub struct Standing {
    pub(crate) silences: Register<Silence>,
    pub(crate) lives: Register<Lives>,
    /// When the policy was stored, if it is the stored one.
    pub(crate) policy_time: Option<Timestamp>,
    pub(crate) now: Timestamp,
}

impl Standing {
    pub(super) fn lives_of(&self, node: &str) -> &[Life] {
        self.lives.get(node).map_or(&[], |lives| &lives.0)
    }
}

/// By its position among the policy's waivers, or among the silences that hold.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cover {
    Waiver(usize),
    Silence(usize),
}

pub(super) struct Covers<'a> {
    survey: &'a Survey,
    standing: &'a Standing,
    silences: Vec<&'a Silence>,
    /// Positions in `silences`. A card's silence is under its node too, for when its UUID is unknown.
    by_node: HashMap<&'a str, Vec<usize>>,
    by_uuid: HashMap<GpuUuid, Vec<usize>>,
    /// For each waiver, whether it has covered anything.
    pub used: Vec<bool>,
}

impl<'a> Covers<'a> {
    pub fn new(survey: &'a Survey, standing: &'a Standing) -> Self {
        let silences: Vec<_> = standing.silences.values().filter(|silence| standing.now < silence.until).collect();
        let (mut by_node, mut by_uuid) = (HashMap::<_, Vec<_>>::default(), HashMap::<_, Vec<_>>::default());
        for (position, silence) in silences.iter().enumerate() {
            for node in silence.nodes.iter().chain(silence.cards.iter().map(|card| &card.node)) {
                by_node.entry(node.as_str()).or_default().push(position);
            }
            for uuid in silence.cards.iter().filter_map(|card| card.uuid) {
                by_uuid.entry(uuid).or_default().push(position);
            }
        }
        Self { survey, standing, silences, by_node, by_uuid, used: vec![false; survey.policy.waivers.len()] }
    }

    pub fn terms(&self, cover: Cover) -> Waived {
        match cover {
            Cover::Waiver(position) => self.survey.policy.waivers[position].terms.clone(),
            Cover::Silence(position) => self.silences[position].terms(),
        }
    }

    /// `hits` under each cover, with those under none first. One node's cards can be under different covers.
    pub fn split<'h>(&mut self, cause: &Cause, hits: Vec<Hit<'h>>) -> Vec<(Option<Cover>, Vec<Hit<'h>>)> {
        let holds =
            |waiver: &Waiver| Life::is_same_rule(&waiver.rule, &cause.rule) && self.survey.day <= waiver.terms.expires;
        let waivers: Vec<_> =
            self.survey.policy.waivers.iter().enumerate().filter(|(_, waiver)| holds(waiver)).collect();
        if waivers.is_empty() && self.silences.is_empty() {
            return vec![(None, hits)];
        }
        if hits.is_empty() {
            let of_policy = waivers.iter().filter(|(_, waiver)| waiver.covers(None) && waiver.cards.is_empty());
            let position = of_policy.map(|it| it.0).inspect(|&position| self.used[position] = true).min();
            return vec![(position.map(Cover::Waiver), hits)];
        }
        let mut parts = Vec::with_capacity(hits.len());
        for hit in hits {
            if hit.is_whole() {
                parts.push((self.find(cause, &waivers, hit.node, None), hit));
                continue;
            }
            let cards = hit.mark.positions().map(|position| {
                (self.find(cause, &waivers, hit.node, Some(&hit.node.gpus[position])), hit.only(position).mark)
            });
            for (cover, marks) in group(cards) {
                parts.extend(
                    marks.into_iter().reduce(|all, mark| all.joined(mark)).map(|mark| (cover, mark.on(hit.node))),
                );
            }
        }
        group(parts).into_iter().collect()
    }

    fn find(&mut self, cause: &Cause, waivers: &[(usize, &Waiver)], node: &Node, gpu: Option<&Gpu>) -> Option<Cover> {
        let mut first_waiver = None;
        for &(position, waiver) in waivers {
            if self.waives(waiver, cause, node, gpu) {
                self.used[position] = true;
                first_waiver.get_or_insert(Cover::Waiver(position));
            }
        }
        let candidates = [self.by_node.get(node.name.as_str()), gpu.and_then(|gpu| self.by_uuid.get(&gpu.uuid?))];
        let covers = |&position: &usize| {
            let Silence { rule, cards, .. } = self.silences[position];
            rule.as_ref().is_none_or(|rule| Life::is_same_rule(rule, &cause.rule))
                && (cards.is_empty() || gpu.is_some_and(|gpu| cards.iter().any(|card| card.is(&node.name, gpu))))
        };
        first_waiver.or_else(|| candidates.into_iter().flatten().flatten().copied().find(covers).map(Cover::Silence))
    }

    fn waives(&self, waiver: &Waiver, cause: &Cause, node: &Node, gpu: Option<&Gpu>) -> bool {
        match gpu {
            _ if !waiver.covers(Some(node)) => false,
            _ if !waiver.cards.is_empty() => gpu.is_some_and(|gpu| waiver.names(gpu)),
            Some(gpu)
                if waiver.nodes.is_some()
                    && cause.severity == Severity::Error
                    && super::sightings::is_of_cards(cause) =>
            {
                self.failed_first(cause, node, gpu)
            }
            _ => true,
        }
    }

    /// A waiver of a node's broken card is for the card that was broken when it was written, and not for the next.
    ///
    /// Where the policy is stored, that is every card that had failed by then. A file has no date, so there it is the
    /// card that failed first. With no history at all, as for dumps, it is every card.
    fn failed_first(&self, cause: &Cause, node: &Node, gpu: &Gpu) -> bool {
        let written = self.standing.policy_time;
        let counts = |life: &&Life| match life.phase {
            Phase::Closed(time) => written.is_some_and(|written| written < time),
            Phase::Open | Phase::Fading(_) => true,
        };
        let of_rule =
            self.standing.lives_of(&node.name).iter().filter(|life| Life::is_same_rule(&life.rule, &cause.rule));
        let lives: Vec<_> = of_rule.filter(|life| life.card.is_some()).filter(counts).collect();
        let Some(first) = lives.iter().map(|life| life.since).min() else { return true };
        let latest = written.map_or(first, |written| written.max(first));
        lives.iter().any(|life| life.is_of(&cause.rule, Some(gpu)) && life.since <= latest)
    }
}
