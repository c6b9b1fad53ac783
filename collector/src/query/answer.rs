//! An answer's rows. They point into the snapshot that the answer holds, and become values or bytes only when read.

use std::sync::Arc;

use gpucensus_model::{
    Value,
    sheet::{Column, Encoding},
};

use super::{Chunks, Notes, gpus::GpuRows, nodes::NodeRows, summary::GroupRows};
use crate::snapshot::Snapshot;

pub struct Answer {
    pub columns: Vec<Column>,
    /// Rows before `offset` and `limit` were applied.
    pub total: usize,
    pub notes: Notes,
    /// Of a summary, if it was asked for: all groups together, with each node counted once.
    pub total_row: Option<Vec<Value<'static>>>,
    pub(super) snapshot: Arc<Snapshot>,
    pub(super) rows: Rows,
    /// Held by a large answer until it has been read.
    pub(crate) turn: Option<tokio::sync::OwnedSemaphorePermit>,
}

pub(super) enum Rows {
    Gpus(GpuRows),
    Nodes(NodeRows),
    Groups(GroupRows),
    /// From other moments than the snapshot's.
    Values(Vec<Vec<Value<'static>>>),
}

impl Answer {
    pub(crate) fn with_rows(self, rows: Vec<Vec<Value<'static>>>) -> Self {
        Self { total: rows.len(), total_row: None, rows: Rows::Values(rows), ..self }
    }

    pub fn len(&self) -> usize {
        match &self.rows {
            Rows::Gpus(rows) => rows.gpus.len(),
            Rows::Nodes(rows) => rows.nodes.len(),
            Rows::Groups(rows) => rows.groups.len(),
            Rows::Values(rows) => rows.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The values of row `number`, which is below [`Self::len`].
    pub fn row(&self, number: usize) -> impl Iterator<Item = Value<'_>> {
        (0..self.columns.len()).map(move |column| match &self.rows {
            Rows::Gpus(rows) => rows.fields[column].value(rows.gpus[number].first_row(&self.snapshot)),
            Rows::Nodes(rows) => rows.cell(&self.snapshot, number, column),
            Rows::Groups(rows) => rows.cell(&self.snapshot, number, column),
            Rows::Values(rows) => rows[number][column].clone(),
        })
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = Vec<Value<'_>>> {
        (0..self.len()).map(|number| self.row(number).collect())
    }

    /// The whole JSON or CSV document, piece by piece.
    pub fn into_chunks(self, encoding: Encoding) -> Chunks {
        Chunks::new(self, encoding)
    }
}
