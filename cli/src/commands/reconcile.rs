//! `gpucensus reconcile`: lists where a scheduler and the hardware disagree.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use gpucensus_formats::{
    input,
    schedulers::reconcile::{Belief, compare, kubernetes, slurm},
};
use gpucensus_model::{Field, Filter, Value, hostlist};

use super::Outcome;
use crate::{
    output::{self, Format, NodesOutputArgs},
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
    #[command(flatten)]
    output: NodesOutputArgs,
    #[command(flatten)]
    source: SourceArgs,
}

pub async fn run(scheduler: Scheduler) -> anyhow::Result<Outcome> {
    match scheduler {
        Scheduler::Slurm(args) => reconcile(args, slurm::read).await,
        Scheduler::Kubernetes(args) => reconcile(args, kubernetes::read).await,
    }
}

async fn reconcile(args: Args, read: fn(&str) -> anyhow::Result<Vec<Belief>>) -> anyhow::Result<Outcome> {
    let filter = source::parse_filter(&args.filter)?;
    let beliefs = input::read(&args.file).map_err(Into::into).and_then(|content| read(&input::text(&content)));
    let beliefs = beliefs.with_context(|| input::name(&args.file))?;
    let attributes = filter.fields().iter().any(|field| matches!(field, Field::Attribute(_)));
    let (nodes, notes) = source::fetch_nodes(args.source.connect().await?, &Filter::default(), attributes).await?;
    source::print_notes(&notes);

    let comparison = compare(&beliefs, &nodes, &filter);
    for (cause, names) in &comparison.unjudged {
        output::note(format_args!("not compared, because {cause}: {}", hostlist::fold(names)));
    }
    let differences = &comparison.differences;
    ensure!(comparison.compared + differences.len() > 0, "no node could be compared: check the filter and the input");
    match args.output.format() {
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
