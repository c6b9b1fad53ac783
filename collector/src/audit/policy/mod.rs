//! A site's own expectations, from a TOML file: `parse` reads them, and `check` holds the fleet against them.

pub(super) mod check;
mod parse;

use std::sync::Arc;

use gpucensus_model::{
    Field, Gpu, Kind, Labelled, Node, Severity, Text, Waived, bulletins::Bulletin, filter::Filter, natural,
};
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
    pub(super) bulletins: Vec<Bulletin>,
}

impl Policy {
    /// Whether its verdicts can change while the fleet does not.
    pub(crate) fn reads_time(&self) -> bool {
        let filters = self
            .rules
            .iter()
            .flat_map(|rule| [&rule.scope, &*rule.require])
            .chain(self.counts.iter().map(|it| &it.scope));
        filters.flat_map(Filter::fields).chain(&self.peers_by).any(|field| field.kind() == Kind::Time)
    }

    pub(crate) fn expects(&self, node: &str) -> bool {
        self.nodes.as_ref().is_some_and(|names| names.binary_search_by(|name| natural::compare(name, node)).is_ok())
    }

    /// The name of the rule that was meant, whether it is built in or its own.
    pub(crate) fn find_rule(&self, typed: &str) -> Option<Text> {
        let mut names = self.rules.iter().map(|rule| rule.name.clone()).chain(super::rule_names());
        names.find(|name| name.eq_ignore_ascii_case(typed.trim()))
    }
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
    /// Empty for any card.
    pub cards: Vec<Labelled>,
    pub terms: Waived,
}

impl Waiver {
    pub fn names(&self, gpu: &Gpu) -> bool {
        self.cards.iter().any(|card| card.names(gpu))
    }

    /// `None` stands for the policy itself.
    pub fn covers(&self, node: Option<&Node>) -> bool {
        self.nodes.as_ref().is_none_or(|names| node.is_some_and(|node| names.contains(&node.name)))
    }
}
