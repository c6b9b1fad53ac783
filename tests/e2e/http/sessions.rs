//! What a browser's cookie is good for, and for how long.

use std::process::Command;

use gpucensus_collector::{Clock, Config, Database, NewToken, Role};
use gpucensus_proto::token::Secret;
use gpucensus_tests::{
    collector::Collector,
    http::{Client, Reply},
    postgres::Postgres,
    process::{Process, run},
    programs::artifact,
};
use jiff::SignedDuration;

fn log_in(address: &str, token: &str) -> Reply {
    Client::new(address).post_form("/login", &[("token", token)])
}

fn cookie(login: &Reply) -> &str {
    login.header("set-cookie").unwrap().split(';').next().unwrap()
}

fn status_with(address: &str, cookie: &str) -> u16 {
    Client::new(address).with_header("cookie", &format!("other=1; {cookie}")).get("/api/v1/gpus", &[]).status
}

#[test]
fn a_browser_is_sent_to_log_in_and_back_but_never_to_another_site() {
    let collector = Collector::start();
    let (browser, token) =
        (Client::new(&collector.address).with_header("accept", "text/html"), collector.token("read"));
    let turned = browser.get("/gpus?filter=ecc", &[]).expect(303);
    assert_eq!(turned.header("location"), Some("/login?next=%2Fgpus%3Ffilter%3Decc"));
    browser.get("/nowhere", &[]).expect(404).saying("<h1>Not Found");
    for (next, expected) in
        [("/gpus?filter=ecc", "/gpus?filter=ecc"), ("//example.org/", "/"), ("/\\example.org", "/"), ("?a\r\nb", "/")]
    {
        let login = browser.post_form("/login", &[("token", &token), ("next", next)]).expect(303);
        assert_eq!(login.header("location"), Some(expected));
        assert!(login.header("set-cookie").unwrap().ends_with("; HttpOnly; SameSite=Lax"));
    }
    let proxied = browser.with_header("x-forwarded-proto", "https").post_form("/login", &[("token", &token)]);
    assert!(proxied.header("set-cookie").unwrap().contains("; Secure"));
}

#[test]
fn a_session_outlives_a_restart_only_reads_and_ends_with_its_token() {
    let mut collector = Collector::start();
    let token = collector.cli(&["token", "create", "--role", "admin", "--name", "ada"]).expect(0).stdout;
    let login = log_in(&collector.address, &token).expect(303);
    let cookie = cookie(&login);
    assert!(!cookie.contains(token.parse::<Secret>().unwrap().expose()));
    collector.restart();
    assert_eq!(status_with(&collector.address, cookie), 200);
    assert_eq!(status_with(&collector.address, &cookie[..cookie.len() - 2]), 401);

    let browser = Client::new(&collector.address).with_header("cookie", cookie);
    let grpc = browser.with_header("content-type", "application/grpc");
    for rpc in ["/gpucensus.v1.InventoryService/CountGpus", "/gpucensus.v1.AdminService/CreateToken"] {
        assert_eq!(grpc.post_form(rpc, &[]).header("grpc-status"), Some("16"));
    }
    collector.cli(&["token", "revoke", "ada"]).expect(0);
    assert_eq!(status_with(&collector.address, cookie), 401);
}

#[test]
fn wrong_logins_get_no_cookie_and_are_limited() {
    let collector = Collector::start();
    assert_eq!(log_in(&collector.address, &collector.token("join")).expect(403).header("set-cookie"), None);
    log_in(&collector.address, "wrong").expect(401).saying("does not know the token");
    assert!((0..60).any(|_| log_in(&collector.address, "wrong").status == 429));
    log_in(&collector.address, &collector.token("read")).expect(303);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_link_logs_in_once_and_sessions_expire() {
    let (clock, folder) = (Clock::default(), tempfile::tempdir().unwrap());
    let config = Config { clock: clock.clone(), ..Config::new(Database::Sqlite(folder.path().join("db"))) };
    let collector = gpucensus_collector::Collector::start(config).await.unwrap();
    let (address, mut cookies) = (collector.address().to_string(), Vec::new());
    for lifetime in [Some(std::time::Duration::from_hours(1)), None] {
        let new = NewToken { lifetime, ..NewToken::new(Role::Read) };
        let (_, token) = collector.service().create_token("test".into(), new, Secret::generate()).await.unwrap();
        let link = collector.login_link(token.secret);
        let follow = || Client::new(&address).get(link.strip_prefix(&collector.url()).unwrap(), &[]);
        cookies.push(cookie(&follow().expect(303)).to_owned());
        follow().expect(401).saying("has been used");
    }
    for (hours, expected) in [(0, [200, 200]), (2, [401, 200]), (11, [401, 401])] {
        clock.set(clock.now() + SignedDuration::from_hours(hours));
        assert_eq!([0, 1].map(|it| status_with(&address, &cookies[it])), expected);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_session_works_on_every_collector_of_its_inventory_and_no_other() {
    let server = Postgres::start();
    let url = server.database();
    let [a, b] = [(); 2].map(|()| Collector::start_with(&["--db", &url]));
    let login = log_in(&a.address, &a.admin_token().expose());
    let session = cookie(&login).split_once('=').unwrap().1;
    let status = |it: &Collector| {
        status_with(&it.address, &format!("gpucensus_{}={session}", it.address.rsplit(':').next().unwrap()))
    };
    assert_eq!([&a, &b, &Collector::start()].map(status), [200, 200, 401]);
}

#[test]
#[ignore = "needs script, from util-linux"]
fn only_a_terminal_gets_the_link() {
    let mut logged = Collector::start();
    logged.process.wait_for_line("log in with a token");
    assert!(!logged.process.log().contains("code="));
    for words in ["serve --listen 127.0.0.1:0", "demo --nodes 3"] {
        let (home, mut script) = (tempfile::tempdir().unwrap(), Command::new("script"));
        script.args([
            "-qefc",
            &format!("echo pid $$; exec '{}' {words}", artifact("gpucensus").display()),
            "/dev/null",
        ]);
        script.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", home.path()).env("TMPDIR", home.path());
        let mut process = Process::spawn(script.stdin(std::process::Stdio::piped()));
        let line = process.wait_for_line("/login?code=");
        let link = line.split_whitespace().next().unwrap().trim_start_matches("http://");
        let (address, path) = link.split_at(link.find('/').unwrap());
        assert_eq!(status_with(address, cookie(&Client::new(address).get(path, &[]).expect(303))), 200);
        let stop = process.wait_for_line("pid ").replace("pid", "kill");
        run(Command::new("sh").args(["-c", &stop])).expect(0);
        assert!(process.wait().success());
    }
}

#[test]
fn logging_out_ends_that_session_and_its_copies_for_good() {
    let mut collector = Collector::start();
    let (address, token) = (collector.address.clone(), collector.token("read"));
    let (ended, other) = (log_in(&address, &token), log_in(&address, &token));
    Client::new(&address).with_header("cookie", cookie(&ended)).post_form("/logout", &[]).expect(303);
    for _ in 0..2 {
        assert_eq!([&ended, &other].map(|login| status_with(&address, cookie(login))), [401, 200]);
        collector.restart();
    }
}
