//! Reads what NVIDIA's tools and `gpucensus probe` print, as people saved or pasted it, into reports.
//!
//! A file becomes text (`files`), the text becomes each host's lines (`paste`), those become one [`Dump`] for each
//! run of a tool (`sections` and the readers), and the dumps of a node become its report (`merge`).

pub mod devicequery;
mod failure;
mod files;
mod merge;
mod paste;
mod probe;
mod sections;
mod smi;

use std::{collections::BTreeSet, fmt, sync::Arc};

use gpucensus_model::{Problem, ProblemCode, Report, Text};

pub use self::files::read_paths;
use crate::input::excerpt;

/// Where the names of nodes come from, besides the dumps themselves.
#[derive(Debug, Clone, Copy, Default)]
pub struct Naming<'a> {
    /// The name of every dump's node, whatever the dump says.
    pub forced: Option<&'a str>,
    /// For a dump that names no node, in a stream that has no file name. Without it, such a dump is refused.
    pub last_resort: Option<&'a str>,
}

impl Naming<'_> {
    /// The last resort where nothing is kept.
    pub const STANDARD_INPUT: &'static str = "stdin";
}

/// All that a set of files held.
#[derive(Debug, Default)]
pub struct Reading {
    /// One for each node, in natural order.
    pub reports: Vec<Report>,
    /// What was left out because it could not be read.
    pub errors: Vec<Remark>,
    /// What was read, but not whole.
    pub warnings: Vec<Remark>,
    /// Of tables, as their headers name them.
    pub ignored_columns: BTreeSet<String>,
}

impl Reading {
    /// Reads one file's content. `file` is its path, which may name the node.
    pub fn of_file(file: &str, content: &[u8], naming: Naming<'_>) -> Self {
        merge::into_reports(files::read_content(file.into(), files::node_name(file.as_ref()), content, naming))
    }
}

/// Something to tell the user about a place in a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Remark {
    pub file: Arc<str>,
    pub line: Option<u32>,
    pub node: Option<Text>,
    pub message: String,
}

impl Remark {
    /// The file and node are filled in by those who know them.
    fn at(line: u32, message: impl Into<String>) -> Self {
        Self { file: "".into(), line: Some(line), node: None, message: message.into() }
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let node = self.node.as_ref().map(|node| format!("node {node}: ")).unwrap_or_default();
        let text = format!("{}{line}: {node}{}", self.file, self.message);
        // File names and quoted content are not ours, and this goes to a terminal.
        f.write_str(&gpucensus_model::printable(&text))
    }
}

/// Where two dumps disagree, the earlier tool is believed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tool {
    Probe,
    SmiXml,
    SmiText,
    SmiCsv,
    DeviceQuery,
    /// Only a message that says why there is no output.
    Failure,
}

/// One run of one tool on one node.
#[derive(Debug, Clone)]
struct Dump {
    tool: Tool,
    file: Arc<str>,
    /// Where it starts.
    line: u32,
    /// Its `node` is empty until something names it.
    report: Report,
    /// How many GPUs the tool said that there are.
    declared: Option<usize>,
}

impl Dump {
    fn new(tool: Tool, line: u32) -> Self {
        Self { tool, file: "".into(), line, report: Report::default(), declared: None }
    }

    fn mark_incomplete(&mut self, cause: impl fmt::Display) {
        self.fail(Problem::new(ProblemCode::DumpIncomplete, format!("{cause}: import the tool's whole output")));
    }

    fn fail(&mut self, problem: Problem) {
        self.report.partial = true;
        if !self.report.problems.contains(&problem) {
            self.report.problems.push(problem);
        }
    }

    /// Says so if GPUs are absent, or if the text stops before its end.
    fn check_complete(&mut self, ended: bool) {
        let found = self.report.gpus.len();
        let absent = self.declared.filter(|&declared| declared > found);
        match (absent, ended) {
            (Some(declared), true) => self.mark_incomplete(format!("the dump holds {found} of {declared} GPUs")),
            (Some(declared), false) => {
                self.mark_incomplete(format!("the dump is cut off, and holds {found} of {declared} GPUs"));
            }
            (None, false) => self.mark_incomplete("the dump is cut off"),
            (None, true) => {}
        }
    }

    /// Gives each GPU the index that nvidia-smi would: its place by PCI address, or else in the dump.
    fn number_gpus(&mut self) {
        let mut gpus: Vec<_> = self.report.gpus.iter_mut().collect();
        if gpus.iter().all(|gpu| gpu.pci.is_some()) {
            gpus.sort_by_key(|gpu| gpu.pci);
        }
        for (gpu, index) in gpus.into_iter().zip(0..=u8::MAX) {
            gpu.index = Some(index);
        }
    }

    fn remark(&self, message: impl Into<String>) -> Remark {
        let node = Some(self.report.node.clone()).filter(|node| !node.is_empty());
        Remark { file: self.file.clone(), node, ..Remark::at(self.line, message) }
    }
}

/// What readers add to.
#[derive(Debug, Default)]
struct Found {
    dumps: Vec<Dump>,
    errors: Vec<Remark>,
    warnings: Vec<Remark>,
    ignored_columns: BTreeSet<String>,
}

impl Found {
    /// A file with more than these is no dump.
    const MAX_REMARKS: usize = 20_000;
    const MAX_DUMPS: usize = 300_000;

    /// For one file: says why it is not worth reading on, if it is not.
    fn refusal(&self) -> Option<Remark> {
        if self.errors.len() + self.warnings.len() > Self::MAX_REMARKS {
            let first = self.errors.first().or(self.warnings.first())?;
            let message = format!("{}; and more than {} other places cannot be read", first.message, Self::MAX_REMARKS);
            return Some(Remark { message, ..first.clone() });
        }
        let dump = self.dumps.get(Self::MAX_DUMPS)?;
        Some(Remark::at(dump.line, format!("the limit is {} dumps in a file: split it", Self::MAX_DUMPS)))
    }

    fn add(&mut self, dump: Result<Dump, Remark>) {
        match dump {
            Ok(dump) => self.dumps.push(dump),
            Err(error) => self.errors.push(error),
        }
    }

    fn append(&mut self, other: Self) {
        self.dumps.extend(other.dumps);
        self.errors.extend(other.errors);
        self.warnings.extend(other.warnings);
        self.ignored_columns.extend(other.ignored_columns);
    }

    fn remarks(&mut self) -> impl Iterator<Item = &mut Remark> {
        self.errors.iter_mut().chain(&mut self.warnings)
    }
}
