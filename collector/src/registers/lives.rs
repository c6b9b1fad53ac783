//! The life of each finding: when it opened, and who has been told. A finding is known by its rule, node and card.

use std::sync::Arc;

use gpucensus_model::{CardKey, Gpu, Severity, Text};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Those of one node.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Lives(pub Arc<[Life]>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Life {
    pub rule: Text,
    pub severity: Severity,
    /// `None` if it is the node's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub card: Option<Box<CardKey>>,
    pub since: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub phase: Phase,
    /// How often it has gone and come back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flaps: u8,
    /// Its rule is the policy's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_of_policy: bool,
    /// A silence or a waiver covered it when it was last seen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_silenced: bool,
    /// That cover has ended since the last notification of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_resurfaced: bool,
    /// The last notification of it said that it is open.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_told: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Open,
    /// It has not been found since then, and counts as open until it has stayed away for long enough.
    Fading(Timestamp),
    Closed(Timestamp),
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Life {
    /// A card that fell off the bus is missing after the next boot, and that is still one fault.
    pub fn is_same_rule(one: &str, other: &str) -> bool {
        let is_gone = |rule| matches!(rule, "gpu_lost" | "gpu_missing");
        one == other || (is_gone(one) && is_gone(other))
    }

    /// It is one of its node's lives, so the node is the same whatever its name was.
    pub fn is_of(&self, rule: &str, gpu: Option<&Gpu>) -> bool {
        Self::is_same_rule(&self.rule, rule)
            && match (&self.card, gpu) {
                (Some(card), Some(gpu)) => card.is(&card.node, gpu),
                (card, gpu) => card.is_none() && gpu.is_none(),
            }
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed(_))
    }
}
