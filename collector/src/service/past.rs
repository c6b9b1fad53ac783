//! The fleet now, or at a moment in the past.

use std::{
    ops::RangeInclusive,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use gpucensus_model::{Filter, LastSeen, NodeStatus, Text};
use jiff::Timestamp;
use tokio::sync::Mutex;

use super::{Changes, Service};
use crate::{
    Error,
    history::{self, relevance::concerns},
    interrupt,
    query::Cost,
    records::{Position, Unread, Version},
    registers::Registers,
    snapshot::Snapshot,
    store::{Session, StoreError},
};

/// People ask several questions about one moment, but a second fleet should not stay in memory for good.
const KEEP_PAST: Duration = Duration::from_secs(60);

/// Fleets beside the present one that may be in memory at once. A client that stops reading holds on to its own.
const MAX_LOADED: usize = 4;
/// How long a question waits for one of them to be let go.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Its lock also lets only one fleet load at a time.
pub(super) type LastLoaded = Arc<Mutex<Loaded>>;

#[derive(Default)]
pub(super) struct Loaded {
    last: Option<Arc<Past>>,
    in_use: Vec<Weak<Snapshot>>,
}

impl Loaded {
    async fn wait_for_room(&mut self, deadline: Instant) -> Result<(), Error> {
        loop {
            self.in_use.retain(|snapshot| snapshot.strong_count() > 0);
            if self.in_use.len() < MAX_LOADED {
                return Ok(());
            }
            if Instant::now() > deadline {
                return Err(Error::OverLimit(format!(
                    "{MAX_LOADED} answers about other moments are still being read: try again when one has ended"
                )));
            }
            tokio::time::sleep(LONGEST_WAIT / 200).await;
        }
    }
}

/// Which fleet a question is about.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    /// `None` is now.
    at: Option<Timestamp>,
    /// Most retired nodes are only in the database, and are loaded only for a question that asks for them.
    with_retired: bool,
}

impl Moment {
    pub fn of(filter: &Filter, at: Option<Timestamp>) -> Self {
        Self { at, with_retired: filter.asks_for_retired() }
    }
}

impl From<Option<Timestamp>> for Moment {
    fn from(at: Option<Timestamp>) -> Self {
        Self { at, with_retired: false }
    }
}

pub(super) struct Past {
    /// Of the last version in it.
    position: Position,
    /// Of the view when it was loaded.
    edition: u64,
    snapshot: Arc<Snapshot>,
    unread: HashMap<Text, Vec<Unread>>,
}

impl Past {
    async fn load(
        session: &mut Session,
        position: Position,
        edition: u64,
        present: Vec<Version>,
        registers: &Registers,
    ) -> Result<Self, StoreError> {
        let (mut nodes, mut all_unread) = (Vec::new(), HashMap::default());
        for Version { mut node, unread, .. } in session.nodes_at(position, present).await? {
            all_unread.extend((!unread.is_empty()).then(|| (node.name.clone(), unread)));
            // Heartbeats have no history: all that is known is that the node was heard in time.
            if node.status == NodeStatus::Online {
                Arc::make_mut(&mut node).last_seen = LastSeen::default();
            }
            registers.label_cards(&mut node);
            nodes.push(node);
        }
        Ok(Self { position, edition, snapshot: Arc::new(Snapshot::new(nodes)), unread: all_unread })
    }
}

/// `snapshot` with those of `archived` that it lacks.
fn with_archived(snapshot: Arc<Snapshot>, archived: Vec<Version>, registers: &Registers) -> Arc<Snapshot> {
    let mut lacking: Vec<_> =
        archived.into_iter().map(|it| it.node).filter(|node| snapshot.node(&node.name).is_none()).collect();
    for node in &mut lacking {
        registers.label_cards(node);
    }
    if lacking.is_empty() { snapshot } else { Arc::new(snapshot.updated(lacking, &[])) }
}

fn position_of(at: Option<Timestamp>) -> Position {
    at.map_or(Position::MAX, Timestamp::as_microsecond)
}

impl Service {
    /// `None` is now. It may lack retired nodes.
    pub async fn snapshot(&self, at: Option<Timestamp>) -> Result<Arc<Snapshot>, Error> {
        let view = self.ledger.published.view();
        match at.filter(|at| at.as_microsecond() < view.head) {
            None => Ok(view.snapshot),
            Some(at) => Ok(Arc::clone(&Box::pin(self.past_at(at)).await?.snapshot)),
        }
    }

