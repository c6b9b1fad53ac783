//! Adding and ending silences.

use std::time::Duration;

use gpucensus_model::{CardKey, ChangeKind, Gpu, Labelled, NodeStatus, PciAddress, Text, hostlist, limits};

use super::Draft;
use crate::{
    Error,
    registers::{Counter, Registered, Silence, numbered},
};

const MAX_SILENCES: usize = 2000;
/// Over all of them.
const MAX_NAMES: usize = 500_000;
/// A board has a few GPUs; a placeholder serial could match a whole fleet.
const MAX_CARDS: usize = 16;
const LONGEST: Duration = Duration::from_hours(366 * 24);

pub struct NewSilence {
    /// A host list, or a card's serial number or UUID.
    pub subject: String,
    /// With one node: a card in it.
    pub slot: Option<PciAddress>,
    pub rule: Option<Text>,
    pub length: Duration,
    pub reason: String,
}

impl Draft<'_> {
    /// `expected` says whether the policy expects a node that has never reported.
    pub fn add_silence(&mut self, new: NewSilence, expected: impl Fn(&Text) -> bool) -> Result<Silence, Error> {
        let NewSilence { subject, slot, rule, length, reason } = new;
        limits::check_text("the reason", &reason, limits::MAX_MESSAGE)?;
        if reason.trim().is_empty() {
            return Err(Error::Invalid("the reason is empty: write it for whoever reads the audit".into()));
        }
        let until = self.now.checked_add(length).ok().filter(|_| !length.is_zero() && length <= LONGEST);
        let until = until.ok_or_else(|| {
            Error::Invalid("a silence lasts from a second to a year: for longer, put a waiver in the policy".into())
        })?;

        let mut nodes = hostlist::expand_distinct(&subject)?;
        let unknown: Vec<_> = nodes.iter().filter(|name| self.state.named(name).is_none() && !expected(name)).collect();
        let cards = match (nodes.as_slice(), slot) {
            ([], _) => return Err(Error::Invalid("name nodes, or a card's serial number or UUID".into())),
            ([node], Some(slot)) => {
                self.cards_where(&format!("{node} at {slot}"), |name, gpu| name == node && gpu.pci == Some(slot))?
            }
            (_, Some(_)) => return Err(Error::Invalid("a slot is in one node: name only that".into())),
            ([name], None) if !unknown.is_empty() => {
                let card = Labelled::card(name);
                self.cards_where(name, |_, gpu| card.names(gpu))?
            }
            (_, None) => {
                self.check_known(&unknown.into_iter().cloned().collect::<Vec<_>>())?;
                Vec::new()
            }
        };
        if !cards.is_empty() {
            nodes.clear();
        }
        let silences = &self.state.registers.silences;
        if silences.len() >= MAX_SILENCES
            || silences.values().map(|it| it.nodes.len()).sum::<usize>() + nodes.len() > MAX_NAMES
        {
            return Err(Error::OverLimit(format!(
                "there can be {MAX_SILENCES} silences, which name {MAX_NAMES} nodes in all: end some"
            )));
        }

        let id = self.state.registers.counters.get(Silence::REGISTER).map_or(1, |last| last.0 + 1);
        let (author, reason) = (self.actor.clone().unwrap_or_default(), reason.trim().into());
        let silence = Silence { id, nodes: nodes.into(), cards, rule, reason, author, from: self.now, until };
        self.put_entry(Silence::REGISTER, Some(Counter(id)));
        self.put_entry(&numbered(id), Some(silence.clone()));
        self.note_silence(ChangeKind::SilenceAdded, &silence);
        Ok(silence)
    }

    /// At least one. `name` is what the operator called them.
    fn cards_where(&self, name: &str, test: impl Fn(&Text, &Gpu) -> bool) -> Result<Vec<CardKey>, Error> {
        let nodes =
            self.state.entries().filter_map(|(_, entry)| entry.node()).filter(|it| it.status != NodeStatus::Retired);
        let cards = nodes
            .flat_map(|node| node.gpus.iter().map(move |gpu| (&node.name, gpu)))
            .filter(|(node, gpu)| test(node, gpu));
        let cards: Vec<_> = cards.map(|(node, gpu)| CardKey::new(node, gpu)).take(MAX_CARDS + 1).collect();
        match cards.len() {
            0 => Err(Error::NotFound(format!("no node or card in service is {name:.80}: `gpucensus gpus` lists them"))),
            1..=MAX_CARDS => Ok(cards),
            _ => Err(Error::Invalid(format!("more than {MAX_CARDS} cards are {name:.80}: name a node and a slot"))),
        }
    }

    pub fn end_silence(&mut self, id: u64) -> Result<(), Error> {
        let silence = self.state.registers.silences.get(&numbered(id)).cloned();
        let silence = silence
            .ok_or_else(|| Error::NotFound(format!("there is no silence {id}: `gpucensus silence list` shows them")))?;
        self.put_entry::<Silence>(&numbered(id), None);
        self.note_silence(ChangeKind::SilenceEnded, &silence);
        Ok(())
    }

    /// A silence holds only up to its end in any case. It is removed by the sure time, so that no wrong clock does it.
    pub(super) fn remove_ended_silences(&mut self, surely_now: jiff::Timestamp) {
        let ended = self.state.registers.silences.values().filter(|silence| silence.until <= surely_now);
        for id in ended.map(|silence| silence.id).collect::<Vec<_>>() {
            self.end_silence(id).expect("it was just found");
        }
    }

    /// The silence of one node or card goes into its own history.
    fn note_silence(&mut self, kind: ChangeKind, silence: &Silence) {
        let change = match (&*silence.nodes, silence.cards.first()) {
            (_, Some(card)) => self.note_of_card(kind, &card.node, Some(card)),
            ([node], None) => self.note(kind, Some(node.clone())),
            _ => self.note(kind, None),
        };
        *(if kind == ChangeKind::SilenceAdded { &mut change.after } else { &mut change.before }) =
            silence.description().into();
    }
}
