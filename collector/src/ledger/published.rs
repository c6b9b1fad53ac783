//! What the rest of the collector reads: only ever what is committed.

use std::{
    mem,
    sync::{Arc, PoisonError, RwLock, RwLockReadGuard},
};

use foldhash::HashMap;
use gpucensus_model::ProblemCode;
use gpucensus_proto::token::Sha256;
use jiff::Timestamp;
use tokio::sync::watch;

use super::state::State;
use crate::{
    records::{NodeId, Position, ReportMark, TokenRecord},
    registers::Registers,
    snapshot::Snapshot,
    store::Head,
};

#[derive(Clone, Default)]
pub struct View {
    pub snapshot: Arc<Snapshot>,
    pub head: Position,
    /// See [`crate::store::Head`].
    pub era: i64,
    /// Rises whenever the past may have come to read differently: a node was renamed, a card labelled, or a new era began.
    pub edition: u64,
    pub registers: Registers,
    /// Set while the database fails: the last time at which the snapshot was known to be current.
    pub stale_since: Option<Timestamp>,
}

/// What a secret stands for.
#[derive(Clone)]
pub enum Credential {
    Token(Arc<TokenRecord>),
    Node {
        id: NodeId,
        report: ReportMark,
        /// It has the problem `probe_stale`.
        is_stale: bool,
    },
}

#[derive(Default)]
struct Directory {
    credentials: HashMap<Sha256, Credential>,
    /// To find the secret that a node's new one replaces.
    node_secrets: HashMap<NodeId, Sha256>,
}

#[derive(Default)]
pub struct Published {
    view: watch::Sender<View>,
    directory: RwLock<Directory>,
}

impl Published {
    pub fn view(&self) -> View {
        self.view.borrow().clone()
    }

    /// Wakes after every commit, and when the database fails or recovers.
    pub fn subscribe(&self) -> watch::Receiver<View> {
        self.view.subscribe()
    }

    pub fn stale_since(&self) -> Option<Timestamp> {
        self.view.borrow().stale_since
    }

    pub fn credential(&self, secret: &Sha256) -> Option<Credential> {
        self.directory().credentials.get(secret).cloned()
    }

    pub fn tokens(&self) -> Vec<Arc<TokenRecord>> {
        let token = |it: &Credential| if let Credential::Token(token) = it { Some(Arc::clone(token)) } else { None };
        self.directory().credentials.values().filter_map(token).collect()
    }

    fn directory(&self) -> RwLockReadGuard<'_, Directory> {
        self.directory.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// `afresh`: the state was loaded anew, and what it lacks is gone.
    pub(super) fn publish(&self, state: &mut State, afresh: bool) {
        let changed = mem::take(&mut state.unpublished);
        let mut nodes = Vec::with_capacity(changed.nodes.len());
        let mut directory = self.directory.write().unwrap_or_else(PoisonError::into_inner);
        if afresh {
            *directory = Directory::default();
        }
        for token in changed.tokens.iter().map(|name| &state.tokens()[name]) {
            directory.credentials.insert(token.secret, Credential::Token(Arc::clone(token)));
        }
        for id in changed.nodes {
            if let Some(old) = directory.node_secrets.remove(&id) {
                directory.credentials.remove(&old);
            }
            let Some(entry) = state.get(id) else { continue };
            if let Some(secret) = entry.registration.secret {
                let report = entry.version.as_ref().map(|version| version.report).unwrap_or_default();
                let is_stale =
                    entry.node().is_some_and(|node| node.problems.iter().any(|it| it.is(ProblemCode::ProbeStale)));
                directory.credentials.insert(secret, Credential::Node { id, report, is_stale });
                directory.node_secrets.insert(id, secret);
            }
            nodes.extend(entry.version.as_ref().map(|version| Arc::clone(&version.node)));
        }
        drop(directory);

        let old = self.view();
        let snapshot = match (afresh, nodes.is_empty() && changed.old_names.is_empty()) {
            (true, _) => Arc::new(Snapshot::new(nodes)),
            (false, false) => Arc::new(old.snapshot.updated(nodes, &changed.old_names)),
            (false, true) if old.head == state.head.position => return,
            (false, true) => old.snapshot,
        };
        let Head { position, era, .. } = state.head;
        let edition = old.edition + u64::from(afresh || changed.has_changed_the_past || era != old.era);
        let registers = state.registers.clone();
        self.view.send_replace(View { snapshot, head: position, era, edition, registers, stale_since: None });
    }

    pub(super) fn mark_stale(&self, since: Timestamp) {
        self.view.send_modify(|view| view.stale_since = Some(since));
    }
}
