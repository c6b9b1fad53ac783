//! The fleet now, or at a moment in the past.

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use foldhash::HashMap;
use gpucensus_model::{Filter, LastSeen, NodeStatus, Text};
use jiff::Timestamp;
use tokio::sync::Mutex;

use super::{Changes, Service};
use crate::{
    Error,
    history::{self, relevance::concerns},
    query::cost,
    records::{Position, Unread, Version},
    snapshot::Snapshot,
    store::{Session, StoreError},
};

/// People ask several questions about one moment, but a second fleet should not stay in memory for good.
const KEEP_PAST: Duration = Duration::from_secs(60);

/// Its lock also lets only one past fleet load at a time.
pub(super) type LastLoaded = Arc<Mutex<Option<Arc<Past>>>>;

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
    async fn load(session: &mut Session, position: Position, edition: u64) -> Result<Self, StoreError> {
        let (mut nodes, mut all_unread) = (Vec::new(), HashMap::default());
        for Version { mut node, unread, .. } in session.nodes_at(position).await? {
            all_unread.extend((!unread.is_empty()).then(|| (node.name.clone(), unread)));
            // Heartbeats have no history: all that is known is that the node was heard in time.
            if node.status == NodeStatus::Online {
                Arc::make_mut(&mut node).last_seen = LastSeen::default();
            }
            nodes.push(node);
        }
        Ok(Self { position, edition, snapshot: Arc::new(Snapshot::new(nodes)), unread: all_unread })
    }
}

/// `snapshot` with those of `archived` that it lacks.
fn with_archived(snapshot: Arc<Snapshot>, archived: Vec<Version>) -> Arc<Snapshot> {
    let lacking: Vec<_> =
        archived.into_iter().map(|it| it.node).filter(|node| snapshot.node(&node.name).is_none()).collect();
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
        let _turn = self.past.lock().await;
        let load = async { self.store.session().await?.archived_within(period).await };
        Ok(with_archived(snapshot, load.await.map_err(Error::database)?))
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
        Ok(with_archived(snapshot, load.await.map_err(Error::database)?))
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
        let compare = self.work_on(after, cost::SLOW, move |after| {
            let (mut changes, none) =
                (history::diff(&before.snapshot, &before.unread, after, time), HashMap::default());
            changes.retain(|it| concerns(&filter, after, &none, it) || concerns(&filter, &before.snapshot, &none, it));
            changes
        });
        Ok(Changes { changes: compare.await?, notes })
    }

    async fn past_at(&self, time: Timestamp) -> Result<Arc<Past>, Error> {
        let mut last = self.past.lock().await;
        let edition = self.ledger.published.view().edition;
        let load = async {
            let mut session = self.store.session().await?;
            let position = session.last_version_at(time.as_microsecond()).await?;
            match last.take().filter(|past| (past.position, past.edition) == (position, edition)) {
                Some(past) => anyhow::Ok((past, false)),
                None => Ok((Arc::new(Past::load(&mut session, position, edition).await?), true)),
            }
        };
        let (past, is_new) = load.await.map_err(Error::database)?;
        // Checked last, so that a removal during the load is noticed too.
        if let Some(begins) = self.history_begins(Some(time)).await? {
            return Err(Error::NotFound(format!(
                "the retention setting has removed the history before {begins:.0}: ask about a later time"
            )));
        }
        *last = Some(Arc::clone(&past));
        if is_new {
            let (last, position) = (Arc::clone(&self.past), past.position);
            tokio::spawn(async move {
                tokio::time::sleep(KEEP_PAST).await;
                last.lock().await.take_if(|past| past.position == position);
            });
        }
        Ok(past)
    }
}
