//! Cards' labels. They are kept by card and not by node, so they go where the card goes, and can be set before it comes.

use std::sync::Arc;

use gpucensus_model::{Gpu, Labelled, Labels, Node, Text, plain_serial};
use serde::{Deserialize, Serialize};

use super::Registers;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Asset(pub Arc<Labels>);

impl Asset {
    pub fn key(card: &Labelled) -> Text {
        match card {
            Labelled::Serial(serial) => format!("serial {}", plain_serial(serial)).into(),
            other => other.to_string().into(),
        }
    }

    /// The keys under which a card can have labels. Those of the later one win.
    pub fn keys_of(gpu: &Gpu) -> impl Iterator<Item = Text> {
        [gpu.uuid.map(Labelled::Uuid), gpu.serial.clone().map(Labelled::Serial)]
            .into_iter()
            .flatten()
            .map(|it| Self::key(&it))
    }
}

impl Registers {
    fn labels_of(&self, gpu: &Gpu) -> Option<Arc<Labels>> {
        if self.assets.is_empty() {
            return None;
        }
        let found = Asset::keys_of(gpu).filter_map(|key| self.assets.get(&key)).map(|asset| Arc::clone(&asset.0));
        found.reduce(|earlier, later| {
            Arc::new(earlier.iter().chain(later.iter()).map(|(key, value)| (key.clone(), value.clone())).collect())
        })
    }

    /// Gives the node's cards their present labels. Returns whether it had to change the node for that.
    pub fn label_cards(&self, node: &mut Arc<Node>) -> bool {
        if node.gpus.iter().all(|gpu| gpu.labels.0 == self.labels_of(gpu)) {
            return false;
        }
        for gpu in Arc::make_mut(&mut Arc::make_mut(node).gpus) {
            gpu.labels.0 = self.labels_of(gpu);
        }
        true
    }
}
