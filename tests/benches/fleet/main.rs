//! Drives a real collector process over gRPC, HTTP and the CLI, checks every answer, and prints a table.
//!
//! `cargo bench --workspace --bench fleet -- --help` lists the options. The fleet is simulated.

mod agents;
mod hostile;
mod http;
mod ingest;
mod live;
mod measure;
mod peers;
mod queries;
mod wide;
mod workload;

use std::{path::PathBuf, time::Instant};

use clap::Parser;
use gpucensus_tests::{collector::Collector, postgres::Postgres, process::Signal};

use crate::{
    measure::row,
    workload::{Variety, Workload},
};

#[derive(Parser)]
struct Options {
    /// Nodes, with 8 GPUs each
    #[arg(long, default_value_t = 12_500)]
    nodes: usize,
    /// Another fleet of the same shape
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Keep the inventory in a private PostgreSQL server
    #[arg(long)]
    postgres: bool,
    #[arg(long, default_value = "usual")]
    variety: Variety,
    /// Also measure the peers, with this Python; tests/benches/compare.sh makes one
    #[arg(long, value_name = "PYTHON")]
    peers: Option<PathBuf>,
    /// Begin with a year of history: a rollout to every node each month
    #[arg(long)]
    history: bool,
    /// Also time every command and page, and a hostile reader
    #[arg(long)]
    wide: bool,
    /// Also connect one TLS agent for each node, which takes two minutes
    #[arg(long)]
    agents: bool,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let mut workload = Workload::new(options.nodes, options.seed, options.variety);
    let (server, folder) = (options.postgres.then(Postgres::start), tempfile::tempdir()?);
    let file: PathBuf = folder.path().join("census.db");
    let database = server.as_ref().map_or_else(|| file.display().to_string(), Postgres::database);
    println!(
        "{} simulated GPUs on {}",
        workload.gpus().count(),
        if options.postgres { "PostgreSQL" } else { "SQLite" }
    );

    // One thread, so that the load leaves the collector a core.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let enrolled =
        options.history.then(|| runtime.block_on(ingest::make_history(&database, &mut workload))).transpose()?;
    let mut collector = Collector::start_with(&["--db", &database, "--simulated"]);
    let empty = measure::resident_mib(&collector);
    let (identities, agents) = runtime.block_on(ingest::measure(&collector, &mut workload, enrolled))?;
    let mut fleet = live::Fleet::keep_alive(runtime, agents, &workload);
    fleet.measure(&collector, &workload)?;
    queries::measure(&collector, &workload)?;
    row("memory with the agents' streams", measure::resident_mib(&collector), "MiB");
    if options.wide {
        wide::measure(&collector, &workload, options.history)?;
        hostile::measure(&collector, &workload)?;
    }
    drop(fleet);

    collector.stop(Signal::TERM);
    if !options.postgres {
        row("database file", file.metadata()?.len() as f64 / f64::from(1 << 20), "MiB");
    }
    let start = Instant::now();
    collector.start_again();
    row("start until ready", start.elapsed().as_secs_f64() * 1e3, "ms");
    queries::check_once(&collector, &workload)?;
    row("memory after a start and queries, with no agents", measure::resident_mib(&collector), "MiB");
    row("memory that the fleet adds", measure::resident_mib(&collector) - empty, "MiB");
    if options.agents {
        agents::measure(&mut collector, &workload, identities)?;
    }
    drop(collector);
    options.peers.map_or(Ok(()), |python| peers::compare(&python, &workload))
}
