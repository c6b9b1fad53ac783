//! The spans of all pages, end to end, so that a query is a few tight loops. Making it only copies.

use std::sync::Arc;

use gpucensus_model::NodeStatus;

use super::{Page, Part, Span};

#[derive(Default)]
pub struct Index {
    /// In the order of nodes, then of GPUs.
    pub spans: Vec<Span>,
    /// For each span, the bits of its rows.
    pub rows: Vec<u8>,
    /// The spans that an answer may have to remark on: empty, not ok, duplicate, in MIG mode, offline or retired.
    pub remarkable: Vec<u32>,
    /// One span of each node that shows some GPUs and may have more.
    pub partly_read: Vec<Span>,
    parts: [Vec<u32>; 4],
}

impl Index {
    pub(super) fn new(pages: &[Arc<Page>]) -> Self {
        let mut spans = Vec::with_capacity(pages.iter().map(|page| page.spans.len()).sum());
        let mut first_node = 0;
        for (page, number) in pages.iter().zip(0..) {
            spans.extend(page.spans.iter().map(|span| span.placed(number, first_node)));
            first_node += page.nodes.len() as u32;
        }
        let is_remarkable = |span: &Span| {
            !span.is_ok
                || span.is_duplicate
                || span.is_mig
                || matches!(span.status, NodeStatus::Offline | NodeStatus::Retired)
        };
        Self {
            rows: spans.iter().map(|span| span.rows()).collect(),
            remarkable: (0..)
                .zip(&spans)
                .filter(|(_, span)| is_remarkable(span))
                .map(|(position, _)| position)
                .collect(),
            partly_read: spans.iter().filter(|span| span.is_partly_read && span.gpu(0) == 0).copied().collect(),
            parts: std::array::from_fn(|part| spans.iter().map(|span| span.parts[part]).collect()),
            spans,
        }
    }

    /// For each span, the number of its instance of `part`, which is not [`Part::Spec`].
    pub fn numbers(&self, part: Part) -> &[u32] {
        &self.parts[part as usize]
    }

    /// One span for each instance of `part` that is in use.
    pub fn examples(&self, part: Part) -> impl Iterator<Item = Span> {
        let mut seen = vec![false; self.numbers(part).iter().max().map_or(0, |&last| last as usize + 1)];
        let is_first = move |(_, number): &(&Span, &u32)| !std::mem::replace(&mut seen[**number as usize], true);
        self.spans.iter().zip(self.numbers(part)).filter(is_first).map(|(span, _)| *span)
    }
}
