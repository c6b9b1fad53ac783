//! When a finding opens and closes.
//!
//! It opens as soon as it is found, and closes once it has stayed away for a while. Each time that it comes back makes
//! that while four times as long. So a card that fails every five minutes opens and closes twice, and then stays open
//! until it has been well for a quarter of an hour.

use std::{sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use gpucensus_model::{CardKey, GpuState, Node, NodeStatus, Severity, Text};
use jiff::Timestamp;

use super::{Sighting, Standing, Survey, rule_names};
use crate::{
    clock::has_passed,
    ledger::LivesEdit,
    registers::{Life, Lives, Phase},
};

/// After this many, the wait grows no more.
const MAX_FLAPS: u8 = 3;
/// A closed finding is remembered for this long, to know it when it comes back.
const MEMORY: Duration = Duration::from_hours(6);
/// A broken card's is remembered for longer, since a waiver that was for it must not pass to the next card.
const LONG_MEMORY: Duration = Duration::from_hours(366 * 24);

pub struct Ageing {
    now: Timestamp,
    /// How long a finding that has never come back must stay away.
    hold: Duration,
    built_in: HashSet<Text>,
}

impl Ageing {
    pub fn new(now: Timestamp, hold: Duration) -> Self {
        Self { now, hold, built_in: rule_names().into_iter().collect() }
    }

    /// What must change in `standing`'s lives for them to agree with `survey`.
    pub fn edits(&self, survey: &Survey, standing: &Standing) -> Vec<LivesEdit> {
        let mut sightings = survey.sightings(standing, Severity::Info).concat();
        sightings.sort_by_key(Sighting::number);
        let by_node = sightings.chunk_by(|a, b| a.number() == b.number());
        let mut found: HashMap<_, _> = by_node.map(|own| (&own[0].node().name, own)).collect();

        let mut edits = Vec::new();
        let mut judge = |name: &Text, before: &Lives, sightings: &[Sighting<'_>]| {
            if is_settled(&before.0, sightings) {
                return;
            }
            let node = survey.snapshot.node(name);
            let after = self.advance(&before.0, sightings, node.map(Arc::as_ref));
            if *after != *before.0 {
                edits.push(LivesEdit {
                    name: name.clone(),
                    node: node.cloned(),
                    before: before.clone(),
                    after: Lives(after.into()),
                });
            }
        };
        for (name, lives) in standing.lives.iter() {
            judge(name, lives, found.remove(name).unwrap_or_default());
        }
        for (name, sightings) in found {
            judge(name, &Lives::default(), sightings);
        }
        edits.sort_by(|a, b| gpucensus_model::natural::compare(&a.name, &b.name));
        edits
    }

    fn advance(&self, before: &[Life], sightings: &[Sighting<'_>], node: Option<&Node>) -> Vec<Life> {
        let mut lives = Vec::with_capacity(before.len().max(sightings.len()));
        for life in before {
            match most_pressing(life, sightings) {
                Some(sighting) => lives.push(self.seen_again(life, sighting)),
                None => lives.extend(self.not_seen(life, node)),
            }
        }
        for sighting in sightings {
            if lives.iter().any(|life| life.is_of(sighting.rule(), sighting.gpu)) {
                continue;
            }
            let life = Life {
                rule: sighting.rule().clone(),
                severity: sighting.severity(),
                card: sighting.gpu.map(|gpu| CardKey::new(&sighting.node().name, gpu).into()),
                since: self.now,
                phase: Phase::Open,
                flaps: 0,
                is_of_policy: !self.built_in.contains(sighting.rule()),
                is_silenced: false,
                has_resurfaced: false,
                is_told: false,
            };
            lives.push(self.seen_again(&life, most_pressing(&life, sightings).unwrap_or(sighting)));
        }
        lives
    }

    fn seen_again(&self, before: &Life, sighting: &Sighting<'_>) -> Life {
        let mut life = Life {
            severity: sighting.severity(),
            phase: Phase::Open,
            is_silenced: sighting.is_silenced,
            ..before.clone()
        };
        if before.phase != Phase::Open {
            life.flaps = (life.flaps + 1).min(MAX_FLAPS);
        }
        if let Phase::Closed(time) = before.phase {
            if has_passed(MEMORY, time, self.now) {
                life.flaps = 0;
            }
            (life.since, life.rule) = (self.now, sighting.rule().clone());
        } else if before.is_silenced && !life.is_silenced {
            life.has_resurfaced = true;
        }
        // A warning that has become an error is news.
        life.is_told &= life.severity >= before.severity;
        life
    }

    /// `None` once it is forgotten.
    fn not_seen(&self, life: &Life, node: Option<&Node>) -> Option<Life> {
        // A collector of a later release may have more rules.
        let is_ours = life.is_of_policy || self.built_in.contains(&life.rule);
        let phase = match life.phase {
            Phase::Closed(time) => return (!has_passed(memory(life), time, self.now)).then(|| life.clone()),
            _ if !is_ours => life.phase,
            _ if node.is_some_and(|node| is_hidden(life, node)) => Phase::Open,
            Phase::Fading(time)
                if has_passed(self.hold * 4u32.pow(life.flaps.min(MAX_FLAPS).into()), time, self.now) =>
            {
                Phase::Closed(self.now)
            }
            Phase::Fading(time) if !crate::clock::is_in_the_future(time, self.now) => life.phase,
            Phase::Open | Phase::Fading(_) => Phase::Fading(self.now),
        };
        Some(Life { phase, ..life.clone() })
    }
}

/// The usual case, which needs no copy: each life is open, and is seen as it was.
fn is_settled(lives: &[Life], sightings: &[Sighting<'_>]) -> bool {
    let is_unchanged = |life: &Life| {
        most_pressing(life, sightings)
            .is_some_and(|it| (it.severity(), it.is_silenced) == (life.severity, life.is_silenced))
    };
    let has_a_life = |sighting: &Sighting<'_>| lives.iter().any(|life| life.is_of(sighting.rule(), sighting.gpu));
    lives.iter().all(|life| life.phase == Phase::Open && is_unchanged(life)) && sightings.iter().all(has_a_life)
}

/// One identity can be sighted under several causes.
fn most_pressing<'s, 'a>(life: &Life, sightings: &'s [Sighting<'a>]) -> Option<&'s Sighting<'a>> {
    let own = sightings.iter().filter(|sighting| life.is_of(sighting.rule(), sighting.gpu));
    own.min_by_key(|sighting| (sighting.is_silenced, sighting.severity()))
}

/// Whether the finding could not be seen even if it were still there. A card does not get well by no longer answering.
fn is_hidden(life: &Life, node: &Node) -> bool {
    if node.status == NodeStatus::Retired {
        return false;
    }
    match life.card.as_deref() {
        Some(card) => node.gpus.iter().any(|gpu| card.is(&card.node, gpu) && gpu.state >= GpuState::Lost),
        None if life.rule == super::rules::OFFLINE => false,
        None => node.is_unread() || node.gpus.iter().any(|gpu| gpu.state == GpuState::Unknown),
    }
}

fn memory(life: &Life) -> Duration {
    let is_a_broken_card = life.card.is_some() && life.severity == Severity::Error;
    if is_a_broken_card || life.is_told { LONG_MEMORY } else { MEMORY }
}
