//! A wrong clock removes no history, and leaves no wrong dates. In process, since only there can a test move it.

use std::time::Duration;

use gpucensus_collector::{Clock, Collector, Config, Database, NewToken, Role};
use gpucensus_proto::token::{Secret, Token};
use gpucensus_tests::{
    postgres,
    process::run,
    programs::command,
    wait_until,
    wire::{WireAgent, block_on, report},
};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value as Json;
use tempfile::TempDir;

use super::lines;

const TEN_YEARS: SignedDuration = SignedDuration::from_hours(10 * 365 * 24);

struct Site {
    config: Config,
    secret: Secret,
    home: TempDir,
}

impl Site {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let database =
            postgres::suite_database().map_or(Database::Sqlite(home.path().join("db")), |url| url.parse().unwrap());
        let listen = ([127, 0, 0, 1], gpucensus_tests::reserve_port()).into();
        let config = Config { listen, retention: Some(Duration::from_hours(400 * 24)), ..Config::new(database) };
        Self { config, secret: Secret::generate(), home }
    }

    /// Runs a collector whose clock is wrong by `error`, for as long as `work` takes.
    fn run<T>(&self, error: SignedDuration, work: impl FnOnce(&Token) -> T) -> T {
        let clock = Clock::default();
        clock.set(Timestamp::now() + error);
        // Plain text, since a certificate would be dated by that clock too.
        let tls = gpucensus_collector::TlsConfig { plain_text: true, ..Default::default() };
        let collector = block_on(Collector::start(Config { clock, tls, ..self.config.clone() })).unwrap();
        let admin = collector.service().create_token("test".into(), NewToken::new(Role::Admin), self.secret.clone());
        let outcome = work(&block_on(admin).unwrap().1);
        block_on(collector.run_until(async {})).unwrap();
        outcome
    }

    fn ask(&self, token: &Token, arguments: &[&str]) -> Json {
        let mut cli = command("gpucensus", self.home.path());
        run(cli.env("GPUCENSUS_TOKEN", token.expose()).args(arguments).args(["-o", "json"])).expect(0).json()
    }
}

#[test]
fn a_clock_that_was_ahead_prunes_nothing_and_leaves_right_dates() {
    let site = Site::new();
    let mut agent = site.run(SignedDuration::ZERO, |token| WireAgent::joined(token, report("a", [1])));
    for (driver, cards) in [("575.57.08", [1]), ("580.65.06", [2])] {
        site.run(TEN_YEARS, |_| {
            agent.tell(|it| (it.system.driver, it.gpus) = (driver.parse().ok(), report("a", cards).gpus))
        });
    }
    site.run(SignedDuration::ZERO, |token| {
        let before = Timestamp::now().to_string();
        agent.tell(|it| it.system.driver = "595.91.07".parse().ok());
        let changes = site.ask(token, &["changes", "--since", "1h", "--until", &Timestamp::now().to_string()]);
        let expected = [
            "node_joined a",
            "field_changed a driver 570.124.06>575.57.08",
            "field_changed a driver 575.57.08>580.65.06",
            "gpu_replaced a #2 #1>#2",
            "field_changed a driver 580.65.06>595.91.07",
        ];
        assert_eq!(lines(&changes), expected);
        let then = &site.ask(token, &["gpus", "--at", &before])[0];
        assert_eq!((&then["driver"], &then["serial"]), (&"580.65.06".into(), &"S2".into()));
    });
}

#[test]
fn a_clock_that_is_behind_rewrites_nothing() {
    let site = Site::new();
    let all = ["changes", "--since", "2000-01-01", "--kind", &gpucensus_tests::collector::kinds_without_findings()];
    let (mut agent, before) =
        site.run(SignedDuration::ZERO, |token| (WireAgent::joined(token, report("a", [1])), site.ask(token, &all)));
    site.run(-TEN_YEARS, |_| agent.tell(|it| it.system.driver = "580.65.06".parse().ok()));
    let after = site.run(SignedDuration::ZERO, |token| site.ask(token, &all));
    assert_eq!(after.as_array().unwrap().split_last().unwrap().1, before.as_array().unwrap());
}

#[test]
fn retention_removes_the_specs_that_nothing_uses() {
    let options = ["--db", "census.db", "--retention", "1s", "--heartbeat", "300ms"];
    let collector = gpucensus_tests::collector::Collector::start_with(&options);
    let mut agent = WireAgent::joined(&collector.admin_token(), report("a", [1]));
    let specs = || crate::storage::sqlite(&collector.home().join("census.db"), "SELECT model FROM gpu_specs");
    // The last is one that was removed, and must be written again.
    for model in ["1", "2", "1"] {
        agent.tell(|it| std::sync::Arc::make_mut(&mut it.gpus[0].spec).model = Some(model.into()));
        wait_until("the others to go", || specs() == [model]);
    }
}
