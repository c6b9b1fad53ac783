//! What commands print: data on standard output as a table, JSON or CSV, and notes on standard error.
//!
//! Nothing here lets a control character in users' text reach the terminal, and a closed pipe is no error.

pub mod changes;
pub mod findings;
mod table;

use std::{
    fmt::Display,
    io::{self, ErrorKind, IsTerminal, Write},
    ops::ControlFlow,
};

use anyhow::Context;
pub use gpucensus_model::sheet::Column;
use gpucensus_model::{
    Value, hostlist, printable_lines,
    sheet::{Encoding, Writer},
};
pub use table::Table;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
}

impl Format {
    /// `None` for a table.
    pub fn encoding(self) -> Option<Encoding> {
        match self {
            Self::Table => None,
            Self::Json => Some(Encoding::Json),
            Self::Csv => Some(Encoding::Csv),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, clap::Args)]
pub struct OutputArgs {
    /// How to print the answer
    #[arg(short = 'o', long = "output", env = "GPUCENSUS_OUTPUT", default_value = "table", ignore_case = true)]
    pub format: Format,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum NodesFormat {
    #[default]
    Table,
    Json,
    Csv,
    /// Node names, folded for `sbatch -w` and `pdsh -w`
    Hostlist,
}

/// [`OutputArgs`] for a command whose answer can also be a set of nodes.
#[derive(Debug, Clone, Copy, Default, clap::Args)]
pub struct NodesOutputArgs {
    /// How to print the answer
    #[arg(short = 'o', long = "output", env = "GPUCENSUS_OUTPUT", default_value = "table", ignore_case = true)]
    format: NodesFormat,
}

impl NodesOutputArgs {
    /// `None` for a host list.
    pub fn format(self) -> Option<Format> {
        match self.format {
            NodesFormat::Table => Some(Format::Table),
            NodesFormat::Json => Some(Format::Json),
            NodesFormat::Csv => Some(Format::Csv),
            NodesFormat::Hostlist => None,
        }
    }
}

/// Prints rows that have one value for each column. A column is a name, a `&Field` or a [`Column`].
pub fn print_rows<'a>(
    format: Format,
    columns: impl IntoIterator<Item: Into<Column>>,
    rows: impl IntoIterator<Item: AsRef<[Value<'a>]>>,
) -> anyhow::Result<()> {
    let columns: Vec<Column> = columns.into_iter().map(Into::into).collect();
    let Some(encoding) = format.encoding() else {
        let mut table = Table::new(columns);
        rows.into_iter().for_each(|row| table.push(row.as_ref()));
        return table.print();
    };
    let mut bytes = Vec::new();
    let mut writer = Writer::begin(encoding, &columns, &mut bytes);
    rows.into_iter().for_each(|row| writer.row(row.as_ref(), &mut bytes));
    writer.end(&mut bytes);
    write(&bytes).map(drop)
}

/// Prints indented JSON, for an answer that is not rows of values.
pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    print_line(serde_json::to_string_pretty(value)?)
}

/// Indented only on a terminal: for a large fleet, the indents are most of the bytes.
pub fn print_large_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    if io::stdout().is_terminal() {
        return print_json(value);
    }
    let text = serde_json::to_string(value)? + "\n";
    write(printable_lines(&text).as_bytes()).map(drop)
}

/// Prints nothing if there are no names.
pub fn print_hostlist(names: impl IntoIterator<Item: AsRef<str>>) -> anyhow::Result<()> {
    let list = hostlist::fold(names);
    if list.is_empty() { Ok(()) } else { print_line(list) }
}

/// Prints one or more lines of text, and a line feed.
pub fn print_line(text: impl Display) -> anyhow::Result<()> {
    write(printable_lines(&format!("{text}\n")).as_bytes()).map(drop)
}

/// Writes bytes that are safe already to standard output. `Break` means that nobody reads it any more; the command's
/// exit status is still its answer's.
pub fn write(bytes: &[u8]) -> anyhow::Result<ControlFlow<()>> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(ControlFlow::Continue(())),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(ControlFlow::Break(())),
        Err(error) => Err(error).context("cannot write to standard output"),
    }
}

/// Prints `note: ...` on standard error.
pub fn note(text: impl Display) {
    say(format_args!("note: {text}"));
}

/// Prints a line on standard error.
pub fn say(text: impl Display) {
    // If standard error is closed, there is nowhere to say so.
    let _ = io::stderr().write_all(printable_lines(&format!("{text}\n")).as_bytes());
}
