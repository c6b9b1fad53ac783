//! `gpucensus summary`.

use gpucensus_collector::Trend;
use gpucensus_model::time;
use gpucensus_proto::v1::{self, SummarizeRequest};
use jiff::Timestamp;

use super::{
    Outcome,
    listing::{FieldNames, ListingArgs},
};
use crate::{
    output::{Format, OutputArgs},
    source,
};

#[derive(clap::Args)]
pub struct Args {
    /// Fields or labels to group by [default: model,cc,memory_nominal]
    #[arg(long, env = "GPUCENSUS_BY", value_name = "A,B", value_parser = FieldNames, hide_possible_values = true)]
    by: Vec<String>,
    /// Show a trend from then on, such as 90d; without --by, of the totals
    #[arg(long, value_name = "TIME", value_parser = source::parse_time, allow_hyphen_values = true)]
    since: Option<Timestamp>,
    /// The step of the trend [default: 1w]
    #[arg(long, value_name = "DURATION", value_parser = time::parse_span, requires = "since")]
    every: Option<std::time::Duration>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    listing: ListingArgs,
}

pub async fn run(Args { by, since, every, output, listing }: Args) -> anyhow::Result<Outcome> {
    let question = listing.question(Some(output.format))?;
    let every_seconds = every.unwrap_or(Trend::USUAL_STEP).as_secs();
    let trend = since.map(|since| v1::Trend { since: since.as_microsecond(), every_seconds });
    let with_total = output.format == Format::Table;
    let request = |selector, view| SummarizeRequest { selector, view, by, with_total, trend };
    question.print("groups", async |mut client, selector, view| client.summarize(request(selector, view)).await).await
}
