//! Reading the recorded changes, and following new ones.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use gpucensus_model::{Change, ChangeKind, Filter, Gpu, GpuUuid, Text, catalogue::Scope, filter::Expression, limits};
use jiff::Timestamp;

use super::Service;
use crate::{
    Error,
    clock::from_micros,
    history::relevance::{self, Departed},
    interrupt,
    ledger::View,
    query::{self, Cost, Notes},
    records::Position,
    store::{CardPlace, HistoryPage},
};

/// Rows read from the database at a time.
const PAGE: usize = 2000;
/// Cards that have left, which one reader keeps in mind.
const MAX_DEPARTED: usize = 4 * PAGE;

#[derive(Debug, Clone, Default)]
pub struct ChangesQuery {
    pub filter: Filter,
    /// Only this node's.
    pub node: Option<String>,
    /// Empty for all.
    pub kinds: Vec<ChangeKind>,
    /// Both ends are included.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Only the newest so many.
    pub newest: Option<usize>,
}

/// Changes that were read whole.
pub struct Changes {
    pub changes: Vec<Change>,
    pub notes: Notes,
}

/// Reads a query's changes in pages, so that no answer is held whole.
pub struct ChangeCursor {
    pub notes: Notes,
    filter: Arc<Filter>,
    page: HistoryPage,
    departed: Departed,
    /// Its positions mean something only in this era of the ledger.
    era: i64,
    follower: Option<tokio::sync::OwnedSemaphorePermit>,
}

impl ChangeCursor {
    /// All changes up to this time have been read.
    pub(crate) fn complete_until(&self) -> Position {
        self.page.after
    }
}

impl Service {
    /// Oldest first, up to what is committed now. Call [`Self::next_changes`] for each page.
    pub async fn changes(&self, query: ChangesQuery) -> Result<ChangeCursor, Error> {
        let newest = query.newest;
        let mut cursor = self.cursor(query).await?;
        if let Some(wanted) = newest {
            // Reading backwards only finds where to begin, so any number costs one page of memory.
            let (forwards, mut start) = (cursor.page.clone(), cursor.page.until);
            let found =
                self.read_backwards(&mut cursor, wanted, |change| start = change.time.as_microsecond() - 1).await?;
            cursor.notes.history_begins.take_if(|_| found == wanted);
            cursor.page = HistoryPage { after: start.max(forwards.after), ..forwards };
        }
        Ok(cursor)
    }

    /// The newest changes, newest first: `query.newest`, and at most one page of them.
    pub async fn latest_changes(&self, query: ChangesQuery) -> Result<Changes, Error> {
        let wanted = query.newest.map_or(PAGE, |newest| newest.min(PAGE));
        let (mut cursor, mut changes) = (self.cursor(query).await?, Vec::new());
        let found = self.read_backwards(&mut cursor, wanted, |change| changes.push(change)).await?;
        cursor.notes.history_begins.take_if(|_| found == wanted);
        Ok(Changes { changes, notes: cursor.notes })
    }

    async fn cursor(&self, query: ChangesQuery) -> Result<ChangeCursor, Error> {
        let ChangesQuery { filter, node, kinds, since, until, .. } = query;
        if since.zip(until).is_some_and(|(since, until)| until < since) {
            return Err(Error::Invalid("the end is before the start: swap the two times".into()));
        }
        let (View { head, era, .. }, node) = (self.ledger.published.view(), node.or_else(|| only_node(&filter)));
        node.iter().try_for_each(|node| limits::check_node_name(node))?;
        let after = since.map_or(0, |since| since.as_microsecond() - 1);
        let until = until.map_or(head, |until| until.as_microsecond().min(head));
        let page = HistoryPage { after, until, newest_first: false, limit: PAGE, node, kinds };
        let notes =
            Notes { history_begins: self.history_begins(since).await?, ..self.notes_on_changes(&filter).await? };
        Ok(ChangeCursor { notes, filter: Arc::new(filter), page, departed: HashMap::default(), era, follower: None })
    }

    /// Of the fleet's notes, only those on what the filter means hold for its history too.
    pub(super) async fn notes_on_changes(&self, filter: &Filter) -> Result<Notes, Error> {
        let filter = filter.clone();
        let hints = self
            .ask(None, Cost::NODES + Cost::of_filter(&filter), move |snapshot| query::misreadings(snapshot, &filter))
            .await?;
        Ok(Notes { hints, ..self.notes(None) })
    }

    /// Gives `take` up to `wanted` changes, newest first, and returns how many.
    async fn read_backwards(
        &self,
        cursor: &mut ChangeCursor,
        wanted: usize,
        mut take: impl FnMut(Change),
    ) -> Result<usize, Error> {
        cursor.page.newest_first = true;
        if cursor.filter.is_empty() {
            cursor.page.limit = wanted.clamp(1, PAGE);
        }
        let mut found = 0;
        while found < wanted
            && let Some(mut changes) = self.next_changes(cursor).await?
        {
            changes.truncate(wanted - found);
            found += changes.len();
            changes.into_iter().for_each(&mut take);
        }
        Ok(found)
    }

    /// Where the history begins, if the retention setting has removed some of it from `since` on.
    pub(super) async fn history_begins(&self, since: Option<Timestamp>) -> Result<Option<Timestamp>, Error> {
        let read = async { self.store.session().await?.pruned_before().await };
        let begins = read.await.map_err(Error::database)?;
        Ok((begins > 0).then(|| from_micros(begins)).filter(|&begins| since < Some(begins)))
    }

