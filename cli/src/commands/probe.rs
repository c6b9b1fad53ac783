//! `gpucensus probe`: this machine's report, with no collector.

use gpucensus_agent::probe::{Depth, ProbeArgs, Prober};
use gpucensus_formats::dumps::devicequery;
use gpucensus_model::{Field, Report, faults, fields::*};

use super::Outcome;
use crate::output::{self, Format};

const COLUMNS: [Field; 9] = [INDEX, MODEL, CC, MEMORY, SMS, CORES, PCI, UUID, STATE];

#[derive(clap::Args)]
pub struct Args {
    /// How to print the report
    #[arg(short, long, env = "GPUCENSUS_OUTPUT", default_value = "table", ignore_case = true)]
    output: Form,
    #[command(flatten)]
    probe: ProbeArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Form {
    Table,
    /// Everything; `gpucensus import` reads it
    Json,
    Csv,
    /// In the layout of NVIDIA's deviceQuery
    Devicequery,
}

pub async fn run(args: Args) -> anyhow::Result<Outcome> {
    let report = Prober::new(args.probe)?.probe(Depth::Full).await;
    match args.output {
        Form::Json => return output::print_json(&report.to_json()).map(|()| Outcome::Fine),
        Form::Devicequery => output::print_line(devicequery::render(&report))?,
        Form::Csv => print_gpus(&report, Format::Csv, Field::all().filter(Field::is_core).collect())?,
        Form::Table => {
            output::say(headline(&report));
            let sliced = report.gpus.iter().any(|gpu| gpu.spec.mig == Some(true));
            print_gpus(&report, Format::Table, COLUMNS.into_iter().chain(sliced.then_some(MIG_LAYOUT)).collect())?;
        }
    }
    faults::diagnose(&report.gpus, &report.problems).iter().for_each(output::say);
    Ok(Outcome::Fine)
}

fn print_gpus(report: &Report, format: Format, fields: Vec<Field>) -> anyhow::Result<()> {
    let node = report.to_node();
    let rows = node.rows().map(|row| fields.iter().map(|field| field.value(row)).collect::<Vec<_>>());
    output::print_rows(format, &fields, rows)
}

fn headline(report: &Report) -> String {
    let system = &report.system;
    let facts = [
        system.driver.map(|driver| format!("driver {driver}")),
        system.cuda.map(|cuda| format!("CUDA {cuda}")),
        system.os.as_deref().map(String::from),
        system.cpu_arch.as_deref().map(String::from),
    ];
    format!("{}: {}", report.node, facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}
