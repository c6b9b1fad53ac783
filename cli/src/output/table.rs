//! Aligned columns for people. On a terminal, wide columns wrap; if that is not enough, each row becomes a record.
//! In a pipe, each row is one line.

use std::{
    env,
    fmt::Write,
    io::{self, IsTerminal},
    iter,
};

use gpucensus_model::{Value, push_cell, sheet::Column};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const GAP: usize = 2;
/// A column is never wrapped to less than this.
const NARROWEST: usize = 14;
const WRITE_AFTER_BYTES: usize = 64 << 10;

const BOLD: &str = "\x1b[1m";
const RED: &str = "\x1b[31m";
const YELLOW: &str = "\x1b[33m";
const PLAIN: &str = "\x1b[0m";

pub struct Table {
    columns: Vec<Column>,
    /// Every cell, row by row and headings first, and where each starts.
    text: String,
    starts: Vec<usize>,
    widths: Vec<usize>,
    /// Per column: it holds only numbers, and is aligned to the right.
    numeric: Vec<bool>,
}

/// What standard output can show.
#[derive(Clone, Copy)]
struct Screen {
    width: usize,
    colour: bool,
}

impl Screen {
    fn of_stdout() -> Self {
        if !io::stdout().is_terminal() {
            return Self { width: usize::MAX, colour: false };
        }
        let measured = || rustix::termios::tcgetwinsize(io::stdout()).ok().map(|size| size.ws_col.into());
        let width = env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok()).or_else(measured);
        let refused = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let colour = !refused && env::var_os("TERM").is_some_and(|term| term != "dumb");
        Self { width: width.filter(|&width| width > 0).unwrap_or(usize::MAX), colour }
    }
}

impl Table {
    pub fn new(columns: Vec<Column>) -> Self {
        let headings: Vec<Value> = columns.iter().map(|column| heading(&column.name).into()).collect();
        let widths = vec![0; columns.len()];
        let mut table =
            Self { text: String::new(), starts: vec![0], numeric: vec![true; widths.len()], widths, columns };
        table.push(&headings);
        table.numeric.fill(true);
        table
    }

    pub fn push(&mut self, row: &[Value<'_>]) {
        for (position, column) in self.columns.iter().enumerate() {
            let (value, start) = (row.get(position).unwrap_or(&Value::Null), self.text.len());
            push_cell(value, column.kind, &mut self.text);
            self.starts.push(self.text.len());
            self.widths[position] = self.widths[position].max(width(&self.text[start..]));
            self.numeric[position] &= matches!(value, Value::Integer(_) | Value::Thousandths(_) | Value::Null);
        }
    }

    /// A last row, in which the columns that were not added up are null. It needs such a one first, for its name.
    pub fn push_total(&mut self, row: Vec<Value<'_>>) {
        if row.first().is_some_and(Value::is_null) {
            let numeric = self.numeric.clone();
            let cell = |(column, value): (usize, _)| match value {
                _ if column == 0 => "total".into(),
                Value::Null => "".into(),
                value => value,
            };
            self.push(&row.into_iter().enumerate().map(cell).collect::<Vec<_>>());
            self.numeric = numeric;
        }
    }

    /// A table without rows prints nothing.
    pub fn print(&self) -> anyhow::Result<()> {
        for chunk in self.chunks(Screen::of_stdout()) {
            if super::write(chunk.as_bytes())?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn chunks(&self, screen: Screen) -> impl Iterator<Item = String> {
        let widths = fit(self.widths.clone(), screen.width);
        let with_headings = (self.starts.len() - 1).checked_div(self.columns.len()).filter(|&rows| rows > 1);
        let mut rows = usize::from(widths.is_none())..with_headings.unwrap_or(0);
        iter::from_fn(move || {
            let mut out = String::new();
            while out.len() < WRITE_AFTER_BYTES
                && let Some(row) = rows.next()
            {
                match &widths {
                    Some(widths) => self.push_line(row, widths, screen, &mut out),
                    None => self.push_record(row, screen, &mut out),
                }
            }
            (!out.is_empty()).then_some(out)
        })
    }

    fn cell(&self, row: usize, column: usize) -> &str {
        let position = row * self.columns.len() + column;
        &self.text[self.starts[position]..self.starts[position + 1]]
    }

    fn push_line(&self, row: usize, widths: &[usize], screen: Screen, out: &mut String) {
        let mut rests: Vec<_> = (0..widths.len()).map(|column| self.cell(row, column)).collect();
        loop {
            for (column, rest) in rests.iter_mut().enumerate() {
                let part = take_line(rest, widths[column]);
                let spare = widths[column].saturating_sub(width(part));
                let before = if self.numeric[column] { spare } else { 0 };
                let colour = screen.colour.then(|| colour(row, &self.columns[column].name, part)).flatten();
                out.extend(iter::repeat_n(' ', before));
                match colour {
                    Some(colour) => out.extend([colour, part, PLAIN]),
                    None => out.push_str(part),
                }
                out.extend(iter::repeat_n(' ', spare - before + GAP));
            }
            out.truncate(out.trim_end_matches(' ').len());
            out.push('\n');
            if rests.iter().all(|rest| rest.is_empty()) {
                break;
            }
        }
    }

    fn push_record(&self, row: usize, screen: Screen, out: &mut String) {
        let indent = self.columns.iter().map(|column| width(&column.name)).max().unwrap_or(0) + GAP;
        out.extend((row > 1).then_some('\n'));
        for column in 0..self.columns.len() {
            let (mut name, mut rest) = (self.cell(0, column), self.cell(row, column));
            while !name.is_empty() || !rest.is_empty() {
                let part = take_line(&mut rest, screen.width.saturating_sub(indent).max(NARROWEST));
                writeln!(out, "{:indent$}{part}", std::mem::take(&mut name)).expect("a String grows");
            }
        }
    }
}

/// In capitals, except a label's key, whose case matters.
fn heading(name: &str) -> String {
    name.strip_prefix("label.").map_or_else(|| name.to_ascii_uppercase(), |key| format!("LABEL.{key}"))
}

fn colour(row: usize, column: &str, text: &str) -> Option<&'static str> {
    match (column, text) {
        _ if row == 0 => Some(BOLD),
        ("state", "faulty" | "unusable" | "lost" | "missing") | ("severity", "error") | ("verdict", "no") => Some(RED),
        ("state" | "verdict", "unknown" | "partial") | ("severity", "warning") | (_, "offline") => Some(YELLOW),
        _ => None,
    }
}

fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.width() }
}

