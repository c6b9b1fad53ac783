//! What one reader's worst questions do to everyone else.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use gpucensus_tests::collector::Collector;

use crate::{
    http::Http,
    measure::{Times, cpu_seconds, row},
    queries,
    workload::{Bounds, Workload},
};

const LENGTH: Duration = Duration::from_secs(3);

pub fn measure(collector: &Collector, workload: &Workload) -> anyhow::Result<()> {
    let filter = Vec::from_iter((0..1000).map(|term| format!("serial~x{term}"))).join("+or+");
    let mut readers = Vec::new();
    for path in ["changes", "gpus/count", "audit", "changes"].repeat(2) {
        let mut reader = Http::connect(collector)?;
        reader.send(&format!("/api/v1/{path}?filter={filter}"))?;
        readers.push(reader);
    }
    let (mut health, mut http, done) = (Http::connect(collector)?, Http::connect(collector)?, AtomicBool::new(false));
    let (bounds, start) = (Bounds::of_call(0), Instant::now());
    let (health, counts) = thread::scope(|scope| {
        let paced = |time| {
            thread::sleep(Duration::from_millis(10));
            time
        };
        let done = &done;
        let health = scope.spawn(move || Times::of(|_| !done.load(Relaxed), |_| paced(Ok(health.get("/healthz")?.1))));
        let counts = Times::of(
            |_| start.elapsed() < LENGTH,
            |_| paced(queries::count(&mut http, bounds, workload.count(bounds))),
        );
        done.store(true, Relaxed);
        (health.join().expect("no panic"), counts)
    });
    row("beside 8 filters of 1,000 terms: slowest /healthz", health?.quantile(1.0), "ms");
    row("beside 8 filters of 1,000 terms: slowest count", counts?.quantile(1.0), "ms");
    drop(readers);
    let cpu = cpu_seconds(collector);
    thread::sleep(LENGTH);
    row("CPU in the 3 s after their clients have left", cpu_seconds(collector) - cpu, "s");
    Ok(())
}
