//! Made-up fleets for the demo, the benchmarks and tests. Every report says that it is simulated, so a real inventory
//! refuses it.

pub mod agent;
mod attributes;
mod benchmark;
mod mixed;
mod play;
mod products;
mod server;
pub mod story;

use std::sync::Arc;

use gpucensus_model::{Node, Report};

pub use self::play::play;
use self::{benchmark::Benchmark, mixed::Mixed};

/// A million GPUs in the benchmark's shape.
pub const MAX_NODES: usize = 125_000;

/// A fleet of any size: node N is the same however many nodes there are.
pub struct Fleet {
    seed: u64,
    shape: Shape,
}

enum Shape {
    Mixed(Mixed),
    Benchmark(Benchmark),
}

impl Fleet {
    /// A healthy cluster from Kepler to Blackwell, with MIG nodes, named `h100-001` and so on and labelled with
    /// `cluster` and `rack`.
    pub fn mixed(seed: u64) -> Self {
        Self { seed, shape: Shape::Mixed(Mixed::new()) }
    }

    /// 8 like GPUs in each node, named from `node-000000` and labelled with `rack`.
    pub fn benchmark(seed: u64) -> Self {
        Self { seed, shape: Shape::Benchmark(Benchmark::new()) }
    }

    /// The report of node `number`, counted from 0.
    pub fn report(&self, number: usize) -> Report {
        // Forked first, so that neighbouring seeds do not give the same nodes under other numbers.
        let random = &mut fastrand::Rng::with_seed(fastrand::Rng::with_seed(self.seed).u64(..) ^ number as u64).fork();
        match &self.shape {
            Shape::Mixed(shape) => shape.report(number, random),
            Shape::Benchmark(shape) => shape.report(number, random),
        }
    }

    /// The first `count` nodes as a collector holds them, with equal parts shared, for a snapshot with no database.
    pub fn nodes(&self, count: usize) -> Vec<Arc<Node>> {
        let (mut systems, mut labels) = Default::default();
        let node = |number| {
            let node = self.report(number).to_node();
            Arc::new(Node { system: share(&mut systems, node.system), labels: share(&mut labels, node.labels), ..node })
        };
        (0..count).map(node).collect()
    }
}

fn share<T: Eq + std::hash::Hash>(known: &mut std::collections::HashMap<Arc<T>, Arc<T>>, value: Arc<T>) -> Arc<T> {
    known.entry(value.clone()).or_insert(value).clone()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use gpucensus_model::{Field, Value, limits};

    use super::*;

    #[test]
    fn every_node_is_valid_distinct_and_marked_and_its_driver_supports_it() {
        for fleet in [Fleet::mixed(1), Fleet::benchmark(1)] {
            let (mut names, mut uuids) = (HashSet::new(), HashSet::new());
            for number in (0..1000).chain([MAX_NODES - 1]) {
                let report = fleet.report(number);
                assert_eq!(report, fleet.report(number));
                assert_eq!(limits::check_node_name(&report.node).and(limits::check_report(&report)), Ok(()));
                assert!(report.system.simulated && names.insert(report.node.clone()));
                let branch = report.system.driver.unwrap().facts().unwrap();
                for gpu in &report.gpus {
                    assert!(uuids.insert(gpu.uuid.unwrap()));
                    assert_eq!(gpu.spec.attributes.iter().len() + gpu.card_attributes.iter().count(), 147);
                    let facts = gpu.spec.cc.unwrap().facts().unwrap();
                    assert!(
                        facts.first_cuda <= branch.cuda && facts.last_driver.is_none_or(|last| branch.number <= last)
                    );
                }
            }
        }
    }

    #[test]
    fn a_product_has_every_field_that_is_said_to_be_of_it() {
        for node in Fleet::mixed(1).nodes(100) {
            let product = |gpu: &gpucensus_model::Gpu| gpucensus_model::Gpu {
                spec: gpu.spec.product().into(),
                ..Default::default()
            };
            let bare = Node { gpus: node.gpus.iter().map(product).collect(), ..Node::default() };
            for field in Field::all().filter(Field::is_of_product) {
                assert!(
                    node.rows().zip(bare.rows()).all(|(whole, bare)| field.value(whole) == field.value(bare)),
                    "{field}"
                );
            }
        }
    }

    #[test]
    fn the_benchmark_has_its_models_drivers_and_racks() {
        let nodes = Fleet::benchmark(1).nodes(2000);
        let values = |name| -> Vec<_> {
            let field = Field::named(name);
            nodes.iter().flat_map(|node| node.rows()).map(|row| field.value(row)).collect()
        };
        let distinct = |name| values(name).into_iter().collect::<HashSet<_>>().len();
        assert_eq!(["model", "driver", "label.rack", "uuid"].map(distinct), [15, 6, 40, 16_000]);
        let h100s = values("model").iter().filter(|model| **model == Value::from("NVIDIA H100 80GB HBM3")).count();
        assert!((3000..4000).contains(&h100s), "{h100s} is not near 22%");
        assert_eq!(nodes[123].name, "node-000123");
    }
}
