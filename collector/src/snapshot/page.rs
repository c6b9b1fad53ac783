//! Some neighbouring nodes, with all that queries need of them as small numbers. That is worked out once, when a node
//! changes, and copied from then on.

use std::{hash::BuildHasher, sync::Arc};

use gpucensus_model::{Field, Gpu, GpuState, Node, NodeStatus, Row, Value, fields};

use super::{
    Snapshot,
    parts::{NO_GPU, Numbers},
};

pub const SPAN_GPUS: usize = u8::BITS as usize;

#[derive(Default)]
pub struct Page {
    pub nodes: Vec<Arc<Node>>,
    /// In the order of nodes, then of GPUs.
    pub spans: Vec<Span>,
    /// For each span.
    pub cards: Vec<Cards>,
}

/// Up to eight neighbouring GPUs of one node with the same product and state, so that a set of them is one byte of
/// bits. A node without GPUs has one empty span, whose bit 0 stands for the node alone.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    /// The node's position in the snapshot, and its page's. In a page's own spans, both are 0.
    pub node: u32,
    page: u16,
    /// The node's position in its page.
    slot: u8,
    first_gpu: u8,
    pub length: u8,
    pub is_ok: bool,
    pub is_duplicate: bool,
    pub is_mig: bool,
    /// The node has problems or MIG instances, so its parts do not say all that a job depends on.
    pub is_particular: bool,
    pub is_partly_read: bool,
    pub status: NodeStatus,
    /// The numbers of its product, system, labels and state.
    pub parts: [u32; 4],
}

/// What differs among a span's GPUs.
#[derive(Clone, Copy, Default)]
pub struct Cards {
    pub specs: [u32; SPAN_GPUS],
    /// In the order of [`IDENTITIES`].
    pub fingerprints: [[Fingerprint; SPAN_GPUS]; 2],
}

/// The fields by which people look for one card.
pub const IDENTITIES: [Field; 2] = [fields::SERIAL, fields::UUID];

/// Equal values have the same one, whatever their letter case. Few others do.
pub type Fingerprint = u16;
pub const UNKNOWN: Fingerprint = 0;

pub fn fingerprint(value: &Value<'_>) -> Fingerprint {
    let hasher = foldhash::quality::FixedState::default();
    let hash = match value {
        Value::Null => return UNKNOWN,
        Value::Text(text) if text.chars().any(char::is_uppercase) => hasher.hash_one(text.to_lowercase().as_str()),
        Value::Text(text) => hasher.hash_one(&**text),
        other => hasher.hash_one(other),
    };
    (hash as Fingerprint).max(UNKNOWN + 1)
}

impl Span {
    /// As it stands in a snapshot, where its page has this position and begins with this node.
    pub(super) fn placed(self, page: u16, first_node: u32) -> Self {
        Self { page, node: first_node + u32::from(self.slot), ..self }
    }

    pub fn is_empty(self) -> bool {
        self.length == 0
    }

    /// The bits of its rows.
    pub fn rows(self) -> u8 {
        u8::MAX >> (8 - self.length.max(1))
    }

    /// The position in its node of the GPU that `bit` stands for.
    pub fn gpu(self, bit: u32) -> u32 {
        u32::from(self.first_gpu) + bit
    }

    pub fn node(self, snapshot: &Snapshot) -> &Arc<Node> {
        &snapshot.pages[usize::from(self.page)].nodes[usize::from(self.slot)]
    }

    pub fn row(self, snapshot: &Snapshot, bit: u32) -> Row<'_> {
        let node = self.node(snapshot);
        Row { node, gpu: node.gpus.get(self.gpu(bit) as usize) }
    }
}

impl Page {
    pub fn with_capacity(nodes: usize) -> Self {
        Self { nodes: Vec::with_capacity(nodes), spans: Vec::with_capacity(nodes), cards: Vec::with_capacity(nodes) }
    }

    /// Adds the node at `slot` of another page.
    pub fn copy(&mut self, from: &Self, slot: usize) {
        let first = from.spans.partition_point(|span| usize::from(span.slot) < slot);
        let own =
            from.spans[first..].iter().zip(&from.cards[first..]).take_while(|(span, _)| usize::from(span.slot) == slot);
        for (span, cards) in own {
            self.spans.push(Span { slot: self.nodes.len() as u8, ..*span });
            self.cards.push(*cards);
        }
        self.nodes.push(Arc::clone(&from.nodes[slot]));
    }

    pub fn add(&mut self, node: &Arc<Node>, numbers: &mut Numbers) {
        let (system, labels) = (numbers.of_system(&node.system), numbers.of_labels(&node.labels));
        let has_mig = |gpu: &Gpu| gpu.spec.mig == Some(true) || !gpu.mig_devices.is_empty();
        let bare = Span {
            node: 0,
            page: 0,
            slot: self.nodes.len() as u8,
            first_gpu: 0,
            length: 0,
            is_ok: false,
            is_duplicate: false,
            is_mig: false,
            is_particular: !node.problems.is_empty() || node.gpus.iter().any(has_mig),
            is_partly_read: node.is_partly_read(),
            status: node.status,
            parts: [NO_GPU, system, labels, NO_GPU],
        };
        if node.gpus.is_empty() {
            self.spans.push(bare);
            self.cards.push(Cards::default());
        }
        for (gpu, position) in node.gpus.iter().zip(0..=u8::MAX) {
            let (spec, product) = numbers.of_spec(&gpu.spec);
            let parts = [product, system, labels, numbers.of_state(gpu.state)];
            let continues = |last: &Span| {
                position > 0
                    && usize::from(last.length) < SPAN_GPUS
                    && (last.parts, last.is_duplicate) == (parts, gpu.duplicate)
            };
            if !self.spans.last().is_some_and(continues) {
                let (is_ok, is_mig) = (gpu.state == GpuState::Ok, gpu.spec.mig == Some(true));
                self.spans.push(Span {
                    first_gpu: position,
                    is_ok,
                    is_duplicate: gpu.duplicate,
                    is_mig,
                    parts,
                    ..bare
                });
                self.cards.push(Cards::default());
            }
            let last = self.spans.len() - 1;
            let (cards, bit) = (&mut self.cards[last], usize::from(self.spans[last].length));
            cards.specs[bit] = spec;
            for (fingerprints, field) in cards.fingerprints.iter_mut().zip(&IDENTITIES) {
                fingerprints[bit] = fingerprint(&field.value(Row { node, gpu: Some(gpu) }));
            }
            self.spans[last].length += 1;
        }
        self.nodes.push(Arc::clone(node));
    }
}
