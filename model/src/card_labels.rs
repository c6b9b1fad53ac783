//! What operators say about a card, such as its purchase, warranty and owner.

use std::sync::Arc;

use crate::{Gpu, GpuUuid, Labels, Text};

/// They are no part of what a card reports or of its versions, so two cards are equal whatever their labels.
#[derive(Debug, Clone, Default)]
pub struct CardLabels(pub Option<Arc<Labels>>);

impl CardLabels {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.as_ref()?.get(key).map(Text::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, &Text)> {
        self.0.iter().flat_map(|labels| labels.iter())
    }
}

impl PartialEq for CardLabels {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for CardLabels {}

/// What labels are put on.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Labelled {
    Serial(Text),
    Uuid(GpuUuid),
    Node(Text),
}

impl Labelled {
    /// A UUID, or else a serial number.
    pub fn card(name: &str) -> Self {
        name.parse().map_or_else(|_| Self::Serial(name.trim().into()), Self::Uuid)
    }

    /// Whether it is this card's UUID or serial number.
    pub fn names(&self, gpu: &Gpu) -> bool {
        match self {
            Self::Uuid(uuid) => gpu.uuid == Some(*uuid),
            Self::Serial(serial) => gpu.serial.as_deref().is_some_and(|own| plain_serial(own) == plain_serial(serial)),
            Self::Node(_) => false,
        }
    }
}

impl std::fmt::Display for Labelled {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Serial(name) | Self::Node(name) => f.pad(name),
            Self::Uuid(uuid) => uuid.fmt(f),
        }
    }
}

/// A change to the labels of one card or node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Labelling {
    pub subject: Labelled,
    pub set: Labels,
    pub remove: Vec<Text>,
}

impl Labelling {
    /// In one request or one file.
    pub const MAX_AT_ONCE: usize = 250_000;

    pub fn apply(&self, labels: &mut Labels) {
        labels.retain(|key, _| !self.remove.contains(key));
        labels.extend(self.set.clone());
    }
}

/// The form in which serial numbers are compared. Spreadsheets drop leading zeros, and people type either case.
pub fn plain_serial(serial: &str) -> Text {
    Text::from(serial.trim().trim_start_matches('0')).to_ascii_uppercase()
}
