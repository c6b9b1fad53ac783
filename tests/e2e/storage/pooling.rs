//! PostgreSQL as sites run it: behind PgBouncer, and with a standby.

use gpucensus_tests::{
    agent::{FakeNode, Scenario},
    collector::Collector,
    postgres::{Postgres, psql},
    wait_until,
    wire::{WireAgent, report},
};

use crate::history::{gpus, story};

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn pgbouncer_works_in_session_mode_and_is_refused_in_transaction_mode() {
    let server = Postgres::start();
    let (_pooler, url) = server.pooler("session");
    let mut collector = Collector::start_with(&["--db", &url]);
    let mut agent = WireAgent::joined(&collector.admin_token(), report("a", [1]));
    collector.restart();
    agent.tell(|it| it.system.driver = "580.65.06".parse().ok());
    assert_eq!(story(&collector, &["changes"]).len(), 2);

    let (_pooler, url) = server.pooler("transaction");
    collector.cli(&["serve", "--listen", "127.0.0.1:0", "--db", &url]).expect_error("pool_mode=session");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_failover_that_loses_commits_is_logged_and_agents_report_again() {
    let mut primary = Postgres::start();
    let url = primary.database();
    let mut collector = Collector::start_with(&["--db", &url, "--heartbeat", "500ms"]);
    let mut node = FakeNode::new("a", Scenario::h100s(1, 2));
    let mut agent = node.start(&collector.token("join"));
    agent.wait_for_line("acknowledged");

    primary.stop();
    primary.start_again();
    collector.process.wait_for_line("the database is back");
    let mut standby = primary.lagging_standby();
    node.change(|scenario| scenario.gpus[1].fall_off_the_bus());
    collector.wait_for_json(&["gpus"], |gpus| gpus[1]["state"] == "lost");
    assert!(!collector.process.log().contains("lost commits"));

    primary.stop();
    standby.start_again();
    psql(&url, "SELECT pg_promote()");
    collector.process.wait_for_line("the database has lost commits");
    wait_until("the report", || psql(&url, "SELECT count(*) FROM gpus WHERE state = 'lost'") == "1\n");
    wait_until("the answer", || gpus(&collector, "state") == ["ok", "lost"]);
}
