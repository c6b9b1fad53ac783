//! Notifications that wait to be delivered.

use std::sync::Arc;

use gpucensus_model::Text;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub id: Text,
    /// JSON. Every attempt posts these same bytes.
    pub body: Arc<str>,
}

/// Which collector is posting the oldest message, so that no other does too.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub holder: u64,
    pub taken: Timestamp,
}
