//! What an audit gives back. The serde form of a finding is what `audit -o json` and the HTTP API print.

use std::fmt;

use jiff::{Timestamp, civil::Date};
use serde::{Deserialize, Serialize};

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
    Deserialize,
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
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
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

    /// By its UUID, wherever it is. Only where a UUID is unknown does its place count.
    pub fn is(&self, node: &str, gpu: &Gpu) -> bool {
        if let Some((ours, theirs)) = self.uuid.zip(gpu.uuid) {
            return ours == theirs;
        }
        let has_other_serial = self.serial.is_some() && gpu.serial.is_some() && self.serial != gpu.serial;
        let is_in_its_place = match self.pci.zip(gpu.pci) {
            Some((ours, theirs)) => ours == theirs,
            None => self.index == gpu.index,
        };
        self.node == node && is_in_its_place && !has_other_serial
    }

    /// "GPU at 0000:3b:00.0, serial 1654", with as much as is known.
    pub fn description(&self) -> String {
        let place = self.pci.map(|pci| format!(" at {pci}")).or(self.index.map(|index| format!(" {index}")));
        let serial = self.serial.as_ref().map(|serial| format!(", serial {serial}"));
        let name = serial.or(self.uuid.map(|uuid| format!(", {uuid}")));
        format!("GPU{}{}", place.unwrap_or_default(), name.unwrap_or_default())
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
    /// By a waiver or a silence. Such a finding is listed and counted, but fails nothing.
    pub waived: Option<Waived>,
    /// When the oldest of its nodes and cards got it. Unknown for a past moment, and for a rule of `--policy`.
    pub since: Option<Timestamp>,
}

impl Finding {
    /// The headings of [`Self::csv_row`].
    pub const CSV_COLUMNS: [&str; 9] =
        ["rule", "severity", "nodes", "message", "evidence", "advice", "waived", "waived_until", "since"];

    /// Flat: `nodes` is folded, and `waived` is the reason.
    pub fn csv_row(&self) -> [Value<'_>; 9] {
        [
            self.rule.as_str().into(),
            <&str>::from(self.severity).into(),
            self.hostlist.as_str().into(),
            self.message.as_str().into(),
            self.evidence.join(" | ").into(),
            self.advice.as_str().into(),
            self.waived.as_ref().map(|terms| terms.reason.as_str()).into(),
            self.waived.as_ref().map(|terms| terms.expires.to_string()).into(),
            self.since.into(),
        ]
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Waived {
    pub reason: String,
    /// The last day on which the waiver holds.
    pub expires: Date,
    /// Set if it is a silence, and not a policy's waiver.
    pub silence: Option<Silenced>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Silenced {
    pub id: u64,
    /// The name of the token that added it.
    pub author: Text,
    pub until: Timestamp,
}

impl Waived {
    pub fn word(&self) -> &'static str {
        if self.silence.is_some() { "silenced" } else { "waived" }
    }
}

impl fmt::Display for Waived {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.silence {
            Some(Silenced { id, author, until }) => {
                write!(f, "silenced until {until:.0} by {author} (silence {id}): {}", self.reason)
            }
            None => write!(f, "waived until {}: {}", self.expires, self.reason),
        }
    }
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
    /// When its table of security bulletins was. Unknown for an older collector.
    pub bulletins_date: Option<Date>,
}

impl Audit {
    /// Findings of this severity that are not waived.
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity && finding.waived.is_none()).count()
    }

    /// The nodes of the findings that are not waived.
    pub fn nodes_with_findings(&self) -> impl Iterator<Item = &Text> {
        self.findings.iter().filter(|finding| finding.waived.is_none()).flat_map(|finding| &finding.nodes)
    }

    pub fn count_waived(&self) -> usize {
        self.findings.iter().filter(|finding| finding.waived.is_some()).count()
    }

    /// The severity of the worst finding that is not waived.
    pub fn worst(&self) -> Option<Severity> {
        self.findings.iter().filter(|finding| finding.waived.is_none()).map(|finding| finding.severity).min()
    }
}
