//! `gpucensus targets`.

use gpucensus_model::{Value, counted};
use gpucensus_proto::v1::TargetsRequest;

use super::{
    Outcome,
    listing::AtArgs,
    node_groups::{self, Groups},
};
use crate::{
    output::{self, OutputArgs},
    source::{self, SourceArgs},
};

#[derive(clap::Args)]
pub struct Args {
    /// Cover only the GPUs that match, such as 'cc >= 8.0'
    filter: Vec<String>,
    /// One target for each compute capability, in place of the fewest
    #[arg(long, env = "GPUCENSUS_NATIVE")]
    native: bool,
    #[command(flatten)]
    time: AtArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    source: SourceArgs,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let selector = source::selector(&source::parse_filter(&args.filter.join(" "))?, args.time.at);
    let request =
        TargetsRequest { selector, encoding: source::encoding(Some(args.output.format)), native: args.native };
    let builds = Groups::receive(node_groups::client(&args.source).await?.targets(request).await?.into_inner()).await?;
    let paragraphs: Vec<_> = builds.rows().map(paragraph).collect();
    if !paragraphs.is_empty() {
        output::print_line(paragraphs.join("\n\n"))?;
    }
    args.time.note();
    Ok(builds.conclude())
}

fn paragraph(build: impl Fn(&str) -> Value<'static>) -> String {
    let (oldest, newest) = (build("cuda_min"), build("cuda_max"));
    let gpus = if let Value::Integer(gpus) = build("gpus") { gpus as usize } else { 0 };
    let mut lines = vec![
        format!("# {} on {}", counted(gpus, "GPU"), build("nodes")),
        if oldest == newest { format!("# CUDA {oldest}") } else { format!("# CUDA {oldest} to {newest}") },
        build("gencode").to_string(),
        format!("CMAKE_CUDA_ARCHITECTURES=\"{}\"", build("cmake")),
    ];
    if !build("torch").is_null() {
        lines.push(format!("TORCH_CUDA_ARCH_LIST=\"{}\"", build("torch")));
    }
    lines.join("\n")
}
