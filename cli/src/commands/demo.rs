//! `gpucensus demo`: a collector with a simulated cluster. It reads none of the options and variables that name a real
//! inventory or its token, and listens only on loopback.

use std::{
    env,
    fs::Permissions,
    net::Ipv4Addr,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use gpucensus_collector::{Clock, Collector, Config, Database, NewToken, Role};
use gpucensus_model::counted;
use gpucensus_proto::{private_file, token::Secret};
use jiff::Timestamp;
use tokio::signal::unix::{SignalKind, signal};

use super::{Outcome, serve::web_link};
use crate::{
    folders, output,
    simulated::{self, Fleet, story},
};

const SEED: u64 = 1;
/// In history, as the maker of the demo's tokens.
const ACTOR: &str = "(demo)";
const TO_TRY: [&str; 5] = [
    "summary --by model,driver",
    "gpus 'cc >= 9.0 and memory >= 90GB' --limit 20",
    "audit",
    "changes --since 20d",
    "can-run --arch '8.0 9.0+PTX' --cuda 12.8",
];

#[derive(clap::Args)]
pub struct Args {
    /// How many nodes to simulate
    #[arg(long, env = "GPUCENSUS_DEMO_NODES", value_name = "N", default_value_t = 200)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=simulated::MAX_NODES as i64))]
    nodes: u32,
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, env = "GPUCENSUS_DEMO_PORT", default_value_t = 0, hide_default_value = true)]
    port: u16,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let (termination, mut hangup) = (gpucensus_agent::signals::termination()?, signal(SignalKind::hangup())?);
    let folder =
        tempfile::Builder::new().prefix("gpucensus-demo-").permissions(Permissions::from_mode(0o700)).tempdir();
    let folder = folder.context("cannot make a throwaway folder: set TMPDIR to one that you can write in")?;
    let (nodes, clock) = (args.nodes as usize, Clock::default());
    clock.set(Timestamp::now() - story::LENGTH);
    let collector = Collector::start(Config {
        listen: (Ipv4Addr::LOCALHOST, args.port).into(),
        // Short where the fleet is small, so that its silent node is soon offline.
        heartbeat: Duration::from_secs(u64::from(args.nodes / 500).clamp(1, 30)),
        clock: clock.clone(),
        simulated: true,
        ..Config::new(Database::Sqlite(folder.path().join("simulated.db")))
    })
    .await?;

    let token = async |role| {
        let (_, token) =
            collector.service().create_token(ACTOR.into(), NewToken::new(role), Secret::generate()).await?;
        anyhow::Ok(token)
    };
    let (join, token_file) = (token(Role::Join).await?, folder.path().join(folders::ADMIN_TOKEN_FILE));
    let admin = token(Role::Admin).await?;
    private_file::write(&token_file, admin.expose() + "\n")?;
    let welcome = welcome(&web_link(&collector, &admin.secret), nodes, &token_file)?;

    let simulate = async {
        output::say(format_args!("Simulating six weeks of {}...", counted(nodes, "node")));
        let _agents = simulated::play(story::events(&Fleet::mixed(SEED), nodes), &join, &clock).await?;
        output::say(welcome);
        std::future::pending().await
    };
    let mut result = anyhow::Ok(());
    let until = async {
        tokio::select! {
            () = termination => {}
            _ = hangup.recv() => {}
            failed = simulate => result = failed,
        }
    };
    collector.run_until(until).await?;
    result?;
    let path = folder.path().to_owned();
    folder.close().with_context(|| format!("cannot remove {}", path.display()))?;
    output::say("The demo has stopped, and its folder is removed.");
    Ok(Outcome::Fine)
}

fn welcome(link: &str, nodes: usize, token_file: &Path) -> anyhow::Result<String> {
    let (program, token_file) = (
        gpucensus_model::shell::quote(&program()?.to_string_lossy()),
        gpucensus_model::shell::quote(&token_file.to_string_lossy()),
    );
    let commands = TO_TRY.map(|words| format!("  {program} {words} --token-file {token_file}")).join("\n");
    Ok(format!(
        "\nThe demo is running, with {}. None of this hardware exists.\n\n  {link}\n\n\
         To try, in another terminal:\n{commands}\n\nCtrl-C stops it and removes its data.",
        counted(nodes, "simulated node")
    ))
}

/// This program, as another terminal finds it from any folder.
fn program() -> anyhow::Result<PathBuf> {
    const NAME: &str = "gpucensus";
    let own = env::current_exe().context("cannot find this program's path")?;
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path).find_map(|folder| folder.join(NAME).canonicalize().ok());
    Ok(if on_path.as_ref() == Some(&own) { NAME.into() } else { own })
}
