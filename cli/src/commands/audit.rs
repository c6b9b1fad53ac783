//! `gpucensus audit`.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::Context;
use futures_util::TryStreamExt;
use gpucensus_collector::audit::{Policy, policy};
use gpucensus_formats::input;
use gpucensus_model::{Audit, Finding, Severity, counted};
use gpucensus_proto::v1::{AuditRequest, audit_service_client::AuditServiceClient};
use jiff::Timestamp;

use super::{Outcome, listing::AtArgs};
use crate::{
    output::{self, Format, OutputArgs},
    source::{self, SourceArgs},
};

#[derive(clap::Args)]
pub struct Args {
    /// Report only on these GPUs and their nodes; the others still count as peers
    filter: Vec<String>,
    /// A TOML file of your own rules, expected nodes and GPU counts, and waivers
    #[arg(long, env = "GPUCENSUS_POLICY", value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Compare only nodes that agree on these fields, such as label.cluster
    #[arg(long, env = "GPUCENSUS_PEERS_BY", value_name = "A,B")]
    peers_by: Vec<String>,
    /// Exit with 1 if a finding that is not waived is this bad, or worse
    #[arg(long, env = "GPUCENSUS_FAIL_ON", value_name = "LEVEL", default_value = "warning", ignore_case = true)]
    fail_on: FailOn,
    #[command(flatten)]
    time: AtArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Error,
    Warning,
    Info,
    Never,
}

impl FailOn {
    fn includes(self, severity: Severity) -> bool {
        match self {
            Self::Error => severity == Severity::Error,
            Self::Warning => severity <= Severity::Warning,
            Self::Info => true,
            Self::Never => false,
        }
    }
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let request = AuditRequest {
        filter: source::parse_filter(&args.filter.join(" "))?.to_string(),
        at: args.time.at.map(Timestamp::as_microsecond),
        policy: args.policy.as_deref().map(read_policy).transpose()?.unwrap_or_default(),
        peers_by: args.peers_by.join(","),
    };
    let mut client =
        AuditServiceClient::new(args.source.connect().await?).max_decoding_message_size(source::MAX_MESSAGE_BYTES);
    let (audit, notes) =
        gpucensus_proto::audit::from_messages(client.audit(request).await?.into_inner().try_collect().await?)?;
    // A mistyped filter must not keep a cron job green.
    if audit.nodes == 0 && audit.findings.is_empty() {
        source::print_notes(&notes);
        anyhow::bail!("nothing was audited, because no node matches: `gpucensus nodes` lists them");
    }

    match args.output.format {
        Format::Table => output::findings::print(&audit.findings)?,
        Format::Json => output::print_json(&audit.findings)?,
        Format::Csv => {
            output::print_rows(Format::Csv, Finding::CSV_COLUMNS, audit.findings.iter().map(Finding::csv_row))?
        }
    }
    source::print_notes(&notes);
    args.time.note();
    output::say(totals(&audit));
    Ok(if audit.worst().is_some_and(|worst| args.fail_on.includes(worst)) { Outcome::No } else { Outcome::Fine })
}

/// Checked here, so that a mistake is shown with the file's name before anything is sent.
fn read_policy(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    // UTF-16 takes twice the room, and a file past the limit must still be seen to be.
    File::open(path)
        .and_then(|file| file.take(4 * policy::MAX_BYTES as u64).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the policy {}", path.display()))?;
    let text = input::text(&bytes).into_owned();
    // A copy that failed must not pass for a fleet that meets its policy.
    anyhow::ensure!(
        !text.trim().is_empty(),
        "the policy {} is empty: restore it, or leave --policy out",
        path.display()
    );
    Policy::parse(&text, Timestamp::now()).with_context(|| path.display().to_string())?;
    Ok(text)
}

fn totals(audit: &Audit) -> String {
    format!(
        "{} with {}: {}, {}, {} info, {} waived (driver facts of {})",
        counted(audit.nodes as usize, "node"),
        counted(audit.gpus as usize, "GPU"),
        counted(audit.count(Severity::Error), "error"),
        counted(audit.count(Severity::Warning), "warning"),
        audit.count(Severity::Info),
        audit.count_waived(),
        audit.facts_date
    )
}
