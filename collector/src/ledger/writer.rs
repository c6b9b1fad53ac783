//! The writer's loop: it commits batches, follows other collectors, and recovers when the database does.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use tokio::{
    sync::mpsc,
    time::{MissedTickBehavior, interval, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{Draft, Operation, Published, Reply, Rules, presence::Presence, state::State, time};
use crate::{
    clock::{from_micros, has_passed},
    figures::Figures,
    records::{NodeId, Position},
    store::{Head, Result, Session, Store, Subjects, Unreadable},
};

/// More would commit no faster, and make questions wait longer behind the replies.
const MAX_BATCH: usize = 512;
/// Operations between which queries get a turn on this thread.
const OPERATIONS_PER_TURN: usize = 16;
/// How often the database is asked for others' commits. Asking needs no notifications, so it works through PgBouncer
/// and across reconnects.
pub const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);
/// Heartbeats are committed this many times in each interval, so that other collectors' view lags little.
const CHORES_PER_HEARTBEAT: u32 = 3;
const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);
/// Looking for values that nothing uses reads whole tables.
const SWEEP_INTERVAL: Duration = Duration::from_hours(24);
/// With nothing else to commit, the sure time is written this seldom.
const SURE_TIME_INTERVAL: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// For a query of one row: past this the database counts as down.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// For a commit, or a load of the whole fleet.
const WORK_TIMEOUT: Duration = Duration::from_secs(120);

/// What outlasts a failure of the database.
#[derive(Clone)]
pub struct Setting {
    pub store: Store,
    pub rules: Rules,
    pub published: Arc<Published>,
    pub presence: Arc<Presence>,
    pub figures: Figures,
}

/// One connection, and the state that was read over it. After any error neither can be trusted.
pub struct Writer {
    setting: Setting,
    session: Session,
    state: State,
    /// When the state last equalled the database.
    current_at: Timestamp,
    /// Since when this collector has been able to hear agents without a break.
    listening_since: Timestamp,
    chores_at: Timestamp,
    pruned_at: Timestamp,
    swept_at: Timestamp,
    /// The ledger's sure time as this writer last saw it change, and when that was.
    sure_time: (Position, Instant),
    /// The ledger's row, and the newest version of a node, as they were last published.
    published_head: Head,
    published_version: Position,
    /// The state was loaded anew since it was last published.
    is_afresh: bool,
    /// It has said that the clock is behind the history.
    has_warned: bool,
}

impl Writer {
    pub async fn open(setting: Setting) -> Result<Self> {
        let (mut session, now) = (setting.store.own_session().await?, setting.rules.clock.now());
        // A full disk or a standby can still be read.
        session.prove_writable().await?;
        let mut writer = Self {
            setting,
            session,
            state: State::default(),
            current_at: now,
            listening_since: now,
            chores_at: now,
            pruned_at: Timestamp::UNIX_EPOCH,
            swept_at: Timestamp::UNIX_EPOCH,
            sure_time: (0, Instant::now()),
            published_head: Head::default(),
            published_version: 0,
            is_afresh: true,
            has_warned: false,
        };
        // Without the lock, since this takes long.
        writer.read_others().await?;
        writer.commit(Vec::new()).await?;
        Ok(writer)
    }

    pub async fn run(mut self, mut queue: mpsc::Receiver<Operation>, stop: CancellationToken) {
        let [mut follow, mut chores] =
            [FOLLOW_INTERVAL, self.setting.rules.heartbeat / CHORES_PER_HEARTBEAT].map(|period| {
                let mut timer = interval(period);
                timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
                timer
            });
        loop {
            let mut batch = Vec::new();
            let round = tokio::select! {
                biased;
                () = stop.cancelled() => break,
                _ = chores.tick() => within(WORK_TIMEOUT, self.chores()).await,
                1.. = queue.recv_many(&mut batch, MAX_BATCH) => within(WORK_TIMEOUT, self.commit(batch)).await,
                _ = follow.tick() => within(WORK_TIMEOUT, self.follow()).await,
            };
            if let Err(error) = round {
                log_failure(&error);
                self.setting.published.mark_stale(self.current_at);
                let (setting, head, newest_version) =
                    (self.setting.clone(), self.published_head, self.published_version);
                drop(self);
                let Some(Some(writer)) = stop.run_until_cancelled(recover(setting, &mut queue)).await else { return };
                self = writer;
                tracing::info!("the database is back");
                self.look_for_lost_commits(head, newest_version).await;
            }
        }
        // The heartbeats since the last commit. If this fails, the grace after a start covers for them.
        let _ = within(ANSWER_TIMEOUT, self.chores()).await;
    }

