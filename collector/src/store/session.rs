//! One connection to either database, and all that differs between the two.

use anyhow::Context;
use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, Postgres, Sqlite, pool::PoolConnection, raw_sql};

use super::{
    Result, Store,
    cell::{Cell, Row, Source},
    tables::{Table, Type},
};

/// Rows in one SQLite statement. Few sizes, since each is prepared and kept.
const SQLITE_ROWS_AT_ONCE: [usize; 3] = [128, 16, 1];

const VALUES_AT_ONCE: usize = 500;

#[derive(Clone)]
pub enum Pool {
    Sqlite(sqlx::Pool<Sqlite>),
    Postgres(sqlx::Pool<Postgres>),
}

pub enum Session {
    Sqlite(PoolConnection<Sqlite>),
    Postgres(PoolConnection<Postgres>),
}

impl Store {
    /// A connection for statements outside a transaction.
    pub async fn session(&self) -> Result<Session> {
        Ok(match &self.pool {
            Pool::Sqlite(pool) => Session::Sqlite(pool.acquire().await?),
            Pool::Postgres(pool) => Session::Postgres(pool.acquire().await?),
        })
    }

    /// A connection that never returns to the pool, so dropping it rolls back whatever it had begun.
    pub async fn own_session(&self) -> Result<Session> {
        let mut session = self.session().await?;
        match &mut session {
            Session::Sqlite(connection) => connection.close_on_drop(),
            Session::Postgres(connection) => connection.close_on_drop(),
        }
        Ok(session)
    }

    /// Waits for every connection to close, which folds SQLite's journal into its file.
    pub async fn close(&self) {
        match &self.pool {
            Pool::Sqlite(pool) => pool.close().await,
            Pool::Postgres(pool) => pool.close().await,
        }
    }
}

/// Expands `$body` for each database, with `$row` as the constructor of its [`Row`].
macro_rules! on_either {
    ($session:expr, |$connection:ident, $row:pat_param| $body:expr) => {
        match $session {
            Session::Sqlite(connection) => {
                let ($connection, $row) = (&mut **connection, Source::Sqlite);
                $body
            }
            Session::Postgres(connection) => {
                let ($connection, $row) = (&mut **connection, Source::Postgres);
                $body
            }
        }
    };
}

macro_rules! bound {
    ($sql:expr, $cells:expr) => {
        $cells.into_iter().fold(sqlx::query(AssertSqlSafe($sql)), |query, cell| match cell {
            Cell::Integer(value) => query.bind(value),
            Cell::Text(value) => query.bind(value),
        })
    };
}

impl Session {
    /// Begins a transaction in which every read sees one moment.
    pub async fn begin_reading(&mut self) -> Result<()> {
        match self {
            Self::Sqlite(_) => self.run("BEGIN").await,
            Self::Postgres(_) => self.run("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY").await,
        }
    }

    /// Begins a transaction, and waits until no other writer has one.
    pub async fn begin_writing(&mut self) -> Result<()> {
        // A collector that vanishes must not keep the lock, and an acknowledgement must mean a flush to disk.
        const POSTGRES: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
            SET LOCAL idle_in_transaction_session_timeout = '20s';
            SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';
            SELECT head FROM ledger FOR UPDATE";
        match self {
            Self::Sqlite(_) => self.run("BEGIN IMMEDIATE").await,
            Self::Postgres(_) => self.run(POSTGRES).await,
        }
    }

    pub async fn commit(&mut self) -> Result<()> {
        self.run("COMMIT").await
    }

    /// `script` is the store's own text.
    pub(super) async fn run(&mut self, script: &str) -> Result<()> {
        on_either!(self, |connection, _| raw_sql(AssertSqlSafe(script)).execute(connection).await.map(drop))?;
        Ok(())
    }

    /// `sql` is the store's own text; whatever users wrote goes in `parameters`.
    pub(super) async fn execute(&mut self, sql: &str, parameters: Vec<Cell>) -> Result<()> {
        on_either!(self, |connection, _| bound!(sql, parameters).execute(connection).await.map(drop))?;
        Ok(())
    }

    pub(super) async fn fetch<T>(
        &mut self,
        sql: &str,
        parameters: Vec<Cell>,
        mut read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        // PostgreSQL would settle on one plan for a kept statement, but ranges here match nothing or everything.
        let has_one_plan = parameters.is_empty() || matches!(self, Self::Sqlite(_));
        let has_a_list = sql.split(" IN (").skip(1).any(|rest| !rest.starts_with("SELECT"));
        let keep = has_one_plan && !has_a_list;
        let mut all = Vec::new();
        on_either!(self, |connection, source| {
            let mut rows = bound!(sql, parameters).persistent(keep).fetch(connection);
            while let Some(row) = rows.try_next().await? {
                all.push(read(&Row(source(row)))?);
            }
        });
        Ok(all)
    }

    /// Runs `sql` for a part of `values` at a time, with `{}` in it standing for their list.
    pub(super) async fn fetch_among<T>(
        &mut self,
        sql: &str,
        values: &[impl ToString + Sync],
        mut read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        for values in values.chunks(VALUES_AT_ONCE) {
            let marks: Vec<_> = (1..=values.len()).map(|number| format!("${number}")).collect();
            let cells = values.iter().map(|value| value.to_string().into()).collect();
            all.extend(self.fetch(&sql.replace("{}", &marks.join(",")), cells, &mut read).await?);
        }
        Ok(all)
    }

    /// The column `n` of the one row.
    pub(super) async fn integer(&mut self, sql: &str) -> Result<i64> {
        self.fetch(sql, Vec::new(), |row| row.get("n")).await?.pop().context("a table has lost its row")
    }

    /// Inserts rows, given one after the other, in the fastest way that each database has.
    pub(super) async fn insert(&mut self, table: &Table, cells: Vec<Cell>) -> Result<()> {
        let width = table.columns.len();
        match self {
            _ if cells.is_empty() => {}
            Self::Sqlite(connection) => {
                let mut cells = cells.into_iter();
                for rows in SQLITE_ROWS_AT_ONCE {
                    if cells.len() < rows * width {
                        continue;
                    }
                    let row = format!("({})", vec!["?"; width].join(","));
                    let sql = table.insert(&format!("VALUES {}", vec![row; rows].join(",")));
                    while cells.len() >= rows * width {
                        bound!(sql.as_str(), cells.by_ref().take(rows * width)).execute(&mut **connection).await?;
                    }
                }
            }
            Self::Postgres(connection) => {
                let mut columns = vec![(Vec::new(), Vec::new()); width];
                for (cell, column) in cells.into_iter().zip((0..width).cycle()) {
                    match cell {
                        Cell::Integer(value) => columns[column].0.push(value),
                        Cell::Text(value) => columns[column].1.push(value),
                    }
                }
                let arrays: Vec<_> = (1..=width).map(|number| format!("unnest(${number})")).collect();
                let mut query = sqlx::query(AssertSqlSafe(table.insert(&format!("SELECT {}", arrays.join(", ")))));
                for ((integers, texts), (_, kind)) in columns.into_iter().zip(table.columns) {
                    query = if *kind == Type::Integer { query.bind(integers) } else { query.bind(texts) };
                }
                query.execute(&mut **connection).await?;
            }
        }
        Ok(())
    }
}
