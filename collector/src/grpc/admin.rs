//! `AdminService` and `TrustService`.

use std::time::Duration;

use gpucensus_model::{Labelled, Labelling};
use gpucensus_proto::{
    labels_from_wire, labels_to_wire,
    token::Secret,
    v1::{
        self, admin_service_server::AdminService, edit_nodes_request::Edit, label_request::row::Subject,
        trust_service_server::TrustService,
    },
};
use jiff::Timestamp;
use tonic::{Request, Response};

use super::{Answer, Grpc, token_of};
use crate::{
    Error, NewToken, NodeEdit,
    ledger::{Imported, NewSilence},
};

#[tonic::async_trait]
impl AdminService for Grpc {
    async fn import(&self, request: Request<v1::ImportRequest>) -> Answer<v1::ImportResponse> {
        let token = token_of(&request)?;
        let read = |node: v1::ImportedNode| {
            let report = node.report.unwrap_or_default();
            let digest = report.digest();
            let report =
                report.into_model(node.name.as_str().into()).map_err(|error| Error::Invalid(error.to_string()));
            let taken = node.taken.and_then(|time| time.parse().ok());
            (node.name, report.map(|report| (gpucensus_model::Report { taken, ..report }, digest)))
        };
        let (names, reports): (Vec<_>, _) = request.into_inner().nodes.into_iter().map(read).unzip();
        let mut response = v1::ImportResponse::default();
        for (name, outcome) in names.into_iter().zip(self.0.import(&token.name, reports).await?) {
            match outcome {
                Ok(Imported::Recorded) => response.recorded += 1,
                Ok(Imported::Unchanged) => response.unchanged += 1,
                Err(reason) => response.refused.push(v1::RefusedNode { name, reason: reason.to_string() }),
            }
        }
        Ok(Response::new(response))
    }

    async fn edit_nodes(&self, request: Request<v1::EditNodesRequest>) -> Answer<v1::EditNodesResponse> {
        let (token, request) = (token_of(&request)?, request.into_inner());
        let edit = match request.edit.ok_or_else(|| Error::Invalid("say which edit to make".into()))? {
            Edit::Label(it) => NodeEdit::Label {
                set: labels_from_wire(it.set),
                remove: it.remove.into_iter().map(Into::into).collect(),
            },
            Edit::Accept(_) => NodeEdit::Accept,
            Edit::Retire(_) => NodeEdit::Retire,
            Edit::Reset(_) => NodeEdit::Reset,
        };
        let notes = Vec::from_iter(matches!(edit, NodeEdit::Reset).then(|| self.0.note_on_reset()));
        let changed = self.0.edit_nodes(token.name.clone(), &request.nodes, edit).await?;
        Ok(Response::new(v1::EditNodesResponse { changed: changed as u32, notes }))
    }

    async fn rename_node(&self, request: Request<v1::RenameNodeRequest>) -> Answer<v1::RenameNodeResponse> {
        let (token, request) = (token_of(&request)?, request.into_inner());
        self.0.rename_node(token.name.clone(), request.old_name.into(), request.new_name.into()).await?;
        Ok(Response::new(v1::RenameNodeResponse {}))
    }

    async fn delete_nodes(&self, request: Request<v1::DeleteNodesRequest>) -> Answer<v1::DeleteNodesResponse> {
        let (token, request) = (token_of(&request)?, request.into_inner());
        let (held, changes) = self.0.delete_nodes(token.name.clone(), &request.nodes, request.dry_run).await?;
        let (nodes, online_nodes, gpus) = (held.nodes as u32, held.online as u32, held.gpus as u32);
        Ok(Response::new(v1::DeleteNodesResponse { nodes, online_nodes, gpus, changes }))
    }

