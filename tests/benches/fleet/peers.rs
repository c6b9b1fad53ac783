//! Runs `tests/benches/peers.py` on the same fleet, and sets its figures beside ours.

use std::{fs, path::Path, process::Command};

use gpucensus_tests::{postgres::Postgres, process::run, programs::workspace};

use crate::{measure::FIGURES, workload::Workload};

pub fn compare(python: &Path, workload: &Workload) -> anyhow::Result<()> {
    let (folder, server) = (tempfile::tempdir()?, Postgres::start());
    fs::write(folder.path().join("fleet.csv"), workload.csv())?;
    let ours = FIGURES.lock().unwrap().clone();
    for peer in ["duckdb", "sqlite", &server.database()] {
        let mut script = Command::new(python);
        script.arg(workspace().join("tests/benches/peers.py")).arg(peer).current_dir(folder.path());
        let printed = run(&mut script).expect(0).stdout;
        let mut lines = printed.lines();
        println!("\n{:<58} {:>10} {:>10}  our lead", lines.next().unwrap_or_default(), "theirs", "ours");
        for (work, theirs) in lines.filter_map(|line| line.split_once('\t')) {
            let (theirs, ours) = (theirs.parse::<f64>()?, ours[work]);
            let lead = if work.contains("reports") { ours / theirs } else { theirs / ours };
            println!("{work:<58} {theirs:>10.3} {ours:>10.3}  {lead:.1}x");
        }
    }
    Ok(())
}
