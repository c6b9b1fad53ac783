//! What this collector alone knows about agents: who is connected, and who was heard since the last commit.

use std::{
    mem,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use foldhash::HashMap;
use jiff::Timestamp;

use crate::{rate::Allowance, records::NodeId};

/// Reports, and new streams, that a node may send at once and again each minute.
pub const REPORTS_PER_MINUTE: u32 = 120;

#[derive(Default)]
pub struct Presence(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    heard: HashMap<NodeId, Timestamp>,
    streams: HashMap<NodeId, Stream>,
    reports: HashMap<NodeId, Allowance>,
}

/// A node's newest accepted stream.
struct Stream {
    run: u64,
    open: u32,
    last_message: Timestamp,
}

impl Presence {
    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn opened(&self, node: NodeId, run: u64, now: Timestamp) {
        let mut inner = self.lock();
        let open = inner.streams.get(&node).filter(|stream| stream.run == run).map_or(0, |stream| stream.open);
        inner.streams.insert(node, Stream { run, open: open + 1, last_message: now });
    }

    pub fn closed(&self, node: NodeId, run: u64) {
        if let Some(stream) = self.lock().streams.get_mut(&node).filter(|stream| stream.run == run) {
            stream.open = stream.open.saturating_sub(1);
        }
    }

    pub fn heard(&self, node: NodeId, now: Timestamp) {
        let mut inner = self.lock();
        inner.heard.insert(node, now);
        if let Some(stream) = inner.streams.get_mut(&node) {
            stream.last_message = now;
        }
    }

    /// Spends one of the node's reports, if it has any left.
    pub fn may_report(&self, node: NodeId) -> bool {
        self.lock().reports.entry(node).or_default().spend(REPORTS_PER_MINUTE, Instant::now())
    }

    pub(super) fn forget(&self, node: NodeId) {
        let mut inner = self.lock();
        inner.streams.remove(&node);
        inner.reports.remove(&node);
    }

    pub(super) fn take_heard(&self) -> HashMap<NodeId, Timestamp> {
        mem::take(&mut self.lock().heard)
    }

    /// `None` if this collector cannot tell: the run never came here, or has been seen elsewhere since it left.
    pub(super) fn is_connected(&self, node: NodeId, run: u64, last_seen: Option<Timestamp>) -> Option<bool> {
        let inner = self.lock();
        let stream = inner.streams.get(&node).filter(|stream| stream.run == run)?;
        (stream.open > 0 || last_seen <= Some(stream.last_message)).then_some(stream.open > 0)
    }
}
