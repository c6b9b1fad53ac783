//! `gpucensus audit`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use futures_util::TryStreamExt;
use gpucensus_model::{Audit, Finding, Severity, counted};
use gpucensus_proto::v1::{AuditRequest, audit_service_client::AuditServiceClient};
use jiff::Timestamp;

use super::{Outcome, listing::AtArgs, policy};
use crate::{
    output::{self, Format, NodesOutputArgs},
    source::{self, SourceArgs},
};

#[derive(clap::Args)]
pub struct Args {
    /// Report only on these GPUs and their nodes; the others still count as peers
    filter: Vec<String>,
    /// A TOML file of your own rules, expected nodes and GPU counts, and waivers [default: the stored policy]
    #[arg(long, env = "GPUCENSUS_POLICY", value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Compare only nodes that agree on these fields, such as label.cluster
    #[arg(long, env = "GPUCENSUS_PEERS_BY", value_name = "A,B")]
    peers_by: Vec<String>,
    /// Only findings this bad, or worse [default: info; for a host list, warning]
    #[arg(long, env = "GPUCENSUS_SEVERITY", value_name = "LEVEL", value_parser = severity(), ignore_case = true)]
    severity: Option<Severity>,
    /// Exit with 1 if a finding that is not waived is this bad, or worse
    #[arg(long, env = "GPUCENSUS_FAIL_ON", value_name = "LEVEL", default_value = "warning", ignore_case = true)]
    fail_on: FailOn,
    #[command(flatten)]
    time: AtArgs,
    #[command(flatten)]
    output: NodesOutputArgs,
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

pub fn severity() -> impl TypedValueParser<Value = Severity> {
    PossibleValuesParser::new(["error", "warning", "info"]).try_map(|level| level.parse::<Severity>())
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let format = args.output.format();
    let severity = args.severity.or(format.is_none().then_some(Severity::Warning));
    let request = AuditRequest {
        severity: severity.map(|least| least.to_string()).unwrap_or_default(),
        filter: source::parse_filter(&args.filter.join(" "))?.to_string(),
        at: args.time.at.map(Timestamp::as_microsecond),
        policy: args.policy.as_deref().map(policy::read).transpose()?.unwrap_or_default(),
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

    match format {
        None => output::print_hostlist(audit.nodes_with_findings())?,
        Some(Format::Table) => output::findings::print(&audit.findings)?,
        Some(Format::Json) => output::print_json(&audit.findings)?,
        Some(Format::Csv) => {
            output::print_rows(Format::Csv, Finding::CSV_COLUMNS, audit.findings.iter().map(Finding::csv_row))?
        }
    }
    source::print_notes(&notes);
    args.time.note();
    output::say(totals(&audit));
    Ok(if audit.worst().is_some_and(|worst| args.fail_on.includes(worst)) { Outcome::No } else { Outcome::Fine })
}

fn totals(audit: &Audit) -> String {
    format!(
        "{} with {}: {}, {}, {} info, {} waived (driver facts of {}{})",
        counted(audit.nodes as usize, "node"),
        counted(audit.gpus as usize, "GPU"),
        counted(audit.count(Severity::Error), "error"),
        counted(audit.count(Severity::Warning), "warning"),
        audit.count(Severity::Info),
        audit.count_waived(),
        audit.facts_date,
        audit.bulletins_date.map(|date| format!(", bulletins of {date}")).unwrap_or_default()
    )
}
