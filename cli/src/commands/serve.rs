//! `gpucensus serve`: the collector, and with `--local` an agent for this machine.

use std::{
    env,
    io::{self, IsTerminal},
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use gpucensus_agent::{Agent, Join, ProbeArgs, Settings, logging::LogArgs, probe::duration, systemd};
use gpucensus_collector::{Collector, Config, KeyFiles, NewToken, Role, TlsConfig};
use gpucensus_proto::{
    private_file,
    token::{Address, Secret, Token},
};

use super::{Outcome, database::DatabaseArgs, notify::NotifyArgs};
use crate::{client, folders, output};

pub const CONFIG_FILE: &str = "/etc/gpucensus/collector.toml";
/// In history, as the maker of the tokens that `serve` registers.
const ACTOR: &str = "(serve)";

#[derive(clap::Args)]
pub struct Args {
    /// Also report this machine's GPUs
    #[arg(long, env = "GPUCENSUS_LOCAL", value_parser = boolish())]
    local: bool,
    /// Where to listen; any address but loopback speaks only TLS
    #[arg(long, env = "GPUCENSUS_LISTEN", value_name = "IP:PORT", default_value = "127.0.0.1:7141")]
    listen: SocketAddr,
    /// The addresses that tokens name [default: the listener's, or this machine's name]
    #[arg(long, env = "GPUCENSUS_ADVERTISE", value_name = "HOST:PORT", value_delimiter = ',')]
    advertise: Vec<Address>,
    #[command(flatten)]
    database: DatabaseArgs,
    /// How often agents call; a node is offline after three silent intervals
    #[arg(long, env = "GPUCENSUS_HEARTBEAT", value_name = "DURATION", default_value = "30s", value_parser = duration)]
    heartbeat: Duration,
    /// Remove history older than this, such as 400d [default: keep all]
    #[arg(long, env = "GPUCENSUS_RETENTION", value_name = "DURATION", value_parser = retention)]
    retention: Option<Duration>,
    /// How long a new connection may take to show a valid token
    #[arg(long, env = "GPUCENSUS_LOGIN_TIMEOUT", value_name = "DURATION", default_value = "10s", value_parser = duration)]
    login_timeout: Duration,
    /// Accept this join token or secret, made beforehand (or set GPUCENSUS_JOIN_TOKEN)
    #[arg(long, env = "GPUCENSUS_JOIN_TOKEN_FILE", value_name = "FILE")]
    join_token_file: Option<PathBuf>,
    /// Nodes that join with that token retire after an hour offline, and new machines may reuse their names
    #[arg(long, env = "GPUCENSUS_JOIN_EPHEMERAL", value_parser = boolish())]
    join_ephemeral: bool,
    /// Accept this admin token or secret, made beforehand (or set GPUCENSUS_ADMIN_TOKEN)
    #[arg(long, env = "GPUCENSUS_ADMIN_TOKEN_FILE", value_name = "FILE")]
    admin_token_file: Option<PathBuf>,
    /// A TOML file of these options [default: /etc/gpucensus/collector.toml, if it exists]
    #[arg(long, env = "GPUCENSUS_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Keep a simulated inventory, for benchmarks
    #[arg(long, hide = true, conflicts_with = "local")]
    simulated: bool,
    #[command(flatten)]
    notify: NotifyArgs,
    #[command(flatten)]
    tls: TlsArgs,
    #[command(flatten)]
    probe: ProbeArgs,
    #[command(flatten)]
    log: LogArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "TLS")]
