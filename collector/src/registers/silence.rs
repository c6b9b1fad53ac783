//! An operator's word that a fault is known.

use std::sync::Arc;

use gpucensus_model::{CardKey, Silenced, Text, Waived, hostlist};
use jiff::{Timestamp, tz::Offset};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Silence {
    pub id: u64,
    /// It covers these with all their cards, or else `cards` alone.
    pub nodes: Arc<[Text]>,
    pub cards: Vec<CardKey>,
    /// `None` for every rule.
    pub rule: Option<Text>,
    pub reason: String,
    /// The name of the token that added it.
    pub author: Text,
    pub from: Timestamp,
    pub until: Timestamp,
}

impl Silence {
    pub fn terms(&self) -> Waived {
        Waived {
            reason: self.reason.clone(),
            expires: Offset::UTC.to_datetime(self.until).date(),
            silence: Some(Silenced { id: self.id, author: self.author.clone(), until: self.until }),
        }
    }

    /// For the history.
    pub fn description(&self) -> String {
        let Self { id, until, reason, .. } = self;
        let cards = self.cards.iter().map(|card| format!("{} of {}", card.description(), card.node));
        let subject = hostlist::abridged(&self.nodes) + &cards.collect::<Vec<_>>().join(" and ");
        let rule = self.rule.as_ref().map(|rule| format!("{rule} on ")).unwrap_or_default();
        format!("silence {id}, of {rule}{subject}, until {until:.0}: {reason}")
    }
}
