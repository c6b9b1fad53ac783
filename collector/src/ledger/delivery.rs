//! Notifications on their way out: each is queued once, and posted by one collector at a time.

use std::{sync::Arc, time::Duration};

use super::Draft;
use crate::{
    clock::{has_passed, is_in_the_future},
    notify::{Event, Sender},
    registers::{Lease, Lives, Message, ONLY, numbered},
};

/// Well above the time that one attempt may take. After it, the holder is taken to have died.
const LEASE: Duration = Duration::from_secs(30);

impl Draft<'_> {
    /// Queues one message of those `events` that no other collector has told meanwhile.
    pub fn queue_message(&mut self, sender: &Sender, mut events: Vec<Event>) {
        events.retain(|event| {
            let mut lives = self.state.registers.lives.get(&event.node).cloned().unwrap_or_default();
            let Some(position) = lives.0.iter().position(|life| *life == event.life) else { return false };
            let life = &mut Arc::make_mut(&mut lives.0)[position];
            (life.is_told, life.has_resurfaced) = (!life.is_closed(), false);
            self.put_entry::<Lives>(&event.node, Some(lives))
        });
        if !events.is_empty() {
            let key = numbered(self.next_position().cast_unsigned());
            self.put_entry(&key, Some(sender.message(&events, self.now)));
        }
    }

    /// The oldest message, unless another collector is posting it.
    pub fn take_message(&mut self, holder: u64) -> Option<Message> {
        let message = self.state.registers.outbox.values().next()?.clone();
        let holds =
            |lease: &Lease| !has_passed(LEASE, lease.taken, self.now) && !is_in_the_future(lease.taken, self.now);
        if self.state.registers.delivery.get(ONLY).is_some_and(|lease| lease.holder != holder && holds(lease)) {
            return None;
        }
        self.put_entry(ONLY, Some(Lease { holder, taken: self.now }));
        Some(message)
    }

    /// Lets another collector try, and forgets the message if it was `delivered`.
    pub fn end_attempt(&mut self, holder: u64, delivered: Option<&Message>) {
        let key = self.state.registers.outbox.iter().find(|(_, it)| Some(*it) == delivered).map(|(key, _)| key.clone());
        if let Some(key) = key {
            self.put_entry::<Message>(&key, None);
        }
        if self.state.registers.delivery.get(ONLY).is_some_and(|lease| lease.holder == holder) {
            self.put_entry::<Lease>(ONLY, None);
        }
    }
}
