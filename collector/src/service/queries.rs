//! Queries on the fleet now (`at` is `None`) or in the past, with the notes that only the service can add.

use std::sync::Arc;

use gpucensus_model::Filter;
use jiff::Timestamp;

use super::{Service, past::Moment};
use crate::{
    Error,
    query::{self, Answer, Cost, Count, Match, Notes, Query},
    snapshot::Snapshot,
};

/// An answer with more rows than this is large.
const SMALL_ANSWER_ROWS: usize = 5000;

impl Service {
    pub async fn answer(&self, query: Query, at: Option<Timestamp>) -> Result<Answer, Error> {
        let mut answer = self
            .ask(Moment::of(&query.filter, at), Cost::of_query(&query), move |snapshot| query.answer(snapshot))
            .await??;
        if answer.len() > SMALL_ANSWER_ROWS {
            answer.turn = Some(self.lanes.admit_large_answer().await?);
        }
        self.complete(&mut answer.notes, at);
        Ok(answer)
    }

    pub async fn count(&self, filter: Filter, at: Option<Timestamp>) -> Result<Count, Error> {
        let mut count = self
            .ask(Moment::of(&filter, at), Cost::of_filter(&filter), move |snapshot| query::count(snapshot, &filter))
            .await?;
        self.complete(&mut count.notes, at);
        Ok(count)
    }

    /// See [`query::matches`].
    pub async fn matches(
        &self,
        filter: Filter,
        capacity_only: bool,
        at: Option<Timestamp>,
    ) -> Result<(Vec<Match>, Notes), Error> {
        let cost = Cost::of_filter(&filter) + Cost::NODES;
        let (nodes, mut notes) =
            self.ask(Moment::of(&filter, at), cost, move |it| query::matches(it, &filter, capacity_only)).await?;
        self.complete(&mut notes, at);
        Ok((nodes, notes))
    }

    /// The notes that every answer needs, for one that has no others.
    pub(crate) fn notes(&self, at: Option<Timestamp>) -> Notes {
        let mut notes = Notes::default();
        self.complete(&mut notes, at);
        notes
    }

    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        moment: impl Into<Moment>,
        cost: Cost,
        question: impl FnOnce(&Arc<Snapshot>) -> T + Send + 'static,
    ) -> Result<T, Error> {
        self.work_on(self.snapshot_of(moment.into()).await?, cost, question).await
    }

    pub(super) async fn work_on<T: Send + 'static>(
        &self,
        snapshot: Arc<Snapshot>,
        cost: Cost,
        question: impl FnOnce(&Arc<Snapshot>) -> T + Send + 'static,
    ) -> Result<T, Error> {
        self.lanes.run(cost.weight(&snapshot), move || question(&snapshot)).await
    }

    pub(crate) fn complete(&self, notes: &mut Notes, at: Option<Timestamp>) {
        notes.simulated |= self.is_simulated();
        notes.stale_since = self.stale_since().filter(|&since| at.is_none_or(|at| at > since));
        match at {
            Some(at) if at > self.now() + jiff::SignedDuration::from_mins(1) => {
                notes.hints.push("that time is still to come: this is the fleet as it is now".into());
            }
            Some(_) if notes.is_fleet_empty => notes.hints.push("no node had been recorded by then".into()),
            None if notes.is_fleet_empty => {
                notes.hints.push("the inventory has no nodes: start an agent, or run `gpucensus import`".into());
            }
            _ => {}
        }
    }
}
