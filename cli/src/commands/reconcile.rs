//! `gpucensus reconcile`: lists where a scheduler and the hardware disagree.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use gpucensus_formats::{
    input,
    schedulers::reconcile::{Belief, compare, drain, kubernetes, slurm},
};
use gpucensus_model::{Field, Filter, Node, Value, hostlist};

use super::Outcome;
use crate::{
    output::{self, Format},
    source::{self, SourceArgs},
};

#[derive(clap::Subcommand)]
pub enum Scheduler {
    /// Compare with the output of `scontrol show node` or `sinfo -h -N -o '%N|%G'`
    Slurm(Args),
    /// Compare with the output of `kubectl get nodes -o json`
    Kubernetes(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// The scheduler's output, or - for standard input
    #[arg(value_name = "FILE|-")]
    file: PathBuf,
    /// Only nodes with a GPU that matches
    #[arg(
        long = "where",
        env = "GPUCENSUS_WHERE",
        value_name = "FILTER",
        default_value = "",
        hide_default_value = true
    )]
    filter: String,
    /// How to print the answer
    #[arg(short, long, env = "GPUCENSUS_OUTPUT", default_value = "table", ignore_case = true)]
    output: Output,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Output {
    Table,
    Json,
    Csv,
    /// Node names, folded
    Hostlist,
    /// Shell lines that drain nodes with a card that is not ok, and bring back those that they drained
    Commands,
}

pub async fn run(scheduler: Scheduler) -> anyhow::Result<Outcome> {
    match scheduler {
        Scheduler::Slurm(args) => reconcile(args, drain::Scheduler::Slurm, slurm::read).await,
        Scheduler::Kubernetes(args) => reconcile(args, drain::Scheduler::Kubernetes, kubernetes::read).await,
    }
}

async fn reconcile(
    args: Args,
    scheduler: drain::Scheduler,
    read: fn(&str) -> anyhow::Result<Vec<Belief>>,
) -> anyhow::Result<Outcome> {
    let filter = source::parse_filter(&args.filter)?;
    let beliefs = input::read(&args.file).map_err(Into::into).and_then(|content| read(&input::text(&content)));
    let beliefs = beliefs.with_context(|| input::name(&args.file))?;
    let attributes = filter.fields().iter().any(|field| matches!(field, Field::Attribute(_)));
    let (nodes, notes) = source::fetch_nodes(args.source.connect().await?, &Filter::default(), attributes).await?;
    source::print_notes(&notes);

    let format = match args.output {
        Output::Table => Some(Format::Table),
        Output::Json => Some(Format::Json),
        Output::Csv => Some(Format::Csv),
        Output::Hostlist => None,
        Output::Commands => {
            ensure!(
                notes.stale_since.is_none(),
                "the collector's answer may be out of date, so no command is given: try again when its database is back"
            );
            return print_commands(scheduler, &beliefs, &nodes, &filter).with_context(|| input::name(&args.file));
        }
    };
    let comparison = compare(&beliefs, &nodes, &filter);
    for (cause, names) in &comparison.unjudged {
        output::note(format_args!("not compared, because {cause}: {}", hostlist::fold(names)));
    }
    let differences = &comparison.differences;
    ensure!(comparison.compared + differences.len() > 0, "no node could be compared: check the filter and the input");
    match format {
        Some(Format::Table) if differences.is_empty() => {}
        Some(format) => {
            let rows = differences.iter().map(|it| {
                [Some(it.node.as_str()), Some(it.kind), it.scheduler.as_deref(), it.hardware.as_deref()]
                    .map(Value::from)
            });
            output::print_rows(format, ["node", "kind", "scheduler", "hardware"], rows)?;
        }
        None => output::print_hostlist(differences.iter().map(|difference| &difference.node))?,
    }
    output::say(format_args!("nodes compared: {}; differences: {}", comparison.compared, differences.len()));
    Ok(if differences.is_empty() { Outcome::Fine } else { Outcome::No })
}

fn print_commands(
    scheduler: drain::Scheduler,
    beliefs: &[Belief],
    nodes: &[Node],
    filter: &Filter,
) -> anyhow::Result<Outcome> {
    let plan = drain::plan(scheduler, beliefs, nodes, filter)?;
    // A made-up fleet can share names with a real one.
    let mark = if nodes.iter().any(|node| node.system.simulated) { "# simulated: " } else { "" };
    plan.commands.iter().try_for_each(|command| output::print_line(format_args!("{mark}{command}")))?;
    for (cause, names) in &plan.left_alone {
        output::note(format_args!("left alone, because {cause}: {}", hostlist::fold(names)));
    }
    output::say(format_args!("commands printed: {}; none was run", plan.commands.len()));
    Ok(if plan.commands.is_empty() { Outcome::Fine } else { Outcome::No })
}
