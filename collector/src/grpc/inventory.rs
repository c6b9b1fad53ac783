//! `InventoryService`: queries in, and answers out in parts that stay far below a client's message limit.

use std::iter;

use futures_util::stream;
use gpucensus_model::{Filter, sheet::Encoding};
use gpucensus_proto::VbiosPlace;
use gpucensus_proto::v1::{self, inventory_service_server::InventoryService};
use jiff::Timestamp;
use prost::Message;
use tonic::{Request, Response};

use super::{Answer, Grpc, Parts, time};
use crate::{
    Error, Trend,
    clock::from_micros,
    query::{Listing, Match, Notes, Query},
};

/// A part ends with the item that takes it past this size.
pub const PART_BYTES: usize = 64 << 10;

#[tonic::async_trait]
impl InventoryService for Grpc {
    type ListGpusStream = Parts<v1::AnswerPart>;
    type ListNodesStream = Parts<v1::AnswerPart>;
    type SummarizeStream = Parts<v1::AnswerPart>;
    type FetchNodesStream = Parts<v1::FetchNodesResponse>;

    async fn list_gpus(&self, request: Request<v1::ListGpusRequest>) -> Answer<Self::ListGpusStream> {
        let v1::ListGpusRequest { selector, view } = request.into_inner();
        self.list(Listing::Gpus, selector, view, None).await
    }

    async fn list_nodes(&self, request: Request<v1::ListNodesRequest>) -> Answer<Self::ListNodesStream> {
        let v1::ListNodesRequest { selector, view, min_gpus } = request.into_inner();
        self.list(Listing::Nodes { min_gpus }, selector, view, None).await
    }

    async fn summarize(&self, request: Request<v1::SummarizeRequest>) -> Answer<Self::SummarizeStream> {
        let v1::SummarizeRequest { selector, view, by, with_total, trend } = request.into_inner();
        let trend = trend
            .map(|it| Trend { since: from_micros(it.since), every: std::time::Duration::from_secs(it.every_seconds) });
        self.list(Listing::Summary { by, total: with_total }, selector, view, trend).await
    }

    async fn count_gpus(&self, request: Request<v1::CountGpusRequest>) -> Answer<v1::CountGpusResponse> {
        let (filter, at) = self.select(request.into_inner().selector)?;
        let count = self.0.count(filter, at).await?;
        Ok(Response::new(v1::CountGpusResponse { gpus: count.gpus as u64, notes: Some((&count.notes).into()) }))
    }

    async fn fetch_nodes(&self, request: Request<v1::FetchNodesRequest>) -> Answer<Self::FetchNodesStream> {
        let v1::FetchNodesRequest { selector, attributes, all_gpus, capacity_only, vbios_in_cards } =
            request.into_inner();
        let vbios = if vbios_in_cards { VbiosPlace::Card } else { VbiosPlace::Spec };
        let (filter, at) = self.select(selector)?;
        let (matches, notes) = self.0.matches(filter, capacity_only, at).await?;
        let nodes = matches.into_iter().map(move |found| whole_node(&found, all_gpus, attributes, vbios));
        let mut notes = Some((&notes).into());
        Ok(send(batches(nodes).map(move |nodes| v1::FetchNodesResponse { notes: notes.take(), nodes })))
    }
}

impl Grpc {
    pub(super) fn select(&self, selector: Option<v1::Selector>) -> Result<(Filter, Option<Timestamp>), Error> {
        let v1::Selector { filter, at } = selector.unwrap_or_default();
        Ok((self.filter(&filter)?, time(at)))
    }

    async fn list(
        &self,
        listing: Listing,
        selector: Option<v1::Selector>,
        view: Option<v1::View>,
        trend: Option<Trend>,
    ) -> Answer<Parts<v1::AnswerPart>> {
        let (filter, at) = self.select(selector)?;
        let v1::View { columns, sort, offset, limit, encoding } = view.unwrap_or_default();
        let encoding = read_encoding(encoding)?;
        let (offset, limit) = (offset as usize, limit.map(|limit| limit as usize));
        let query = Query { listing, filter, columns, sort, offset, limit };
        let answer = match trend {
            Some(trend) => self.0.trend(query, trend, at).await?,
            None => self.0.answer(query, at).await?,
        };
        let mut head = Some(v1::AnswerHead {
            columns: answer.columns.iter().map(Into::into).collect(),
            total: answer.total as u64,
            notes: Some((&answer.notes).into()),
            conclusion: None,
            total_row: answer.total_row.clone().map(v1::Row::from_iter),
        });
        let mut part = move |rows, encoded| v1::AnswerPart { head: head.take(), rows, encoded };
        Ok(match encoding {
            Some(encoding) => send(answer.into_chunks(encoding).map(move |bytes| part(Vec::new(), bytes))),
            None => {
                let rows = (0..answer.len()).map(move |number| answer.row(number).collect::<v1::Row>());
                send(batches(rows).map(move |rows| part(rows, Vec::new())))
            }
        })
    }
}

/// `None` for typed rows.
pub fn read_encoding(number: i32) -> Result<Option<Encoding>, Error> {
    match number.try_into() {
        Ok(v1::Encoding::Unspecified) => Ok(None),
        Ok(v1::Encoding::Json) => Ok(Some(Encoding::Json)),
        Ok(v1::Encoding::Csv) => Ok(Some(Encoding::Csv)),
        Err(_) => Err(Error::Invalid(format!("this collector does not know encoding {number}: upgrade it"))),
    }
}

fn whole_node(found: &Match, all_gpus: bool, attributes: bool, vbios: VbiosPlace) -> v1::Node {
    let node = &found.node;
    let mut wire =
        if all_gpus { v1::Node::new(node, node.gpus.iter(), vbios) } else { v1::Node::new(node, found.gpus(), vbios) };
    if let Some(state) = wire.state.as_mut().filter(|_| !attributes) {
        state.specs.iter_mut().for_each(|spec| spec.attributes = None);
        state.gpus.iter_mut().for_each(|gpu| gpu.card_attributes = None);
    }
    wire
}

/// There is always a first batch, even if it is empty.
pub fn batches<T: Message>(items: impl Iterator<Item = T>) -> impl Iterator<Item = Vec<T>> {
    let (mut items, mut is_first) = (items.fuse(), true);
    iter::from_fn(move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while bytes < PART_BYTES
            && let Some(item) = items.next()
        {
            bytes += item.encoded_len();
            batch.push(item);
        }
        (std::mem::take(&mut is_first) || !batch.is_empty()).then_some(batch)
    })
}

/// Each part is made only when the client has room for it.
pub fn send<T: 'static>(parts: impl Iterator<Item = T> + Send + 'static) -> Response<Parts<T>> {
    Response::new(Box::pin(stream::iter(parts.map(Ok))))
}

impl From<&Notes> for v1::Notes {
    fn from(notes: &Notes) -> Self {
        Self {
            sentences: notes.sentences(),
            simulated: notes.simulated,
            stale_since: notes.stale_since.map(Timestamp::as_microsecond),
            unjudged_gpus: notes.unjudged_gpus as u64,
            not_ok_gpus: notes.not_ok_gpus as u64,
            offline_nodes: notes.offline_nodes as u64,
            unread_nodes: notes.unread_nodes as u64,
            partly_read_nodes: notes.partly_read_nodes as u64,
            mig_gpus: notes.mig_gpus as u64,
            shared_memory_gpus: notes.shared_memory_gpus as u64,
        }
    }
}
