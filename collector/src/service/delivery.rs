//! Posts the queued notifications, oldest first, each until the receiver takes it.

use std::{sync::Arc, time::Duration};

use super::Service;
use crate::{Error, notify::Webhook};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

enum Attempt {
    Delivered,
    Failed,
    /// Another collector is at it.
    NotOurs,
}

impl Service {
    pub(crate) async fn deliver(self: Arc<Self>, webhook: Webhook) {
        let (mut views, holder, mut pause) = (self.ledger.published.subscribe(), fastrand::u64(..), FIRST_PAUSE);
        while views.wait_for(|view| !view.registers.outbox.is_empty()).await.map(drop).is_ok() {
            pause = match self.attempt(&webhook, holder).await {
                Ok(Attempt::Delivered | Attempt::NotOurs) => FIRST_PAUSE,
                Ok(Attempt::Failed) | Err(_) => (pause * 2).min(LONGEST_PAUSE),
            };
            // Also after a success, since Slack takes one message a second.
            tokio::time::sleep(pause).await;
        }
    }

    async fn attempt(&self, webhook: &Webhook, holder: u64) -> Result<Attempt, Error> {
        let Some(message) = self.ledger.apply(move |draft| Ok(draft.take_message(holder))).await? else {
            return Ok(Attempt::NotOurs);
        };
        let (webhook, posted) = (webhook.clone(), message.clone());
        let outcome =
            tokio::task::spawn_blocking(move || webhook.post(&posted)).await.map_err(|_| Error::stopping())?;
        let (attempt, delivered) = match outcome {
            Ok(()) => {
                self.figures().notifications_sent.inc();
                (Attempt::Delivered, Some(message))
            }
            Err(cause) => {
                self.figures().notification_failures.inc();
                tracing::warn!(id = %message.id, cause, "cannot deliver a notification: it is kept, and tried again");
                (Attempt::Failed, None)
            }
        };
        self.ledger
            .apply(move |draft| {
                draft.end_attempt(holder, delivered.as_ref());
                Ok(attempt)
            })
            .await
    }

    pub(crate) fn waiting_notifications(&self) -> usize {
        self.ledger.published.view().registers.outbox.len()
    }
}
