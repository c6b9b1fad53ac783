//! Whole-database jobs: a backup of SQLite, and moving an inventory to another database.

use std::{
    fs::{self, File},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use anyhow::{Context, bail, ensure};

use super::{
    Access, Database, Result, Session, Store,
    cell::{Cell, Row},
    tables::{self, Table, Type},
};

const ROWS_AT_ONCE: usize = 10_000;
/// A copy in the making. If the program is killed, the next copy into that folder replaces it.
const UNFINISHED: &str = "gpucensus-backup.unfinished";

/// Copies a SQLite inventory, with its tokens and its CA, to a new file. A collector may be running.
pub async fn backup(database: &Database, to: &Path) -> Result<()> {
    let Database::Sqlite(path) = database else {
        bail!("this backs up SQLite only: use pg_dump for PostgreSQL, which also holds the tokens and the CA");
    };
    check_exists(path)?;
    ensure!(!to.exists(), "{} exists already: choose a new name", to.display());
    let store = Store::open(database, Access::Visitor).await?;
    let mut session = store.session().await?;
    let has_inventory = session.integer("SELECT head AS n FROM ledger").await;
    has_inventory
        .with_context(|| format!("{} holds no inventory that can be read: restore a backup", path.display()))?;
    session.copy_sqlite_to(to).await?;
    drop(session);
    store.close().await;
    Ok(())
}

/// Copies everything into a database that holds no inventory, in one transaction. Returns the number of nodes.
pub async fn copy(from: &Database, to: &Database) -> Result<i64> {
    if let Database::Sqlite(path) = from {
        check_exists(path)?;
    }
    // As a collector, so that none can acknowledge a report that the copy lacks.
    let (from, to) = (Store::open(from, Access::Collector).await?, Store::open(to, Access::Collector).await?);
    let (mut source, mut target) = (from.own_session().await?, to.own_session().await?);
    source.begin_reading().await?;
    target.begin_writing().await?;
    ensure!(
        target.head().await?.position == 0,
        "the target has been used by a collector: copy into a new, empty database"
    );
    for table in tables::ALL {
        copy_table(table, &mut source, &mut target).await.with_context(|| format!("cannot copy {}", table.name))?;
    }
    target.write_head(source.head().await?).await?;
    target.commit().await?;
    target.integer("SELECT count(*) AS n FROM registrations").await
}

fn check_exists(path: &Path) -> Result<()> {
    ensure!(path.exists(), "there is no database at {}: name it with --db or --data-dir", path.display());
    super::sqlite::check_not_emptied(path)
}

/// In ranges of the first column, so that memory stays small.
async fn copy_table(table: &Table, source: &mut Session, target: &mut Session) -> Result<()> {
    let cells = |row: &Row| {
        let cell = |&(column, kind): &(&'static str, Type)| match kind {
            Type::Integer => row.optional(column).map(Cell::Integer),
            Type::Text => row.optional(column).map(Cell::Text),
        };
        table.columns.iter().map(cell).collect::<Result<Vec<_>>>()
    };
    let (key, kind) = table.columns[0];
    let mut after = (kind == Type::Integer).then_some(i64::MIN);
    loop {
        let mut range = String::new();
        if let Some(start) = after {
            let name = table.name;
            let sql = format!("SELECT {key} FROM {name} WHERE {key} > $1 ORDER BY {key} LIMIT 1 OFFSET {ROWS_AT_ONCE}");
            after = source.fetch(&sql, vec![start.into()], |row| row.get(key)).await?.pop();
            range = format!("WHERE {key} > {start} AND {key} <= {}", after.unwrap_or(i64::MAX));
        }
        let rows = source.fetch(&table.select(&range), Vec::new(), cells).await?;
        target.insert(table, rows.into_iter().flatten().collect()).await?;
        if after.is_none() {
            return Ok(());
        }
    }
}

impl Session {
    /// A consistent copy with mode 0600, which appears whole or not at all.
    pub(super) async fn copy_sqlite_to(&mut self, path: &Path) -> Result<()> {
        let copy = async {
            let path = std::path::absolute(path)?;
            let folder = path.parent().context("it is not a file's path")?;
            let turn = File::open(folder)?;
            // Some network file systems cannot lock a folder. Two copies at once then fail, and neither is kept.
            ensure!(
                !matches!(turn.try_lock(), Err(fs::TryLockError::WouldBlock)),
                "another backup is writing in that folder: wait for it"
            );
            for leftover in [UNFINISHED.to_owned(), format!("{UNFINISHED}-journal")] {
                let _ = fs::remove_file(folder.join(leftover));
            }
            let create = |path: &Path| File::options().write(true).create_new(true).mode(0o600).open(path);
            let file = tempfile::Builder::new().prefix(UNFINISHED).rand_bytes(0).make_in(folder, create)?;
            let name = file.path().to_str().context("its path is not UTF-8")?;
            self.execute("VACUUM INTO $1", vec![name.into()]).await?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            anyhow::Ok(turn.sync_all()?)
        };
        copy.await.with_context(|| format!("cannot write {}", path.display()))
    }
}
