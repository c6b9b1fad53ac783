//! The peers' five questions, through each interface.

use std::{collections::BTreeMap, time::Duration};

use anyhow::ensure;
use gpucensus_model::{Gpu, GpuState, Report};
use gpucensus_proto::v1::{self, inventory_service_client::InventoryServiceClient};
use gpucensus_tests::{collector::Collector, wire::connect};

use crate::{
    http::Http,
    measure::{median, timed},
    workload::{Bounds, EXPORT_COLUMNS, Workload},
};

const SECONDS: f64 = 2.0;

pub type Question = fn(&mut Http, &Workload, usize) -> anyhow::Result<Duration>;

pub const QUESTIONS: [(&str, Question); 6] = [
    ("count by capability and memory", |http, workload, call| {
        count(http, Bounds::of_call(call), workload.count(Bounds::of_call(call)))
    }),
    ("group by model and driver", group),
    ("first 100 matches", first_matches),
    ("one node", one_node),
    ("one serial number", one_serial),
    ("export all, 10 columns, CSV", export),
];

pub fn measure(collector: &Collector, workload: &Workload) -> anyhow::Result<()> {
    let mut http = Http::connect(collector)?;
    for (name, question) in QUESTIONS {
        median(&format!("in a loop: {name}"), SECONDS, |call| question(&mut http, workload, call))?;
    }
    median("in a loop: /healthz, which does nothing", SECONDS, |_| Ok(http.get("/healthz")?.1))?;

    let (runtime, token) =
        (tokio::runtime::Builder::new_current_thread().enable_all().build()?, collector.admin_token());
    let mut grpc = InventoryServiceClient::new(runtime.block_on(connect(&token.target, &token.secret))?);
    median("gRPC: count by capability and memory", SECONDS, |call| {
        let bounds = Bounds::of_call(call);
        let request = v1::CountGpusRequest { selector: Some(v1::Selector { filter: bounds.filter(), at: None }) };
        let (answer, time) = timed(|| runtime.block_on(grpc.count_gpus(request)));
        ensure!(answer?.into_inner().gpus == workload.count(bounds) as u64);
        Ok(time)
    })?;
    median("CLI, whole process: count by capability and memory", SECONDS, |call| {
        let bounds = Bounds::of_call(call);
        let (answer, time) = timed(|| collector.cli(&["gpus", &bounds.filter(), "--count"]));
        ensure!(answer.stdout.trim() == workload.count(bounds).to_string());
        Ok(time)
    })?;
    median("CLI, whole process: one node, as a table", SECONDS, |call| {
        let report = workload.any(call);
        let (answer, time) = timed(|| collector.cli(&["gpus", &format!("node = {}", report.node)]));
        ensure!(answer.stdout.matches(report.node.as_str()).count() == report.gpus.len());
        Ok(time)
    })
}

pub fn check_once(collector: &Collector, workload: &Workload) -> anyhow::Result<()> {
    let mut http = Http::connect(collector)?;
    QUESTIONS.iter().try_for_each(|(_, question)| question(&mut http, workload, 0).map(drop))
}

pub fn count(http: &mut Http, bounds: Bounds, expected: usize) -> anyhow::Result<Duration> {
    let (body, time) = http.get(&format!("/api/v1/gpus/count?filter={}", bounds.filter()))?;
    ensure!(body.parse::<serde_json::Value>()?["gpus"] == expected, "{body}");
    Ok(time)
}

/// Its filter differs on each call, and matches every GPU.
fn group(http: &mut Http, workload: &Workload, call: usize) -> anyhow::Result<Duration> {
    let query = format!("by=model,driver&columns=model,driver,gpus,memory&format=csv&filter=memory > {call}MiB");
    let (body, time) = http.get(&format!("/api/v1/summary?{query}"))?;
    let mut groups = BTreeMap::<_, (usize, u64)>::new();
    for report in &workload.reports {
        let (spec, count) = (&report.gpus[0].spec, report.gpus.iter().filter(|gpu| gpu.state == GpuState::Ok).count());
        let group = groups.entry((spec.model.as_deref().unwrap(), report.system.driver.unwrap())).or_default();
        *group = (group.0 + count, group.1 + count as u64 * spec.memory().unwrap());
    }
    let mut expected: Vec<_> =
        groups.iter().map(|((model, driver), sums)| format!("{model},{driver},{},{}", sums.0, sums.1)).collect();
    let mut lines: Vec<_> = body.lines().skip(1).collect();
    expected.sort();
    lines.sort_unstable();
    ensure!(lines == expected, "{body:.300}");
    Ok(time)
}

fn first_matches(http: &mut Http, workload: &Workload, call: usize) -> anyhow::Result<Duration> {
    let bounds = Bounds::of_call(call);
    rows(
        http,
        &format!("{}&limit=100", bounds.filter()),
        workload.gpus().filter(|(_, gpu)| bounds.admit(gpu)).take(100),
    )
}

fn one_node(http: &mut Http, workload: &Workload, call: usize) -> anyhow::Result<Duration> {
    let report = workload.any(call);
    rows(http, &format!("node = {}", report.node), report.gpus.iter().map(|gpu| (report, gpu)))
}

fn one_serial(http: &mut Http, workload: &Workload, call: usize) -> anyhow::Result<Duration> {
    let report = workload.any(call);
    let serial = &report.gpus[0].serial;
    let cards = report.gpus.iter().filter(|gpu| gpu.serial == *serial);
    rows(http, &format!("serial = {}", serial.as_ref().unwrap()), cards.map(|gpu| (report, gpu)))
}

fn export(http: &mut Http, workload: &Workload, call: usize) -> anyhow::Result<Duration> {
    rows(http, &format!("memory > {call}MiB"), workload.gpus())
}

fn rows<'a>(
    http: &mut Http,
    filter: &str,
    expected: impl Iterator<Item = (&'a Report, &'a Gpu)>,
) -> anyhow::Result<Duration> {
    let (body, time) = http.get(&format!("/api/v1/gpus?format=csv&columns={EXPORT_COLUMNS}&filter={filter}"))?;
    let line = |(report, gpu): (&Report, &Gpu)| {
        let (node, driver, rack, spec) = (&report.node, report.system.driver?, &report.labels["rack"], &gpu.spec);
        let (model, cc, memory) = (spec.model.as_ref()?, spec.cc?, spec.memory()?);
        Some(format!(
            "{node},{},{},{model},{driver},{cc},{memory},{rack},{},{}",
            gpu.index?, gpu.uuid?, gpu.pci?, spec.sms?
        ))
    };
    ensure!(body.lines().skip(1).eq(expected.map(|row| line(row).unwrap())), "{body:.300}");
    Ok(time)
}
