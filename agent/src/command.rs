//! The `gpucensus-agent` program: its options, signals and small commands.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    pin::pin,
    process::ExitCode,
};

use anyhow::{Context, ensure};
use clap::{CommandFactory, Parser, Subcommand};
use gpucensus_proto::token::Address;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    Agent, Join, ProbeArgs, Schedule, Settings, config, doctor, logging::LogArgs, signals, state::StateFolder, systemd,
};

const NAME: &str = "gpucensus-agent";
const CONFIG_FILE: &str = "/etc/gpucensus/agent.toml";

/// Reads this node's GPUs and reports them to a gpucensus collector
#[derive(Parser)]
#[command(name = NAME, version, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// A file that holds the join token
    #[arg(long, env = "GPUCENSUS_JOIN_FILE", value_name = "FILE", conflicts_with = "join", global = true)]
    join_file: Option<PathBuf>,
    /// The join token itself; other users can see arguments, so prefer the file or the variable
    #[arg(long, env = "GPUCENSUS_JOIN", hide_env_values = true, value_name = "TOKEN", global = true)]
    #[arg(conflicts_with = "join_file")]
    // Text, because clap would quote a damaged token in its error.
    join: Option<String>,
    /// Reach the collector here, not at the token's address
    #[arg(long, env = "GPUCENSUS_COLLECTOR", value_name = "HOST:PORT", value_delimiter = ',', global = true)]
    collector: Vec<Address>,
    /// Where the node's secret is kept [default: /var/lib/gpucensus-agent, or one for each node in ~/.local/state]
    #[arg(long, env = "GPUCENSUS_STATE_DIR", value_name = "DIR", global = true)]
    state_dir: Option<PathBuf>,
    /// Report once: exit with 0 when the collector has the report, else with 2
    #[arg(long, env = "GPUCENSUS_ONCE", value_parser = clap::builder::BoolishValueParser::new())]
    once: bool,
    /// Write labels for Kubernetes' Node Feature Discovery to this file
    #[arg(long, env = "GPUCENSUS_NFD_FILE", value_name = "FILE")]
    nfd_file: Option<PathBuf>,
    /// A TOML file of these options [default: /etc/gpucensus/agent.toml, if it exists]
    #[arg(long, env = "GPUCENSUS_CONFIG", value_name = "FILE", global = true)]
    config: Option<PathBuf>,
    #[command(flatten)]
    probe: ProbeArgs,
    #[command(flatten)]
    schedule: Schedule,
    #[command(flatten)]
    log: LogArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Check the driver, permissions, collector, TLS and enrolment, and say how to mend each
    Doctor,
    /// Keep the agent away from the driver, for maintenance; returns when no probe is running
    Pause,
    /// Let the agent probe again
    Resume,
    /// Print a shell's completion script
    #[command(hide = true)]
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    #[command(hide = true)]
    Man,
}

pub fn main() -> ExitCode {
    let run = || {
        let cli: Cli = config::parse(None, Path::new(CONFIG_FILE))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(cli.run());
        // A read that is stuck in the kernel must not keep the program from ending.
        runtime.shutdown_background();
        outcome
    };
    run().unwrap_or_else(|error: anyhow::Error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

impl Cli {
    async fn run(self) -> anyhow::Result<ExitCode> {
        let mut text = Vec::new();
        match self.command {
            None => self.report().await?,
            Some(Command::Doctor) => return doctor::run(self.settings()?).await,
            Some(Command::Pause) => pause(&self.state_folder()?, &self.probe).await?,
            Some(Command::Resume) => resume(&self.state_folder()?)?,
            Some(Command::Completions { shell }) => {
                clap_complete::generate(shell, &mut Self::command(), NAME, &mut text)
            }
            Some(Command::Man) => clap_mangen::Man::new(Self::command()).render(&mut text)?,
        }
        io::stdout().write_all(&text)?;
        Ok(ExitCode::SUCCESS)
    }

    fn state_folder(&self) -> anyhow::Result<StateFolder> {
        StateFolder::or_default(self.state_dir.clone(), &self.probe.node_name()?)
    }

    fn settings(self) -> anyhow::Result<Settings> {
        let state = self.state_folder()?;
        let token = self.join.filter(|text| !text.is_empty()).map(|text| text.parse()).transpose();
        let join = token.context("--join or GPUCENSUS_JOIN")?.map(Join::Token).or(self.join_file.map(Join::File));
        let settings = Settings::new(self.probe, state.path.clone(), join);
        Ok(Settings { state, collectors: self.collector, schedule: self.schedule, nfd_file: self.nfd_file, ..settings })
    }

    async fn report(self) -> anyhow::Result<()> {
        self.log.init();
        let (once, settings) = (self.once, self.settings()?);
        if once {
            return Agent::new(settings)?.report_once().await;
        }
        let probe_now = settings.probe_now.clone();
        let mut hangup = signal(SignalKind::hangup())?;
        let mut termination = pin!(signals::termination()?);
        let agent = Agent::new(settings)?;
        // Ready means running: a collector that is down must not hold up the node's boot.
        systemd::ready();
        let shutdown = async {
            loop {
                tokio::select! {
                    _ = hangup.recv() => probe_now.notify_one(),
                    () = &mut termination => break,
                    never = systemd::watchdog() => match never {},
                }
            }
        };
        agent.run(shutdown).await;
        Ok(())
    }
}

async fn pause(folder: &StateFolder, probe: &ProbeArgs) -> anyhow::Result<()> {
    let lock = folder.probe_lock();
    ensure!(lock.0.exists(), "no agent has run in {}: give the agent's --state-dir and --node", folder.path.display());
    fs::write(folder.pause_file(), "").with_context(|| folder.unusable())?;
    let idle = lock.acquire(probe.probe_timeout * 2).await.with_context(|| folder.unusable())?.is_some();
    ensure!(idle, "probing is paused, but a probe is stuck in the driver: the node probably needs a reboot");
    eprintln!("Probing is paused until `gpucensus-agent resume`.");
    Ok(())
}

fn resume(folder: &StateFolder) -> anyhow::Result<()> {
    match fs::remove_file(folder.pause_file()) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            eprintln!("Probing was not paused in {}.", folder.path.display())
        }
        removed => {
            removed.with_context(|| folder.unusable())?;
            eprintln!("Probing resumes within one heartbeat.");
        }
    }
    Ok(())
}
