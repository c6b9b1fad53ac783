//! `AuditService`.

use futures_util::stream;
use gpucensus_proto::v1::{self, audit_service_server::AuditService};
use jiff::Timestamp;
use tonic::{Request, Response};

use super::{Answer, Grpc, Parts, time};
use crate::{
    AuditQuery, Audited, Error,
    audit::{Policy, policy},
};

/// A policy, and room for a filter.
pub const MAX_MESSAGE: usize = 2 * policy::MAX_BYTES;

#[tonic::async_trait]
impl AuditService for Grpc {
    type AuditStream = Parts<v1::AuditResponse>;

    async fn audit(&self, request: Request<v1::AuditRequest>) -> Answer<Self::AuditStream> {
        let v1::AuditRequest { filter, at, policy, peers_by } = request.into_inner();
        let (filter, at) = (self.filter(&filter)?, time(at));
        let now = at.unwrap_or_else(|| self.0.now());
        // Its host lists can stand for a million names.
        let policy = tokio::task::spawn_blocking(move || read_policy(&policy, &peers_by, now)).await;
        let policy = policy.map_err(|_| Error::Unavailable("the collector is stopping: try again".into()))??;
        let Audited { audit, notes } = self.0.audit(AuditQuery { filter, policy, at }).await?;
        let messages = gpucensus_proto::audit::to_messages(&audit, (&notes).into());
        Ok(Response::new(Box::pin(stream::iter(messages.into_iter().map(Ok)))))
    }
}

fn read_policy(text: &str, peers_by: &str, now: Timestamp) -> Result<Option<Policy>, Error> {
    let mut policy = Policy::parse(text, now).map_err(|error| Error::Invalid(format!("in the policy, {error}")))?;
    if !peers_by.is_empty() {
        policy.peers_by = policy::parse_peers_by(peers_by).map_err(Error::Invalid)?;
    }
    Ok((!text.is_empty() || !peers_by.is_empty()).then_some(policy))
}
