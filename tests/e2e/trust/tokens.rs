use std::{fs, os::unix::fs::PermissionsExt};

use gpucensus_proto::token::{Secret, Token};
use gpucensus_tests::{
    collector::Collector,
    process::{Signal, run, run_with_input},
    programs::command,
    wait_until,
    wire::{WireAgent, block_on, report},
};
use jiff::{SignedDuration, Timestamp};

use crate::history::gpus;

fn create(collector: &Collector, options: &str) -> Token {
    let arguments: Vec<_> = ["token", "create"].into_iter().chain(options.split(' ')).collect();
    collector.cli(&arguments).expect(0).stdout.parse().unwrap()
}

#[test]
fn a_join_token_is_spent_fixes_labels_and_leaves_its_nodes_working_when_revoked() {
    let collector = Collector::start();
    let join = create(&collector, "--role join --name east --uses 1 --label cluster=east");
    let mut node = report("a", [1]);
    node.labels.insert("cluster".into(), "west".into());
    let mut agent = WireAgent::joined(&join, node);
    assert_eq!(gpus(&collector, "label.cluster"), ["east"]);

    // As after a lost reply: the same request succeeds, and spends nothing.
    block_on(agent.enrol(&join.secret)).unwrap();
    let refusal = block_on(WireAgent::new(&join, report("b", [2])).enrol(&join.secret)).unwrap_err();
    assert!(refusal.message().contains("east is spent"), "{refusal}");
    let listed = &collector.json(&["token", "list"])[1];
    assert_eq!((&listed["name"], &listed["status"], &listed["uses"]), (&"east".into(), &"spent".into(), &1.into()));

    collector.cli(&["token", "revoke", "east"]).expect(0);
    agent.tell(|it| it.gpus.clear());
    let changes = collector.changes(&[]);
    let revocation = changes.as_array().unwrap().iter().find(|it| it["kind"] == "token_revoked").unwrap();
    assert_eq!((&revocation["before"], &revocation["actor"]), (&"east (join)".into(), &"admin-1".into()));
}

#[test]
fn an_expired_token_loses_its_stream_and_is_refused() {
    let collector = Collector::start();
    let token = create(&collector, "--role read --expires 2s").expose();
    for arguments in [&["changes", "--follow"][..], &["gpus"]] {
        run(collector.command().env("GPUCENSUS_TOKEN", &token).args(arguments)).expect_error("read-1 is expired");
    }
}

#[test]
fn login_saves_only_a_token_that_works_and_no_secret_is_kept_or_logged() {
    let mut collector = Collector::start_with(&["--log-level", "debug", "--tls"]);
    let home = tempfile::tempdir().unwrap();
    let cli = || command("gpucensus", home.path());
    let (read, join) = (create(&collector, "--role read"), create(&collector, "--role join"));
    let node = WireAgent::joined(&join, report("a", [1]));

    let refused = run_with_input(cli().arg("login"), join.expose()).expect_error("needs the read role");
    let cut_off = run_with_input(cli().arg("login"), &read.expose()[..90]).expect_error("cut off");
    run_with_input(cli().arg("login"), read.expose() + "\r\n").expect(0);
    assert_eq!(run(cli().args(["gpus", "--count"])).expect(0).stdout, "1\n");

    collector.stop(Signal::TERM);
    let mut written = refused.stderr + &cut_off.stderr + &collector.process.log();
    for file in fs::read_dir(collector.data_dir()).unwrap().map(|entry| entry.unwrap().path()) {
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o077, 0, "{file:?}");
        written += &String::from_utf8_lossy(&fs::read(file).unwrap());
    }
    assert_eq!(fs::metadata(home.path().join(".config/gpucensus/token")).unwrap().permissions().mode() & 0o777, 0o600);
    assert!([read.secret, join.secret, node.secret].iter().all(|secret| !written.contains(secret.expose())));
}

#[test]
fn a_lost_admin_token_is_replaced_through_the_database() {
    let collector = Collector::start_with(&["--tls"]);
    collector.cli(&["token", "revoke", "admin-1"]).expect(0);
    collector.cli(&["token", "list"]).expect_error("revoked");

    let database = collector.options.iter().skip_while(|option| *option != "--db");
    let token = run(collector.command().args(["token", "recover"]).args(database)).expect(0).stdout;
    let tokens = run(collector.command().env("GPUCENSUS_TOKEN", token).args(["token", "list", "-o", "json"]));
    assert_eq!(tokens.expect(0).json()[1]["status"], "active");
}

#[test]
fn a_join_secret_made_beforehand_works_and_stays_revoked_across_restarts() {
    let (file, secret) = (tempfile::NamedTempFile::new().unwrap(), Secret::generate());
    fs::write(&file, secret.expose()).unwrap();
    let mut collector = Collector::start_with(&["--join-token-file", file.path().to_str().unwrap()]);
    let join = Token { secret, target: collector.admin_token().target };
    WireAgent::joined(&join, report("a", [1]));

    collector.cli(&["token", "revoke", "join-1"]).expect(0);
    collector.restart();
    assert!(block_on(WireAgent::new(&join, report("b", [2])).enrol(&join.secret)).is_err());
}

/// In process, since only there can a test move the collector's clock by an hour.
#[test]
fn ephemeral_nodes_retire_after_an_hour_offline_and_others_do_not() {
    use gpucensus_collector::{Config, Database, NewToken, Role};
    let config = Config { heartbeat: std::time::Duration::from_millis(300), ..Config::new(Database::Memory) };
    let clock = config.clock.clone();
    let collector = block_on(gpucensus_collector::Collector::start(config)).unwrap();
    for (name, ephemeral) in [("cloud", true), ("owned", false)] {
        let new = NewToken { ephemeral, ..NewToken::new(Role::Join) };
        let (_, join) = block_on(collector.service().create_token("test".into(), new, Secret::generate())).unwrap();
        WireAgent::joined(&join, report(name, []));
    }
    let statuses = || {
        let snapshot = block_on(collector.service().snapshot(None)).unwrap();
        snapshot.nodes().iter().map(|node| node.status.to_string()).collect::<Vec<_>>()
    };
    wait_until("both to be offline", || statuses() == ["offline", "offline"]);
    clock.set(Timestamp::now() + SignedDuration::from_mins(61));
    wait_until("the ephemeral one to retire", || statuses() == ["retired", "offline"]);
}
