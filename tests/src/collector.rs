//! A real collector process for the length of a test, and the CLI pointed at it.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
};

use gpucensus_proto::token::Token;
use serde_json::Value as Json;
use tempfile::TempDir;

use crate::{
    postgres,
    process::{Finished, Process, Signal, run},
    programs::{artifact, command, command_at},
    wait_for,
};

pub struct Collector {
    pub process: Process,
    /// `127.0.0.1:PORT`. A restart keeps it.
    pub address: String,
    /// Of `serve`. A restart uses what they are then.
    pub options: Vec<String>,
    /// The `gpucensus` that serves. A restart uses what it is then.
    pub program: PathBuf,
    home: TempDir,
}

impl Collector {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// With more options for `serve`. Unless they name a database, it has its own: SQLite, or PostgreSQL if
    /// [`postgres::URL_VARIABLE`] is set, so that the whole suite runs against both.
    pub fn start_with(options: &[&str]) -> Self {
        Self::start_program(artifact("gpucensus").into(), options)
    }

    pub fn start_program(program: PathBuf, options: &[&str]) -> Self {
        let mut options: Vec<String> = options.iter().map(ToString::to_string).collect();
        if !options.iter().any(|option| option == "--db") {
            options.extend(postgres::suite_database().into_iter().flat_map(|url| ["--db".into(), url]));
        }
        let home = tempfile::tempdir().unwrap();
        let address = format!("127.0.0.1:{}", crate::reserve_port());
        Self { process: serve(&program, home.path(), &address, &options), address, options, program, home }
    }

    /// The home folder of the collector and of its CLI, and their working folder.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.home().join(".local/share/gpucensus")
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.process.stop(signal)
    }

    /// After [`Self::stop`].
    pub fn start_again(&mut self) {
        self.process = serve(&self.program, self.home(), &self.address, &self.options);
    }

    pub fn restart(&mut self) {
        assert!(self.stop(Signal::TERM).success());
        self.start_again();
    }

    /// `gpucensus`, on the account that runs the collector, so with its admin token.
    pub fn command(&self) -> Command {
        command("gpucensus", self.home())
    }

    pub fn cli(&self, arguments: &[&str]) -> Finished {
        run(self.command().args(arguments))
    }

    /// The answer of a command that must succeed, with `-o json`.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Json {
        run(self.command().args(arguments).args(["-o", "json"])).expect(0).json()
    }

    /// `changes`, without the openings and closings of findings: the collector adds those a moment after their cause.
    #[track_caller]
    pub fn changes(&self, arguments: &[&str]) -> Json {
        self.json(&[&["changes", "--kind", &kinds_without_findings()], arguments].concat())
    }

    /// Repeats [`Self::json`] until its answer passes `test`.
    #[track_caller]
    pub fn wait_for_json(&self, arguments: &[&str], test: impl Fn(&Json) -> bool) -> Json {
        wait_for(&format!("the answer to {arguments:?}"), || Some(self.json(arguments)).filter(&test))
    }

    /// A new token of this role.
    pub fn token(&self, role: &str) -> String {
        self.cli(&["token", "create", "--role", role]).expect(0).stdout.trim().to_owned()
    }

    pub fn admin_token(&self) -> Token {
        fs::read_to_string(self.data_dir().join("admin.token")).unwrap().parse().unwrap()
    }
}

fn serve(program: &Path, home: &Path, address: &str, options: &[String]) -> Process {
    let mut process = Process::spawn(command_at(program, home).args(["serve", "--listen", address]).args(options));
    process.wait_for_line("listening");
    process
}

/// For `changes --kind`.
pub fn kinds_without_findings() -> String {
    let kinds = gpucensus_model::ChangeKind::VARIANTS.iter().filter(|kind| !kind.starts_with("finding_"));
    kinds.copied().collect::<Vec<_>>().join(",")
}
