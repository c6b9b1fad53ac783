//! Times whole audits, with no cache, and fails if one of 100,000 GPUs misses its target.

use std::{
    hint::black_box,
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use gpucensus::simulated::Fleet;
use gpucensus_collector::{
    audit::{Policy, audit},
    snapshot::Snapshot,
};
use gpucensus_model::{Filter, drivers::FACTS_DATE};
use jiff::Timestamp;

const RUNS: usize = 9;
const TARGET_GPUS: usize = 100_000;
const TARGET: Duration = Duration::from_millis(100);
/// Its rules match most of the fleet, and much of that breaks them.
const POLICY: &str = r#"
nodes = "node-[000000-000999]"
rule = [{ where = "cc >= 8.0", require = "ecc and driver >= 570" }, { require = "power_limit <= 600" }]
expect = [{ gpus = 8 }]
"#;

fn main() -> anyhow::Result<ExitCode> {
    let policies = [("none", Policy::default()), ("3 entries", Policy::parse(POLICY, Timestamp::now())?)];
    let mut is_met = true;
    println!("{:<10} {:>8} {:<10} {:>8} {:>10}", "fleet", "GPUs", "policy", "findings", "median ms");
    // With its mean number of GPUs in a hundred nodes.
    for (name, fleet, gpus_per_100) in [("benchmark", Fleet::benchmark(1), 800), ("mixed", Fleet::mixed(1), 634)] {
        for size in [1_000, TARGET_GPUS, 1_000_000] {
            let snapshot = Arc::new(Snapshot::new(fleet.nodes((size * 100).div_ceil(gpus_per_100))));
            for (policy_name, policy) in &policies {
                let run = || audit(black_box(&snapshot), &Filter::default(), policy.clone(), FACTS_DATE);
                let mut times = [(); RUNS].map(|()| {
                    let start = Instant::now();
                    black_box(run());
                    start.elapsed()
                });
                times.sort();
                let (result, median) = (run(), times[RUNS / 2]);
                let (gpus, findings, millis) = (result.gpus, result.findings.len(), median.as_secs_f64() * 1000.0);
                println!("{name:<10} {gpus:>8} {policy_name:<10} {findings:>8} {millis:>10.1}");
                is_met &= size != TARGET_GPUS || median < TARGET;
            }
        }
    }
    if !is_met {
        eprintln!("an audit of {TARGET_GPUS} GPUs took {TARGET:?} or more");
    }
    Ok(if is_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
