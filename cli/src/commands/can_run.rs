//! `gpucensus can-run`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Context;
use gpucensus_formats::binary;
use gpucensus_model::{
    CudaVersion, Field, GpuState, Node, Row, Value, counted,
    memory::Size,
    run::{ArchList, FleetVerdict, Image, Job, Library, Program},
};

use super::{Outcome, node_groups};
use crate::{
    output::{self, Format, NodesOutputArgs},
    progress::Spinner,
    source::{self, Fetch, SourceArgs},
};

#[derive(clap::Args)]
pub struct Args {
    /// An executable, a shared library, a .fatbin, a wheel, or a folder such as a virtual environment
    file: Option<PathBuf>,
    /// In place of a file, what the code is built for, such as "8.0 8.6 9.0+PTX" or sm_90a
    #[arg(long, env = "GPUCENSUS_ARCH", value_name = "LIST", conflicts_with = "file", allow_hyphen_values = true)]
    arch: Option<ArchList>,
    /// The toolkit that it is built with
    #[arg(long, env = "GPUCENSUS_CUDA", value_name = "X.Y")]
    cuda: Option<CudaVersion>,
    /// Memory needed on each GPU: 40GB is the size on the box; GiB and MiB are what CUDA can use
    #[arg(long, env = "GPUCENSUS_MEMORY", value_name = "SIZE")]
    memory: Option<Size>,
    /// Judge only the GPUs that match
    #[arg(long = "where", env = "GPUCENSUS_WHERE", value_name = "FILTER")]
    filter: Option<String>,
    /// List the file's CUDA code, and ask no collector
    #[arg(long, requires = "file")]
    list: bool,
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
    let job = match &args.file {
        Some(file) => {
            let program = args.cuda.into_iter().fold(read_program(file)?, Program::with_cuda);
            output::say(describe(&program));
            Job::of_program(program, args.memory)
        }
        None if args.arch.is_none() && args.cuda.is_none() && args.memory.is_none() => {
            anyhow::bail!("name a file, or describe the job with --arch, --cuda or --memory")
        }
        None => Job::described(args.arch.as_ref(), args.cuda, args.memory)?,
    };

    // A host is listed only if the GPUs that do not match can run the job too, so all are fetched.
    let attributes = filter.fields().iter().any(|field| matches!(field, Field::Attribute(_)));
    let fetch = Fetch { attributes, all_gpus: true, capacity_only: true, at: None };
    let (nodes, notes) = source::fetch_nodes(args.source.connect().await?, &filter, fetch).await?;
    let any_state = filter.names_state();
    let chosen = |row: &Row<'_>| {
        row.gpu.is_some_and(|gpu| any_state || gpu.state == GpuState::Ok) && filter.judge(*row) == Some(true)
    };
    let answer = job.judge_fleet(nodes.iter().flat_map(Node::rows).filter(chosen));

    match args.output.format() {
        Some(format) => print_groups(&answer, format)?,
        None => output::print_hostlist(&answer.hosts)?,
    }
    source::print_notes(&notes);
    job.notes().iter().for_each(output::note);
    node_groups::note_other_vendors(answer.other_vendors);
    let unread = answer.partly_read + nodes.iter().filter(|node| node.is_unread()).count();
    if unread > 0 {
        output::note(format!(
            "it is unknown whether it runs on {} whose GPUs were not all read",
            counted(unread, "node")
        ));
    }
    if answer.unknown_cpu > 0 {
        output::note(format!("the host's CPU architecture is not known for {}", counted(answer.unknown_cpu, "GPU")));
    }
    output::say(match answer.gpus() {
        0 => "there is no GPU to run it on".to_owned(),
        gpus => format!(
            "it runs on {} of {}, and on every GPU of {}",
            answer.runnable_gpus(),
            counted(gpus, "GPU"),
            counted(answer.hosts.len(), "node")
        ),
    });
    Ok(if answer.runs_everywhere() && unread == 0 { Outcome::Fine } else { Outcome::No })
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
        [library.name.as_str().into(), library.cpu_arch.into(), library.cuda().into(), library.count().into(), targets]
    });
    output::print_rows(format, ["file", "cpu_arch", "cuda", "containers", "targets"], rows)
}

fn print_groups(answer: &FleetVerdict, format: Format) -> anyhow::Result<()> {
    let rows = answer.groups.iter().map(|group| {
        [
            <&str>::from(group.verdict).into(),
            group.reason.as_str().into(),
            (&group.model).into(),
            group.cc.into(),
            group.driver.into(),
            group.gpus.into(),
            node_groups::names(&group.nodes, format),
        ]
    });
    node_groups::print(format, ["verdict", "reason", "model", "cc", "driver", "gpus", "nodes"], rows)
}
