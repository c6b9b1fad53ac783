//! What one look at a node found, from an agent's probe or a dump, and its JSON form.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::{Field, Gpu, Labels, Node, Problem, Row, System, Text, catalogue::Scope};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// A collector takes an agent's name from its secret, never from here.
    pub node: Text,
    #[serde(flatten)]
    pub system: System,
    #[serde(default)]
    pub labels: Labels,
    /// The look may have missed cards, so one that is absent here is `unknown`, not `missing`.
    #[serde(default)]
    pub partial: bool,
    #[serde(default)]
    pub problems: Vec<Problem>,
    pub gpus: Vec<Gpu>,
    /// Of a dump: its own date, on the node's clock and in the node's time zone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taken: Option<jiff::civil::DateTime>,
}

impl Report {
    /// Gives each card the state that its faults lead to.
    pub fn settle(&mut self) {
        crate::faults::settle(&mut self.gpus, &self.problems);
    }

    /// The node as it would look with no past, for the catalogue's fields to read.
    pub fn to_node(&self) -> Node {
        Node {
            name: self.node.clone(),
            system: Arc::new(self.system.clone()),
            labels: Arc::new(self.labels.clone()),
            problems: self.problems.clone(),
            gpus: self.gpus.as_slice().into(),
            ..Node::default()
        }
    }

    /// The `probe -o json` form. Each GPU is a row of the catalogue's fields together with the stored properties, so
    /// deserialising it gives this report back.
    pub fn to_json(&self) -> Json {
        let node = self.to_node();
        let mut json = serde_json::json!(self);
        json["gpus"] = node.rows().map(gpu_json).collect();
        json
    }
}

fn gpu_json(row: Row<'_>) -> Json {
    let of_the_gpu = |field: &Field| field.scope().is_of_gpu() || field.scope() == Scope::Name || field.is_core();
    let fields = Field::all().filter(of_the_gpu).filter(|field| field.scope() != Scope::Liveness);
    let attributes = Field::attributes_of(row.gpu);
    let mut json: Map<_, _> =
        fields.chain(attributes).map(|field| (field.name().into(), serde_json::json!(field.value(row)))).collect();
    if let Json::Object(stored) = serde_json::json!(row.gpu) {
        json.extend(stored);
    }
    Json::Object(json)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{GpuSpec, GpuState, PeerSet, attributes};

    #[test]
    fn the_json_form_has_the_catalogue_fields_and_loses_nothing() {
        let (attributes, card_attributes) = attributes::split([(1, 1024), (33, 59), (900, -1)]);
        let spec = GpuSpec {
            cc: "9.0".parse().ok(),
            sms: Some(132),
            memory_usable: Some(85_017_493_504),
            attributes,
            ..GpuSpec::default()
        };
        let gpu =
            Gpu { state: GpuState::Ok, peers: Some(PeerSet(6)), card_attributes, spec: spec.into(), ..Gpu::default() };
        let system = System { driver: "580.178.04".parse().ok(), ..System::default() };
        let report = Report { node: "gpu1".into(), system, gpus: vec![gpu], ..Report::default() };

        let json = report.to_json();
        assert_eq!(json["driver"], "580.178.04");
        let row = &json["gpus"][0];
        assert_eq!((&row["cores"], &row["memory_nominal"]), (&16896.into(), &80.into()));
        assert_eq!((&row["node"], &row["attr.pci_bus_id"]), (&"gpu1".into(), &59.into()));
        assert_eq!(serde_json::from_value::<Report>(json).unwrap(), report);
    }
}
