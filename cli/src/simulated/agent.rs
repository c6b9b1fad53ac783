//! A simulated node's side of `AgentService`. Thousands of them share a few connections.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use gpucensus_model::Report;
use gpucensus_proto::{
    codec::Codec,
    connection::{self, Connection},
    token::{Secret, Token},
    v1::{self, agent_service_client::AgentServiceClient, stream_response},
};
use prost::Message;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Streaming, client::Grpc};

/// Below the number of streams that a server lets one connection have.
const AGENTS_PER_CONNECTION: usize = 100;

const STREAM: &str = "/gpucensus.v1.AgentService/Stream";

/// A `v1::StreamRequest` on the wire, but with its report as bytes.
#[derive(Message)]
pub struct Encoded {
    #[prost(message, optional, tag = 1)]
    hello: Option<v1::Hello>,
    #[prost(bytes = "vec", optional, tag = 2)]
    report: Option<Vec<u8>>,
    #[prost(message, optional, tag = 3)]
    heartbeat: Option<v1::Heartbeat>,
}

/// Connections to one collector, made with a join token.
#[derive(Clone)]
pub struct Connections(Arc<[Connection]>);

impl Connections {
    /// Enough for nodes `0..nodes`.
    pub async fn open(join: &Token, nodes: usize) -> anyhow::Result<Self> {
        let mut clients = Vec::new();
        for _ in 0..nodes.div_ceil(AGENTS_PER_CONNECTION).max(1) {
            clients.push(connection::connect(&join.target, &join.secret).await?);
        }
        Ok(Self(clients.into()))
    }

    /// Enrols node `number` with the name and the cards in `report`.
    pub async fn enrol(&self, number: usize, report: &Report) -> anyhow::Result<Identity> {
        let gpu_uuids = report.gpus.iter().filter_map(|gpu| Some(gpu.uuid?.to_string())).collect();
        let hardware = v1::Hardware { gpu_uuids, machine_id: Some(format!("simulated-{}", report.node)) };
        let secret = Secret::generate();
        let request = v1::EnrolRequest {
            node: report.node.to_string(),
            secret: secret.expose().into(),
            hardware: Some(hardware.clone()),
        };
        AgentServiceClient::new(self.connection(number))
            .enrol(request)
            .await
            .with_context(|| format!("cannot enrol {}", report.node))?;
        Ok(Identity { number, secret, hardware })
    }

    /// Opens a node's stream, as a newly started agent whose newest report is `report`. It does not send the report.
    pub async fn start(&self, identity: &Identity, report: &Report) -> anyhow::Result<Agent> {
        let hello = v1::Hello {
            only_as: None,
            run: fastrand::u64(1..),
            resumed: false,
            digest: v1::Report::from(report).digest(),
            hardware: Some(identity.hardware.clone()),
        };
        let (requests, outgoing) = mpsc::channel(1);
        requests.send(Encoded { hello: Some(hello), ..Encoded::default() }).await?;
        let mut request = Request::new(ReceiverStream::new(outgoing));
        request.metadata_mut().insert("authorization", format!("Bearer {}", identity.secret.expose()).parse()?);
        let mut grpc = Grpc::new(self.connection(identity.number));
        grpc.ready().await?;
        let mut replies = grpc.streaming(request, STREAM.parse()?, Codec::default()).await?.into_inner();
        let stream_response::Message::Welcome(welcome) = next(&mut replies).await? else {
            bail!("the collector did not welcome {}", report.node);
        };
        let heartbeat_interval = Duration::from_millis(welcome.heartbeat_millis.into());
        Ok(Agent { is_known: welcome.has_digest, heartbeat_interval, requests, replies, reports: 0 })
    }

    fn connection(&self, number: usize) -> Connection {
        self.0[number % self.0.len()].clone()
    }
}

/// What an agent keeps between its runs.
#[derive(Clone)]
pub struct Identity {
    number: usize,
    secret: Secret,
    hardware: v1::Hardware,
}

/// An open stream. Dropping it closes the stream.
pub struct Agent {
    /// The collector already had the report that the stream was opened with.
    pub is_known: bool,
    pub heartbeat_interval: Duration,
    requests: mpsc::Sender<Encoded>,
    replies: Streaming<v1::StreamResponse>,
    reports: u64,
}

impl Agent {
    /// Returns once the collector has acknowledged it.
    pub async fn report(&mut self, report: &Report) -> anyhow::Result<()> {
        let prepared = self.prepare(report);
        self.send(prepared).await.with_context(|| format!("cannot report {}", report.node))
    }

    /// Numbers and encodes the next report, so that a benchmark can leave that out of its time.
    pub fn prepare(&mut self, report: &Report) -> Encoded {
        self.reports += 1;
        let report = v1::Report::from(report);
        let numbered = v1::NumberedReport { number: self.reports, digest: report.digest(), report: Some(report) };
        Encoded { report: Some(numbered.encode_to_vec()), ..Encoded::default() }
    }

    pub async fn send(&mut self, report: Encoded) -> anyhow::Result<()> {
        match self.exchange(report).await? {
            stream_response::Message::Acknowledgement(_) => Ok(()),
            stream_response::Message::Rejection(refusal) => bail!("the report was refused: {}", refusal.reason),
            _ => bail!("the collector did not answer the report"),
        }
    }

    /// Returns whether the collector wants the report again.
    pub async fn heartbeat(&mut self) -> anyhow::Result<bool> {
        match self.exchange(Encoded { heartbeat: Some(v1::Heartbeat::default()), ..Encoded::default() }).await? {
            stream_response::Message::Heartbeat(reply) => Ok(reply.report_wanted),
            _ => bail!("the collector did not answer a heartbeat"),
        }
    }

    /// Sends `report` whenever the collector wants it.
    pub async fn heartbeat_until_failure(&mut self, report: &Report) -> anyhow::Result<Infallible> {
        // Agents that start together must not all call together.
        self.pause(self.heartbeat_interval.mul_f64(fastrand::f64())).await?;
        loop {
            if self.heartbeat().await? {
                self.report(report).await?;
            }
            self.pause(self.heartbeat_interval).await?;
        }
    }

    /// Returns once the collector has ended the stream too.
    pub async fn stop(mut self) -> anyhow::Result<()> {
        drop(self.requests);
        while self.replies.message().await?.is_some() {}
        Ok(())
    }

    /// Fails as soon as the stream ends, as a real agent's wait does.
    async fn pause(&mut self, time: Duration) -> anyhow::Result<()> {
        tokio::time::timeout(time, next(&mut self.replies)).await.map_or(Ok(()), |reply| reply.map(drop))
    }

    async fn exchange(&mut self, message: Encoded) -> anyhow::Result<stream_response::Message> {
        // If the stream has ended, the replies say why.
        let _ = self.requests.send(message).await;
        next(&mut self.replies).await
    }
}

async fn next(replies: &mut Streaming<v1::StreamResponse>) -> anyhow::Result<stream_response::Message> {
    replies.message().await?.and_then(|reply| reply.message).context("the collector ended the stream")
}