/// Narrows the widest columns until all fit into `room`; `None` if they cannot.
fn fit(mut widths: Vec<usize>, room: usize) -> Option<Vec<usize>> {
    let total = |limit: usize| widths.iter().map(|width| limit.min(*width) + GAP).sum::<usize>().saturating_sub(GAP);
    let widest = widths.iter().copied().max().unwrap_or(0).min(room);
    let limit = (NARROWEST..=widest.max(NARROWEST)).rev().find(|&limit| total(limit) <= room)?;
    widths.iter_mut().for_each(|width| *width = limit.min(*width));
    Some(widths)
}

/// Takes what fits into `room` off `text`, up to a space or a comma if there is one.
fn take_line<'a>(text: &mut &'a str, room: usize) -> &'a str {
    if width(text) <= room {
        return std::mem::take(text);
    }
    let mut used = 0;
    let overflows = |c: char| {
        used += c.width().unwrap_or(0);
        used > room
    };
    let end = text.find(overflows).filter(|&end| end > 0).unwrap_or(text.len());
    let gap = if text[end..].starts_with(' ') { None } else { text[..end].rfind([' ', ',']) };
    let (line, rest) = text.split_at(gap.map_or(end, |gap| gap + 1));
    *text = rest.trim_start();
    line.trim_end()
}

#[cfg(test)]
mod tests {
    use gpucensus_model::Kind;

    use super::*;

    fn shown(width: usize, colour: bool) -> String {
        let mut table = Table::new(vec!["state".into(), "model".into(), Column::new("memory", Kind::Size)]);
        table.push(&["ok".into(), "NVIDIA H100 80GB HBM3".into(), 85_520_809_984_u64.into()]);
        table.push(&["lost".into(), "显卡\x1b[2J".into(), Value::Null]);
        table.chunks(Screen { width, colour }).collect()
    }

    #[test]
    fn a_table_is_aligned_and_obeys_no_control_character() {
        let lines = [
            "STATE  MODEL                    MEMORY",
            "ok     NVIDIA H100 80GB HBM3  79.6 GiB",
            "lost   显卡\\u001b[2J                 -\n",
        ];
        assert_eq!(shown(usize::MAX, false), lines.join("\n"));
        assert!(shown(80, true).contains("\x1b[31mlost\x1b[0m"));
    }

    #[test]
    fn a_narrow_terminal_loses_nothing() {
        assert!(shown(32, false).contains("ok     NVIDIA H100      79.6 GiB\n       80GB HBM3\n"));
        assert!(shown(30, false).starts_with("STATE   ok\nMODEL   NVIDIA H100 80GB HBM3\nMEMORY  79.6 GiB\n\nSTATE"));
        for room in 22..40 {
            assert!(shown(room, false).lines().all(|line| width(line) <= room), "{room}");
        }
    }
}
