//! Ingest: the one writer of a collector, and the rules by which reports and operators change the inventory.
//!
//! Every change is an operation on a [`Draft`]. The writer locks the database's ledger row, catches up with what other
//! collectors committed, runs all waiting operations, and commits them together. So commits have one order, each
//! operation sees all before it, and each change is recorded once. Only then is the result published and answered.

mod cards;
mod delivery;
mod draft;
mod edits;
mod findings;
mod holders;
mod identity;
mod labels;
mod liveness;
mod merge;
pub mod presence;
mod published;
mod reports;
mod silences;
mod state;
mod time;
mod tokens;
mod writer;

use std::{sync::Arc, time::Duration};

pub use draft::Draft;
pub use edits::{Holdings, NodeEdit};
pub use findings::LivesEdit;
pub use identity::{Claim, Enrolment, Greeting, Hardware};
pub use labels::Relabelled;
pub use published::{Credential, Published, View};
pub use reports::Imported;
pub use silences::NewSilence;
pub use tokens::NewToken;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::{
    Clock, Error,
    figures::Figures,
    store::{Store, StoreError, Subjects},
};
use presence::Presence;

/// Operations that may wait for the writer. Past that, callers wait, which slows their streams.
const QUEUE_LENGTH: usize = 4096;

/// A node is offline after this many heartbeat intervals of silence.
pub const MISSED_HEARTBEATS: u32 = 3;

#[derive(Debug, Clone)]
pub struct Rules {
    pub clock: Clock,
    pub heartbeat: Duration,
    /// How long history is kept; `None` for ever.
    pub retention: Option<Duration>,
}

impl Rules {
    pub fn offline_after(&self) -> Duration {
        self.heartbeat * MISSED_HEARTBEATS
    }
}

/// Dropping it, or its reply, tells the caller that nothing was recorded.
struct Operation {
    /// The archived nodes among these are loaded first.
    subjects: Subjects,
    /// Returns what answers the caller once the draft is committed.
    run: Box<dyn FnOnce(&mut Draft<'_>) -> Reply + Send>,
}

type Reply = Box<dyn FnOnce() + Send>;

#[derive(Clone)]
pub struct Ledger {
    operations: mpsc::Sender<Operation>,
    pub published: Arc<Published>,
    pub presence: Arc<Presence>,
    pub figures: Figures,
}

impl Ledger {
    /// Loads the inventory. The returned future is the writer: it runs until `stop`, and must be spawned.
    pub async fn open(
        store: Store,
        rules: Rules,
        stop: CancellationToken,
    ) -> Result<(Self, impl Future<Output = ()> + Send), StoreError> {
        let (operations, queue) = mpsc::channel(QUEUE_LENGTH);
        let ledger =
            Self { operations, published: Arc::default(), presence: Arc::default(), figures: Figures::default() };
        let (published, presence) = (Arc::clone(&ledger.published), Arc::clone(&ledger.presence));
        let figures = ledger.figures.clone();
        let writer = writer::Writer::open(writer::Setting { store, rules, published, presence, figures }).await?;
        Ok((ledger, writer.run(queue, stop)))
    }

    /// Answers once the operation is durable and visible to queries.
    ///
    /// There is no rollback of one operation. It shares its commit with others, so whatever it changed before it
    /// returned an error is committed too. Check first, and change afterwards: `edit_nodes` looks up every name before
    /// it edits the first node.
    pub async fn apply<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&mut Draft<'_>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.apply_to(Subjects::default(), operation).await
    }

    /// As [`Self::apply`], for an operation that may concern archived nodes.
    pub async fn apply_to<T: Send + 'static>(
        &self,
        subjects: Subjects,
        operation: impl FnOnce(&mut Draft<'_>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (answer, answered) = oneshot::channel();
        let run = Box::new(move |draft: &mut Draft<'_>| -> Reply {
            let result = operation(draft);
            Box::new(move || drop(answer.send(result)))
        });
        self.operations.send(Operation { subjects, run }).await.map_err(|_| Error::cannot_write())?;
        answered.await.map_err(|_| Error::cannot_write())?
    }

    /// Does as [`Self::catch_up`] by waiting for the writer's own next look, which costs the database nothing.
    pub async fn wait_to_catch_up(&self) -> Result<(), Error> {
        tokio::time::sleep(2 * writer::FOLLOW_INTERVAL).await;
        self.published.view().stale_since.map_or(Ok(()), |_| Err(Error::cannot_write()))
    }

    /// Returns once all that any collector has committed is published here.
    pub async fn catch_up(&self) -> Result<(), Error> {
        self.apply(|_| Ok(())).await
    }
}