    pub(super) async fn snapshot_of(&self, Moment { at, with_retired }: Moment) -> Result<Arc<Snapshot>, Error> {
        let snapshot = self.snapshot(at).await?;
        if with_retired { Box::pin(self.add_archived(snapshot, 0..=position_of(at))).await } else { Ok(snapshot) }
    }

    async fn add_archived(
        &self,
        snapshot: Arc<Snapshot>,
        period: RangeInclusive<Position>,
    ) -> Result<Arc<Snapshot>, Error> {
        let deadline = Instant::now() + LONGEST_WAIT;
        let mut loaded = self.past.lock().await;
        loaded.wait_for_room(deadline).await?;
        let load = async { self.store.session().await?.archived_within(period).await };
        let whole = with_archived(
            Arc::clone(&snapshot),
            load.await.map_err(Error::database)?,
            &self.ledger.published.view().registers,
        );
        loaded.in_use.extend((!Arc::ptr_eq(&whole, &snapshot)).then(|| Arc::downgrade(&whole)));
        Ok(whole)
    }

    /// `snapshot`, with the archived nodes that have these names.
    pub(super) async fn add_named(
        &self,
        snapshot: Arc<Snapshot>,
        mut names: Vec<Text>,
        at: Option<Timestamp>,
    ) -> Result<Arc<Snapshot>, Error> {
        names.retain(|name| snapshot.node(name).is_none());
        if names.is_empty() {
            return Ok(snapshot);
        }
        names.sort_unstable();
        names.dedup();
        let load = async { self.store.session().await?.archived_named(names, position_of(at)).await };
        Ok(with_archived(snapshot, load.await.map_err(Error::database)?, &self.ledger.published.view().registers))
    }

    /// The net changes between two times, each dated the second. `None` is now.
    pub async fn diff(&self, from: Timestamp, to: Option<Timestamp>, filter: Filter) -> Result<Changes, Error> {
        if to.is_some_and(|to| to < from) {
            return Err(Error::Invalid("the second time is before the first: swap them".into()));
        }
        let before = self.past_at(from).await?;
        // So that the present is not older than what the database has just given.
        self.ledger.catch_up().await?;
        let after = self.add_archived(self.snapshot(to).await?, before.position + 1..=position_of(to)).await?;
        let (notes, time) = (self.notes_on_changes(&filter).await?, to.unwrap_or_else(|| self.now()));
        let compare = self.work_on(after, Cost::of_judging(&filter) + Cost::per_node(2000), move |after| {
            let (mut changes, none) =
                (history::diff(&before.snapshot, &before.unread, after, time), HashMap::default());
            let is_wanted =
                |it: &_| concerns(&filter, after, &none, it) || concerns(&filter, &before.snapshot, &none, it);
            changes.retain(|it| !interrupt::is_asked() && is_wanted(it));
            changes
        });
        Ok(Changes { changes: compare.await?, notes })
    }

    async fn past_at(&self, time: Timestamp) -> Result<Arc<Past>, Error> {
        let deadline = Instant::now() + LONGEST_WAIT;
        let mut loaded = self.past.lock().await;
        let edition = self.ledger.published.view().edition;
        let position = async { self.store.session().await?.last_version_at(time.as_microsecond()).await };
        let position = position.await.map_err(Error::database)?;
        loaded.last.take_if(|past| (past.position, past.edition) != (position, edition));
        let past = match loaded.last.clone() {
            Some(past) => past,
            None => {
                loaded.wait_for_room(deadline).await?;
                let past = Arc::new(self.load_past(position, edition).await.map_err(Error::database)?);
                loaded.in_use.push(Arc::downgrade(&past.snapshot));
                past
            }
        };
        // Checked last, so that a removal during the load is noticed too.
        if let Some(begins) = self.history_begins(Some(time)).await? {
            return Err(Error::NotFound(format!(
                "the retention setting has removed the history before {begins:.0}: ask about a later time"
            )));
        }
        if loaded.last.replace(Arc::clone(&past)).is_none() {
            let loaded = Arc::clone(&self.past);
            tokio::spawn(async move {
                tokio::time::sleep(KEEP_PAST).await;
                loaded.lock().await.last.take_if(|past| past.position == position);
            });
        }
        Ok(past)
    }

    async fn load_past(&self, position: Position, edition: u64) -> Result<Past, StoreError> {
        // A database that takes no writes can still be read, the slow way.
        let present = self.ledger.apply(|draft| Ok(draft.present_versions())).await.unwrap_or_default();
        Past::load(
            &mut self.store.session().await?,
            position,
            edition,
            present,
            &self.ledger.published.view().registers,
        )
        .await
    }
}
