//! The command line: one module for each command, each with its `Args` and `run`.

mod audit;
mod can_run;
mod card;
mod changes;
mod completions;
mod database;
mod demo;
mod export;
mod fields;
mod gpus;
mod import;
mod labels;
mod listing;
mod login;
mod man;
mod node;
mod node_groups;
mod nodes;
mod notify;
mod plan_driver;
mod policy;
mod probe;
mod reconcile;
mod serve;
mod show;
mod silence;
mod summary;
mod targets;
mod token;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use tokio::runtime;

use crate::client::ClientArgs;

/// A GPU inventory for clusters
#[derive(Parser)]
#[command(name = "gpucensus", version, max_term_width = 120)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the collector
    Serve(Box<serve::Args>),
    /// Try it out: run a collector with a simulated cluster, in a throwaway folder
    Demo(demo::Args),
    /// List the GPUs that match a filter
    Gpus(gpus::Args),
    /// List the nodes that have matching GPUs
    Nodes(nodes::Args),
    /// Count usable GPUs and their memory, by any fields or labels
    Summary(summary::Args),
    /// Show all that is known of a node or a card
    Show(show::Args),
    /// List what changed in the fleet, and when
    Changes(changes::ChangesArgs),
    /// Compare the fleet at two moments
    Diff(changes::DiffArgs),
    /// Find faults, and nodes that differ from their peers
    Audit(audit::Args),
    /// Keep your own rules in the collector, for every audit to use
    Policy(policy::Args),
    /// Say that a fault is known, so that it raises no alarm for a while
    Silence(silence::Args),
    /// Say on which GPUs a program, wheel or environment will run
    CanRun(can_run::Args),
    /// Print the compiler targets and toolkits that cover the fleet
    Targets(targets::Args),
    /// Say what moving to a driver would do to each node
    PlanDriver(plan_driver::Args),
    /// List the fields that filters, columns and groups can name
    Fields(fields::Args),
    /// Read this machine's GPUs, with no collector
    Probe(probe::Args),
    /// Record nodes from the output of deviceQuery, nvidia-smi or `gpucensus probe`
    Import(import::Args),
    /// Label, accept, retire, reset, rename or delete nodes
    Node(node::Args),
    /// Keep purchase, warranty and owner with a card
    Card(card::Args),
    /// Make, list and revoke tokens
    #[command(subcommand)]
    Token(token::Command),
    /// Save a token, read from standard input, for later commands
    Login(ClientArgs),
    /// Print the collector's CA certificate, for curl, browsers and Prometheus
    Ca(ClientArgs),
    /// Copy a SQLite inventory, with its keys, while the collector runs
    Backup(database::BackupArgs),
    /// Move an inventory, with its history and enrolments, into PostgreSQL
    CopyDb(database::CopyArgs),
    /// Print the fleet as configuration for Slurm or Ansible
    #[command(subcommand)]
    Export(export::Target),
    /// List where Slurm or Kubernetes and the hardware disagree
    #[command(subcommand)]
    Reconcile(reconcile::Scheduler),
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Write a manual page for each command into a folder
    #[command(hide = true)]
    Man(man::Args),
}

/// How a command that could answer ends. One that could not returns an error, and exits with 2.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Fine = 0,
    /// Findings, "cannot run", a mismatch.
    No = 1,
}

impl Command {
    fn is_server(&self) -> bool {
        matches!(self, Self::Serve(_) | Self::Demo(_))
    }

    async fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Demo(args) => demo::run(args).await,
            Self::Gpus(args) => gpus::run(args).await,
            Self::Nodes(args) => nodes::run(args).await,
            Self::Summary(args) => summary::run(args).await,
            Self::Show(args) => show::run(args).await,
            Self::Audit(args) => audit::run(args).await,
            Self::Policy(args) => policy::run(args).await,
            Self::Silence(args) => silence::run(args).await,
            Self::Card(args) => card::run(args).await,
            Self::CanRun(args) => can_run::run(args).await,
            Self::Targets(args) => targets::run(args).await,
            Self::PlanDriver(args) => plan_driver::run(args).await,
            Self::Fields(args) => fields::run(args),
            Self::Probe(args) => probe::run(args).await,
            Self::Import(args) => import::run(args).await,
            Self::Serve(args) => serve::run(*args).await,
            Self::Changes(args) => changes::changes(args).await,
            Self::Diff(args) => changes::diff(args).await,
            Self::Node(args) => node::run(args).await,
            Self::Token(command) => token::run(command).await,
            Self::Login(client) => login::login(client).await,
            Self::Ca(client) => login::ca(client).await,
            Self::Backup(args) => database::backup(args).await,
            Self::CopyDb(args) => database::copy(args).await,
            Self::Export(target) => export::run(target).await,
            Self::Reconcile(scheduler) => reconcile::run(scheduler).await,
            Self::Completions(args) => completions::run(args),
            Self::Man(args) => man::run(args),
        }
    }
}

pub fn main() -> ExitCode {
    let run = || {
        let Cli { command } = gpucensus_agent::config::parse(Some("serve"), serve::CONFIG_FILE.as_ref())?;
        // Starting worker threads would be much of a query's time.
        let mut builder = if command.is_server() {
            runtime::Builder::new_multi_thread()
        } else {
            runtime::Builder::new_current_thread()
        };
        let runtime = builder.enable_all().build()?;
        let outcome =
            runtime.block_on(command.run()).and_then(|it| crate::source::check_nothing_left_out().map(|()| it));
        // Nothing that is stuck in a driver or a database may keep the program from ending.
        runtime.shutdown_background();
        outcome
    };
    match run() {
        Ok(outcome) => ExitCode::from(outcome as u8),
        Err(error) => {
            crate::output::say(format_args!("error: {}", explain(&error)));
            ExitCode::from(2)
        }
    }
}

/// The chain of causes on one line. A collector's refusal is shown by its message alone, which is written for people.
fn explain(error: &anyhow::Error) -> String {
    let mut causes = Vec::new();
    for cause in error.chain() {
        match cause.downcast_ref::<tonic::Status>() {
            // A status that the collector sent has no source.
            Some(status) if std::error::Error::source(status).is_some() => {
                causes.push("the connection to the collector broke: check that it is running, and try again".into());
                break;
            }
            Some(status) if !status.message().is_empty() => causes.push(status.message().to_owned()),
            _ => causes.push(cause.to_string()),
        }
    }
    causes.join(": ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_options_of_a_command_clash() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
