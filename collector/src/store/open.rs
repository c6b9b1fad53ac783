//! Opening a database, and bringing its schema up to date.

use std::{
    fs::{File, TryLockError},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::{Context, bail};
use gpucensus_proto::{private_file, token::Secret};
use sqlx::{
    SqlStr,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
    pool::PoolOptions,
};

use super::{Database, Result, Store, postgres, session::Pool, sqlite};

/// As `sqlx::migrate!` makes them. That macro would have the build compile both database drivers a second time.
macro_rules! migrations {
    ($database:literal) => {
        migrations!($database: 1 "0001_inventory", 2 "0002_verdicts")
    };
    ($database:literal: $($version:literal $file:literal),+) => {
        LazyLock::new(|| Migrator::with_migrations(vec![$({
            let sql = SqlStr::from_static(include_str!(concat!("../../migrations/", $database, "/", $file, ".sql")));
            Migration::new($version, $file["0000_".len()..].into(), MigrationType::Simple, sql, false)
        }),+]))
    };
}

static SQLITE_MIGRATIONS: LazyLock<Migrator> = migrations!("sqlite");
static POSTGRES_MIGRATIONS: LazyLock<Migrator> = migrations!("postgres");

/// One for the ledger's writer, and the rest for history.
const CONNECTIONS: u32 = 5;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Creates and migrates the database, and keeps other collectors off a SQLite file.
    Collector,
    /// Uses an existing database as it is, whether or not a collector runs.
    Visitor,
}

impl Store {
    pub async fn open(database: &Database, access: Access) -> Result<Self> {
        let store = Self::connect(database, access).await;
        let store = store.with_context(|| format!("cannot open the database {database}"))?;
        if access == Access::Collector {
            let prepare = async {
                store.migrate(database).await?;
                store.own_session().await?.adopt_older_rows().await
            };
            prepare.await.with_context(|| format!("cannot use the database {database}"))?;
        }
        Ok(store)
    }

    async fn connect(database: &Database, access: Access) -> Result<Self> {
        let (pool, lock) = match database {
            Database::Sqlite(path) => {
                let lock = if access == Access::Collector { Some(Arc::new(create_and_lock(path)?)) } else { None };
                if access == Access::Visitor {
                    sqlite::check_not_emptied(path)?;
                }
                (Pool::Sqlite(pool_options().connect_with(sqlite::file_options(path)?).await?), lock)
            }
            Database::Memory => {
                // memdb shares a database between connections by name, for as long as one is open.
                let named = sqlite::options().vfs("memdb").filename(format!("/{}", Secret::generate().expose()));
                (Pool::Sqlite(pool_options().connect_with(named.create_if_missing(true)).await?), None)
            }
            Database::Postgres(options) => {
                let options = postgres::options(options);
                tokio::time::timeout(CONNECT_TIMEOUT, postgres::check(&options))
                    .await
                    .context("it does not answer")??;
                (Pool::Postgres(pool_options().connect_lazy_with(options)), None)
            }
        };
        Ok(Self { pool, _lock: lock })
    }

    async fn migrate(&self, database: &Database) -> Result<()> {
        if let Database::Sqlite(path) = database {
            self.copy_before_migrating(path, &SQLITE_MIGRATIONS).await?;
        }
        // PostgreSQL's migrator takes a lock, so collectors may start together.
        let outcome = match &self.pool {
            Pool::Sqlite(pool) => SQLITE_MIGRATIONS.run(pool).await,
            Pool::Postgres(pool) => POSTGRES_MIGRATIONS.run(pool).await,
        };
        match outcome {
            Err(MigrateError::VersionMissing(version)) => bail!(
                "a newer release of gpucensus has changed it (schema {version}): run that release, or restore a backup"
            ),
            outcome => outcome.map_err(cause_alone),
        }
    }

    async fn copy_before_migrating(&self, path: &Path, migrations: &Migrator) -> Result<()> {
        let mut session = self.session().await?;
        let made = "SELECT count(*) AS n FROM sqlite_master WHERE name = '_sqlx_migrations'";
        if session.integer(made).await? == 0 {
            return Ok(());
        }
        let version = session.integer("SELECT coalesce(max(version), 0) AS n FROM _sqlx_migrations").await?;
        if version > 0 && migrations.iter().any(|migration| migration.version > version) {
            let copy = with_suffix(path, &format!(".schema-{version}"));
            session.copy_sqlite_to(&copy).await?;
            tracing::info!(copy = %copy.display(), "copied the database before migrating it");
        }
        Ok(())
    }
}

/// sqlx's errors print their source and also return it, so a chain would say it twice.
pub(super) fn cause_alone(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow::anyhow!("{error}")
}

fn pool_options<Db: sqlx::Database>() -> PoolOptions<Db> {
    // A connection to a file cannot break while it is idle.
    let is_remote = Db::NAME != <sqlx::Sqlite as sqlx::Database>::NAME;
    PoolOptions::new().max_connections(CONNECTIONS).acquire_timeout(CONNECT_TIMEOUT).test_before_acquire(is_remote)
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// The lock is on a file of its own: closing any handle of the database's would drop SQLite's locks on it.
fn create_and_lock(path: &Path) -> Result<File> {
    let private = |path: &Path| File::options().append(true).create(true).mode(0o600).open(path);
    if !path.exists() {
        path.parent().map_or(Ok(()), private_file::create_folder)?;
        // It will hold the CA's key. SQLite gives its journal the same mode.
        private(path)?;
    }
    let lock = private(&with_suffix(&path.canonicalize()?, ".lock"))?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            bail!("another collector is using it: stop that one, or use PostgreSQL to run several")
        }
        locked => Ok(locked.map(|()| lock)?),
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn every_file_is_a_migration() {
        for (folder, migrator) in
            [("migrations/sqlite", &SQLITE_MIGRATIONS), ("migrations/postgres", &POSTGRES_MIGRATIONS)]
        {
            assert_eq!(std::fs::read_dir(folder).unwrap().count(), migrator.iter().count(), "{folder}");
        }
    }

    #[tokio::test]
    async fn sqlite_is_copied_before_a_migration_and_only_then() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("census.db");
        let store = Store::open(&Database::Sqlite(path.clone()), Access::Collector).await.unwrap();
        store.setting("kept", "yes").await.unwrap();
        let copy = with_suffix(&path, &format!(".schema-{}", SQLITE_MIGRATIONS.iter().last().unwrap().version));

        store.copy_before_migrating(&path, &SQLITE_MIGRATIONS).await.unwrap();
        assert!(!copy.exists());

        let next = Migration::new(9999, "next".into(), MigrationType::Simple, SqlStr::from_static("SELECT 1"), false);
        store.copy_before_migrating(&path, &Migrator::with_migrations(vec![next])).await.unwrap();
        let copied = Store::open(&Database::Sqlite(copy), Access::Visitor).await.unwrap();
        assert_eq!(copied.setting("kept", "no").await.unwrap(), "yes");
    }
}
