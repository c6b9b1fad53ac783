//! Small collections that go through the ledger, so that every collector has them in memory. A register that this
//! release does not know stays in the database untouched.

mod assets;
mod lives;
mod outbox;
mod sessions;
mod silence;

use std::{collections::BTreeMap, sync::Arc};

use gpucensus_model::Text;
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use self::{
    assets::Asset,
    lives::{Life, Lives, Phase},
    outbox::{Lease, Message},
    sessions::EndedSessions,
    silence::Silence,
};

/// The key in a register that has one entry at most.
pub const ONLY: &str = "only";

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
    policy: StoredPolicy,
    /// By [`numbered`] id.
    silences: Silence,
    /// By node.
    lives: Lives,
    /// By [`Asset::key`].
    assets: Asset,
    /// By [`numbered`] position in the ledger, and so oldest first.
    outbox: Message,
    delivery: Lease,
    /// By the name of the register whose ids they give.
    counters: Counter,
}

/// A key that sorts as its number does.
pub fn numbered(number: u64) -> Text {
    format!("{number:020}").into()
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredPolicy {
    pub text: Arc<str>,
    /// The name of the token that set it.
    pub author: Text,
    pub time: Timestamp,
}

/// The last number that was given out.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Counter(pub u64);

impl Registers {
    pub fn set<T: Registered>(&mut self, key: &str, value: Option<T>) {
        let register = Arc::make_mut(T::register(self));
        match value {
            Some(value) => register.insert(key.into(), value),
            None => register.remove(key),
        };
    }
}
