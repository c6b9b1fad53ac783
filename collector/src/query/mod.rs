//! Questions about one snapshot, with no transport: gRPC, HTTP and the pages all answer through here.

mod alike;
mod answer;
mod chunks;
mod columns;
mod cost;
mod gpus;
mod nodes;
mod notes;
mod order;
pub mod run;
mod selection;
mod summary;
#[cfg(test)]
mod tests;
mod verdicts;

use std::sync::Arc;

pub use answer::Answer;
pub use chunks::Chunks;
pub(crate) use columns::labels;
pub(crate) use cost::{Cost, Weight};
use gpucensus_model::{Filter, Gpu, Node, Row};
pub(crate) use nodes::USUAL_NODE_COLUMNS;
pub use notes::Notes;
pub(crate) use notes::{absent_label, misreadings};

use self::selection::{Selection, bits};
use crate::{Error, snapshot::Snapshot};

/// Columns of one answer.
pub const MAX_COLUMNS: usize = 2000;
/// Fields to sort by, and fields to group by.
pub const MAX_KEYS: usize = 16;

#[derive(Debug, Clone, Default)]
pub struct Query {
    pub listing: Listing,
    pub filter: Filter,
    /// Names of fields, `all`, `label.*` or `attr.*`; none for the listing's usual ones. Here and in `sort` and `by`,
    /// one item may hold several names with commas between them.
    pub columns: Vec<String>,
    /// A name after `-` sorts downwards. Unknown values come last either way.
    pub sort: Vec<String>,
    pub offset: usize,
    pub limit: Option<usize>,
}

#[derive(Debug, Clone, Default)]
pub enum Listing {
    /// One row for each matching GPU, whatever its state.
    #[default]
    Gpus,
    /// One row for each node with a matching GPU, and for each matching node without GPUs. With `min_gpus`, only
    /// capacity counts.
    Nodes { min_gpus: Option<u32> },
    /// Capacity, with one row for each combination of the fields in `by`.
    Summary {
        by: Vec<String>,
        /// Adds [`Answer::total_row`].
        total: bool,
    },
}

impl Query {
    pub fn answer(&self, snapshot: &Arc<Snapshot>) -> Result<Answer, Error> {
        let selection = Selection::new(snapshot, &self.filter);
        match &self.listing {
            Listing::Gpus => gpus::answer(selection, self),
            Listing::Nodes { min_gpus } => nodes::answer(selection, self, *min_gpus),
            Listing::Summary { by, total } => summary::answer(selection, self, by, *total),
        }
    }

    /// The rows that `offset` and `limit` leave.
    fn page<T>(&self, rows: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        rows.into_iter().skip(self.offset).take(self.limit.unwrap_or(usize::MAX))
    }
}

#[derive(Debug, Clone)]
pub struct Count {
    /// As many as [`Listing::Gpus`] has rows.
    pub gpus: usize,
    pub notes: Notes,
}

pub fn count(snapshot: &Arc<Snapshot>, filter: &Filter) -> Count {
    let Selection { gpus, notes, .. } = Selection::new(snapshot, filter);
    Count { gpus, notes }
}

/// A node of [`Listing::Nodes`], whole.
#[derive(Debug, Clone)]
pub struct Match {
    pub node: Arc<Node>,
    /// Of the matching GPUs, among the node's.
    pub positions: Vec<u32>,
}

impl Match {
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.gpus().map(|gpu| Row { node: &self.node, gpu: Some(gpu) })
    }

    /// The node's GPUs that match.
    pub fn gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.positions.iter().map(|&position| &self.node.gpus[position as usize])
    }
}

/// The matching nodes, for tools that read more than columns. With `capacity_only`, a GPU that is not ok matches only
/// if the filter names `state`.
pub fn matches(snapshot: &Arc<Snapshot>, filter: &Filter, capacity_only: bool) -> (Vec<Match>, Notes) {
    let mut selection = Selection::new(snapshot, filter);
    selection.notes.capacity_only = capacity_only && !filter.names_state();
    let spans = &selection.snapshot.index().spans;
    let matched = |node: nodes::NodeRow| {
        let counted = node.spans.clone().filter(|&span| selection.counts(spans[span]));
        let positions = counted.flat_map(|span| bits(selection.rows[span]).map(move |bit| spans[span].gpu(bit)));
        let found = Match {
            node: Arc::clone(spans[node.spans.start].node(&selection.snapshot)),
            positions: positions.collect(),
        };
        (!found.positions.is_empty() || found.node.gpus.is_empty()).then_some(found)
    };
    (nodes::rows(&selection).filter_map(matched).collect(), selection.notes)
}
