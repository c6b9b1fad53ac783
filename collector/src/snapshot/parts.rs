//! The parts that many nodes share, each with a small number. A fleet has few distinct ones, so a field that depends on
//! one part is read once for each of those.
//!
//! Successive snapshots share one [`Parts`], to which they only add. It may therefore hold parts that a snapshot no
//! longer uses.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use gpucensus_model::{Field, Gpu, GpuSpec, GpuState, Labels, Node, Row, System, catalogue::Scope};

use super::Dictionary;

/// Users can name any number of labels, so the columns kept are bounded, in number and in rows.
const MAX_COLUMNS: usize = 128;
const MAX_COLUMN_ROWS: usize = 100_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// See [`GpuSpec::product`].
    Product,
    System,
    Labels,
    State,
    /// The whole spec. Unlike the others, it can differ within a span.
    Spec,
}

impl Part {
    /// The part that `field` depends on alone, if that is the same throughout a span.
    pub fn of(field: &Field) -> Option<Self> {
        match field.scope() {
            Scope::Spec if field.is_of_product() => Some(Self::Product),
            Scope::System => Some(Self::System),
            Scope::Labels => Some(Self::Labels),
            Scope::State => Some(Self::State),
            Scope::Spec | Scope::Name | Scope::Liveness | Scope::Node | Scope::Card => None,
        }
    }
}

/// Whether `field` can differ within a span.
pub fn is_per_card(field: &Field) -> bool {
    field.scope().is_of_gpu() && Part::of(field).is_none()
}

#[derive(Clone)]
pub enum Instance {
    /// What a node without GPUs has in place of a GPU's parts.
    NoGpu,
    Spec(Arc<GpuSpec>),
    System(Arc<System>),
    Labels(Arc<Labels>),
    State(GpuState),
}

/// The number of [`Instance::NoGpu`] in each part.
pub const NO_GPU: u32 = 0;

impl Instance {
    /// Gives `read` a row that has this part, and nothing else.
    pub fn read<T>(&self, read: impl FnOnce(Row<'_>) -> T) -> T {
        thread_local!(static BLANK: (Node, Gpu) = Default::default());
        let (mut node, mut gpu) = BLANK.with(Clone::clone);
        match self {
            Self::NoGpu => return read(node.row()),
            Self::Spec(spec) => gpu.spec = Arc::clone(spec),
            Self::System(system) => node.system = Arc::clone(system),
            Self::Labels(labels) => node.labels = Arc::clone(labels),
            Self::State(state) => gpu.state = *state,
        }
        read(Row { node: &node, gpu: Some(&gpu) })
    }
}

#[derive(Default)]
pub struct Parts {
    numbers: Mutex<Numbers>,
    columns: Mutex<HashMap<Field, Arc<Dictionary<'static>>>>,
}

pub struct Numbers {
    /// In the order of [`Part`].
    instances: [Vec<Instance>; 5],
    /// Parts are told apart by address: equal parts at two addresses cost time, and change no answer.
    by_address: HashMap<usize, u32>,
    products: HashMap<Arc<GpuSpec>, u32>,
    /// For each spec, its product's number.
    product_of: Vec<u32>,
    states: HashMap<GpuState, u32>,
}

impl Default for Numbers {
    fn default() -> Self {
        let (by_address, products, states) = Default::default();
        Self {
            instances: std::array::from_fn(|_| vec![Instance::NoGpu]),
            by_address,
            products,
            product_of: vec![NO_GPU],
            states,
        }
    }
}

fn add(instances: &mut Vec<Instance>, instance: Instance) -> u32 {
    instances.push(instance);
    instances.len() as u32 - 1
}

impl Numbers {
    fn of_shared<T>(&mut self, part: Part, shared: &Arc<T>, instance: fn(Arc<T>) -> Instance) -> u32 {
        let new = || add(&mut self.instances[part as usize], instance(Arc::clone(shared)));
        *self.by_address.entry(Arc::as_ptr(shared).addr()).or_insert_with(new)
    }

    pub fn of_system(&mut self, system: &Arc<System>) -> u32 {
        self.of_shared(Part::System, system, Instance::System)
    }

    pub fn of_labels(&mut self, labels: &Arc<Labels>) -> u32 {
        self.of_shared(Part::Labels, labels, Instance::Labels)
    }

    pub fn of_state(&mut self, state: GpuState) -> u32 {
        *self
            .states
            .entry(state)
            .or_insert_with(|| add(&mut self.instances[Part::State as usize], Instance::State(state)))
    }

    /// The spec's number, and its product's.
    pub fn of_spec(&mut self, spec: &Arc<GpuSpec>) -> (u32, u32) {
        let number = self.of_shared(Part::Spec, spec, Instance::Spec);
        if number as usize == self.product_of.len() {
            let new = |product: &Arc<GpuSpec>| {
                add(&mut self.instances[Part::Product as usize], Instance::Spec(Arc::clone(product)))
            };
            self.product_of.push(*self.products.entry(Arc::new(spec.product())).or_insert_with_key(new));
        }
        (number, self.product_of[number as usize])
    }

    pub fn len(&self) -> usize {
        self.by_address.len()
    }
}

impl Parts {
    pub fn numbers(&self) -> MutexGuard<'_, Numbers> {
        self.numbers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// By their numbers. It is a copy, so that no reader makes the ledger's writer wait.
    pub fn instances(&self, part: Part) -> Vec<Instance> {
        self.numbers().instances[part as usize].clone()
    }

    pub fn count(&self, part: Part) -> usize {
        self.numbers().instances[part as usize].len()
    }

    /// The value of `field` in each instance of `part`, which is the part that it depends on.
    pub fn column(&self, field: &Field, part: Part) -> Arc<Dictionary<'static>> {
        let columns = || self.columns.lock().unwrap_or_else(PoisonError::into_inner);
        let count = self.count(part);
        if let Some(column) = columns().get(field).filter(|column| column.codes.len() >= count) {
            return Arc::clone(column);
        }
        let instances = self.instances(part);
        let column =
            Arc::new(Dictionary::from_iter(instances.iter().map(|it| it.read(|row| field.value(row).into_owned()))));
        let mut columns = columns();
        if columns.len() >= MAX_COLUMNS
            || columns.values().map(|it| it.codes.len()).sum::<usize>() > MAX_COLUMN_ROWS.max(4 * count)
        {
            columns.clear();
        }
        columns.insert(field.clone(), Arc::clone(&column));
        column
    }
}
