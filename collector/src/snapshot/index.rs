//! What makes a query cost little per node and nothing per GPU.
//!
//! GPUs are grouped into spans of like cards on one node. Each span points at its four shared [`Part`]s, of which a
//! fleet has few distinct ones, so a field that depends on one part is read once for each of those. Parts are told
//! apart by address: equal parts at two addresses cost time, and change no answer.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;
use gpucensus_model::{Field, GpuState, Node, NodeStatus, Row, catalogue::Scope};

use super::Dictionary;

/// Users can name any number of labels, so the columns kept are bounded, in rows and in number.
const MAX_COLUMNS: usize = 128;
const MAX_COLUMN_ROWS_PER_SPAN: usize = 4;

/// Up to eight neighbouring GPUs of one node with the same spec and state, so that a set of them is one byte of bits.
/// A node without GPUs has one empty span, whose bit 0 stands for the node alone.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub node: u32,
    first_gpu: u32,
    length: u8,
    pub is_ok: bool,
    pub is_duplicate: bool,
    pub is_mig: bool,
    pub status: NodeStatus,
}

impl Span {
    pub fn is_empty(self) -> bool {
        self.length == 0
    }

    /// The position in its node of the GPU that `bit` stands for.
    pub fn gpu(self, bit: u32) -> u32 {
        self.first_gpu + bit
    }

    pub fn row(self, nodes: &[Arc<Node>], bit: u32) -> Row<'_> {
        let node = &*nodes[self.node as usize];
        Row { node, gpu: node.gpus.get(self.gpu(bit) as usize) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Spec,
    System,
    Labels,
    State,
}

impl Part {
    /// The part that `field` depends on alone, if any.
    pub fn of(field: &Field) -> Option<Self> {
        match field.scope() {
            Scope::Spec => Some(Self::Spec),
            Scope::System => Some(Self::System),
            Scope::Labels => Some(Self::Labels),
            Scope::State => Some(Self::State),
            Scope::Name | Scope::Liveness | Scope::Node | Scope::Card => None,
        }
    }
}

/// The distinct instances of one part.
#[derive(Default)]
pub struct Instances {
    /// For each instance, a span that has it.
    pub examples: Vec<Span>,
    /// For each span, its instance's position in `examples`.
    pub of_span: Vec<u32>,
}

#[derive(Default)]
pub struct Index {
    /// In the order of nodes, then of GPUs.
    pub spans: Vec<Span>,
    /// For each span, the bits of its rows.
    pub rows: Vec<u8>,
    /// The spans that an answer may have to remark on: empty, not ok, duplicate, in MIG mode, offline or retired.
    pub remarkable: Vec<u32>,
    /// The nodes that show some GPUs and may have more.
    pub partly_read: Vec<u32>,
    instances: [Instances; 4],
    columns: Mutex<HashMap<Field, Arc<Dictionary<'static>>>>,
}

impl Index {
    pub(super) fn new(nodes: &[Arc<Node>]) -> Self {
        let mut index = Self::default();
        let mut known: [HashMap<usize, u32>; 4] = Default::default();
        for (node, number) in nodes.iter().zip(0..) {
            let (system, labels) = (Arc::as_ptr(&node.system).addr(), Arc::as_ptr(&node.labels).addr());
            let mut span = Span {
                node: number,
                first_gpu: 0,
                length: 0,
                is_ok: false,
                is_duplicate: false,
                is_mig: false,
                status: node.status,
            };
            index.partly_read.extend(node.is_partly_read().then_some(number));
            if node.gpus.is_empty() {
                index.push(span, [0, system, labels, usize::MAX], &mut known);
            }
            let alike = node
                .gpus
                .chunk_by(|a, b| Arc::ptr_eq(&a.spec, &b.spec) && (a.state, a.duplicate) == (b.state, b.duplicate));
            for gpus in alike.flat_map(|gpus| gpus.chunks(u8::BITS as usize)) {
                (span.length, span.is_ok) = (gpus.len() as u8, gpus[0].state == GpuState::Ok);
                (span.is_duplicate, span.is_mig) = (gpus[0].duplicate, gpus[0].spec.mig == Some(true));
                index.push(
                    span,
                    [Arc::as_ptr(&gpus[0].spec).addr(), system, labels, gpus[0].state.name().as_ptr().addr()],
                    &mut known,
                );
                span.first_gpu += u32::from(span.length);
            }
        }
        index
    }

    /// `identities` and `known` are in the order of [`Part`].
    fn push(&mut self, span: Span, identities: [usize; 4], known: &mut [HashMap<usize, u32>; 4]) {
        if !span.is_ok
            || span.is_duplicate
            || span.is_mig
            || matches!(span.status, NodeStatus::Offline | NodeStatus::Retired)
        {
            self.remarkable.push(self.spans.len() as u32);
        }
        self.spans.push(span);
        self.rows.push(u8::MAX >> (8 - span.length.max(1)));
        for ((instances, known), identity) in self.instances.iter_mut().zip(known).zip(identities) {
            let position = *known.entry(identity).or_insert_with(|| {
                instances.examples.push(span);
                instances.examples.len() as u32 - 1
            });
            instances.of_span.push(position);
        }
    }

    pub fn instances(&self, part: Part) -> &Instances {
        &self.instances[part as usize]
    }

    /// The value of `field` in each instance of `part`, which is the part that it depends on.
    pub fn column(&self, nodes: &[Arc<Node>], field: &Field, part: Part) -> Arc<Dictionary<'static>> {
        let columns = || self.columns.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(column) = columns().get(field) {
            return column.clone();
        }
        let values = self.instances(part).examples.iter().map(|span| field.value(span.row(nodes, 0)));
        let column = Arc::new(Dictionary::from_iter(values).into_owned());
        let mut columns = columns();
        let rows: usize = columns.values().map(|column| column.codes.len()).sum();
        if columns.len() >= MAX_COLUMNS || rows > MAX_COLUMN_ROWS_PER_SPAN * self.spans.len() {
            columns.clear();
        }
        columns.insert(field.clone(), column.clone());
        column
    }
}
