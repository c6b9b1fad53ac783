//! `gpucensus changes` and `gpucensus diff`.

use std::time::Duration;

use anyhow::Context;
use gpucensus_model::{Change, sheet::Writer};
use gpucensus_proto::v1::{self, history_service_client::HistoryServiceClient};
use jiff::Timestamp;
use tonic::{Code, Streaming};

use super::Outcome;
use crate::{
    output::{self, Format, OutputArgs, changes},
    source::{self, SourceArgs},
};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct ChangesArgs {
    /// Only changes of the nodes and cards that match, such as 'node in gpu[001-064]'
    filter: Vec<String>,
    /// Only these kinds, such as finding_opened,gpu_replaced
    #[arg(long, value_name = "KIND,...")]
    kind: Vec<String>,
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
        kinds: args.kind.join(","),
    };
    let parts =
        HistoryServiceClient::new(args.source.connect().await?).list_changes(request.clone()).await?.into_inner();
    if follow {
        follow_changes(parts, request, &args).await?;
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
    let (mut bytes, mut table) = (Vec::new(), changes::Folded::default());
    let mut writer = format.encoding().map(|encoding| Writer::begin(encoding, &Change::COLUMNS, &mut bytes));
    let (mut last, mut any) = (v1::ChangesPart::default(), false);
    while let Some(part) = parts.message().await.context("the answer broke off, and is incomplete")? {
        last = part;
        for change in last.changes.drain(..).map(Change::from) {
            any = true;
            match &mut writer {
                Some(writer) => writer.row(&change.values(), &mut bytes),
                None => table.push(change),
            }
        }
        if output::write(&std::mem::take(&mut bytes))?.is_break() {
            return Ok(());
        }
    }
    match writer {
        Some(writer) => writer.end(&mut bytes),
        None if any => {
            if table.print()? {
                output::note("like changes share a row, with the time of the first; -o csv lists each");
            }
        }
        None => output::note("no changes"),
    }
    let _ = output::write(&bytes)?;
    print_notes(&last);
    Ok(())
}

/// When the collector goes away, it waits for it and goes on from where it was.
async fn follow_changes(
    mut parts: Streaming<v1::ChangesPart>,
    mut request: v1::ListChangesRequest,
    args: &ChangesArgs,
) -> anyhow::Result<()> {
    let (format, mut bytes, mut noted) = (args.output.format, Vec::new(), None);
    let mut csv =
        format.encoding().filter(|_| format == Format::Csv).map(|csv| Writer::begin(csv, &Change::COLUMNS, &mut bytes));
    loop {
        let mut part = match parts.message().await {
            Ok(Some(part)) => part,
            Err(status) if is_final(&status) => return Err(status).context("stopped following"),
            Ok(None) | Err(_) => {
                output::note("the collector has gone away; waiting for it");
                (parts, noted) = (resume(&request, &args.source).await.context("stopped following")?, None);
                continue;
            }
        };
        if noted.is_none() {
            output::note("following the changes; Ctrl-C ends it");
        }
        if noted.replace(part.stale_since) != Some(part.stale_since) {
            print_notes(&part);
        }
        if let Some(read) = part.complete_until.max(part.changes.last().map(|change| change.time)) {
            (request.since, request.limit) = (Some(read.saturating_add(1)), None);
        }
        for change in part.changes.drain(..).map(Change::from) {
            match &mut csv {
                Some(writer) => writer.row(&change.values(), &mut bytes),
                None if format == Format::Json => bytes.extend(line(&serde_json::to_string(&change)?)),
                None => bytes.extend(line(&changes::sentence(&change))),
            }
        }
        if output::write(&std::mem::take(&mut bytes))?.is_break() {
            return Ok(());
        }
    }
}

async fn resume(request: &v1::ListChangesRequest, source: &SourceArgs) -> tonic::Result<Streaming<v1::ChangesPart>> {
    loop {
        tokio::time::sleep(RETRY_PAUSE).await;
        let Ok(connection) = source.connect().await else { continue };
        match HistoryServiceClient::new(connection).list_changes(request.clone()).await {
            Err(status) if !is_final(&status) => {}
            outcome => return outcome.map(tonic::Response::into_inner),
        }
    }
}

/// Whether asking again would get the same refusal.
fn is_final(status: &tonic::Status) -> bool {
    matches!(status.code(), Code::Unauthenticated | Code::PermissionDenied | Code::InvalidArgument | Code::DataLoss)
}

fn line(text: &str) -> Vec<u8> {
    format!("{}\n", gpucensus_model::printable(text)).into_bytes()
}

fn print_notes(part: &v1::ChangesPart) {
    part.notes.iter().for_each(source::print_notes);
}