    async fn label(&self, request: Request<v1::LabelRequest>) -> Answer<v1::LabelResponse> {
        let (actor, request) = (token_of(&request)?.name.clone(), request.into_inner());
        let row = |row: v1::label_request::Row| Labelling {
            subject: match row.subject {
                Some(Subject::Card(name)) => Labelled::card(&name),
                Some(Subject::Node(name)) => Labelled::Node(name.into()),
                None => Labelled::Node("".into()),
            },
            set: labels_from_wire(row.set),
            remove: row.remove.into_iter().map(Into::into).collect(),
        };
        let rows = request.rows.into_iter().map(row).collect();
        let outcome = if request.of_cards {
            self.0.label_cards(actor, rows).await?
        } else {
            self.0.label_nodes(actor, rows).await?
        };
        let never_reported = outcome.absent.iter().map(ToString::to_string).collect();
        Ok(Response::new(v1::LabelResponse { changed: outcome.changed as u32, never_reported }))
    }

    async fn set_policy(&self, request: Request<v1::SetPolicyRequest>) -> Answer<v1::SetPolicyResponse> {
        let (actor, text) = (token_of(&request)?.name.clone(), request.into_inner().text);
        Ok(Response::new(v1::SetPolicyResponse { changed: self.0.set_policy(actor, text.map(Into::into)).await? }))
    }

    async fn add_silence(&self, request: Request<v1::AddSilenceRequest>) -> Answer<v1::Silence> {
        let actor = token_of(&request)?.name.clone();
        let v1::AddSilenceRequest { subject, slot, rule, seconds, reason } = request.into_inner();
        let slot = slot.as_deref().map(str::parse).transpose().map_err(|error| Error::Invalid(format!("{error}")))?;
        let new =
            NewSilence { subject, slot, rule: rule.map(Into::into), length: Duration::from_secs(seconds), reason };
        Ok(Response::new(self.0.add_silence(actor, new).await?.into()))
    }

    async fn end_silence(&self, request: Request<v1::EndSilenceRequest>) -> Answer<v1::EndSilenceResponse> {
        self.0.end_silence(token_of(&request)?.name.clone(), request.into_inner().id).await?;
        Ok(Response::new(v1::EndSilenceResponse {}))
    }

    async fn create_token(&self, request: Request<v1::CreateTokenRequest>) -> Answer<v1::CreateTokenResponse> {
        let (token, request) = (token_of(&request)?, request.into_inner());
        let new = NewToken {
            role: request.role.parse().map_err(|_| Error::Invalid("the role must be join, read or admin".into()))?,
            name: request.name.map(Into::into),
            lifetime: request.lifetime_seconds.map(Duration::from_secs),
            max_uses: request.max_uses,
            labels: labels_from_wire(request.labels),
            ephemeral: request.ephemeral,
        };
        let (name, token) = self.0.create_token(token.name.clone(), new, Secret::generate()).await?;
        Ok(Response::new(v1::CreateTokenResponse { token: token.expose(), name: name.into() }))
    }

    async fn list_tokens(&self, _: Request<v1::ListTokensRequest>) -> Answer<v1::ListTokensResponse> {
        let tokens = self.0.tokens().into_iter().map(|token| v1::TokenInfo {
            name: token.name.to_string(),
            role: token.role.to_string(),
            status: token.status(self.0.now()).to_string(),
            created: token.created.as_microsecond(),
            expires: token.expires.map(Timestamp::as_microsecond),
            uses: token.uses,
            max_uses: token.max_uses,
            labels: labels_to_wire(&token.labels),
            ephemeral: token.ephemeral,
        });
        Ok(Response::new(v1::ListTokensResponse { tokens: tokens.collect() }))
    }

    async fn revoke_token(&self, request: Request<v1::RevokeTokenRequest>) -> Answer<v1::RevokeTokenResponse> {
        self.0.revoke_token(token_of(&request)?.name.clone(), request.into_inner().name).await?;
        Ok(Response::new(v1::RevokeTokenResponse { notes: Vec::from_iter(self.0.note_on_revoking()) }))
    }
}

#[tonic::async_trait]
impl TrustService for Grpc {
    async fn get_ca(&self, _: Request<v1::GetCaRequest>) -> Answer<v1::GetCaResponse> {
        Ok(Response::new(v1::GetCaResponse { pem: self.0.ca_certificates() }))
    }
}
