//! Notifications: what is news (`news`), how it is put (`message`), and where it goes (`webhook`).

mod message;
mod news;
mod webhook;

pub use message::Sender;
pub use news::{Event, Gathering, events, news};
pub use webhook::Webhook;

#[derive(Debug, Clone)]
pub struct NotifyConfig {
    pub webhook: Webhook,
    /// Findings this bad, or worse, are announced.
    pub severity: gpucensus_model::Severity,
}

impl NotifyConfig {
    /// Posts one message that says it is a test. It blocks.
    pub fn send_test(&self) -> Result<(), String> {
        self.webhook.post(&message::test(self.severity, jiff::Timestamp::now()))
    }
}
