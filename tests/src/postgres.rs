//! Real PostgreSQL: the suite's shared server, and private ones that a test may stop.

use std::{
    env, fs,
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
    process::Command,
};

use tempfile::TempDir;

use crate::{
    process::{Process, Signal, run},
    reserve_port, wait_until,
};

/// `postgres://USER@HOST:PORT`. If it is set, each test's collector gets a new database there, in place of SQLite.
pub const URL_VARIABLE: &str = "GPUCENSUS_TEST_POSTGRES";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

pub fn suite_database() -> Option<String> {
    env::var(URL_VARIABLE).ok().map(|server| create_database(&server))
}

fn create_database(server: &str) -> String {
    let name = format!("test_{:016x}", fastrand::u64(..));
    psql(&format!("{server}/postgres"), &format!("CREATE DATABASE {name}"));
    format!("{server}/{name}")
}

/// One line for each row, with `|` between the values.
pub fn psql(url: &str, sql: &str) -> String {
    run(Command::new(program("psql")).args([url, "-XAtc", sql])).expect(0).stdout
}

/// Debian keeps the server's programs off the path.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions.map(|version| version.path().join("bin").join(name)).filter(|it| it.exists()).max().unwrap_or(name.into())
}

/// A private server on loopback.
pub struct Postgres {
    process: Option<Process>,
    port: u16,
    folder: TempDir,
}

impl Postgres {
    pub fn start() -> Self {
        let mut server = Self { process: None, port: reserve_port(), folder: tempfile::tempdir().unwrap() };
        server.give(server.folder.path());
        run(server.command("initdb").args(["-U", "census", "-A", "trust", "-E", "UTF8", "--no-sync"])).expect(0);
        server.start_again();
        server
    }

    /// A standby with all that this server has now, and nothing that comes later. Start it with `start_again`.
    pub fn lagging_standby(&self) -> Self {
        let standby = Self { process: None, port: self.port, folder: tempfile::tempdir().unwrap() };
        standby.give(standby.folder.path());
        let source =
            ["-h", "127.0.0.1", "-p", &self.port.to_string(), "-U", "census", "-c", "fast", "--no-sync", "-R", "-D"];
        run(standby.command("pg_basebackup").args(source).arg(standby.data_dir())).expect(0);
        standby
    }

    /// PgBouncer with its defaults, in front of this server, and the URL of a new database through it.
    pub fn pooler(&self, mode: &str) -> (Process, String) {
        let (port, folder) = (reserve_port(), self.folder.path());
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
             unix_socket_dir =\nauth_type = trust\nauth_file = users\npool_mode = {mode}\n",
            self.port
        );
        fs::write(folder.join(mode), settings)
            .and_then(|()| fs::write(folder.join("users"), "\"census\" \"\"\n"))
            .unwrap();
        let mut pooler = Process::spawn(self.command("pgbouncer").arg(mode));
        pooler.wait_for_line("process up");
        (pooler, self.database().replace(&format!(":{}/", self.port), &format!(":{port}/")))
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// Makes a file the server's own.
    pub fn give(&self, path: &std::path::Path) {
        if rustix::process::geteuid().is_root() {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }

    /// The URL of a new, empty database.
    pub fn database(&self) -> String {
        create_database(&format!("postgres://census@127.0.0.1:{}", self.port))
    }

    /// Without a checkpoint, as in a crash.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.stop(Signal::QUIT);
        }
    }

    pub fn start_again(&mut self) {
        let port = self.port.to_string();
        self.process = Some(Process::spawn(self.command("postgres").args(["-h", "127.0.0.1", "-p", &port, "-k", ""])));
        let mut ready = self.command("pg_isready");
        ready.args(["-h", "127.0.0.1", "-p", &port, "-U", "census"]);
        wait_until("PostgreSQL", || run(&mut ready).code == Some(0));
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(program(name));
        command.env("PGDATA", self.data_dir()).current_dir(self.folder.path());
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}
