//! Reads the nodes in `kubectl get nodes -o json`: the resources of NVIDIA's device plugin, and GPU Feature Discovery's
//! labels, which say how many copies of each device it offers.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use serde::Deserialize;

use super::{
    Belief, Offer,
    drain::{ANNOTATION, Duty},
};

const PREFIX: &str = "nvidia.com/";

/// A list, or one node.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Object {
    kind: String,
    items: Vec<Object>,
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Metadata {
    name: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, serde::de::IgnoredAny>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Status {
    capacity: BTreeMap<String, String>,
    /// The capacity, less the devices that the plugin found unhealthy.
    allocatable: Option<BTreeMap<String, String>>,
}

pub fn read(text: &str) -> anyhow::Result<Vec<Belief>> {
    const WHAT: &str = "it is not the output of `kubectl get nodes -o json`";
    let top: Object = serde_json::from_str(text).context(WHAT)?;
    let nodes = if top.kind == "Node" { vec![top] } else { top.items };
    ensure!(!nodes.is_empty(), "it lists no node: use `kubectl get nodes -o json`");
    ensure!(nodes.iter().all(|node| matches!(&*node.kind, "" | "Node") && !node.metadata.name.is_empty()), WHAT);
    nodes.iter().map(|node| belief(node).with_context(|| format!("node {}", node.metadata.name))).collect()
}

fn belief(node: &Object) -> anyhow::Result<Belief> {
    let label = |name: &str| node.metadata.labels.get(&format!("{PREFIX}{name}")).map(String::as_str);
    let resources = node.status.allocatable.as_ref().unwrap_or(&node.status.capacity);
    let mut belief = Belief { name: node.metadata.name.as_str().into(), from_device_plugin: true, ..Belief::default() };
    belief.duty = Some(match (node.spec.unschedulable, node.metadata.annotations.contains_key(ANNOTATION)) {
        (false, false) => Duty::InService,
        (false, true) => Duty::InServiceAndMarked,
        (true, true) => Duty::DrainedByUs,
        (true, false) => Duty::DrainedByOthers,
    });
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    let mut printed = Vec::new();
    for (resource, quantity) in resources {
        let Some(name) = resource.strip_prefix(PREFIX) else { continue };
        let device = name.strip_suffix(".shared").unwrap_or(name);
        if device != "gpu" && !device.starts_with("mig-") {
            continue;
        }
        let quantity = amount(quantity).with_context(|| format!("{resource} is {quantity:?}, which is no count"))?;
        let replicas = label(&format!("{device}.replicas")).and_then(amount).filter(|&replicas| replicas > 0);
        // Beside a renamed resource, the plain one is the devices that are not shared.
        let is_renamed = resources.get(&format!("{resource}.shared")).is_some_and(|shared| shared != "0");
        let copies = if is_renamed { 1 } else { replicas.unwrap_or(1) };
        belief.may_be_shared |= replicas.is_none() && quantity > 0;
        if !quantity.is_multiple_of(copies) {
            belief.doubt = Some("only some of their GPUs are shared");
        }
        if quantity > 0 {
            let count = counts.entry(device).or_default();
            *count = count.saturating_add(quantity / copies);
            printed.push(format!(
                "{resource}={quantity}{}",
                if copies > 1 { format!(" ({copies} replicas)") } else { String::new() }
            ));
        }
    }
    let product = label("gpu.product");
    let type_name = |device: &str| if device == "gpu" { product.map(String::from) } else { Some(device.into()) };
    belief.offers = counts.iter().map(|(device, &count)| Offer { type_name: type_name(device), count }).collect();
    belief.may_ignore_mig = label("mig.strategy").is_none_or(|it| it == "none") && counts.keys().all(|&it| it == "gpu");
    printed.extend(product.filter(|_| counts.contains_key("gpu")).map(String::from));
    belief.as_printed = if printed.is_empty() { "none".into() } else { printed.join(", ") };
    Ok(belief)
}

/// Kubernetes writes 1000 as `1k`.
fn amount(quantity: &str) -> Option<usize> {
    match quantity.strip_suffix('k') {
        Some(thousands) => thousands.parse::<usize>().ok()?.checked_mul(1000),
        None => quantity.parse().ok(),
    }
}
