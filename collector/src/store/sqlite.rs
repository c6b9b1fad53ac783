//! Connecting to a SQLite file, in the way that is safe where it lies.

use std::{path::Path, time::Duration};

use anyhow::ensure;
use sqlx::{
    ConnectOptions,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};

use super::Result;

/// By the `f_type` that statfs(2) gives: NFS, SMB, SMB2, CIFS, AFS, kAFS, Ceph, Lustre, GPFS, BeeGFS, PanFS, GFS2,
/// OCFS2, 9P, WekaFS, and FUSE, which most of the others use.
const NETWORK_FILE_SYSTEMS: [u32; 16] = [
    0x6969,
    0x517b,
    0xfe53_4d42,
    0xff53_4d42,
    0x5346_414f,
    0x6b41_4653,
    0x00c3_6400,
    0x0bd0_0bd0,
    0x4750_4653,
    0x1983_0326,
    0xaad7_aaea,
    0x0116_1970,
    0x7461_636f,
    0x0102_1997,
    0x1803_1977,
    0x6573_5546,
];
/// 32 MiB.
const JOURNAL_PAGES: u32 = 8192;
/// Without WAL, a commit waits for readers such as a backup.
const LONGEST_WAIT: Duration = Duration::from_secs(100);

pub fn options() -> SqliteConnectOptions {
    SqliteConnectOptions::new().disable_statement_logging().row_buffer_size(1024)
}

pub fn file_options(path: &Path) -> Result<SqliteConnectOptions> {
    Ok(options_on(rustix::fs::statfs(path)?.f_type as u32).filename(path))
}

/// WAL keeps its index in shared memory, which machines that share a folder do not share.
fn options_on(file_system: u32) -> SqliteConnectOptions {
    if NETWORK_FILE_SYSTEMS.contains(&file_system) {
        options()
            .journal_mode(SqliteJournalMode::Delete)
            .synchronous(SqliteSynchronous::Extra)
            .busy_timeout(LONGEST_WAIT)
    } else {
        // A rollout changes the same pages of the indexes in every commit. With a longer journal, they are copied into
        // the database once for many commits.
        options()
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("wal_autocheckpoint", JOURNAL_PAGES.to_string())
            .pragma("journal_size_limit", (JOURNAL_PAGES * 4096).to_string())
    }
}

/// For a file that is known to have held an inventory. SQLite would take it for a new one, and delete its journal.
pub fn check_not_emptied(path: &Path) -> Result<()> {
    ensure!(
        !path.metadata().is_ok_and(|file| file.len() == 0),
        "the database {} is empty, so it was cut short or overwritten: restore a backup, or delete the file to begin a \
         new inventory",
        path.display()
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use sqlx::Connection;

    use super::*;

    #[tokio::test]
    async fn a_database_that_moves_to_nfs_leaves_wal_mode_with_its_rows() {
        const EXT4: u32 = 0xef53;
        const NFS: u32 = 0x6969;
        let folder = tempfile::tempdir().unwrap();
        for (file_system, journal, rows) in [(EXT4, "wal", 1), (NFS, "delete", 2)] {
            let options = options_on(file_system).filename(folder.path().join("db")).create_if_missing(true);
            let mut db = options.connect().await.unwrap();
            sqlx::raw_sql("CREATE TABLE IF NOT EXISTS t (n); INSERT INTO t VALUES (1)").execute(&mut db).await.unwrap();
            let sql = "SELECT journal_mode, (SELECT count(*) FROM t) FROM pragma_journal_mode";
            let found: (String, i64) = sqlx::query_as(sql).fetch_one(&mut db).await.unwrap();
            assert_eq!(found, (journal.into(), rows));
            db.close().await.unwrap();
        }
    }
}
