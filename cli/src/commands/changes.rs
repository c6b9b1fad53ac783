//! `gpucensus changes` and `gpucensus diff`.

use anyhow::Context;
use gpucensus_model::{Change, sheet::Writer};
use gpucensus_proto::v1::{self, history_service_client::HistoryServiceClient};
use jiff::Timestamp;
use tonic::Streaming;

use super::Outcome;
use crate::{
    output::{self, Format, OutputArgs, Table, changes},
    source::{self, SourceArgs},
};

#[derive(clap::Args)]
pub struct ChangesArgs {
    /// Only changes of the nodes and cards that match, such as 'node in gpu[001-064]'
    filter: Vec<String>,
    /// From when: 2027-01-02, RFC 3339, or 3d for three days ago [default: 7d; with --follow, now]
    #[arg(long, value_name = "TIME", value_parser = source::parse_time, allow_hyphen_values = true)]
    since: Option<Timestamp>,
    /// Until when [default: now]
    #[arg(long, value_name = "TIME", value_parser = source::parse_time, allow_hyphen_values = true)]
    until: Option<Timestamp>,
    /// Only the newest so many, however old
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Keep printing changes as they happen; JSON is then one object on each line
    #[arg(long, short, conflicts_with = "until")]
    follow: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    source: SourceArgs,
}

pub async fn changes(args: ChangesArgs) -> anyhow::Result<Outcome> {
    let (filter, follow) = (source::parse_filter(&args.filter.join(" "))?, args.follow);
    let unbounded = args.since.is_none() && args.limit.is_none();
    let last_week = (unbounded && !follow && args.until.is_none()).then(|| source::parse_time("7d")).transpose()?;
    let request = v1::ListChangesRequest {
        filter: filter.to_string(),
        since: args.since.or(last_week).map(Timestamp::as_microsecond),
        until: args.until.map(Timestamp::as_microsecond),
        // "Now" by the collector's clock, not by this machine's.
        limit: args.limit.or((unbounded && follow).then_some(0)),
        follow,
        node: None,
    };
    let parts = HistoryServiceClient::new(args.source.connect().await?).list_changes(request).await?.into_inner();
    if follow {
        print_as_they_come(parts, args.output.format).await?;
    } else {
        print(parts, args.output.format).await?;
        last_week.inspect(|_| output::note("the last 7 days; --since goes further back"));
    }
    Ok(Outcome::Fine)
}

#[derive(clap::Args)]
pub struct DiffArgs {
    /// The earlier moment: 2027-01-02, RFC 3339, or 3d for three days ago
    #[arg(value_name = "TIME", value_parser = source::parse_time)]
    earlier: Timestamp,
    /// The later moment [default: now]
    #[arg(value_name = "TIME", value_parser = source::parse_time)]
    later: Option<Timestamp>,
    /// Only the nodes and cards that match at either moment
    #[arg(long = "where", value_name = "FILTER", default_value = "", hide_default_value = true)]
    filter: String,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    source: SourceArgs,
}

pub async fn diff(args: DiffArgs) -> anyhow::Result<Outcome> {
    let (from, to) = (args.earlier.as_microsecond(), args.later.map(Timestamp::as_microsecond));
    let request = v1::DiffRequest { filter: source::parse_filter(&args.filter)?.to_string(), from, to };
    let parts = HistoryServiceClient::new(args.source.connect().await?).diff(request).await?.into_inner();
    print(parts, args.output.format).await?;
    Ok(Outcome::Fine)
}

async fn print(mut parts: Streaming<v1::ChangesPart>, format: Format) -> anyhow::Result<()> {
    let (mut bytes, mut table) = (Vec::new(), Table::new(changes::table_columns()));
    let mut writer = format.encoding().map(|encoding| Writer::begin(encoding, &Change::COLUMNS, &mut bytes));
    let (mut last, mut any) = (v1::ChangesPart::default(), false);
    while let Some(part) = parts.message().await.context("the answer broke off, and is incomplete")? {
        last = part;
        for change in last.changes.drain(..).map(Change::from) {
            any = true;
            match &mut writer {
                Some(writer) => writer.row(&change.values(), &mut bytes),
                None => table.push(&changes::table_row(&change)),
            }
        }
        if output::write(&std::mem::take(&mut bytes))?.is_break() {
            return Ok(());
        }
    }
    match writer {
        Some(writer) => writer.end(&mut bytes),
        None if any => table.print()?,
        None => output::note("no changes"),
    }
    let _ = output::write(&bytes)?;
    print_notes(&last);
    Ok(())
}

async fn print_as_they_come(mut parts: Streaming<v1::ChangesPart>, format: Format) -> anyhow::Result<()> {
    let (mut bytes, mut noted) = (Vec::new(), None);
    let mut csv =
        format.encoding().filter(|_| format == Format::Csv).map(|csv| Writer::begin(csv, &Change::COLUMNS, &mut bytes));
    while let Some(mut part) = parts.message().await.context("stopped following")? {
        if noted.is_none() {
            output::note("following the changes; Ctrl-C ends it");
        }
        if noted.replace(part.stale_since) != Some(part.stale_since) {
            print_notes(&part);
        }
        for change in part.changes.drain(..).map(Change::from) {
            match &mut csv {
                Some(writer) => writer.row(&change.values(), &mut bytes),
                None if format == Format::Json => bytes.extend(line(&serde_json::to_string(&change)?)),
                None => bytes.extend(line(&changes::sentence(&change))),
            }
        }
        if output::write(&std::mem::take(&mut bytes))?.is_break() {
            break;
        }
    }
    Ok(())
}

fn line(text: &str) -> Vec<u8> {
    format!("{}\n", gpucensus_model::printable(text)).into_bytes()
}

fn print_notes(part: &v1::ChangesPart) {
    part.notes.iter().for_each(source::print_notes);
}
