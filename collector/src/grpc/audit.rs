//! `AuditService`.

use gpucensus_model::hostlist;
use gpucensus_proto::v1::{self, audit_service_server::AuditService};
use tonic::{Request, Response};

use super::{Answer, Grpc, Parts, inventory::send, time};
use crate::{AuditQuery, Audited, Error, audit::policy, registers::Silence};

/// A policy, and room for a filter.
pub const MAX_MESSAGE: usize = 2 * policy::MAX_BYTES;

#[tonic::async_trait]
impl AuditService for Grpc {
    type AuditStream = Parts<v1::AuditResponse>;
    type ListSilencesStream = Parts<v1::Silence>;

    async fn audit(&self, request: Request<v1::AuditRequest>) -> Answer<Self::AuditStream> {
        let v1::AuditRequest { filter, at, policy, peers_by, severity } = request.into_inner();
        let mut query = AuditQuery { filter: self.filter(&filter)?, at: time(at), ..AuditQuery::default() };
        if !policy.is_empty() {
            query.policy = Some(self.0.parse_policy(policy.into(), query.at.unwrap_or_else(|| self.0.now())).await?);
        }
        if !peers_by.is_empty() {
            query.peers_by = Some(policy::parse_peers_by(&peers_by).map_err(Error::Invalid)?);
        }
        if !severity.is_empty() {
            query.severity =
                Some(severity.parse().map_err(|_| Error::Invalid("severity is error, warning or info".into()))?);
        }
        let Audited { audit, notes } = self.0.audit(query).await?;
        Ok(send(gpucensus_proto::audit::to_messages(&audit, (&notes).into()).into_iter()))
    }

    async fn get_policy(&self, _: Request<v1::GetPolicyRequest>) -> Answer<v1::GetPolicyResponse> {
        let stored = self.0.stored_policy().map(|it| v1::GetPolicyResponse {
            text: Some(it.text.to_string()),
            author: it.author.into(),
            time: Some(it.time.as_microsecond()),
        });
        Ok(Response::new(stored.unwrap_or_default()))
    }

    async fn list_silences(&self, _: Request<v1::ListSilencesRequest>) -> Answer<Self::ListSilencesStream> {
        Ok(send(self.0.silences().into_iter().map(Into::into)))
    }
}

impl From<Silence> for v1::Silence {
    fn from(silence: Silence) -> Self {
        Self {
            id: silence.id,
            nodes: hostlist::fold(silence.nodes.iter()),
            cards: silence.cards.iter().map(Into::into).collect(),
            rule: silence.rule.map(Into::into),
            reason: silence.reason,
            author: silence.author.into(),
            from: silence.from.as_microsecond(),
            until: silence.until.as_microsecond(),
        }
    }
}