    /// A standby that takes over may lack the last commits, and so does a backup.
    async fn look_for_lost_commits(&mut self, known: Head, known_version: Position) {
        let Ok(kept) = self.session.last_version_at(known_version).await else { return };
        let head = self.state.head;
        // A new era, or retention, removes rows on purpose.
        if kept < known_version && head.era <= known.era && known_version >= head.pruned_before {
            let (from, to) = (from_micros(kept), from_micros(known.position));
            tracing::error!(
                %from, %to,
                "the database has lost commits, as after a failover or a restore: agents report their state again, but \
                 the history, tokens and edits of that time are gone"
            );
        }
    }

    async fn follow(&mut self) -> Result<()> {
        if within(ANSWER_TIMEOUT, self.session.head()).await? != self.state.head {
            self.read_others().await?;
            self.publish();
        }
        self.current_at = self.setting.rules.clock.now();
        Ok(())
    }

    fn publish(&mut self) {
        (self.published_head, self.published_version) = (self.state.head, self.state.newest_version);
        self.setting.published.publish(&mut self.state, std::mem::take(&mut self.is_afresh));
    }

    async fn read_others(&mut self) -> Result<()> {
        self.session.begin_reading().await?;
        self.catch_up().await?;
        self.session.commit().await
    }

    async fn catch_up(&mut self) -> Result<Head> {
        let (head, now) = (self.session.head().await?, self.setting.rules.clock.now());
        if head.era > self.state.head.era {
            (self.state, self.is_afresh) = (State::default(), true);
        }
        let known = self.state.head;
        ensure!(head.position >= known.position && head.era >= known.era, "it has gone back in time");
        if head.pruned_before != known.pruned_before {
            self.state.shared.forget_rows();
        }
        if head.position > known.position {
            let delta = self.session.delta(known.position).await?;
            if known.position == 0 {
                self.state.has_archive = self.session.has_archived_nodes().await?;
            } else if self.state.has_archive {
                self.load_nodes(self.state.lacks(&delta)).await?;
            }
            self.state.absorb(delta, head, now);
        }
        (self.state.head, self.current_at) = (head, now);
        Ok(head)
    }

    async fn load_nodes(&mut self, mut ids: Vec<NodeId>) -> Result<()> {
        ids.retain(|&id| self.state.get(id).is_none());
        if !ids.is_empty() {
            let nodes = self.session.load_nodes(&ids).await?;
            self.state.take_in(nodes, 0, self.current_at);
        }
        Ok(())
    }

    async fn load_archived(&mut self, batch: &mut [Operation]) -> Result<()> {
        let mut all = Subjects::default();
        for Operation { subjects, .. } in batch {
            self.state.keep_unknown(subjects);
            all.names.append(&mut subjects.names);
            all.secrets.append(&mut subjects.secrets);
            all.cards.append(&mut subjects.cards);
        }
        let ids = self.session.find_archived(&all).await?;
        self.load_nodes(ids).await
    }