struct TlsArgs {
    /// Refuse plain text on loopback too
    #[arg(long, env = "GPUCENSUS_TLS", value_parser = boolish())]
    tls: bool,
    /// Your own certificate and its chain, read again when it changes [default: one from the collector's CA]
    #[arg(long, env = "GPUCENSUS_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The key of --tls-cert
    #[arg(long, env = "GPUCENSUS_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// The CA of --tls-cert or of your proxy, for tokens to pin [default: the last in --tls-cert]
    #[arg(long, env = "GPUCENSUS_TLS_CA", value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// A CA made beforehand, to issue the collector's certificate [default: one kept in the database]
    #[arg(long, env = "GPUCENSUS_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// The key of --ca-cert
    #[arg(long, env = "GPUCENSUS_CA_KEY", value_name = "FILE")]
    ca_key: Option<PathBuf>,
    /// A successor CA, for agents to learn before it takes over
    #[arg(long, env = "GPUCENSUS_NEXT_CA", value_name = "FILE")]
    next_ca: Option<PathBuf>,
    /// No TLS on any address: only behind a proxy that adds it
    #[arg(long, env = "GPUCENSUS_PLAIN_TEXT", value_parser = boolish())]
    plain_text: bool,
}

impl TlsArgs {
    /// Checked here, since clap does not apply its own rules to values from the TOML file.
    fn config(self) -> anyhow::Result<TlsConfig> {
        let pair = |certificate, key, options| match (certificate, key) {
            (Some(certificate), Some(key)) => Ok(Some(KeyFiles { certificate, key })),
            (None, None) => Ok(None),
            _ => Err(anyhow::anyhow!("{options} go together: give both")),
        };
        let certificate = pair(self.tls_cert, self.tls_key, "--tls-cert and --tls-key")?;
        let own_ca = pair(self.ca_cert, self.ca_key, "--ca-cert and --ca-key")?;
        let ways = [certificate.is_some(), own_ca.is_some(), self.plain_text];
        anyhow::ensure!(
            ways.into_iter().filter(|&way| way).count() <= 1 && !(self.tls && self.plain_text),
            "give only one of --tls-cert, --ca-cert and --plain-text, and not --tls with --plain-text"
        );
        anyhow::ensure!(
            self.tls_ca.is_none() || certificate.is_some() || self.plain_text,
            "--tls-ca goes with --tls-cert or --plain-text; for a CA that the collector signs with, use --ca-cert"
        );
        let (always, plain_text, pinned_ca, next_ca) = (self.tls, self.plain_text, self.tls_ca, self.next_ca);
        Ok(TlsConfig { always, plain_text, certificate, pinned_ca, own_ca, next_ca })
    }
}

fn boolish() -> clap::builder::BoolishValueParser {
    clap::builder::BoolishValueParser::new()
}

fn retention(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| format!("{error}; write it as 400d"))?;
    (!duration.is_zero())
        .then_some(duration)
        .ok_or_else(|| "that would remove all history; leave it out to keep all".into())
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let notify = args.notify.config()?;
    if args.notify.notify_test {
        return super::notify::send_test(notify);
    }
    args.log.init();
    let shutdown = gpucensus_agent::signals::termination()?;
    let folder = args.database.folder()?;
    private_file::create_folder(&folder)
        .and_then(|()| tempfile::tempfile_in(&folder))
        .with_context(|| format!("cannot write in the folder {} (choose another with --data-dir)", folder.display()))?;
    let join = preset(args.join_token_file.as_deref(), "GPUCENSUS_JOIN_TOKEN")?;
    let admin = preset(args.admin_token_file.as_deref(), "GPUCENSUS_ADMIN_TOKEN")?;
    let config = Config {
        notify,
        listen: args.listen,
        advertise: args.advertise,
        tls: args.tls.config()?,
        heartbeat: args.heartbeat,
        retention: args.retention,
        login_timeout: args.login_timeout,
        simulated: args.simulated,
        ..Config::new(args.database.database()?)
    };
    let database = config.database.to_string();
    if folder.join(folders::ADMIN_TOKEN_FILE).exists() {
        config.database.check_not_emptied()?;
    }
    let mut collector = Collector::load(config).await?;
    if let Some(secret) = join {
        let join = NewToken { ephemeral: args.join_ephemeral, ..NewToken::new(Role::Join) };
        collector.service().create_token(ACTOR.into(), join, secret).await?;
    }
    let token = leave_admin_token(&collector, &folder, admin).await?;
    collector.accept();
    let link = web_link(&collector, &token.secret);
    let agent =
        args.local.then(|| Agent::new(Settings::new(args.probe, folder.join("agent"), Some(Join::Token(token)))));
    let agent = agent.transpose()?;

    tracing::info!(address = %collector.address(), tls = collector.demands_tls(), database, "listening");
    if args.log.log_format == gpucensus_agent::logging::LogFormat::Text {
        output::say(next_steps(&collector, &link, args.local, args.database.data_dir.as_deref()));
    }
    systemd::ready();
    let until = async {
        tokio::select! {
            () = async { match agent { Some(agent) => agent.run(shutdown).await, None => shutdown.await } } => {}
            never = systemd::watchdog() => match never {},
        }
    };
    collector.run_until(until).await?;
    tracing::info!("stopped");
    Ok(Outcome::Fine)
}

