//! One open stream: each message is sent, and its reply awaited under a deadline.

use std::time::Duration;

use gpucensus_proto::{
    connection::Connection,
    v1::{self, agent_service_client::AgentServiceClient, stream_request::Message, stream_response::Message as Reply},
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

/// For an enrolment or a Hello. A collector that is slower is passed over for the next.
pub const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
/// A report waits for a durable commit.
const REPORT_TIMEOUT: Duration = Duration::from_secs(30);
const SHORTEST_HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Session {
    requests: mpsc::Sender<v1::StreamRequest>,
    replies: Streaming<v1::StreamResponse>,
}

impl Session {
    pub async fn open(connection: Connection, hello: v1::Hello) -> Result<(Self, v1::Welcome), Status> {
        let (requests, queue) = mpsc::channel(1);
        let _ = requests.send(v1::StreamRequest { message: Some(Message::Hello(hello)) }).await;
        let greet = async {
            let replies = AgentServiceClient::new(connection).stream(ReceiverStream::new(queue)).await?.into_inner();
            let mut session = Self { requests, replies };
            match session.reply().await? {
                Reply::Welcome(welcome) => Ok((session, welcome)),
                _ => Err(out_of_turn()),
            }
        };
        within(GREETING_TIMEOUT, greet).await
    }

    /// The inner error is the collector's reason to reject the report for good.
    pub async fn report(&mut self, report: v1::NumberedReport) -> Result<Result<(), String>, Status> {
        let number = report.number;
        match within(REPORT_TIMEOUT, self.ask(Message::Report(report))).await? {
            Reply::Acknowledgement(acknowledgement) if acknowledgement.number == number => Ok(Ok(())),
            Reply::Rejection(rejection) if rejection.number == number => Ok(Err(rejection.reason)),
            _ => Err(out_of_turn()),
        }
    }

    pub async fn heartbeat(&mut self, interval: Duration, look: v1::LookAge) -> Result<v1::HeartbeatReply, Status> {
        let patience = (interval / 3).max(SHORTEST_HEARTBEAT_TIMEOUT);
        match within(patience, self.ask(Message::Heartbeat(v1::Heartbeat { look: Some(look) }))).await? {
            Reply::Heartbeat(reply) => Ok(reply),
            _ => Err(out_of_turn()),
        }
    }

    /// Resolves when the collector ends the stream while nothing is asked.
    pub async fn ended(&mut self) -> Status {
        self.reply().await.err().unwrap_or_else(out_of_turn)
    }

    async fn ask(&mut self, message: Message) -> Result<Reply, Status> {
        // If the stream has ended, the reply says why.
        let _ = self.requests.send(v1::StreamRequest { message: Some(message) }).await;
        self.reply().await
    }

    async fn reply(&mut self) -> Result<Reply, Status> {
        loop {
            let response = self.replies.message().await?.ok_or_else(|| Status::unavailable("it closed the stream"))?;
            // A message without a kind is of one that a newer collector has.
            if let Some(reply) = response.message {
                return Ok(reply);
            }
        }
    }
}

pub async fn within<T>(patience: Duration, call: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
    tokio::time::timeout(patience, call)
        .await
        .unwrap_or_else(|_| Err(Status::deadline_exceeded("it did not answer in time")))
}

fn out_of_turn() -> Status {
    Status::internal("it answered out of turn")
}
