//! From the user's files to a collector, with progress and remarks on standard error: for `import` and `--from`.

use std::{path::PathBuf, time::Duration};

use futures_util::{StreamExt, stream};
use gpucensus_formats::dumps::{Naming, Reading, read_paths};
use gpucensus_model::Report;
use gpucensus_proto::{
    connection::Connection,
    v1::{ImportRequest, ImportResponse, ImportedNode, admin_service_client::AdminServiceClient},
};
use indicatif::{ProgressBar, ProgressStyle};
use prost::Message;

use crate::output;

/// Well under the collector's 16 MiB, and small enough that progress shows.
const BATCH_BYTES: usize = 1 << 20;
/// The collector stores one batch while the next is encoded.
const BATCHES_IN_FLIGHT: usize = 2;
/// Warnings become the nodes' problems too, so not all need to be shown.
const MAX_WARNINGS_SHOWN: usize = 20;

/// Reads `paths`, and tells the user what was wrong with them.
pub fn read(paths: &[PathBuf], naming: Naming<'_>) -> Reading {
    let progress = progress_bar("reading", "files");
    let reading = read_paths(paths, naming, |done, all| {
        progress.set_length(all as u64);
        progress.set_position(done as u64);
    });
    progress.finish_and_clear();
    for warning in reading.warnings.iter().take(MAX_WARNINGS_SHOWN) {
        output::say(format_args!("warning: {warning}"));
    }
    if let more @ 1.. = reading.warnings.len().saturating_sub(MAX_WARNINGS_SHOWN) {
        output::note(format_args!("{more} more warnings: `gpucensus import --dry-run` shows each node's problems"));
    }
    if !reading.ignored_columns.is_empty() {
        let columns = Vec::from_iter(reading.ignored_columns.iter().map(String::as_str)).join(", ");
        output::note(format_args!("these columns are ignored: {columns:.600}"));
    }
    reading.errors.iter().for_each(|error| output::say(format_args!("error: {error}")));
    reading
}

/// Sends `reports`, and tells the user which the collector refused.
pub async fn send(connection: Connection, reports: &[Report]) -> anyhow::Result<ImportResponse> {
    let progress = progress_bar("importing", "nodes");
    progress.set_length(reports.len() as u64);
    let client = AdminServiceClient::new(connection);
    let import = |request: ImportRequest| {
        let mut client = client.clone();
        async move { (request.nodes.len(), client.import(request).await) }
    };
    let mut answers = stream::iter(batches(reports)).map(import).buffered(BATCHES_IN_FLIGHT);
    let mut total = ImportResponse::default();
    while let Some((nodes, answer)) = answers.next().await {
        let stopped = |status| match progress.position() {
            0 => anyhow::Error::from(status),
            done => {
                anyhow::Error::from(status).context(format!("stopped after {done} nodes; it is safe to import again"))
            }
        };
        let answer = answer.map_err(stopped)?.into_inner();
        total.recorded += answer.recorded;
        total.unchanged += answer.unchanged;
        total.refused.extend(answer.refused);
        progress.inc(nodes as u64);
    }
    progress.finish_and_clear();
    for node in &total.refused {
        output::say(format_args!("error: node {} is not imported: {}", node.name, node.reason));
    }
    Ok(total)
}

fn batches(reports: &[Report]) -> impl Iterator<Item = ImportRequest> {
    let mut nodes = reports.iter().map(|report| ImportedNode {
        name: report.node.to_string(),
        report: Some(report.into()),
        taken: report.taken.map(|time| time.to_string()),
    });
    std::iter::from_fn(move || {
        let (mut request, mut bytes) = (ImportRequest::default(), 0);
        while bytes < BATCH_BYTES
            && let Some(node) = nodes.next()
        {
            bytes += node.encoded_len();
            request.nodes.push(node);
        }
        (bytes > 0).then_some(request)
    })
}

/// It shows only on a terminal.
fn progress_bar(doing: &str, unit: &str) -> ProgressBar {
    let template = format!("{{spinner}} {doing} {{bar:30}} {{human_pos}}/{{human_len}} {unit}, {{elapsed}}");
    let bar = ProgressBar::new(0).with_style(ProgressStyle::with_template(&template).expect("the template is valid"));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}
