//! `/metrics`: the fleet as it is at the scrape, and the collector's own figures.

use std::{collections::BTreeMap, sync::Arc};

use axum::{extract::State, response::Response};
use gpucensus_model::{Filter, NodeStatus, Severity, Value};
use http::Uri;
use prometheus_client::{
    encoding::prometheus_text,
    metrics::{
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};

use super::{
    Problem, body,
    params::{Param, Params},
};
use crate::{
    Error, Service,
    audit::{Outline, Sighting, Standing, Survey},
    query::{Cost, Listing, Query},
    snapshot::Snapshot,
};

const PER_GPU: Param = Param::one_of("per_gpu", &["true", "false"], "Add one series for each GPU");
/// `state` comes last, and is the only one that an overflowing group keeps.
const GROUP_LABELS: [&str; 4] = ["model", "cc", "driver", "state"];
const GPU_LABELS: [&str; 9] = ["node", "index", "uuid", "pci", "serial", "model", "cc", "driver", "state"];
/// Agents choose the names of models, so the smallest groups past this many are merged.
const MAX_GROUPS: usize = 2000;
const FINDING_LABELS: [&str; 5] = ["rule", "severity", "node", "pci", "serial"];
/// Errors get a series each up to this many, and warnings only while there are fewer series than the second number.
const MAX_ERRORS: usize = 10_000;
const MAX_WITH_WARNINGS: usize = 1000;
const OVERFLOW: &str = "(other)";

type Labels = Vec<(&'static str, String)>;

pub async fn scrape(State(service): State<Arc<Service>>, uri: Uri) -> Result<Response, Problem> {
    let params = Params::parse(uri.query(), &[PER_GPU])?;
    let mut registry = Registry::with_prefix("gpucensus");
    capacity(&service, &mut registry).await?;
    nodes(&*service.snapshot(None).await?, &mut registry);
    findings(&service.worst_findings(None, 0).await?.all, &mut registry);
    single_findings(&service, &mut registry).await?;
    collector(&service, &mut registry);
    let query = Query { columns: vec![GPU_LABELS.join(",")], ..Query::default() };
    let cards = if params.get(&PER_GPU) == Some("true") { Some(service.answer(query, None).await?) } else { None };

    let text = tokio::task::spawn_blocking(move || {
        if let Some(cards) = cards {
            let series = cards.rows().map(|row| (labels(&GPU_LABELS, &row), 1));
            gauges(&mut registry, "gpu_info", "One for each GPU", series);
        }
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry).map(|()| text)
    });
    let failed = || Error::Unavailable("the metrics could not be written: try again".into());
    Ok(body::respond(prometheus_text::CONTENT_TYPE, text.await.ok().and_then(Result::ok).ok_or_else(failed)?))
}

async fn capacity(service: &Service, registry: &mut Registry) -> Result<(), Error> {
    let by = GROUP_LABELS.join(",");
    let query = Query {
        filter: Filter::every_state(),
        columns: vec![format!("gpus,memory,{by}")],
        sort: vec!["-gpus".into()],
        listing: Listing::Summary { by: vec![by], total: false },
        ..Query::default()
    };
    let answer = service.answer(query, None).await?;
    let series = |column: usize| {
        answer.rows().enumerate().filter_map(move |(rank, row)| {
            let Value::Integer(amount) = row[column] else { return None };
            let mut labels = labels(&GROUP_LABELS, &row[2..]);
            if rank >= MAX_GROUPS {
                labels.iter_mut().rev().skip(1).for_each(|(_, value)| *value = OVERFLOW.into());
            }
            Some((labels, amount))
        })
    };
    gauges(registry, "gpus", "GPUs of nodes that are not retired", series(0));
    gauges(registry, "gpu_memory_bytes", "Their own memory, where it is known", series(1));
    Ok(())
}

fn nodes(snapshot: &Snapshot, registry: &mut Registry) {
    let mut counts = BTreeMap::from_iter(NodeStatus::VARIANTS.iter().map(|&status| (status, 0)));
    snapshot.nodes().iter().for_each(|node| *counts.entry(node.status.name()).or_default() += 1);
    counts.remove(NodeStatus::Retired.name());
    let series = counts.into_iter().map(|(status, count)| (vec![("status", status.into())], count));
    gauges(registry, "nodes", "Nodes", series);
}

fn findings(findings: &[Outline], registry: &mut Registry) {
    let labelled =
        || findings.iter().map(|it| (vec![("rule", it.rule.to_string()), ("severity", it.severity.to_string())], it));
    gauges(registry, "findings", "Findings of the audit", labelled().map(|(labels, _)| (labels, 1)));
    let nodes = labelled().map(|(labels, finding)| (labels, finding.nodes as i64));
    gauges(registry, "finding_nodes", "Nodes that they name, once for each finding", nodes);
}

/// The findings of one cause are listed all or not at all, the rarest first, so that no series comes and goes by chance.
async fn single_findings(service: &Service, registry: &mut Registry) -> Result<(), Error> {
    let read = |survey: &Survey, standing: &Standing| {
        let mut causes = survey.sightings(standing, Severity::Warning);
        causes.iter_mut().for_each(|sightings| sightings.retain(|sighting| !sighting.is_silenced));
        causes.retain(|sightings| !sightings.is_empty());
        causes.sort_by_key(|sightings| (sightings[0].severity(), sightings.len()));
        let (mut listed, mut unlisted) = (Vec::new(), Vec::new());
        for sightings in causes {
            let room = if sightings[0].severity() == Severity::Error { MAX_ERRORS } else { MAX_WITH_WARNINGS };
            if listed.len() + sightings.len() <= room {
                listed.extend(sightings.iter().map(|sighting| (finding_labels(sighting), 1)));
            } else {
                unlisted.push((finding_labels(&sightings[0])[..2].to_vec(), sightings.len() as i64));
            }
        }
        (listed, unlisted)
    };
    let (listed, unlisted) = service.read_survey(None, Cost::NODES, read).await?;
    gauges(registry, "finding", "One for each error and warning that is not silenced", listed.into_iter());
    gauges(registry, "findings_unlisted", "Those that are too many for a series each", unlisted.into_iter());
    Ok(())
}

fn finding_labels(sighting: &Sighting<'_>) -> Labels {
    let (rule, severity) = (sighting.rule().as_str().into(), <&str>::from(sighting.severity()).into());
    let (pci, serial) = (sighting.gpu.and_then(|gpu| gpu.pci), sighting.gpu.and_then(|gpu| gpu.serial.as_deref()));
    labels(&FINDING_LABELS, &[rule, severity, sighting.node().name.as_str().into(), pci.into(), serial.into()])
}

fn collector(service: &Service, registry: &mut Registry) {
    let flag = |holds: bool| ConstGauge::new(i64::from(holds));
    registry.register("database_up", "1 while the database works", flag(service.stale_since().is_none()));
    registry.register("simulated", "1 if the fleet is made up", flag(service.is_simulated()));
    let waiting = ConstGauge::new(service.waiting_notifications() as i64);
    registry.register("notifications_waiting", "Notifications that the receiver has not taken yet", waiting);
    let version = vec![("version", env!("CARGO_PKG_VERSION").into())];
    gauges(registry, "build_info", "The collector's version", [(version, 1)].into_iter());
    service.figures().register(registry);
}

/// An unknown value is an empty label, which Prometheus takes for none.
fn labels(names: &[&'static str], values: &[Value<'_>]) -> Labels {
    names.iter().copied().zip(values.iter().map(Value::to_string)).collect()
}

/// Series with the same labels are added up.
fn gauges(registry: &mut Registry, name: &str, help: &str, series: impl Iterator<Item = (Labels, i64)>) {
    let family = Family::<Labels, Gauge>::default();
    for (labels, amount) in series {
        family.get_or_create(&labels).inc_by(amount);
    }
    registry.register(name, help, family);
}
