//! A site's own expectations, from a TOML file: `parse` reads them, and `check` holds the fleet against them.

pub(super) mod check;
mod parse;

use std::sync::Arc;

use gpucensus_model::{Field, Node, Severity, Text, Waived, filter::Filter};
pub use parse::{MAX_BYTES, PolicyError, parse_peers_by};

/// The default expects nothing.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    /// Fields of the node that peers must share, beside the GPU model.
    pub peers_by: Vec<Field>,
    /// The nodes that should exist, in natural order.
    pub(super) nodes: Option<Vec<Text>>,
    pub(super) rules: Vec<Rule>,
    pub(super) counts: Vec<ExpectedCount>,
    pub(super) waivers: Vec<Waiver>,
}

#[derive(Debug, Clone)]
pub(super) struct Rule {
    pub line: usize,
    pub name: Text,
    pub scope: Filter,
    pub require: Arc<Filter>,
    pub severity: Severity,
    pub message: Option<String>,
    pub advice: Option<String>,
}

#[derive(Debug, Clone)]
pub(super) struct ExpectedCount {
    pub line: usize,
    pub scope: Filter,
    pub gpus: usize,
}

#[derive(Debug, Clone)]
pub(super) struct Waiver {
    pub line: usize,
    pub rule: Text,
    /// `None` for every node.
    pub nodes: Option<foldhash::HashSet<Text>>,
    pub terms: Waived,
}

impl Waiver {
    /// `None` stands for the policy itself.
    pub fn covers(&self, node: Option<&Node>) -> bool {
        self.nodes.as_ref().is_none_or(|names| node.is_some_and(|node| names.contains(&node.name)))
    }
}
