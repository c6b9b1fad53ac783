//! Every command and page. Each answer must name what only the right fleet holds.

use std::fs;

use anyhow::ensure;
use gpucensus_model::{Gpu, Report, counted};
use gpucensus_tests::collector::Collector;
use jiff::{SignedDuration, Timestamp};

use crate::{
    http::Http,
    measure::{median, row, timed},
    workload::{Bounds, Workload},
};

const SECONDS: f64 = 0.5;

pub fn measure(collector: &Collector, workload: &Workload, history: bool) -> anyhow::Result<()> {
    // The last node ends every host list, so that its number is in the text.
    let report = workload.reports.last().expect("a node");
    let (node, gpu) = (report.node.as_str(), &report.gpus[0]);
    let (serial, uuid, model) =
        (gpu.serial.as_deref().unwrap(), gpu.uuid.unwrap().to_string(), gpu.spec.model.as_deref().unwrap());
    let (driver, number) = (report.system.driver.unwrap().to_string(), &node["node-".len()..]);

    // Two moments, so that each call must load its own.
    let changes = collector.json(&["changes", "--kind", "field_changed", "--limit", "2"]);
    let moments = [0, 1].map(|which| match history {
        true => (Timestamp::now() - SignedDuration::from_hours(24 * (100 + 100 * which as i64))).to_string(),
        false => (changes[which]["time"].as_str().unwrap().parse::<Timestamp>().unwrap()
            - SignedDuration::from_micros(2))
        .to_string(),
    });
    median("gpus --count --at, first time", SECONDS, |call| {
        let bounds = Bounds::of_call(call);
        let (answer, time) =
            timed(|| collector.cli(&["gpus", &bounds.filter(), "--count", "--at", &moments[call % 2]]));
        ensure!(answer.stdout.trim() == workload.count(bounds).to_string(), "{answer:?}");
        Ok(time)
    })?;

    // Every node's cards have changed since its first report.
    let joined = collector.json(&["changes", "--kind", "node_joined", "--limit", "1"]);
    let joined = &joined[0];
    let (answer, time) = timed(|| collector.cli(&["gpus", "--count", "--at", joined["time"].as_str().unwrap()]));
    ensure!(answer.stdout.trim() == workload.gpus().count().to_string(), "{answer:?}");
    row("gpus --count --at, first time, all cards changed since", time.as_secs_f64() * 1e3, "ms");

    let before_rollout = joined["time"].as_str().unwrap().to_owned();

    let line = |(report, gpu): (&Report, &Gpu)| {
        let (spec, driver) = (&gpu.spec, report.system.driver?);
        let card = format!("{}, {}, {}", gpu.index?, gpu.uuid?, gpu.serial.as_ref()?);
        Some(format!(
            "{}, {card}, {}, {}, {}, {} MiB, {driver}\n",
            report.node,
            gpu.vbios.as_ref()?,
            spec.model.as_ref()?,
            spec.cc?,
            spec.memory()? >> 20
        ))
    };
    let header =
        "node, index, uuid, serial, vbios_version, name, compute_cap, memory.total [MiB], driver_version\n".to_owned();
    fs::write(collector.home().join("fleet.csv"), header + &workload.gpus().filter_map(line).collect::<String>())?;
    let sinfo: String = workload
        .reports
        .iter()
        .map(|it| format!("{}|gpu:{}|\n", it.node, if it.node == node { 1 } else { 8 }))
        .collect();
    fs::write(collector.home().join("sinfo.txt"), sinfo)?;
    let gpus = workload.gpus().count().to_string();

    let commands: &[(&[&str], &str)] = &[
        (&["gpus", "--count", "--at", &moments[0]], &gpus),
        (&["gpus"], node),
        (&["gpus", "-o", "json"], &uuid),
        (&["gpus", "--sort", "-memory,serial", "-o", "csv"], &uuid),
        (&["nodes", "--min-gpus", "1", "-o", "hostlist"], number),
        (&["summary", "--by", "label.rack,model"], model),
        (&["summary", "--by", "label.asset", "-o", "csv"], "gpus"),
        (&["show", node], serial),
        (&["show", serial], model),
        (&["changes", "--limit", "100"], "node-"),
        (&["changes", "--since", "400d", "-o", "json"], &driver),
        (&["changes", "--since", "400d", &format!("node = {node}")], &driver),
        (&["diff", &before_rollout], "vbios"),
        (&["audit", "node_status != retired"], &counted(workload.gpus().count(), "GPU")),
        (&["can-run", "--arch", "7.0 8.0 9.0+PTX", "--cuda", "12.2", "-o", "json"], node),
        (&["can-run", "--arch", "7.0 8.0 9.0+PTX", "--cuda", "12.2"], "native"),
        (&["targets"], "sm_"),
        (&["plan-driver", "620"], "pending"),
        (&["plan-driver", "620", "-o", "json"], node),
        (&["export", "slurm"], "NodeName="),
        (&["export", "ansible"], node),
        (&["reconcile", "slurm", "sinfo.txt"], node),
        (&["summary", "--from", "fleet.csv"], model),
    ];
    for (arguments, expected) in commands {
        median(&format!("{:.58}", arguments.join(" ")), SECONDS, |_| {
            let (answer, time) = timed(|| collector.cli(arguments));
            ensure!(
                answer.code != Some(2)
                    && (answer.stdout.contains(expected)
                        || arguments[0] == "audit" && answer.stderr.contains(expected)),
                "{:.300}{:.300}",
                answer.stdout,
                answer.stderr
            );
            Ok(time)
        })?;
    }
    let empty = Collector::start();
    let (answer, time) = timed(|| empty.cli(&["import", collector.home().join("fleet.csv").to_str().unwrap()]));
    ensure!(answer.code == Some(0) && empty.cli(&["gpus", "--count"]).stdout.trim() == gpus, "{answer:?}");
    row("import fleet.csv", time.as_secs_f64() * 1e3, "ms");

    let mut http = Http::connect(collector)?;
    let pages = [
        ("/", model),
        ("/gpus", "node-000000"),
        ("/nodes", "node-000000"),
        (&format!("/node?name={node}"), serial),
        (&format!("/card?id={uuid}"), serial),
        ("/audit", "GPUs"),
        ("/changes", "node-"),
        ("/can-run?arch=8.0", model),
        ("/metrics", model),
    ];
    for (page, expected) in pages {
        median(&format!("page {page:.50}"), SECONDS, |_| {
            let (body, time) = http.get(page)?;
            ensure!(body.contains(expected) && body.len() < 500_000, "{} bytes", body.len());
            Ok(time)
        })?;
    }
    Ok(())
}
