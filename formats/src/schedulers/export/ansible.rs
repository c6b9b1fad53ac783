//! An Ansible dynamic inventory, grouped by model, capability and driver.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use gpucensus_model::{Field, Node, Value, fields::*};
use serde::{Serialize, Serializer, ser::SerializeMap};

const NODE_FIELDS: [Field; 5] = [NODE_STATUS, GPU_COUNT, DRIVER, CUDA, PROBLEMS];
const GPU_FIELDS: [Field; 9] = [INDEX, UUID, PCI, MODEL, CC, MEMORY, MEMORY_NOMINAL, MIG, STATE];

/// It is written as it is serialised: a tree of JSON for a large fleet would take longer than all the rest.
pub fn inventory(nodes: &[Node]) -> impl Serialize {
    #[derive(Serialize)]
    #[serde(rename_all = "snake_case")]
    enum Entry<'a> {
        Children(Vec<String>),
        Hosts(Vec<&'a str>),
        Hostvars(Object<&'a str, Variables<'a>>),
    }
    let mut groups: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    let mut known = HashMap::new();
    for node in nodes {
        let mut cards = Vec::from_iter(node.gpus.iter().map(|gpu| (&gpu.spec.model, gpu.spec.cc)));
        cards.dedup();
        for group in known.entry((cards, node.system.driver)).or_insert_with(|| groups_of(node)).iter() {
            groups.entry(String::clone(group)).or_default().push(&node.name);
        }
    }
    let mut entries = vec![("all".to_owned(), Entry::Children(groups.keys().cloned().collect()))];
    entries.extend(groups.into_iter().map(|(group, hosts)| (group, Entry::Hosts(hosts))));
    let variables = nodes.iter().map(|node| (node.name.as_str(), host_variables(node))).collect();
    entries.push(("_meta".into(), Entry::Hostvars(Object(variables))));
    Object(entries)
}

/// Members in their order.
struct Object<K, V>(Vec<(K, V)>);

impl<K: Serialize, V: Serialize> Serialize for Object<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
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

pub struct Variables<'a>(&'a Node);

pub fn host_variables(node: &Node) -> Variables<'_> {
    Variables(node)
}

impl Serialize for Variables<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (node, mut variables) = (self.0, serializer.serialize_map(None)?);
        for field in &NODE_FIELDS {
            variables.serialize_entry(&format_args!("gpucensus_{field}"), &Inert(field.value(node.row())))?;
        }
        let labels = node.labels.iter().map(|(key, value)| (key, Inert(value.as_str().into())));
        variables.serialize_entry("gpucensus_labels", &Object(labels.collect()))?;
        let gpu = |row| Object(GPU_FIELDS.iter().map(|field| (field.name(), Inert(field.value(row)))).collect());
        variables.serialize_entry("gpucensus_gpus", &Vec::from_iter(node.rows().map(gpu)))?;
        variables.end()
    }
}

/// Ansible runs a variable as a Jinja template, on the control machine, and nodes choose their own labels.
struct Inert<'a>(Value<'a>);

impl Serialize for Inert<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Value::Text(text) if text.contains('{') || text.starts_with("#jinja2") => {
                serializer.collect_map([("__ansible_unsafe", &self.0)])
            }
            Value::List(items) => serializer.collect_seq(items.iter().cloned().map(Inert)),
            value => value.serialize(serializer),
        }
    }
}
