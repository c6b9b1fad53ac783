//! An answer as JSON or CSV bytes, in pieces, so that a large one is never whole in memory.

use std::ops::Range;

use gpucensus_model::sheet::{Encoding, Writer};

use super::{Answer, answer::Rows, gpus::GpuRows};
use crate::snapshot::{Part, Snapshot, is_per_card};

/// A piece ends with the row that takes it past this size.
const CHUNK_BYTES: usize = 64 << 10;
/// A guess that errs high, for the size of a piece's buffer.
const CELL_BYTES: usize = 32;

/// Never empty. Its `size_hint` has a lower bound of 0 just when the last piece has been taken.
pub struct Chunks {
    answer: Answer,
    encoding: Encoding,
    writer: Option<Writer>,
    rest: Range<usize>,
    shared: SharedCells,
}

impl Chunks {
    pub(super) fn new(answer: Answer, encoding: Encoding) -> Self {
        Self { rest: 0..answer.len(), answer, encoding, writer: None, shared: SharedCells::default() }
    }

    fn is_done(&self) -> bool {
        self.writer.is_some() && self.rest.is_empty()
    }
}

impl Iterator for Chunks {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        if self.is_done() {
            return None;
        }
        let answer = &self.answer;
        let row_bytes = answer.columns.len() * CELL_BYTES;
        let mut out = Vec::with_capacity(CHUNK_BYTES.min(self.rest.len() * row_bytes) + row_bytes);
        let writer = self.writer.get_or_insert_with(|| Writer::begin(self.encoding, &answer.columns, &mut out));
        while out.len() < CHUNK_BYTES
            && let Some(number) = self.rest.next()
        {
            writer.begin_row(&mut out);
            match &answer.rows {
                Rows::Gpus(rows) => self.shared.write_row(&answer.snapshot, rows, number, writer, &mut out),
                _ => answer.row(number).enumerate().for_each(|(column, value)| writer.cell(column, &value, &mut out)),
            }
            writer.end_row(&mut out);
        }
        if self.rest.is_empty() {
            writer.end(&mut out);
        }
        Some(out)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (usize::from(!self.is_done()), None)
    }
}

/// Cells that many GPUs have in common, each written once and then copied.
#[derive(Default)]
struct SharedCells {
    /// The span that `template` is for.
    span: Option<u32>,
    /// A row without the cells that differ from card to card.
    template: Vec<u8>,
    /// Each of those: its place in `template`, and its column.
    gaps: Vec<(usize, usize)>,
    /// For each column of a shared part and each instance of that part, its cell in `bytes`; empty until first used.
    known: Vec<Vec<(usize, usize)>>,
    bytes: Vec<u8>,
}

impl SharedCells {
    fn write_row(&mut self, snapshot: &Snapshot, rows: &GpuRows, number: usize, writer: &Writer, out: &mut Vec<u8>) {
        let gpu = rows.gpus[number];
        if self.span.replace(gpu.span) != Some(gpu.span) {
            self.make_template(snapshot, rows, number, writer);
        }
        let (row, mut copied) = (gpu.first_row(snapshot), 0);
        for &(place, column) in &self.gaps {
            if copied < place {
                out.extend_from_slice(&self.template[copied..place]);
            }
            writer.cell(column, &rows.fields[column].value(row), out);
            copied = place;
        }
        out.extend_from_slice(&self.template[copied..]);
    }

    fn make_template(&mut self, snapshot: &Snapshot, rows: &GpuRows, number: usize, writer: &Writer) {
        let (gpu, index) = (rows.gpus[number], snapshot.index());
        let row = gpu.first_row(snapshot);
        self.template.clear();
        self.gaps.clear();
        self.known.resize_with(rows.fields.len(), Vec::new);
        for (column, (field, known)) in rows.fields.iter().zip(&mut self.known).enumerate() {
            // Remembering cells pays only where rows outnumber the instances that they come from.
            match Part::of(field)
                .map(|part| index.numbers(part)[gpu.span as usize] as usize)
                .filter(|number| number * 8 < rows.gpus.len())
            {
                Some(number) => {
                    known.resize(known.len().max(number + 1), (0, 0));
                    let (start, end) = &mut known[number];
                    if start == end {
                        *start = self.bytes.len();
                        writer.cell(column, &field.value(row), &mut self.bytes);
                        *end = self.bytes.len();
                    }
                    self.template.extend_from_slice(&self.bytes[*start..*end]);
                }
                None if is_per_card(field) => self.gaps.push((self.template.len(), column)),
                None => writer.cell(column, &field.value(row), &mut self.template),
            }
        }
    }
}
