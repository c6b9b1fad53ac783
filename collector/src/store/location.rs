//! Where a database is, as `--db` gives it.

use std::{fmt, path::PathBuf, str::FromStr};

use sqlx::postgres::PgConnectOptions;

/// Neither `Display` nor `Debug` shows a password.
#[derive(Clone)]
pub enum Database {
    Sqlite(PathBuf),
    Postgres(Box<PgConnectOptions>),
    /// A SQLite database that ends with the process.
    Memory,
}

/// Never repeats the text, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error(
    "the database must be a file's path, or postgres://USER:PASSWORD@HOST:PORT/NAME with special characters in the \
     password percent-encoded"
)]
pub struct InvalidDatabase;

impl FromStr for Database {
    type Err = InvalidDatabase;

    fn from_str(text: &str) -> Result<Self, InvalidDatabase> {
        match text.trim().split_once("://") {
            Some(("postgres" | "postgresql", rest)) => {
                // An unescaped / ? or # in a password would put the rest of it where messages show it.
                if rest.rsplit_once('@').is_some_and(|(user, _)| user.contains(':') && user.contains(['/', '?', '#'])) {
                    return Err(InvalidDatabase);
                }
                without_unknown_keys(text.trim())
                    .parse()
                    .map(|options| Self::Postgres(Box::new(options)))
                    .map_err(|_| InvalidDatabase)
            }
            Some(("sqlite", path)) => Ok(Self::Sqlite(path.into())),
            Some(_) => Err(InvalidDatabase),
            None if text.is_empty() || text.starts_with("postgres:") || text.contains("password=") => {
                Err(InvalidDatabase)
            }
            None => Ok(Self::Sqlite(text.into())),
        }
    }
}

/// sqlx would log an unknown key with its value, and a misspelt `password` is one.
fn without_unknown_keys(url: &str) -> String {
    const KEYS: [&str; 18] = [
        "host",
        "hostaddr",
        "port",
        "dbname",
        "user",
        "password",
        "application_name",
        "options",
        "statement-cache-capacity",
        "sslmode",
        "ssl-mode",
        "sslrootcert",
        "ssl-root-cert",
        "ssl-ca",
        "sslcert",
        "ssl-cert",
        "sslkey",
        "ssl-key",
    ];
    let Some((place, query)) = url.split_once('?') else { return url.into() };
    let mut kept = Vec::new();
    for (pair, number) in query.split('&').zip(1..) {
        let key = form_urlencoded::parse(pair.as_bytes()).next().unwrap_or_default().0;
        if KEYS.contains(&&*key) || key.starts_with("options[") {
            kept.push(pair);
        } else if !pair.is_empty() {
            // Not even the key is shown: it may be the rest of a password that holds a `&`.
            tracing::warn!("option {number} of the database's URL is not known, and is ignored: check its spelling");
        }
    }
    format!("{place}?{}", kept.join("&"))
}

impl Database {
    /// For a database that is known to have held an inventory.
    pub fn check_not_emptied(&self) -> anyhow::Result<()> {
        if let Self::Sqlite(path) = self { super::sqlite::check_not_emptied(path) } else { Ok(()) }
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            Self::Postgres(it) => {
                write!(f, "postgres://{}:{}/{}", it.get_host(), it.get_port(), it.get_database().unwrap_or_default())
            }
            Self::Memory => f.write_str("memory"),
        }
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_shows_the_password() {
        let spellings = [
            "postgres://me:hunter2@db/census",
            "postgres://db/census?password=hunter2",
            "postgres://me:12/hunter2@db/census",
            "postgres://me:hunter2@db:port/census",
            "postgres:/me:hunter2@db/census",
            "mysql://me:hunter2@db/census",
            "host=db password=hunter2",
        ];
        for text in spellings {
            let shown = text.parse::<Database>().map_or_else(|error| error.to_string(), |db| format!("{db} {db:?}"));
            assert!(!shown.contains("hunter2"), "{shown}");
        }
    }
}
