//! Where a query's answer comes from, and what every question shares: its filter, its time and its notes.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicUsize, Ordering},
};

use anyhow::{Context, ensure};
use gpucensus_formats::dumps::Naming;
use gpucensus_model::{Filter, Node, time};
use gpucensus_proto::{
    connection::Connection,
    v1::{self, inventory_service_client::InventoryServiceClient},
};
use jiff::{Timestamp, tz::TimeZone};

use crate::{
    client::{self, ClientArgs},
    output::{self, Format},
    transfer,
};

/// A row that names every node of the largest fleet, each by the longest name, fits.
pub const MAX_MESSAGE_BYTES: usize = 128 << 20;

/// The files and nodes that `--from` had to leave out.
static LEFT_OUT: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug, Clone, Default, clap::Args)]
pub struct SourceArgs {
    /// Answer from a file or folder of dumps, or - for standard input, with no collector; may be repeated
    #[arg(long, env = "GPUCENSUS_FROM", value_name = "DUMPS")]
    from: Vec<PathBuf>,
    #[command(flatten)]
    client: ClientArgs,
}

impl SourceArgs {
    pub async fn connect(&self) -> anyhow::Result<Connection> {
        if self.from.is_empty() {
            return self.client.connect().await;
        }
        let reading = transfer::read(&self.from, Naming { forced: None, last_resort: Some(Naming::STANDARD_INPUT) });
        ensure!(!reading.reports.is_empty(), "no dump could be read");
        let connection = client::embedded(reading.reports.iter().any(|report| report.system.simulated)).await?;
        let answer = transfer::send(connection.clone(), &reading.reports).await?;
        LEFT_OUT.fetch_add(reading.errors.len() + answer.refused.len(), Ordering::Relaxed);
        Ok(connection)
    }
}

/// After any command's answer: one that rests on only some of the dumps must not pass for the fleet's.
pub fn check_nothing_left_out() -> anyhow::Result<()> {
    let left_out = LEFT_OUT.load(Ordering::Relaxed);
    ensure!(left_out == 0, "the answer leaves out {left_out} of the files or nodes; the errors above say why");
    Ok(())
}

/// A filter as this user means it: a time without an offset is local. Send its `to_string()` to a collector.
pub fn parse_filter(text: &str) -> anyhow::Result<Filter> {
    Ok(Filter::parse_in(text, Timestamp::now(), TimeZone::system)?)
}

/// A time as this user means it. Fit for clap's `value_parser`.
pub fn parse_time(text: &str) -> anyhow::Result<Timestamp> {
    Ok(time::parse(text, Timestamp::now(), &TimeZone::system())?)
}

pub fn selector(filter: &Filter, at: Option<Timestamp>) -> Option<v1::Selector> {
    Some(v1::Selector { filter: filter.to_string(), at: at.map(Timestamp::as_microsecond) })
}

/// What to ask a collector for: a table and a host list (`None`) are made from typed rows.
pub fn encoding(format: Option<Format>) -> i32 {
    let encoding = match format {
        Some(Format::Json) => v1::Encoding::Json,
        Some(Format::Csv) => v1::Encoding::Csv,
        Some(Format::Table) | None => v1::Encoding::Unspecified,
    };
    encoding.into()
}

pub fn print_notes(notes: &v1::Notes) {
    notes.sentences.iter().for_each(output::note);
}

/// The nodes that have a matching GPU, and matching nodes without GPUs: whole, in natural order and from one snapshot.
/// CUDA `attributes` are most of a node's size. Pass the notes to [`print_notes`].
pub async fn fetch_nodes(
    connection: Connection,
    filter: &Filter,
    attributes: bool,
) -> anyhow::Result<(Vec<Node>, v1::Notes)> {
    let request = v1::FetchNodesRequest {
        selector: selector(filter, None),
        attributes,
        all_gpus: true,
        capacity_only: false,
        vbios_in_cards: true,
    };
    let mut parts = InventoryServiceClient::new(connection).fetch_nodes(request).await?.into_inner();
    let (mut nodes, mut notes) = (Vec::new(), None);
    while let Some(part) = parts.message().await? {
        notes = notes.or(part.notes);
        for node in part.nodes {
            nodes.push(
                node.try_into().context("cannot read a node from the collector; is it newer than this program?")?,
            );
        }
    }
    Ok((nodes, notes.unwrap_or_default()))
}
