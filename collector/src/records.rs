//! What the collector keeps about nodes and tokens, beyond what queries show. The ledger decides these; the store
//! writes and reads them.

use std::sync::Arc;

use gpucensus_model::{Labels, Node, Text};
use gpucensus_proto::token::Sha256;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A place in the ledger, and a time in microseconds since 1970. No two things share one, and they rise in commit
/// order, whichever collector commits.
pub type Position = i64;

/// The position at which the node was first registered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub Position);

/// Who a node is.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Registration {
    pub name: Text,
    /// `None` if it was imported or reset.
    pub secret: Option<Sha256>,
    pub enrolled: Option<Timestamp>,
    pub machine_id: Option<Text>,
    pub token_labels: Labels,
    pub operator_labels: Labels,
    pub ephemeral: bool,
    /// When another machine last claimed to be this node, while that conflict lasts.
    pub contested: Option<Timestamp>,
    /// The date of the newest dump that was imported. Dumps name no time zone, so it is read as UTC.
    pub dumped: Option<Timestamp>,
    /// Set for a retired node that is no longer kept in memory: a position from which on it has not changed.
    pub archived: Option<Position>,
}

/// One state of a node.
#[derive(Debug, Clone, Default)]
pub struct Version {
    pub at: Position,
    pub node: Arc<Node>,
    /// Where its GPUs were last written.
    pub gpus_at: Position,
    /// The agent's own labels, under those of the token and of operators.
    pub reported_labels: Arc<Labels>,
    pub unread: Vec<Unread>,
    pub report: ReportMark,
}

/// Which report a version came from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ReportMark {
    /// The agent process that holds the node; 0 for none.
    pub run: u64,
    pub number: u64,
    /// 0 when the version no longer follows from the report.
    pub digest: u64,
}

/// The last known value of a tracked field that is unknown now. A driver upgrade passes through "no driver", and must
/// still be recorded as one change from the old version to the new.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Unread {
    /// The GPU's UUID or slot; empty for a field of the node.
    pub gpu: Text,
    pub field: Text,
    pub value: serde_json::Value,
}

gpucensus_model::open_enum! {
    pub enum Role {
        Join = "join",
        Read = "read",
        Admin = "admin",
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct TokenRecord {
    pub name: Text,
    pub role: Role,
    pub secret: Sha256,
    pub created: Timestamp,
    pub expires: Option<Timestamp>,
    /// Nodes enrolled.
    pub uses: u32,
    pub max_uses: Option<u32>,
    pub labels: Labels,
    pub ephemeral: bool,
    pub revoked: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum TokenStatus {
    Active,
    /// It can enrol no more nodes, but can still repeat an enrolment whose reply was lost.
    Spent,
    Expired,
    Revoked,
}

impl TokenRecord {
    pub fn status(&self, now: Timestamp) -> TokenStatus {
        if self.revoked {
            TokenStatus::Revoked
        } else if self.expires.is_some_and(|expires| expires <= now) {
            TokenStatus::Expired
        } else if self.max_uses.is_some_and(|limit| self.uses >= limit) {
            TokenStatus::Spent
        } else {
            TokenStatus::Active
        }
    }
}
