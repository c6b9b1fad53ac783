//! Enums whose names are stored, and to which a later release may add. A name that this release does not know is kept
//! and shown, so that collectors which are one release apart can share a database.

use std::sync::{Mutex, MutexGuard, PoisonError};

static NAMES: Mutex<Vec<&'static str>> = Mutex::new(Vec::new());
/// Stands for every name past the 255th, and for one that is too long to be a name.
const ANY_OTHER: &str = "other";
const MAX_NAME_BYTES: usize = 100;

/// A name from a later release. It is one byte, which means something only in this process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ForeignName(pub(crate) u8);

impl ForeignName {
    pub fn new(name: &str) -> Self {
        let mut names = names();
        if names.len() < u8::MAX.into() && name.len() <= MAX_NAME_BYTES && !names.contains(&name) {
            names.push(name.to_owned().leak());
        }
        drop(names);
        Self::find(name).unwrap_or(Self(u8::MAX))
    }

    /// Only if it has been met before.
    pub fn find(name: &str) -> Option<Self> {
        names().iter().position(|known| *known == name).map(|position| Self(position as u8))
    }

    pub fn as_str(self) -> &'static str {
        names().get(usize::from(self.0)).copied().unwrap_or(ANY_OTHER)
    }
}

fn names() -> MutexGuard<'static, Vec<&'static str>> {
    NAMES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Declares an enum with these variants and `Other`. `parse` is for what users type, and takes only known names;
/// `from_stored` takes any.
#[macro_export]
macro_rules! open_enum {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$variant_meta])* $variant,)+
            /// A later release stored it.
            Other($crate::ForeignName),
        }

        impl $name {
            pub const VARIANTS: &[&str] = &[$($text),+];

            pub fn from_stored(name: &str) -> Self {
                name.parse().unwrap_or_else(|_| Self::Other($crate::ForeignName::new(name)))
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                    Self::Other(name) => name.as_str(),
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text {
                    $($text => Ok(Self::$variant),)+
                    _ => Err(format!("{text:.80} is not one of {}", Self::VARIANTS.join(", "))),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.name())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <$crate::Text as serde::Deserialize>::deserialize(deserializer).map(|name| Self::from_stored(&name))
            }
        }
    };
}
