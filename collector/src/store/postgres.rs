//! Connecting to PostgreSQL, directly or through a pooler.

use anyhow::ensure;
use sqlx::{ConnectOptions, Connection, PgConnection, Row, postgres::PgConnectOptions};

use super::{Result, open::cause_alone};

pub fn options(given: &PgConnectOptions) -> PgConnectOptions {
    // PgBouncer refuses a client that sets extra_float_digits, and no column here is a float.
    given.clone().disable_statement_logging().application_name("gpucensus").extra_float_digits(None)
}

/// Connects without a pool, which would retry and then report only that it timed out.
///
/// A pooler in transaction mode lends one server session to many clients. Each client names its prepared statements
/// alike, so one could run another's statement in place of its own.
pub async fn check(options: &PgConnectOptions) -> Result<()> {
    let mark = format!("gpucensus {:016x}", fastrand::u64(..));
    let setting = async |connection: &mut PgConnection, sql: String| {
        let row = sqlx::raw_sql(sqlx::AssertSqlSafe(sql)).fetch_one(connection).await.map_err(cause_alone)?;
        anyhow::Ok(row.try_get_unchecked::<Option<String>, _>(0)?)
    };
    let mut first = options.connect().await.map_err(cause_alone)?;
    let mut second = options.connect().await.map_err(cause_alone)?;
    const READ: &str = "SELECT current_setting('gpucensus.session', true)";
    setting(&mut first, format!("SELECT set_config('gpucensus.session', '{mark}', false)")).await?;
    let is_shared = setting(&mut second, READ.into()).await? == Some(mark.clone());
    let is_kept = setting(&mut first, READ.into()).await? == Some(mark);
    ensure!(
        is_kept && !is_shared,
        "its pooler shares sessions between clients, which mixes up prepared statements: give this database \
         pool_mode=session"
    );
    first.close().await?;
    Ok(second.close().await?)
}
