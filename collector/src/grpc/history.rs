//! `HistoryService`.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use gpucensus_model::{Change, ChangeKind};
use gpucensus_proto::v1::{self, history_service_server::HistoryService};
use jiff::Timestamp;
use tonic::{Request, Response};

use super::{Answer, Grpc, Parts, time, token_of};
use crate::{ChangeCursor, Changes, ChangesQuery, Error, Service, clock::from_micros, query::Notes};

/// With the longest values that a change can have, a part stays under gRPC's usual 4 MiB.
const CHANGES_IN_A_PART: usize = 200;
/// An empty part this often shows both ends, and any proxy, that a quiet stream is alive.
const KEEPALIVE: Duration = Duration::from_secs(5);

#[tonic::async_trait]
impl HistoryService for Grpc {
    type ListChangesStream = Parts<v1::ChangesPart>;

    async fn list_changes(&self, request: Request<v1::ListChangesRequest>) -> Answer<Self::ListChangesStream> {
        let (token, request, service) = (token_of(&request)?, request.into_inner(), Arc::clone(&self.0));
        if request.follow && request.until.is_some() {
            return Err(Error::Invalid("give no end when following".into()).into());
        }
        let (since, until) = (time(request.since), time(request.until));
        let (filter, newest) = (self.filter(&request.filter)?, request.limit.map(|limit| limit as usize));
        let kinds = ChangeKind::parse_list(&request.kinds).map_err(Error::Invalid)?;
        let mut cursor =
            service.changes(ChangesQuery { filter, node: request.node, kinds, since, until, newest }).await?;
        if request.follow {
            service.follow(&mut cursor)?;
        }
        let first = parts(Vec::new(), &cursor.notes, Some(cursor.complete_until()));
        let rest = stream::try_unfold(cursor, move |mut cursor| {
            let (service, token) = (Arc::clone(&service), Arc::clone(&token));
            async move {
                let changes = tokio::select! {
                    biased;
                    reason = service.authority_ends(&token) => return Err(tonic::Status::from(reason)),
                    changes = next(&service, &mut cursor, request.follow) => changes?,
                };
                Ok(changes.map(|changes| (parts(changes, &cursor.notes, Some(cursor.complete_until())), cursor)))
            }
        });
        Ok(Response::new(Box::pin(first.chain(futures_util::TryStreamExt::try_flatten(rest)))))
    }

    type DiffStream = Parts<v1::ChangesPart>;

    async fn diff(&self, request: Request<v1::DiffRequest>) -> Answer<Self::DiffStream> {
        let v1::DiffRequest { filter, from, to } = request.into_inner();
        let Changes { changes, notes } = self.0.diff(from_micros(from), time(to), self.filter(&filter)?).await?;
        Ok(Response::new(parts(changes, &notes, None)))
    }

    type CardHistoryStream = Parts<v1::ChangesPart>;

    async fn card_history(&self, request: Request<v1::CardHistoryRequest>) -> Answer<Self::CardHistoryStream> {
        let Changes { changes, notes } = self.0.card_history(&request.into_inner().card).await?;
        Ok(Response::new(parts(changes, &notes, None)))
    }
}

async fn next(service: &Service, cursor: &mut ChangeCursor, follow: bool) -> Result<Option<Vec<Change>>, Error> {
    match service.next_changes(cursor).await? {
        None if follow => service.next_new_changes(cursor, KEEPALIVE).await.map(Some),
        changes => Ok(changes),
    }
}

/// At least one part, even for no changes.
fn parts(changes: Vec<Change>, notes: &Notes, complete_until: Option<i64>) -> Parts<v1::ChangesPart> {
    let (history_begins, notes) = (notes.history_begins.map(Timestamp::as_microsecond), v1::Notes::from(notes));
    let (simulated, stale_since) = (notes.simulated, notes.stale_since);
    let count = changes.len().div_ceil(CHANGES_IN_A_PART).max(1);
    let mut changes = changes.into_iter().map(v1::Change::from);
    Box::pin(stream::iter((0..count).map(move |number| {
        Ok(v1::ChangesPart {
            changes: changes.by_ref().take(CHANGES_IN_A_PART).collect(),
            simulated,
            stale_since,
            history_begins,
            notes: Some(notes.clone()),
            complete_until: complete_until.filter(|_| number + 1 == count),
        })
    })))
}
