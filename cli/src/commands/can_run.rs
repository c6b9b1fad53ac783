//! `gpucensus can-run`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Context;
use gpucensus_formats::binary;
use gpucensus_model::{
    CudaVersion, Value, counted,
    memory::Size,
    run::{ArchList, Image, Library, Program},
};

use gpucensus_proto::v1::CanRunRequest;

use super::{
    Outcome,
    listing::AtArgs,
    node_groups::{self, Groups},
};
use crate::{
    output::{self, Format, NodesOutputArgs},
    progress::Spinner,
    source::{self, SourceArgs},
};

#[derive(clap::Args)]
pub struct Args {
    /// An executable, a shared library, a .fatbin, a wheel, or a folder such as a virtual environment
    file: Option<PathBuf>,
    /// In place of a file, what the code is built for, such as "8.0 8.6 9.0+PTX" or sm_90a
    #[arg(long, env = "GPUCENSUS_ARCH", value_name = "LIST", conflicts_with = "file", allow_hyphen_values = true)]
    #[arg(value_parser = checked::<ArchList>)]
    arch: Option<String>,
    /// The toolkit that it is built with
    #[arg(long, env = "GPUCENSUS_CUDA", value_name = "X.Y")]
    cuda: Option<CudaVersion>,
    /// Memory needed on each GPU: 40GB is the size on the box; GiB and MiB are what CUDA can use
    #[arg(long, env = "GPUCENSUS_MEMORY", value_name = "SIZE", value_parser = checked::<Size>)]
    memory: Option<String>,
    /// Judge only the GPUs that match
    #[arg(long = "where", env = "GPUCENSUS_WHERE", value_name = "FILTER")]
    filter: Option<String>,
    /// List the file's CUDA code, and ask no collector
    #[arg(long, requires = "file")]
    list: bool,
    #[command(flatten)]
    time: AtArgs,
    #[command(flatten)]
    output: NodesOutputArgs,
    #[command(flatten)]
    source: SourceArgs,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let filter = source::parse_filter(args.filter.as_deref().unwrap_or_default())?;
    if let Some(file) = args.file.as_deref().filter(|_| args.list) {
        let format = args.output.format().context("--list has no nodes to print: use -o table, json or csv")?;
        return list(&read_program(file)?, format).map(|()| Outcome::Fine);
    }
    let (cuda, encoding) = (args.cuda.map(|cuda| cuda.to_string()), source::encoding(args.output.format()));
    let selector = source::selector(&filter, args.time.at);
    let mut request =
        CanRunRequest { selector, encoding, libraries: Vec::new(), arch: args.arch, cuda, memory: args.memory };
    if let Some(file) = &args.file {
        let program = read_program(file)?;
        output::say(describe(&program));
        request.libraries = program.libraries().map(Into::into).collect();
    } else if request.arch.is_none() && request.cuda.is_none() && request.memory.is_none() {
        anyhow::bail!("name a file, or describe the job with --arch, --cuda or --memory");
    }
    let groups = Groups::receive(node_groups::client(&args.source).await?.can_run(request).await?.into_inner()).await?;
    groups.print(args.output.format())?;
    args.time.note();
    Ok(groups.conclude())
}

/// Keeps the text for the collector, once it is known to be a `T`.
fn checked<T: std::str::FromStr>(text: &str) -> Result<String, T::Err> {
    text.parse::<T>().map(|_| text.into())
}

fn read_program(path: &Path) -> anyhow::Result<Program> {
    Program::new(binary::read(path, &Spinner::new())?).with_context(|| {
        format!(
            "{} has no CUDA code; if it loads its kernels from a library, name that library or a folder that holds it",
            path.display()
        )
    })
}

fn describe(program: &Program) -> String {
    let images: BTreeSet<_> = program.libraries().flat_map(Library::images).collect();
    let toolkits: BTreeSet<_> = program.libraries().filter_map(Library::cuda).collect();
    let built = match toolkits.first().zip(toolkits.last()) {
        Some((oldest, newest)) if oldest == newest => format!(", built with CUDA {newest}"),
        Some((oldest, newest)) => format!(", built with CUDA {oldest} to {newest}"),
        None => String::new(),
    };
    format!(
        "found {} in {}{built}: {}",
        counted(program.libraries().map(Library::count).sum(), "container"),
        counted(program.libraries().count(), "file"),
        names(&images).join(" ")
    )
}

/// PTX of several versions has one name.
fn names(images: &BTreeSet<Image>) -> Vec<String> {
    let mut names: Vec<_> = images.iter().map(Image::to_string).collect();
    names.dedup();
    names
}

fn list(program: &Program, format: Format) -> anyhow::Result<()> {
    let rows = program.libraries().map(|library| {
        let targets = Value::from_iter(names(&library.images()));
        [
            library.name.as_str().into(),
            (&library.cpu_arch).into(),
            library.cuda().into(),
            library.count().into(),
            targets,
        ]
    });
    output::print_rows(format, ["file", "cpu_arch", "cuda", "containers", "targets"], rows)
}
