//! Web sessions that were logged out.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The web sessions of one token that were logged out. A session is known by the moment at which it began.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct EndedSessions {
    /// Oldest first.
    starts: Vec<Timestamp>,
    /// All that began up to then have ended too.
    up_to: Timestamp,
}

impl EndedSessions {
    /// Past this many, ending one also ends the token's oldest sessions, which have mostly expired.
    const MAX_LISTED: usize = 200;

    pub fn has(&self, start: Timestamp) -> bool {
        start <= self.up_to || self.starts.binary_search(&start).is_ok()
    }

    pub fn add(&mut self, start: Timestamp) {
        self.starts.insert(self.starts.partition_point(|&other| other < start), start);
        if self.starts.len() > Self::MAX_LISTED {
            self.up_to = self.up_to.max(self.starts.remove(0));
        }
    }
}
