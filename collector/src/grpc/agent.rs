//! `AgentService`.

use std::{sync::Arc, time::Duration};

use futures_util::stream::try_unfold;
use gpucensus_model::limits;
use gpucensus_proto::{
    token::Sha256,
    v1::{
        self, agent_service_server::AgentService, stream_request::Message as Said, stream_response::Message as Reply,
    },
};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};

use super::{Answer, Grpc, Parts, token_of};
use crate::{
    Error, Service,
    ledger::{Claim, Hardware},
    records::NodeId,
    service::{AgentSession, Caller, LookAge},
};

const HELLO_TIMEOUT: Duration = Duration::from_secs(10);

#[tonic::async_trait]
impl AgentService for Grpc {
    async fn enrol(&self, request: Request<v1::EnrolRequest>) -> Answer<v1::EnrolResponse> {
        let (token, request) = (token_of(&request)?, request.into_inner());
        let secret = request.secret.parse().map_err(invalid)?;
        self.0.enrol(&token, request.node.into(), &secret, hardware(request.hardware)?).await?;
        Ok(Response::new(v1::EnrolResponse {}))
    }

    type StreamStream = Parts<v1::StreamResponse>;

    async fn stream(&self, request: Request<Streaming<v1::StreamRequest>>) -> Answer<Self::StreamStream> {
        let Some(&Caller::Node(node, secret)) = request.extensions().get() else {
            return Err(Error::Forbidden("this needs a node's secret".into()).into());
        };
        let (service, stop) = (Arc::clone(&self.0), self.0.stopping().child_token());
        let conversation =
            Box::new(Conversation { service, stop, node, secret, said: request.into_inner(), session: None });
        Ok(Response::new(Box::pin(try_unfold(conversation, |mut conversation| async {
            let Some(message) = conversation.listen().await? else { return Ok(None) };
            // Boxed, so that an idle stream does not carry the space.
            let reply = Box::pin(conversation.reply(message)).await?;
            Ok(Some((v1::StreamResponse { message: reply }, conversation)))
        }))))
    }
}

struct Conversation {
    service: Arc<Service>,
    stop: CancellationToken,
    node: NodeId,
    secret: Sha256,
    said: Streaming<v1::StreamRequest>,
    /// From the Hello on.
    session: Option<AgentSession>,
}

impl Conversation {
    async fn listen(&mut self) -> Result<Option<Box<v1::StreamRequest>>, Status> {
        let limit = self.session.as_ref().map_or(HELLO_TIMEOUT, AgentSession::longest_silence);
        match self.stop.run_until_cancelled(tokio::time::timeout(limit, self.said.message())).await {
            Some(Ok(message)) => Ok(message?.map(Box::new)),
            Some(Err(_)) => Err(Status::deadline_exceeded(format!("the agent said nothing for {limit:?}"))),
            None => Err(Error::stopping().into()),
        }
    }

    async fn reply(&mut self, request: Box<v1::StreamRequest>) -> Result<Option<Reply>, Error> {
        Ok(Some(match (request.message, &mut self.session) {
            (Some(Said::Hello(hello)), None) if hello.run != 0 => self.welcome(hello).await?,
            (Some(Said::Report(v1::NumberedReport { number, digest, report })), Some(session)) => {
                let report = report.ok_or_else(|| invalid("the message holds no report"));
                let report = report.and_then(|report| report.into_model(session.name().clone()).map_err(invalid));
                match session.report(number, digest, report).await {
                    Ok(()) => Reply::Acknowledgement(v1::Acknowledgement { number }),
                    Err(Error::Invalid(reason)) => {
                        tracing::warn!(node = %session.name(), reason, "rejected a report");
                        Reply::Rejection(v1::Rejection { number, reason })
                    }
                    Err(error) => return Err(error),
                }
            }
            (Some(Said::Heartbeat(heartbeat)), Some(session)) => Reply::Heartbeat(v1::HeartbeatReply {
                report_wanted: session.heartbeat(heartbeat.look.map(look_age)).await?,
                trusted_cas: new_cas(session),
            }),
            // A kind of message that a newer agent has, and we do not.
            (None, Some(_)) => return Ok(None),
            _ => return Err(invalid("a stream begins with one Hello, whose run is not 0")),
        }))
    }

    async fn welcome(&mut self, hello: v1::Hello) -> Result<Reply, Error> {
        let v1::Hello { run, resumed, digest, only_as, hardware: machine } = hello;
        let claim = Claim {
            node: self.node,
            secret: self.secret,
            run,
            resumed,
            only_as: only_as.map(Into::into),
            hardware: hardware(machine)?,
        };
        let (session, welcome) = self.service.open_session(claim, digest).await?;
        Ok(Reply::Welcome(v1::Welcome {
            node: welcome.node.into(),
            has_digest: welcome.has_digest,
            heartbeat_millis: welcome.heartbeat.as_millis().try_into().unwrap_or(u32::MAX),
            trusted_cas: new_cas(self.session.insert(session)),
        }))
    }
}

fn look_age(look: v1::LookAge) -> LookAge {
    LookAge { age: Duration::from_secs(look.age_seconds.into()), limit: Duration::from_secs(look.limit_seconds.into()) }
}

fn new_cas(session: &mut AgentSession) -> Vec<String> {
    session.new_cas().iter().map(ToString::to_string).collect()
}

fn hardware(hardware: Option<v1::Hardware>) -> Result<Hardware, Error> {
    let v1::Hardware { gpu_uuids, machine_id } = hardware.unwrap_or_default();
    machine_id.iter().try_for_each(|id| limits::check_text("the machine's id", id, limits::MAX_TEXT))?;
    Ok(Hardware {
        gpus: gpu_uuids.iter().take(limits::MAX_GPUS).filter_map(|uuid| uuid.parse().ok()).collect(),
        machine_id: machine_id.filter(|id| !id.is_empty()).map(Into::into),
    })
}

fn invalid(cause: impl ToString) -> Error {
    Error::Invalid(cause.to_string())
}
