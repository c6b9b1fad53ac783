//! Clocks, gauges and the table.

use std::{
    collections::BTreeMap,
    fs,
    sync::Mutex,
    time::{Duration, Instant},
};

use gpucensus_tests::collector::Collector;

/// Every figure so far, by its work.
pub static FIGURES: Mutex<BTreeMap<String, f64>> = Mutex::new(BTreeMap::new());

pub fn row(work: &str, value: f64, unit: &str) {
    FIGURES.lock().unwrap().insert(work.into(), value);
    let decimals = [100.0, 10.0, 1.0].into_iter().take_while(|&limit| value < limit).count();
    println!("{work:<58} {value:>10.decimals$} {unit}");
}

/// Milliseconds, sorted.
pub struct Times(Vec<f64>);

impl Times {
    /// Calls `run` while `go_on`, with the number of the call. It returns the time that counts, which leaves out its
    /// check of the answer.
    pub fn of(
        mut go_on: impl FnMut(usize) -> bool,
        run: impl FnMut(usize) -> anyhow::Result<Duration>,
    ) -> anyhow::Result<Self> {
        let times = (0..).take_while(|&call| go_on(call)).map(run).map(|time| Ok(time?.as_secs_f64() * 1e3));
        let mut times = times.collect::<anyhow::Result<Vec<_>>>()?;
        times.sort_by(f64::total_cmp);
        Ok(Self(times))
    }

    pub fn quantile(&self, share: f64) -> f64 {
        self.0[((self.0.len() - 1) as f64 * share).round() as usize]
    }
}

/// As the peers are timed: 5 to 2,000 calls, for up to `seconds`.
pub fn median(work: &str, seconds: f64, run: impl FnMut(usize) -> anyhow::Result<Duration>) -> anyhow::Result<()> {
    let start = Instant::now();
    let times = Times::of(|call| call < 5 || (call < 2000 && start.elapsed().as_secs_f64() < seconds), run);
    row(work, anyhow::Context::context(times, work.to_owned())?.quantile(0.5), "ms");
    Ok(())
}

pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

pub fn resident_mib(collector: &Collector) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", collector.process.id())).unwrap();
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    kib.unwrap() / 1024.0
}

/// User and system time so far.
pub fn cpu_seconds(collector: &Collector) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = fs::read_to_string(format!("/proc/{}/stat", collector.process.id())).unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_SECOND
}