    /// Where the history is ahead of the clock. Returns the ledger's row.
    async fn mend_dates(&mut self, head: Head, now: Position) -> Result<Head> {
        let newest = from_micros(head.position);
        if time::was_misdated(head, self.session.first_change().await?, now) {
            tracing::warn!(%newest, "a clock was ahead: the changes that it dated are moved back, in their order");
            self.session.redate(head, now).await?;
            return self.catch_up().await;
        }
        if !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(%newest, "this clock is behind the history: new changes are dated after it until the clock is set");
        }
        Ok(head)
    }

    /// It is written with any other change, so that it is never far behind the newest.
    fn next_sure_time(&mut self, head: Head) -> Position {
        if head.sure_time != self.sure_time.0 {
            self.sure_time = (head.sure_time, Instant::now());
        }
        time::sure_time(head, self.sure_time.1.elapsed(), self.setting.rules.clock.now().as_microsecond())
    }

    async fn commit(&mut self, mut batch: Vec<Operation>) -> Result<()> {
        let start = Instant::now();
        // Another collector's lock ends after 20 s at the latest.
        within(6 * ANSWER_TIMEOUT, self.session.begin_writing()).await?;
        let mut head = self.catch_up().await?;
        if time::is_ahead(head, self.current_at.as_microsecond()) {
            head = self.mend_dates(head, self.current_at.as_microsecond()).await?;
        }
        if self.state.has_archive {
            self.load_archived(&mut batch).await?;
        }
        let sure_time = self.next_sure_time(head);
        if head.sure_time == 0 || self.sure_time.1.elapsed() > SURE_TIME_INTERVAL {
            self.state.head.sure_time = sure_time;
        }
        let mut draft = Draft::new(&mut self.state, &self.setting.rules, &self.setting.presence);
        let mut replies = Vec::with_capacity(batch.len());
        for operation in batch {
            replies.push(draft.run(operation));
            if replies.len() % OPERATIONS_PER_TURN == 0 {
                tokio::task::yield_now().await;
            }
        }
        if let Some(writes) = draft.finish(head) {
            if writes.erasure.unused_values {
                self.state.shared.forget_rows();
            }
            (self.state.head.sure_time, self.sure_time) = (sure_time, (sure_time, Instant::now()));
            self.session.write(writes, self.state.head).await?;
        }
        self.session.commit().await?;
        self.publish();
        self.setting.figures.commit_seconds.observe(start.elapsed().as_secs_f64());
        replies.into_iter().for_each(|reply| reply());
        Ok(())
    }

    async fn chores(&mut self) -> Result<()> {
        let now = self.setting.rules.clock.now();
        // After a stall or a jump of the clock, silence says nothing about the nodes.
        if has_passed(self.setting.rules.heartbeat, self.chores_at, now) || now < self.chores_at {
            self.listening_since = now;
        }
        self.chores_at = now;
        let may_sweep = has_passed(self.setting.rules.offline_after(), self.listening_since, now);
        let prune_before = self.next_prune(now).await?;
        self.state.shared.trim();
        let may_be_unused =
            prune_before.is_some() && self.pruned_at == now && self.is_due(SWEEP_INTERVAL, self.swept_at, now);
        if may_be_unused {
            self.swept_at = now;
        }
        let surely_now = from_micros(self.next_sure_time(self.state.head)).min(now);
        let run = Box::new(move |draft: &mut Draft<'_>| -> Reply {
            draft.commit_heartbeats();
            // Waiting for the lock can be such a stall too.
            if may_sweep && !has_passed(draft.rules.heartbeat, now, draft.now) {
                draft.sweep();
            }
            draft.archive();
            draft.remove_ended_silences(surely_now);
            if let Some(position) = prune_before {
                draft.prune(position, may_be_unused);
            }
            Box::new(|| ())
        });
        self.commit(vec![Operation { subjects: Subjects::default(), run }]).await
    }

    /// Whether a part of retention's work, last done at `done`, is due again.
    fn is_due(&self, interval: Duration, done: Timestamp, now: Timestamp) -> bool {
        self.setting
            .rules
            .retention
            .is_some_and(|retention| now < done || has_passed(interval.min(retention), done, now))
    }

    /// A large backlog goes a slice at a time, with each round of chores.
    async fn next_prune(&mut self, now: Timestamp) -> Result<Option<Position>> {
        let is_due = self.is_due(PRUNE_INTERVAL, self.pruned_at, now);
        let Some(retention) = self.setting.rules.retention.filter(|_| is_due) else { return Ok(None) };
        let surely_now = self.next_sure_time(self.state.head).min(now.as_microsecond());
        let target = surely_now.saturating_sub(retention.as_micros().try_into().unwrap_or(i64::MAX));
        let position = self.session.next_prune(target).await?;
        if position == target {
            self.pruned_at = now;
        }
        Ok(Some(position))
    }
}

fn log_failure(error: &anyhow::Error) {
    if error.is::<Unreadable>() {
        tracing::error!(%error, "the database works, but a row is damaged: recording nothing until it is mended or restored");
    } else {
        tracing::error!(error = format!("{error:#}"), "the database failed: recording nothing until it is back");
    }
}

/// Refuses every operation until the database works again.
async fn recover(setting: Setting, queue: &mut mpsc::Receiver<Operation>) -> Option<Writer> {
    let reopen = async {
        let mut has_logged_a_row = false;
        loop {
            sleep(RETRY_PAUSE).await;
            match within(WORK_TIMEOUT, Writer::open(setting.clone())).await {
                Ok(writer) => return writer,
                Err(error) if error.is::<Unreadable>() && !std::mem::replace(&mut has_logged_a_row, true) => {
                    log_failure(&error)
                }
                Err(_) => {}
            }
        }
    };
    tokio::select! {
        writer = reopen => Some(writer),
        () = async { while queue.recv().await.is_some() {} } => None,
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(limit, work).await.ok().with_context(|| format!("no answer in {limit:?}"))?
}
