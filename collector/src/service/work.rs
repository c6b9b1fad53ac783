//! Where a question is worked out, so that no reader can stall the collector or another reader.

use std::{sync::Arc, time::Duration};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use crate::{Error, interrupt, query::Weight};

/// For one piece of work, its wait for a turn included.
const DEADLINE: Duration = Duration::from_secs(30);
const LOWEST_PRIORITY: i32 = 19;
/// Each holds its rows, and its moment of the fleet, until its client has read it.
const MAX_LARGE_ANSWERS: usize = 32;
const MAX_FOLLOWERS: usize = 1000;

/// Each has a number of turns. Moderate work never waits for heavy work.
pub(super) struct Lanes {
    moderate: Arc<Semaphore>,
    heavy: Arc<Semaphore>,
    large_answers: Arc<Semaphore>,
    followers: Arc<Semaphore>,
    /// Followers all wake at the same commit, and must not take every connection to the database.
    pub following: Semaphore,
}

impl Default for Lanes {
    fn default() -> Self {
        let [moderate, heavy, large_answers, followers] =
            [4, 2, MAX_LARGE_ANSWERS, MAX_FOLLOWERS].map(|turns| Arc::new(Semaphore::new(turns)));
        Self { moderate, heavy, large_answers, followers, following: Semaphore::new(1) }
    }
}

impl Lanes {
    /// Dropping the future stops the work.
    pub async fn run<T: Send + 'static>(
        &self,
        weight: Weight,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Error> {
        let lane = match weight {
            Weight::Quick => return Ok(work()),
            Weight::Moderate => &self.moderate,
            Weight::Heavy => &self.heavy,
        };
        let (stop, (answer, answered)) = (CancellationToken::new(), oneshot::channel());
        let _stop_on_leaving = stop.clone().drop_guard();
        let attempt = async {
            let turn = Arc::clone(lane).acquire_owned().await;
            let job = move || drop((answer.send(interrupt::run(&stop, work)), turn));
            if weight == Weight::Heavy {
                // A thread of its own, since a priority cannot be raised again.
                let humbly = move || {
                    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), LOWEST_PRIORITY);
                    job();
                };
                std::thread::Builder::new().name("heavy-question".into()).spawn(humbly).ok()?;
            } else {
                tokio::task::spawn_blocking(job);
            }
            answered.await.ok().flatten()
        };
        match tokio::time::timeout(DEADLINE, attempt).await {
            Ok(outcome) => {
                outcome.ok_or_else(|| Error::Unavailable("the question failed: see the collector's log".into()))
            }
            Err(_) => Err(Error::OverLimit(format!(
                "the question took more than {DEADLINE:?}: use a shorter filter, or try again later"
            ))),
        }
    }

    /// Waits for a turn, up to the deadline.
    pub async fn admit_large_answer(&self) -> Result<OwnedSemaphorePermit, Error> {
        let turn = tokio::time::timeout(DEADLINE / 3, Arc::clone(&self.large_answers).acquire_owned()).await;
        let refusal = || {
            Error::OverLimit(format!(
                "{MAX_LARGE_ANSWERS} large answers are still being read: set a limit, or try again"
            ))
        };
        turn.ok().and_then(Result::ok).ok_or_else(refusal)
    }

    pub fn admit_follower(&self) -> Result<OwnedSemaphorePermit, Error> {
        let refusal =
            |_| Error::OverLimit(format!("{MAX_FOLLOWERS} clients are following the changes already: end one"));
        Arc::clone(&self.followers).try_acquire_owned().map_err(refusal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn heavy_work_holds_up_no_other_and_stops_with_its_client() {
        let lanes = Lanes::default();
        let endless = || {
            lanes.run(Weight::Heavy, || {
                while !interrupt::is_asked() {
                    std::thread::yield_now();
                }
            })
        };
        tokio::select! {
            biased;
            _ = async { tokio::join!(endless(), endless(), endless()) } => panic!("it ended by itself"),
            moderate = lanes.run(Weight::Moderate, || 7) => assert_eq!(moderate, Ok(7)),
        }
        assert_eq!(lanes.run(Weight::Heavy, || 8).await, Ok(8));
    }
}
