//! Databases: starting, stopping, failing, and being copied.

mod collectors;
mod damage;
mod faults;
mod operations;
mod outages;
mod pooling;
mod serve;
mod upgrade;

use std::path::Path;

use gpucensus_tests::wire::block_on;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, sqlite::SqliteConnectOptions};

/// The first column of each row, which must be text.
pub fn sqlite(file: &Path, sql: &str) -> Vec<String> {
    block_on(async {
        let mut connection =
            SqliteConnectOptions::new().filename(file).create_if_missing(true).connect().await.unwrap();
        let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut connection).await.unwrap();
        connection.close().await.unwrap();
        rows.iter().map(|row| sqlx::Row::get(row, 0)).collect()
    })
}
