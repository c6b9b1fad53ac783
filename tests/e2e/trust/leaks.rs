//! Secrets that are put in the wrong place, or asked for by the wrong listener.

use std::{
    io::{Read, Write},
    net::TcpListener,
    thread,
};

use gpucensus_tests::{
    collector::Collector,
    http::Client,
    process::{Signal, run},
    programs::command,
    proxy::Proxy,
};

#[test]
fn a_misplaced_token_is_never_repeated() {
    let collector = Collector::start();
    let (whole, secret) = (collector.admin_token().expose(), collector.admin_token().secret);
    let check = |command: &mut std::process::Command| {
        let refused = run(command).expect_error("token");
        assert!(!refused.stderr.contains(secret.expose()), "{refused:?}");
    };
    for token in [&whole, secret.expose()] {
        for start in [&["gpus", "--token-file"][..], &["token", "revoke"], &["login"], &["serve", "--join-token-file"]]
        {
            check(collector.command().args(start).arg(token));
        }
        check(collector.command().arg("gpus").arg(format!("--token-file={token}")));
        check(collector.command().arg("gpus").env("GPUCENSUS_TOKEN_FILE", token));
        let agent = || {
            let mut agent = command("gpucensus-agent", collector.home());
            agent.args(["--once", "--state-dir", "state"]);
            agent
        };
        check(agent().args(["--join-file", token]));
        check(agent().env("GPUCENSUS_JOIN_FILE", token));
    }
}

#[test]
fn a_misspelt_key_in_a_database_url_is_not_logged_with_its_value() {
    let (home, port) = (tempfile::tempdir().unwrap(), gpucensus_tests::reserve_port());
    let url = format!("postgres://me@127.0.0.1:{port}/census?pasword=hunter2");
    let refused = run(command("gpucensus", home.path()).args(["serve", "--listen", "127.0.0.1:0", "--db", &url]));
    assert!(!refused.expect_error("check its spelling").stderr.contains("hunter2"));
}

#[test]
fn another_listener_on_the_collectors_port_is_sent_no_token() {
    let mut collector = Collector::start();
    let (token, address) = (collector.admin_token(), collector.address.clone());
    // The same port serves curl, and a token that names no CA.
    Client::new(&address).with_token(&token.expose()).get("/api/v1/gpus", &[]).expect(200);
    let plain = format!("gc1_{}@{address}/plain", token.secret.expose());
    run(collector.command().env("GPUCENSUS_TOKEN", plain).arg("gpus")).expect(0);

    collector.stop(Signal::TERM);
    let listener = TcpListener::bind(&address).unwrap();
    let heard = thread::spawn(move || {
        const EMPTY_HTTP2_SETTINGS: &[u8] = b"\0\0\0\x04\0\0\0\0\0";
        let (mut socket, mut bytes) = (listener.accept().unwrap().0, Vec::new());
        let _ = socket.write_all(EMPTY_HTTP2_SETTINGS).and_then(|()| socket.read_to_end(&mut bytes));
        bytes
    });
    collector.cli(&["gpus"]).expect_error("does not speak TLS");
    assert_eq!(heard.join().unwrap()[0], 0x16, "a TLS handshake, and no request");

    // Nor is a real collector with another CA.
    let other = Collector::start();
    collector.cli(&["gpus", "--collector", &other.address]).expect_error("not from the CA");
}

#[test]
fn a_connection_that_breaks_is_explained() {
    let collector = Collector::start();
    let proxy = Proxy::to(&collector.address);
    let mut import = collector.command();
    import.args(["import", "-", "--node", "a", "--collector", &proxy.address]).stdin(std::process::Stdio::piped());
    let mut import = import.stderr(std::process::Stdio::piped()).spawn().unwrap();
    let mut input = import.stdin.take().unwrap();
    // More than a pipe holds, so it has connected and is reading.
    input.write_all(format!("name\nNVIDIA L4{}", "\n".repeat(200_000)).as_bytes()).unwrap();
    proxy.set_open(false);
    drop(input);
    let said = String::from_utf8(import.wait_with_output().unwrap().stderr).unwrap();
    assert!(said.contains("the connection to the collector broke"), "{said}");
}
