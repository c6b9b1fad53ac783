//! `gpucensus import`: records nodes from dumps.

use std::path::PathBuf;

use anyhow::ensure;
use gpucensus_formats::dumps::Naming;
use gpucensus_model::{Node, Report, Value, fields::*, limits};

use super::Outcome;
use crate::{
    client::ClientArgs,
    output::{self, Format, OutputArgs},
    transfer,
};

#[derive(clap::Args)]
pub struct Args {
    /// Files and folders of dumps, or - for standard input
    #[arg(required = true, value_name = "FILE|DIR|-")]
    paths: Vec<PathBuf>,
    /// The node's name [default: from a column, a `host: ` prefix or the file's name]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Show what was read, and record nothing; needs no collector
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    client: ClientArgs,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    args.node.as_deref().map_or(Ok(()), limits::check_node_name)?;
    // A missing token is told before a long read, not after it.
    let connection = if args.dry_run { None } else { Some(args.client.connect().await?) };
    let naming = Naming { forced: args.node.as_deref(), last_resort: args.dry_run.then_some(Naming::STANDARD_INPUT) };
    let reading = transfer::read(&args.paths, naming);
    let mut left_out = reading.errors.len();
    if let Some(connection) = connection {
        let answer = transfer::send(connection, &reading.reports).await?;
        left_out += answer.refused.len();
        let counts = [answer.recorded as usize, answer.unchanged as usize, answer.refused.len(), reading.errors.len()];
        output::print_rows(
            args.output.format,
            ["recorded", "unchanged", "refused", "unreadable"],
            [counts.map(Value::from)],
        )?;
    } else {
        show(&reading.reports, args.output.format)?;
    }
    ensure!(left_out == 0, "{left_out} of the files or nodes had to be left out; the errors above say why");
    Ok(Outcome::Fine)
}

/// A row for each GPU, and one for a node with none.
fn show(reports: &[Report], format: Format) -> anyhow::Result<()> {
    if format == Format::Json {
        return print_reports(reports);
    }
    let fields = [NODE, INDEX, MODEL, CC, MEMORY, DRIVER, CUDA, STATE, PROBLEMS];
    let nodes: Vec<Node> = reports.iter().map(Report::to_node).collect();
    let rows = nodes.iter().flat_map(Node::rows_or_alone);
    output::print_rows(format, &fields, rows.map(|row| fields.each_ref().map(|field| field.value(row))))
}

/// One report at a time: the JSON of a large fleet is many times the size of its dump.
fn print_reports(reports: &[Report]) -> anyhow::Result<()> {
    output::print_line("[")?;
    for (position, report) in reports.iter().enumerate() {
        let comma = if position + 1 < reports.len() { "," } else { "" };
        output::print_line(format_args!("{:#}{comma}", report.to_json()))?;
    }
    output::print_line("]")
}
