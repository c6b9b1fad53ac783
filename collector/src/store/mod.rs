//! The database, SQLite or PostgreSQL. All SQL lives here, and each query is written once: `session` holds the little
//! that differs between the two.

mod adopt;
mod archive;
mod cell;
mod erase;
mod history;
mod location;
mod maintenance;
mod open;
mod postgres;
mod read;
mod session;
mod settings;
mod sqlite;
mod tables;
mod write;

pub use archive::Subjects;
pub use cell::Unreadable;
pub use erase::Erasure;
pub use history::{CardPlace, HistoryPage};
pub use location::Database;
pub use maintenance::{backup, copy};
pub use open::Access;
pub use read::{Delta, Head};
pub use session::Session;
pub use write::{SharedValues, Writes};

/// A failure of the database, or an [`Unreadable`] row.
pub type StoreError = anyhow::Error;
pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone)]
pub struct Store {
    pool: session::Pool,
    /// Held while this is the one collector of a SQLite file.
    _lock: Option<std::sync::Arc<std::fs::File>>,
}
