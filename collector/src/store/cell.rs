//! Values on their way into and out of either database. Every column is a 64-bit integer or text.

use std::{fmt::Display, str::FromStr};

use gpucensus_model::Text;
use jiff::Timestamp;
use sqlx::{Row as _, postgres::PgRow, sqlite::SqliteRow};

use super::Result;

pub enum Cell {
    Integer(Option<i64>),
    Text(Option<String>),
}

impl Cell {
    pub fn shown(value: Option<impl Display>) -> Self {
        Self::Text(value.map(|value| value.to_string()))
    }

    pub fn json(value: Option<&impl serde::Serialize>) -> Self {
        Self::Text(value.map(|value| serde_json::to_string(value).expect("stored types have text keys")))
    }
}

pub enum Source {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

/// A stored value that cannot be read. The database itself works, so trying again cannot help.
#[derive(Debug, thiserror::Error)]
#[error("the stored {column}{row} cannot be read ({cause})")]
pub struct Unreadable {
    column: &'static str,
    /// " of the row with at = 12".
    row: String,
    cause: String,
}

/// A fetched row, read by its columns' names.
pub struct Row(pub Source);

macro_rules! decode {
    ($row:expr, $column:expr) => {
        match &$row.0 {
            Source::Sqlite(row) => row.try_get_unchecked($column),
            Source::Postgres(row) => row.try_get_unchecked($column),
        }
    };
}

impl Row {
    fn integer(&self, column: &'static str) -> Result<Option<i64>> {
        decode!(self, column).map_err(|error| self.unreadable(column, error))
    }

    pub fn text(&self, column: &'static str) -> Result<Option<&str>> {
        decode!(self, column).map_err(|error| self.unreadable(column, error))
    }

    fn unreadable(&self, column: &'static str, cause: impl Display) -> anyhow::Error {
        let key = |name: &str| {
            let value: sqlx::Result<i64> = decode!(self, name);
            Some(format!(" of the row with {name} = {}", value.ok()?))
        };
        let row = ["at", "id", "node_id"].into_iter().find_map(key).unwrap_or_default();
        Unreadable { column, row, cause: cause.to_string() }.into()
    }

    fn present<T>(&self, column: &'static str, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| self.unreadable(column, "it is NULL"))
    }

    pub fn get<T: Column>(&self, column: &'static str) -> Result<T> {
        self.present(column, self.optional(column)?)
    }

    pub fn optional<T: Column>(&self, column: &'static str) -> Result<Option<T>> {
        T::read(self, column)
    }

    /// A text that is never NULL.
    pub fn word(&self, column: &'static str) -> Result<&str> {
        self.present(column, self.text(column)?)
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, column: &'static str) -> Result<Option<T>> {
        self.text(column)?.map(|text| text.parse().map_err(|error| self.unreadable(column, error))).transpose()
    }

    pub fn required<T: FromStr<Err: Display>>(&self, column: &'static str) -> Result<T> {
        self.present(column, self.parsed(column)?)
    }

    /// NULL is the default value.
    pub fn json<T: serde::de::DeserializeOwned + Default>(&self, column: &'static str) -> Result<T> {
        let Some(json) = self.text(column)? else { return Ok(T::default()) };
        serde_json::from_str(json).map_err(|error| self.unreadable(column, error))
    }
}

/// A row that another refers to, and that is not there.
pub fn absent(column: &'static str, id: i64) -> anyhow::Error {
    Unreadable { column, row: format!(" {id}"), cause: "no row has it".into() }.into()
}

pub trait Column: Sized {
    fn read(row: &Row, column: &'static str) -> Result<Option<Self>>;
}

/// Each type's way into a [`Cell`] and out of a [`Row`].
macro_rules! columns {
    ($($name:ty: $variant:ident, $reader:ident, $into:expr, $from:expr;)+) => {$(
        impl From<Option<$name>> for Cell {
            fn from(value: Option<$name>) -> Self {
                Self::$variant(value.map($into))
            }
        }

        impl From<$name> for Cell {
            fn from(value: $name) -> Self {
                Some(value).into()
            }
        }

        impl Column for $name {
            fn read(row: &Row, column: &'static str) -> Result<Option<Self>> {
                row.$reader(column)?.map($from).transpose().map_err(|error| row.unreadable(column, error))
            }
        }
    )+};
}

columns! {
    i64: Integer, integer, i64::from, anyhow::Ok;
    // By its bits: digests and bit sets use all 64.
    u64: Integer, integer, u64::cast_signed, |bits| anyhow::Ok(bits.cast_unsigned());
    u32: Integer, integer, i64::from, u32::try_from;
    u16: Integer, integer, i64::from, u16::try_from;
    u8: Integer, integer, i64::from, u8::try_from;
    bool: Integer, integer, i64::from, |flag| anyhow::Ok(flag != 0);
    Timestamp: Integer, integer, Timestamp::as_microsecond, Timestamp::from_microsecond;
    String: Text, text, String::from, str::parse;
    Text: Text, text, String::from, str::parse;
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}
