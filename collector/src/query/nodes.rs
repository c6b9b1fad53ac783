//! The listing with one row for each node.

use std::{iter, ops::Range};

use gpucensus_model::{Field, Kind, NodeStatus, Value, sheet::Column};

use super::{
    Answer, Query,
    answer::Rows,
    columns,
    order::Ranks,
    selection::{Selection, bits},
};
use crate::{
    Error,
    snapshot::{Snapshot, is_per_card},
};

pub const USUAL_NODE_COLUMNS: [&str; 9] =
    ["node", "node_status", "gpus", "not_ok", "model", "driver", "cuda", "problems", "last_seen"];

pub struct NodeRows {
    cells: Vec<Cell>,
    pub nodes: Vec<NodeRow>,
    /// For each span, the bits of the GPUs that count.
    counted: Vec<u8>,
}

pub struct NodeRow {
    pub spans: Range<usize>,
    gpus: u32,
    not_ok: u32,
}

#[derive(PartialEq)]
enum Cell {
    Gpus,
    NotOk,
    /// A GPU's field is the list of its distinct values in the GPUs that count.
    Field(Field),
}

/// The nodes that have a matching row.
pub fn rows(selection: &Selection) -> impl Iterator<Item = NodeRow> {
    let (spans, mut next) = (&selection.snapshot.index().spans, 0);
    iter::from_fn(move || {
        let first = next + selection.rows[next..].iter().position(|&rows| rows != 0)?;
        next = first + spans[first..].iter().take_while(|span| span.node == spans[first].node).count();
        let mut row = NodeRow { spans: first..next, gpus: 0, not_ok: 0 };
        for (span, rows) in spans[first..next].iter().zip(&selection.rows[first..next]) {
            row.gpus += if selection.counts(*span) { rows.count_ones() } else { 0 };
            row.not_ok += if span.is_ok || span.is_empty() { 0 } else { rows.count_ones() };
        }
        Some(row)
    })
}

pub fn answer(mut selection: Selection, query: &Query, min_gpus: Option<u32>) -> Result<Answer, Error> {
    selection.notes.capacity_only = min_gpus.is_some() && !query.filter.names_state();
    let (snapshot, spans) = (&selection.snapshot, &selection.snapshot.index().spans);
    let mut cells = columns::choose(columns::names(&query.columns), |name| Cell::all_named(snapshot, name))?;
    if cells.is_empty() {
        cells = USUAL_NODE_COLUMNS.into_iter().map(Cell::named).collect::<Result<_, _>>()?;
    }
    let keys = columns::sort_keys(&query.sort, Cell::named)?;

    let nodes: Vec<_> = rows(&selection).filter(|node| node.gpus >= min_gpus.unwrap_or(0)).collect();
    let counted = spans.iter().zip(&selection.rows).map(|(span, rows)| if selection.counts(*span) { *rows } else { 0 });
    let counted: Vec<_> = counted.collect();
    let offline_nodes = nodes.iter().filter(|node| spans[node.spans.start].status == NodeStatus::Offline).count();
    let (total, mut ranks) = (nodes.len(), Ranks::new(nodes.len()));
    for key in keys {
        ranks.then_by(nodes.iter().map(|node| key.by.value(snapshot, &counted, node)), key.descending);
    }
    let columns = cells.iter().map(Cell::column).collect();
    let rows = Rows::Nodes(NodeRows { cells, nodes: query.page(ranks.sorted(nodes)).collect(), counted });
    let notes = super::Notes { offline_nodes, ..selection.notes };
    Ok(Answer { columns, total, notes, snapshot: selection.snapshot, rows, total_row: None, turn: None })
}

impl NodeRows {
    pub fn cell<'a>(&self, snapshot: &'a Snapshot, row: usize, column: usize) -> Value<'a> {
        self.cells[column].value(snapshot, &self.counted, &self.nodes[row])
    }
}

impl Cell {
    fn named(name: &str) -> Result<Self, Error> {
        let count = [Self::Gpus, Self::NotOk].into_iter().find(|cell| cell.column().name.eq_ignore_ascii_case(name));
        count.map_or_else(|| columns::field(name).map(Self::Field), Ok)
    }

    /// Here, `all` is the usual columns and every field of a node.
    fn all_named(snapshot: &Snapshot, name: &str) -> Result<Vec<Self>, Error> {
        if let Ok(cell) = Self::named(name)
            && !name.ends_with('*')
        {
            return Ok(vec![cell]);
        }
        let fields = columns::fields(snapshot, name)?.into_iter();
        if !name.eq_ignore_ascii_case("all") {
            return Ok(fields.map(Self::Field).collect());
        }
        let of_node = fields.filter(|field| !field.scope().is_of_gpu()).map(|field| Ok(Self::Field(field)));
        USUAL_NODE_COLUMNS.into_iter().map(Self::named).chain(of_node).collect()
    }

    fn column(&self) -> Column {
        match self {
            Self::Gpus => Column::new("gpus", Kind::Integer),
            Self::NotOk => Column::new("not_ok", Kind::Integer),
            Self::Field(field) => field.into(),
        }
    }

    fn value<'a>(&self, snapshot: &'a Snapshot, counted: &[u8], node: &NodeRow) -> Value<'a> {
        let spans = &snapshot.index().spans;
        let first = spans[node.spans.start].row(snapshot, 0);
        match self {
            Self::Field(field) if !field.scope().is_of_gpu() => field.value(first),
            _ if first.node.is_unread() => Value::Null,
            Self::Gpus => node.gpus.into(),
            Self::NotOk => node.not_ok.into(),
            Self::Field(field) => {
                let per_span = if is_per_card(field) { usize::MAX } else { 1 };
                let rows =
                    |span: usize| bits(counted[span]).take(per_span).map(move |bit| spans[span].row(snapshot, bit));
                let mut distinct = Vec::new();
                for row in node.spans.clone().flat_map(rows) {
                    match field.value(row) {
                        Value::List(items) => distinct.extend(items),
                        value => distinct.push(value),
                    }
                }
                distinct.sort_unstable();
                distinct.dedup();
                if distinct == [Value::Null] { Value::Null } else { Value::List(distinct) }
            }
        }
    }
}
