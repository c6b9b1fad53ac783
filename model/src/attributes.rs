//! CUDA device attributes, by the driver's numbers. Those that a whole model shares are kept apart from the few that
//! differ from card to card, so that the shared ones are stored once.

use std::{borrow::Cow, collections::BTreeMap, sync::LazyLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::ForeignName;

/// A later release may store an attribute under a name that we cannot put a number to. It gets one from here on, which
/// means something only in this process.
const FIRST_FOREIGN: u16 = 0xff00;

/// `CU_DEVICE_ATTRIBUTE_*` of CUDA 13.4, in lower case and without the prefix.
static NAMES: LazyLock<BTreeMap<u16, &str>> = LazyLock::new(|| {
    let entry = |line: &'static str| line.split_once(' ').and_then(|(number, name)| Some((number.parse().ok()?, name)));
    include_str!("attribute_names.txt").lines().filter_map(entry).collect()
});
static NUMBERS: LazyLock<BTreeMap<&str, u16>> =
    LazyLock::new(|| known().map(|(number, name)| (name, number)).collect());

/// Every attribute that has a name, by rising number.
pub fn known() -> impl Iterator<Item = (u16, &'static str)> {
    NAMES.iter().map(|(&number, &name)| (number, name))
}

/// The attribute's name, or its number if it is newer than our table.
pub fn name(number: u16) -> Cow<'static, str> {
    if is_foreign(number) {
        return ForeignName((number - FIRST_FOREIGN) as u8).as_str().into();
    }
    NAMES.get(&number).map_or_else(|| number.to_string().into(), |&name| name.into())
}

/// The inverse of [`name`].
pub fn number(name: &str) -> Option<u16> {
    NUMBERS.get(name).copied().or_else(|| name.parse().ok()).or_else(|| ForeignName::find(name).map(foreign_number))
}

pub fn is_foreign(number: u16) -> bool {
    number >= FIRST_FOREIGN
}

fn foreign_number(name: ForeignName) -> u16 {
    FIRST_FOREIGN + u16::from(name.0)
}

/// Splits all of a device's attributes into the shared ones and the card's own.
pub fn split(all: impl IntoIterator<Item = (u16, i32)>) -> (Attributes, CardAttributes) {
    let (own, shared): (Vec<_>, Vec<_>) = all.into_iter().partition(|&(number, _)| CardAttributes::holds(number));
    (shared.into_iter().collect(), own.into_iter().collect())
}

/// Attribute values, sorted by number.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Attributes(Vec<(u16, i32)>);

/// One word for the hasher, not 300: every report's specs are looked up by value.
impl std::hash::Hash for Attributes {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        let mix = |sum: u64, &(number, value): &(u16, i32)| {
            sum.wrapping_add(u64::from(value.cast_unsigned()).wrapping_mul(0x9e37_79b9 + 2 * u64::from(number)))
        };
        state.write_u64(self.0.iter().fold(self.0.len() as u64, mix));
    }
}

impl Attributes {
    pub fn get(&self, number: u16) -> Option<i32> {
        self.0.binary_search_by_key(&number, |entry| entry.0).ok().map(|position| self.0[position].1)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (u16, i32)> + '_ {
        self.0.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<(u16, i32)> for Attributes {
    /// Of a repeated number, the first value counts.
    fn from_iter<I: IntoIterator<Item = (u16, i32)>>(entries: I) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_by_key(|entry| entry.0);
        entries.dedup_by_key(|entry| entry.0);
        Self(entries)
    }
}

/// The attributes that say where a card sits. Inline, because every GPU in memory has them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct CardAttributes([i32; 6]);

impl CardAttributes {
    /// PCI bus, device and domain, board group, NUMA id and host NUMA id.
    const NUMBERS: [u16; 6] = [33, 34, 50, 85, 131, 134];
    const UNKNOWN: i32 = i32::MIN;

    pub fn holds(number: u16) -> bool {
        Self::NUMBERS.contains(&number)
    }

    pub fn get(&self, number: u16) -> Option<i32> {
        self.iter().find(|entry| entry.0 == number).map(|entry| entry.1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u16, i32)> + use<> {
        Self::NUMBERS.into_iter().zip(self.0).filter(|entry| entry.1 != Self::UNKNOWN)
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Default for CardAttributes {
    fn default() -> Self {
        Self([Self::UNKNOWN; 6])
    }
}

impl FromIterator<(u16, i32)> for CardAttributes {
    /// Keeps only the attributes that are a card's own.
    fn from_iter<I: IntoIterator<Item = (u16, i32)>>(entries: I) -> Self {
        let mut own = Self::default();
        for (number, value) in entries {
            if let Some(position) = Self::NUMBERS.iter().position(|&held| held == number) {
                own.0[position] = value;
            }
        }
        own
    }
}

/// Both sets are a JSON object from name to value.
macro_rules! serde_by_name {
    ($($set:ty),+) => {$(
        impl Serialize for $set {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_map(self.iter().map(|(number, value)| (name(number), value)))
            }
        }

        impl<'de> Deserialize<'de> for $set {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let number_of = |name: &str| number(name).unwrap_or_else(|| foreign_number(ForeignName::new(name)));
                let named = BTreeMap::<crate::Text, i32>::deserialize(deserializer)?;
                Ok(named.into_iter().map(|(name, value)| (number_of(&name), value)).collect())
            }
        }
    )+};
}
serde_by_name!(Attributes, CardAttributes);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attribute_newer_than_the_table_travels_by_number() {
        let (shared, own) = split([(900, 7), (33, 59), (1, 1024)]);
        let json = serde_json::to_string(&shared).unwrap();
        assert_eq!(json, r#"{"max_threads_per_block":1024,"900":7}"#);
        assert_eq!(serde_json::from_str::<Attributes>(&json).unwrap(), shared);
        assert_eq!(serde_json::to_string(&own).unwrap(), r#"{"pci_bus_id":59}"#);
    }
}
