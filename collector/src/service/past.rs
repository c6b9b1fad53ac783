//! The fleet now, or at a moment in the past.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use gpucensus_model::{Filter, NodeStatus, Text};
use jiff::Timestamp;
use tokio::sync::Mutex;

use super::{Changes, Service};
use crate::{
    Error,
    history::{self, relevance::concerns},
    query::cost,
    records::{Position, Unread},
    snapshot::Snapshot,
    store::{Session, StoreError},
};

/// People ask several questions about one moment, but a second fleet should not stay in memory for good.
const KEEP_PAST: Duration = Duration::from_secs(60);

/// Its lock also lets only one past fleet load at a time.
pub(super) type LastLoaded = Arc<Mutex<Option<Arc<Past>>>>;

pub(super) struct Past {
    /// Of the last version in it.
    position: Position,
    snapshot: Arc<Snapshot>,
    unread: HashMap<Text, Vec<Unread>>,
}

impl Past {
    async fn load(session: &mut Session, position: Position) -> Result<Self, StoreError> {
        let (mut nodes, mut all_unread) = (Vec::new(), HashMap::default());
        for (mut node, unread) in session.nodes_at(position).await? {
            all_unread.extend((!unread.is_empty()).then(|| (node.name.clone(), unread)));
            // Heartbeats have no history: all that is known is that the node was heard in time.
            node.last_seen.take_if(|_| node.status == NodeStatus::Online);
            nodes.push(Arc::new(node));
        }
        Ok(Self { position, snapshot: Arc::new(Snapshot::new(nodes)), unread: all_unread })
    }
}

impl Service {
    /// `None` is now.
    pub async fn snapshot(&self, at: Option<Timestamp>) -> Result<Arc<Snapshot>, Error> {
        let view = self.ledger.published.view();
        match at.filter(|at| at.as_microsecond() < view.head) {
            None => Ok(view.snapshot),
            Some(at) => Ok(Arc::clone(&Box::pin(self.past_at(at)).await?.snapshot)),
        }
    }

    /// The net changes between two times, each dated the second. `None` is now.
    pub async fn diff(&self, from: Timestamp, to: Option<Timestamp>, filter: Filter) -> Result<Changes, Error> {
        if to.is_some_and(|to| to < from) {
            return Err(Error::Invalid("the second time is before the first: swap them".into()));
        }
        let before = self.past_at(from).await?;
        // So that the present is not older than what the database has just given.
        self.ledger.catch_up().await?;
        let after = self.snapshot(to).await?;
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
        let load = async {
            let mut session = self.store.session().await?;
            let position = session.last_version_at(time.as_microsecond()).await?;
            match last.take().filter(|past| past.position == position) {
                Some(past) => anyhow::Ok((past, false)),
                None => Ok((Arc::new(Past::load(&mut session, position).await?), true)),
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
