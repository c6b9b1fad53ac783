//! `gpucensus plan-driver`.

use gpucensus_model::DriverVersion;
use gpucensus_proto::v1::PlanDriverRequest;

use super::{
    Outcome,
    listing::AtArgs,
    node_groups::{self, Groups},
};
use crate::{
    output::NodesOutputArgs,
    source::{self, SourceArgs},
};

#[derive(clap::Args)]
pub struct Args {
    /// A branch such as 620, or a whole version such as 620.70.10
    #[arg(value_name = "VERSION")]
    wanted: DriverVersion,
    /// Only the nodes that have a matching GPU
    #[arg(long = "where", env = "GPUCENSUS_WHERE", value_name = "FILTER")]
    filter: Option<String>,
    #[command(flatten)]
    time: AtArgs,
    #[command(flatten)]
    output: NodesOutputArgs,
    #[command(flatten)]
    source: SourceArgs,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let selector = source::selector(&source::parse_filter(args.filter.as_deref().unwrap_or_default())?, args.time.at);
    let request = PlanDriverRequest {
        selector,
        encoding: source::encoding(args.output.format()),
        driver: args.wanted.to_string(),
    };
    let steps =
        Groups::receive(node_groups::client(&args.source).await?.plan_driver(request).await?.into_inner()).await?;
    steps.print(args.output.format())?;
    args.time.note();
    Ok(steps.conclude())
}