    /// `None` at the end. A page in which nothing matched is empty.
    pub async fn next_changes(&self, cursor: &mut ChangeCursor) -> Result<Option<Vec<Change>>, Error> {
        let view = self.ledger.published.view();
        cursor.notes.stale_since = view.stale_since;
        if view.era != cursor.era && view.head < cursor.page.until {
            return Err(Error::Unavailable("a wrong clock's dates were mended meanwhile: ask again".into()));
        }
        if cursor.page.after >= cursor.page.until {
            return Ok(None);
        }
        let read = async { self.store.session().await?.changes(&cursor.page).await };
        let (changes, mut page) = (read.await.map_err(Error::database)?, cursor.page.clone());
        match changes.get(page.limit - 1).map(|last| last.time.as_microsecond()) {
            None => page.after = page.until,
            Some(last) if page.newest_first => page.until = last - 1,
            Some(last) => page.after = last,
        }
        let changes = self.keep_relevant(cursor, changes).await?;
        cursor.page = page;
        Ok(Some(changes))
    }

    async fn keep_relevant(&self, cursor: &mut ChangeCursor, mut changes: Vec<Change>) -> Result<Vec<Change>, Error> {
        if cursor.filter.is_empty() || changes.is_empty() {
            return Ok(changes);
        }
        let names = changes.iter().flat_map(relevance::node_names).map(Text::from).collect();
        let snapshot = self.add_named(self.snapshot(None).await?, names, None).await?;
        if cursor.departed.len() > MAX_DEPARTED {
            cursor.departed.clear();
        }
        if cursor.filter.fields().iter().any(|field| field.scope().is_of_gpu()) {
            for key in
                changes.iter().flat_map(|change| relevance::departed_cards(&snapshot, change)).collect::<Vec<_>>()
            {
                if !cursor.departed.contains_key(&key) {
                    cursor.departed.insert(key.clone(), self.last_known(&key).await?);
                }
            }
        }
        let (filter, departed) = (Arc::clone(&cursor.filter), std::mem::take(&mut cursor.departed));
        let judge = self.work_on(snapshot, Cost::of_judging_some(&filter, changes.len()), move |snapshot| {
            changes
                .retain(|change| !interrupt::is_asked() && relevance::concerns(&filter, snapshot, &departed, change));
            (changes, departed)
        });
        (changes, cursor.departed) = judge.await?;
        Ok(changes)
    }

    async fn last_known(&self, (node, card): &(Text, CardPlace)) -> Result<Option<Gpu>, Error> {
        let read = async { self.store.session().await?.last_holding(node, *card, Position::MAX).await };
        let held = read.await.map_err(Error::database)?;
        Ok(held.and_then(|(_, node)| node.gpus.iter().find(|gpu| card.holds(gpu)).cloned()))
    }

    /// Lets `cursor` go on past its end, with [`Self::next_new_changes`].
    pub(crate) fn follow(&self, cursor: &mut ChangeCursor) -> Result<(), Error> {
        cursor.follower = Some(self.lanes.admit_follower()?);
        Ok(())
    }

    /// What the next commit brings; nothing if none comes within `patience`.
    pub(crate) async fn next_new_changes(
        &self,
        cursor: &mut ChangeCursor,
        patience: Duration,
    ) -> Result<Vec<Change>, Error> {
        let _ = tokio::time::timeout(patience, self.extend_changes(cursor)).await;
        let _turn = self.lanes.following.acquire().await;
        Ok(self.next_changes(cursor).await?.unwrap_or_default())
    }

    /// Waits for the next commit, and moves the end of `cursor` there.
    async fn extend_changes(&self, cursor: &mut ChangeCursor) {
        let (mut views, read): (_, Position) = (self.ledger.published.subscribe(), cursor.page.until);
        if let Ok(view) = views.wait_for(|view| view.head > read || view.era != cursor.era).await {
            cursor.page.until = view.head.max(read);
            // Deleting nodes begins an era too, and moves no position.
            if view.head >= read {
                cursor.era = view.era;
            }
        }
    }

    /// The life of the card with this UUID, or of every card that has had this serial number, oldest first. It holds
    /// cards that have left the fleet too.
    pub async fn card_history(&self, uuid_or_serial: &str) -> Result<Changes, Error> {
        let changes = self.lives_of(&self.cards_named(uuid_or_serial).await?).await?;
        Ok(Changes { changes, notes: Notes { history_begins: self.history_begins(None).await?, ..self.notes(None) } })
    }

    pub(super) async fn cards_named(&self, uuid_or_serial: &str) -> Result<Vec<GpuUuid>, Error> {
        limits::check_text("the UUID or serial number", uuid_or_serial, limits::MAX_TEXT)?;
        if let Ok(uuid) = uuid_or_serial.parse() {
            return Ok(vec![uuid]);
        }
        let read = async { self.store.session().await?.cards_with_serial(uuid_or_serial).await };
        read.await.map_err(Error::database)
    }

    pub(super) async fn lives_of(&self, cards: &[GpuUuid]) -> Result<Vec<Change>, Error> {
        let mut changes = Vec::new();
        for &uuid in cards {
            let read = async { self.store.session().await?.changes_of_card(uuid).await };
            changes.extend(read.await.map_err(Error::database)?);
        }
        changes.sort_by_key(|change| (change.time, change.uuid));
        changes.dedup();
        Ok(changes)
    }
}

/// The name in a filter that is just `node = NAME`, for the database to pick its rows.
fn only_node(filter: &Filter) -> Option<String> {
    let Expression::Test(test) = filter.root() else { return None };
    let mut names = test.wanted().filter(|names| test.field().scope() == Scope::Name && names.len() == 1)?;
    names.next().map(ToString::to_string).filter(|name| limits::check_node_name(name).is_ok())
}
