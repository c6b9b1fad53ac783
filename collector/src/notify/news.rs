//! Which findings are news to the receiver, and when to stop waiting for more.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use gpucensus_model::{CardKey, Severity, Text, faults::FAULTS};

use crate::{
    audit::{Sighting, Standing, Survey},
    registers::{Life, Lives, Register},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum Kind {
    #[serde(rename = "finding_opened")]
    Opened,
    /// And the fault remains.
    #[serde(rename = "silence_ended")]
    SilenceEnded,
    #[serde(rename = "finding_closed")]
    Closed,
}

pub struct Event {
    pub kind: Kind,
    pub node: Text,
    /// As it was before it was told.
    pub life: Life,
    pub message: String,
    pub advice: String,
}

/// What is to be told, of findings that are `least` bad or worse.
pub fn news(lives: &Register<Lives>, least: Severity) -> impl Iterator<Item = (Kind, &Text, &Life)> {
    let kind = move |life: &Life| {
        if life.is_closed() {
            life.is_told.then_some(Kind::Closed)
        } else if life.is_silenced || life.severity > least {
            None
        } else if life.has_resurfaced {
            Some(Kind::SilenceEnded)
        } else {
            (!life.is_told).then_some(Kind::Opened)
        }
    };
    lives.iter().flat_map(move |(node, own)| own.0.iter().filter_map(move |life| Some((kind(life)?, node, life))))
}

/// The [`news`] in words, worst first.
pub fn events(survey: &Survey, standing: &Standing, least: Severity) -> Vec<Event> {
    let mut sightings = HashMap::<&Text, Vec<Sighting<'_>>>::default();
    for sighting in survey.sightings(standing, least).into_iter().flatten() {
        sightings.entry(&sighting.node().name).or_default().push(sighting);
    }
    let event = |(kind, node, life): (Kind, &Text, &Life)| {
        let sighting = sightings.get(node).into_iter().flatten().find(|it| life.is_of(it.rule(), it.gpu));
        let card = life.card.as_deref().map(CardKey::description).map(|card| format!(", {card},")).unwrap_or_default();
        let remedy = FAULTS.iter().find(|fault| life.rule == fault.code).map_or("", |fault| fault.remedy);
        let (message, advice) = match (kind, sighting) {
            (Kind::Closed, _) => (format!("{node}{card} no longer has {}", life.rule), ""),
            (_, Some(sighting)) => (sighting.message(), sighting.advice()),
            (_, None) => (format!("{node}{card} had {}, which does not show just now", life.rule), remedy),
        };
        Event { kind, node: node.clone(), life: life.clone(), message, advice: advice.into() }
    };
    let mut events: Vec<_> = news(&standing.lives, least).map(event).collect();
    events.sort_by(|a, b| (a.kind, a.life.severity, &a.life.rule).cmp(&(b.kind, b.life.severity, &b.life.rule)));
    events
}

/// Waits for news to stop coming, so that one cause makes one message.
///
/// A new error waits only for moments. All else waits for longer than a heartbeat: the nodes of a rack that goes dark
/// are each noticed at their own beat.
pub struct Gathering {
    heartbeat: Duration,
    waiting: Option<Waiting>,
}

struct Waiting {
    count: usize,
    first: Instant,
    last: Instant,
    first_error: Option<Instant>,
}

const QUIET_FOR_AN_ERROR: Duration = Duration::from_secs(2);
const LONGEST_FOR_AN_ERROR: Duration = Duration::from_secs(5);

impl Gathering {
    pub fn new(heartbeat: Duration) -> Self {
        Self { heartbeat, waiting: None }
    }

    pub fn is_waiting(&self) -> bool {
        self.waiting.is_some()
    }

    /// `news` is all that is still to be told.
    pub fn is_due<'a>(&mut self, news: impl Iterator<Item = (Kind, &'a Text, &'a Life)>, now: Instant) -> bool {
        let (mut count, mut has_error) = (0, false);
        for (kind, _, life) in news {
            count += 1;
            has_error |= kind != Kind::Closed && life.severity == Severity::Error;
        }
        if count == 0 {
            self.waiting = None;
            return false;
        }
        let waiting = self.waiting.get_or_insert(Waiting { count, first: now, last: now, first_error: None });
        if waiting.count != count {
            (waiting.count, waiting.last) = (count, now);
        }
        waiting.first_error = has_error.then(|| waiting.first_error.unwrap_or(now));
        let (start, quiet, longest) = match waiting.first_error {
            Some(start) => (start, QUIET_FOR_AN_ERROR, LONGEST_FOR_AN_ERROR),
            None => (
                waiting.first,
                QUIET_FOR_AN_ERROR.max(self.heartbeat * 3 / 2),
                LONGEST_FOR_AN_ERROR.max(self.heartbeat * 10),
            ),
        };
        self.waiting.take_if(|waiting| now - waiting.last >= quiet || now - start >= longest).is_some()
    }
}
