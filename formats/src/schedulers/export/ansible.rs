//! An Ansible dynamic inventory, grouped by model, capability and driver.

use std::collections::{BTreeMap, BTreeSet};

use gpucensus_model::{Field, Node, Row, fields::*};
use serde_json::{Map, Value as Json, json};

const NODE_FIELDS: [Field; 5] = [NODE_STATUS, GPU_COUNT, DRIVER, CUDA, PROBLEMS];
const GPU_FIELDS: [Field; 9] = [INDEX, UUID, PCI, MODEL, CC, MEMORY, MEMORY_NOMINAL, MIG, STATE];

pub fn inventory(nodes: &[Node]) -> Json {
    let mut groups: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for node in nodes {
        groups_of(node).into_iter().for_each(|group| groups.entry(group).or_default().push(&node.name));
    }
    let mut inventory = Map::new();
    inventory.insert("all".into(), json!({ "children": groups.keys().collect::<Vec<_>>() }));
    inventory.extend(groups.into_iter().map(|(group, hosts)| (group, json!({ "hosts": hosts }))));
    let variables = nodes.iter().map(|node| (node.name.to_string(), host_variables(node))).collect();
    inventory.insert("_meta".into(), Json::Object(Map::from_iter([("hostvars".into(), Json::Object(variables))])));
    Json::Object(inventory)
}

/// A mixed node is in the groups of each of its cards.
fn groups_of(node: &Node) -> BTreeSet<String> {
    let specs = || node.gpus.iter().map(|gpu| &gpu.spec);
    let models = specs().filter_map(|spec| spec.model.as_deref());
    let models = models.map(|model| format!("model {}", model.strip_prefix("NVIDIA ").unwrap_or(model)));
    let capabilities = specs().filter_map(|spec| Some(format!("cc {}", spec.cc?)));
    let drivers =
        node.system.driver.into_iter().flat_map(|it| [format!("driver {}", it.branch()), format!("driver {it}")]);
    let groups: BTreeSet<_> = models.chain(capabilities).chain(drivers).map(|name| identifier(&name)).collect();
    if groups.is_empty() { ["ungrouped".into()].into() } else { groups }
}

/// Ansible wants a group's name to be one that Python accepts.
fn identifier(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_ascii_lowercase()
}

pub fn host_variables(node: &Node) -> Json {
    let value = |field: &Field, row: Row<'_>| (field.name().into_owned(), json!(field.value(row)));
    let gpu = |row| Json::Object(GPU_FIELDS.iter().map(|field| value(field, row)).collect());
    let own = NODE_FIELDS.map(|field| value(&field, node.row()));
    let all =
        own.into_iter().chain([("labels".into(), json!(node.labels)), ("gpus".into(), node.rows().map(gpu).collect())]);
    let mut variables = Json::Object(all.map(|(name, value)| (format!("gpucensus_{name}"), value)).collect());
    keep_as_text(&mut variables);
    variables
}

/// Ansible runs a variable as a Jinja template, on the control machine, and nodes choose their own labels.
fn keep_as_text(json: &mut Json) {
    match json {
        Json::String(text) if text.contains('{') || text.starts_with("#jinja2") => {
            *json = json!({ "__ansible_unsafe": text });
        }
        Json::Array(items) => items.iter_mut().for_each(keep_as_text),
        Json::Object(members) => members.values_mut().for_each(keep_as_text),
        _ => {}
    }
}
