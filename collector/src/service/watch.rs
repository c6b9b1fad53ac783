//! The audit that runs by itself: after each change it brings the index and the findings up to date, so that no
//! question has to, records which findings have opened and closed, and queues notifications of them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use gpucensus_model::Severity;

use super::{Service, audit::Surveyed, policy::REREAD_AFTER};
use crate::{
    Error,
    audit::lives::Ageing,
    ledger::View,
    notify::{self, Gathering, Sender},
    query::Weight,
    registers::Phase,
};

/// It rests for this many times as long as it has worked, and so takes little from a rollout.
const REST_PER_WORK: u32 = 20;
const SHORTEST_REST: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(2);
/// While a finding fades or news is gathered, time alone makes work.
const TICK: Duration = Duration::from_millis(500);
/// A finding closes after it has stayed away for this many heartbeat intervals.
const HEARTBEATS_TO_CLOSE: u32 = 2;
/// Nodes in one operation, so that a fleet's first audit does not hold up agents.
const EDITS_AT_ONCE: usize = 256;
/// While this many wait, news is kept for one later message.
const MAX_MESSAGES: usize = 200;

struct Announcer {
    sender: Sender,
    least: Severity,
    gathering: Gathering,
}

impl Service {
    /// With `announce`, findings of that severity or worse are queued as notifications.
    pub(crate) async fn watch(self: Arc<Self>, announce: Option<(Sender, Severity)>) {
        let gathering = Gathering::new(self.rules.heartbeat);
        let mut announcer = announce.map(|(sender, least)| Announcer { sender, least, gathering });
        let mut views = self.ledger.published.subscribe();
        loop {
            let (seen, start) = (self.ledger.published.view(), Instant::now());
            let outcome = self.look(announcer.as_mut()).await;
            tokio::time::sleep((start.elapsed() * REST_PER_WORK).clamp(SHORTEST_REST, LONGEST_REST)).await;

            let is_busy = outcome.is_err() || announcer.as_ref().is_some_and(|it| it.gathering.is_waiting());
            let patience = if is_busy { TICK } else { self.time_until_work(&seen) };
            let has_changed = |view: &View| {
                let (now, then) = (&view.registers, &seen.registers);
                !(Arc::ptr_eq(&view.snapshot, &seen.snapshot)
                    && Arc::ptr_eq(&now.policy, &then.policy)
                    && Arc::ptr_eq(&now.silences, &then.silences)
                    && Arc::ptr_eq(&now.lives, &then.lives))
            };
            let _ = tokio::time::timeout(patience, async { views.wait_for(has_changed).await.map(drop) }).await;
        }
    }

    /// If nothing changes.
    fn time_until_work(&self, view: &View) -> Duration {
        let mut lives = view.registers.lives.values().flat_map(|lives| lives.0.iter());
        if lives.any(|life| matches!(life.phase, Phase::Fading(_))) {
            return (self.rules.heartbeat / 4).min(REREAD_AFTER);
        }
        let ends =
            view.registers.silences.values().filter_map(|it| it.until.duration_since(self.now()).try_into().ok());
        ends.fold(REREAD_AFTER, Duration::min)
    }

    async fn look(&self, announcer: Option<&mut Announcer>) -> Result<(), Error> {
        let Surveyed { survey, mut standing, policy } = self.survey(None).await?;
        // Without its policy, it would close what another collector has rightly opened.
        if policy.mistake.is_some() {
            return Ok(());
        }
        let ageing = Ageing::new(standing.now, self.rules.heartbeat * HEARTBEATS_TO_CLOSE);
        let (judged, known) = (Arc::clone(&survey), standing.clone());
        let judge = move || {
            judged.snapshot.index();
            ageing.edits(&judged, &known)
        };
        let mut edits = self.lanes.run(Weight::Moderate, judge).await?.into_iter().peekable();
        while edits.peek().is_some() {
            let (some, policy) = (edits.by_ref().take(EDITS_AT_ONCE).collect(), policy.stored.clone());
            self.ledger
                .apply(move |draft| {
                    draft.edit_lives(policy.as_ref(), some);
                    Ok(())
                })
                .await?;
        }

        let Some(Announcer { sender, least, gathering }) = announcer else { return Ok(()) };
        let (registers, least, sender) = (self.ledger.published.view().registers, *least, sender.clone());
        if registers.outbox.len() >= MAX_MESSAGES
            || !gathering.is_due(notify::news(&registers.lives, least), Instant::now())
        {
            return Ok(());
        }
        standing.lives = registers.lives;
        let events = self.lanes.run(Weight::Moderate, move || notify::events(&survey, &standing, least)).await?;
        self.ledger
            .apply(move |draft| {
                draft.queue_message(&sender, events);
                Ok(())
            })
            .await
    }
}
