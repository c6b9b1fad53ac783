//! Small collections that go through the ledger, so that every collector has them in memory. A register that this
//! release does not know stays in the database untouched.

use std::{collections::BTreeMap, sync::Arc};

use gpucensus_model::Text;
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub type Register<T> = Arc<BTreeMap<Text, T>>;

/// What a register holds. Its serde form is stored: add fields, but never rename one.
pub trait Registered: Clone + PartialEq + Serialize + DeserializeOwned {
    const REGISTER: &str;

    fn register(all: &mut Registers) -> &mut Register<Self>;
}

macro_rules! registers {
    ($($(#[$doc:meta])* $name:ident: $entry:ty,)+) => {
        /// Cheap to clone.
        #[derive(Clone, Default)]
        pub struct Registers {
            $($(#[$doc])* pub $name: Register<$entry>,)+
        }

        $(impl Registered for $entry {
            const REGISTER: &str = stringify!($name);

            fn register(all: &mut Registers) -> &mut Register<Self> {
                &mut all.$name
            }
        })+

        impl Registers {
            /// Takes in a stored row. One that cannot be read is left out, and must not stop the collector.
            pub fn absorb(&mut self, name: &str, json: Option<&str>) {
                let (register, key) = name.split_once('/').unwrap_or_default();
                let outcome = match register {
                    $(stringify!($name) => json.map(serde_json::from_str::<$entry>).transpose().map(|it| self.set(key, it)),)+
                    _ => Ok(()),
                };
                if let Err(error) = outcome {
                    tracing::error!(name, %error, "a row of the table registers cannot be read, and is left out");
                }
            }
        }
    };
}

registers! {
    /// By the name of their token.
    ended_sessions: EndedSessions,
}

impl Registers {
    pub fn set<T: Registered>(&mut self, key: &str, value: Option<T>) {
        let register = Arc::make_mut(T::register(self));
        match value {
            Some(value) => register.insert(key.into(), value),
            None => register.remove(key),
        };
    }
}

/// The web sessions of one token that were logged out. A session is known by the moment at which it began.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct EndedSessions {
    /// Oldest first.
    starts: Vec<Timestamp>,
    /// All that began up to then have ended too.
    up_to: Timestamp,
}

impl EndedSessions {
    /// Past this many, ending one also ends the token's oldest sessions, which have mostly expired.
    const MAX_LISTED: usize = 200;

    pub fn has(&self, start: Timestamp) -> bool {
        start <= self.up_to || self.starts.binary_search(&start).is_ok()
    }

    pub fn add(&mut self, start: Timestamp) {
        self.starts.insert(self.starts.partition_point(|&other| other < start), start);
        if self.starts.len() > Self::MAX_LISTED {
            self.up_to = self.up_to.max(self.starts.remove(0));
        }
    }
}
