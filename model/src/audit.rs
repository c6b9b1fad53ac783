//! What an audit gives back. The serde form of a finding is what `audit -o json` and the HTTP API print.

use std::fmt;

use jiff::civil::Date;
use serde::Serialize;

use crate::{Gpu, GpuUuid, PciAddress, Text, Value, hostlist};

/// Worst first.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Severity {
    /// Capacity is lost, or the inventory cannot be trusted.
    Error,
    /// Probably not meant.
    Warning,
    /// Probably meant.
    Info,
}

/// Which card a finding is about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct CardKey {
    pub node: Text,
    pub index: Option<u8>,
    pub pci: Option<PciAddress>,
    pub uuid: Option<GpuUuid>,
    pub serial: Option<Text>,
}

impl CardKey {
    pub fn new(node: &Text, gpu: &Gpu) -> Self {
        Self { node: node.clone(), index: gpu.index, pci: gpu.pci, uuid: gpu.uuid, serial: gpu.serial.clone() }
    }
}

/// One cause, and the nodes and cards that it affects. Each rule, node and card in it has an identity of its own; the
/// grouping is only for people to read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// Stable: scripts, metrics and waivers go by it.
    pub rule: Text,
    pub severity: Severity,
    /// In natural order. Empty where the finding is about the policy.
    pub nodes: Vec<Text>,
    /// `nodes`, folded.
    pub hostlist: String,
    /// Empty for the nodes that it concerns as a whole.
    pub gpus: Vec<CardKey>,
    pub message: String,
    pub evidence: Vec<String>,
    pub advice: String,
    /// A waived finding is listed and counted, but fails nothing.
    pub waived: Option<Waived>,
}

impl Finding {
    /// The headings of [`Self::csv_row`].
    pub const CSV_COLUMNS: [&str; 8] =
        ["rule", "severity", "nodes", "message", "evidence", "advice", "waived", "waived_until"];

    /// Flat: `nodes` is folded, and `waived` is the reason.
    pub fn csv_row(&self) -> [Value<'_>; 8] {
        [
            self.rule.as_str().into(),
            <&str>::from(self.severity).into(),
            self.hostlist.as_str().into(),
            self.message.as_str().into(),
            self.evidence.join(" | ").into(),
            self.advice.as_str().into(),
            self.waived.as_ref().map(|terms| terms.reason.as_str()).into(),
            self.waived.as_ref().map(|terms| terms.expires.to_string()).into(),
        ]
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Waived {
    pub reason: String,
    /// The last day on which the waiver holds.
    pub expires: Date,
}

/// Checks that could not be made on some nodes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Unchecked {
    /// Rule names; `*` stands for any text.
    pub rules: Vec<Text>,
    /// Completes "could not check".
    pub subject: String,
    pub nodes: Vec<Text>,
    pub reason: String,
}

impl fmt::Display for Unchecked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "could not check {} on {}: {}", self.subject, hostlist::abridged(&self.nodes), self.reason)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Audit {
    /// Worst first, with the waived ones last.
    pub findings: Vec<Finding>,
    pub unchecked: Vec<Unchecked>,
    /// How many nodes the filter chose.
    pub nodes: u64,
    pub gpus: u64,
    /// The day for which end of life and waivers were judged.
    pub day: Date,
    /// When the collector's table of driver branches was last checked.
    pub facts_date: Date,
}

impl Audit {
    /// Findings of this severity that are not waived.
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity && finding.waived.is_none()).count()
    }

    pub fn count_waived(&self) -> usize {
        self.findings.iter().filter(|finding| finding.waived.is_some()).count()
    }

    /// The severity of the worst finding that is not waived.
    pub fn worst(&self) -> Option<Severity> {
        self.findings.iter().filter(|finding| finding.waived.is_none()).map(|finding| finding.severity).min()
    }
}
