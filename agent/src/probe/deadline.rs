//! Reading files that may never answer: a card in reset, or toolkits on a dead file server.

use std::{sync::Arc, time::Duration};

use tokio::sync::Mutex;

/// One source of files. A thread that is stuck in the kernel cannot be ended, so each source has at most one.
#[derive(Clone, Default)]
pub struct FileSource(Arc<Mutex<()>>);

impl FileSource {
    /// `None` if it does not answer within `deadline`, or an earlier read is still stuck.
    pub async fn read<T: Send + 'static>(
        &self,
        deadline: Duration,
        read: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let attempt = async {
            let turn = Arc::clone(&self.0).lock_owned().await;
            match tokio::task::spawn_blocking(move || (read(), turn).0).await {
                Ok(value) => value,
                Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                Err(_shutting_down) => std::future::pending().await,
            }
        };
        tokio::time::timeout(deadline, attempt).await.ok()
    }
}
