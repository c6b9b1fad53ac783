//! The database, SQLite or PostgreSQL. All SQL lives here, and each query is written once: `session` holds the little
//! that differs between the two.

mod adopt;
mod cell;
mod history;
mod location;
mod maintenance;
mod open;
mod read;
mod session;
mod settings;
mod tables;
mod write;

pub use history::{CardPlace, HistoryPage};
pub use location::Database;
pub use maintenance::{backup, copy};
pub use open::Access;
pub use read::Delta;
pub use session::Session;
pub use write::{SharedValues, Writes};

/// A failure of the database, or a row that cannot be read.
pub type StoreError = anyhow::Error;
pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone)]
pub struct Store {
    pool: session::Pool,
    /// Held while this is the one collector of a SQLite file.
    _lock: Option<std::sync::Arc<std::fs::File>>,
}