/// A secret made beforehand. It is never an argument, which other users could see.
fn preset(file: Option<&Path>, variable: &str) -> anyhow::Result<Option<Secret>> {
    if let Some(file) = file {
        return Ok(Some(gpucensus_proto::token::read_file(file)?));
    }
    let text = env::var(variable).ok().filter(|text| !text.is_empty());
    text.map(|text| text.parse()).transpose().context(variable.to_owned())
}

/// So that the CLI on this account needs no set-up. The last token is kept while it works.
async fn leave_admin_token(collector: &Collector, folder: &Path, preset: Option<Secret>) -> anyhow::Result<Token> {
    let (service, file) = (collector.service(), folder.join(folders::ADMIN_TOKEN_FILE));
    let create = |secret| service.create_token(ACTOR.into(), NewToken::new(Role::Admin), secret);
    if let Some(secret) = &preset {
        create(secret.clone()).await?;
    }
    let saved = client::read_token_file(&file).ok().map(|token| token.secret);
    let secret = match preset.into_iter().chain(saved).find(|secret| service.is_admin(secret)) {
        Some(secret) => secret,
        None => create(Secret::generate()).await?.1.secret,
    };
    let token = collector.local_token(secret);
    private_file::write(&file, token.expose() + "\n").with_context(|| format!("cannot write {}", file.display()))?;
    Ok(token)
}

/// Only a person at a terminal gets the link that logs in: a log or a journal has other readers.
pub fn web_link(collector: &Collector, token: &Secret) -> String {
    match io::stderr().is_terminal() {
        true => format!("{}  (logs in once, within an hour)", collector.login_link(token.clone())),
        false => format!("{}/  (log in with a token)", collector.url()),
    }
}

fn next_steps(collector: &Collector, link: &str, local: bool, data_dir: Option<&Path>) -> String {
    // Under Cargo the program is not on the path.
    let program = if env::var_os("CARGO").is_some() { "cargo run --release -q --" } else { "gpucensus" };
    let mut lines = vec![format!("\nThe collector is running.\n\n  {link}\n\nIn another terminal:")];
    if let Some(folder) = data_dir {
        let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.into());
        lines.push(format!("  export GPUCENSUS_DATA_DIR={}", gpucensus_model::shell::quote(&folder.to_string_lossy())));
    }
    if local {
        lines.extend(
            ["nodes", "gpus 'cc >= 8.0 and memory >= 40GB'", "audit"].map(|words| format!("  {program} {words}")),
        );
    }
    if collector.address().ip().is_loopback() && !collector.demands_tls() {
        if !local {
            lines.push(format!("  {program} nodes"));
        }
        let port = collector.address().port();
        lines.push(format!("To add other machines, start it with --listen 0.0.0.0:{port}, then:"));
    }
    lines.push(format!("  {program} token create --role join > join.token"));
    lines.push("  gpucensus-agent --join-file join.token    # on each node\n".into());
    lines.join("\n")
}
