//! An agent's side of the protocol, message by message, for tests that say exactly what the collector is told.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use gpucensus_model::{Gpu, GpuSpec, GpuState, GpuUuid, PciAddress, Report, System};
use gpucensus_proto::{
    connection::{self, Connection},
    token::{Secret, Target, Token},
    v1::{
        self, agent_service_client::AgentServiceClient, stream_request::Message as Said,
        stream_response::Message as Reply,
    },
};
use tokio::{runtime::Runtime, sync::mpsc};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Status, Streaming};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> tokio::task::JoinHandle<T> {
    RUNTIME.spawn(work)
}

/// Runs a call from a test that is not async. Its connections stay open between calls.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.block_on(async { tokio::time::timeout(Duration::from_secs(300), work).await.expect("no hang") })
}

pub async fn connect(target: &Target, secret: &Secret) -> Result<Connection, Status> {
    connection::connect(target, secret).await.map_err(|error| Status::unavailable(error.to_string()))
}

/// Test card `number`'s UUID.
pub fn uuid(number: u32) -> GpuUuid {
    GpuUuid::from_bytes((0x7e57 << 112 | u128::from(number)).to_be_bytes()).unwrap()
}

/// Test card `number`, an H100 with the serial `S<number>`, in a slot.
pub fn card(number: u32, slot: u8) -> Gpu {
    let spec = GpuSpec {
        model: Some("NVIDIA H100 80GB HBM3".into()),
        pci_id: Some("10de:2330".into()),
        cc: "9.0".parse().ok(),
        memory_total: Some(85_520_809_984),
        ecc: Some(true),
        ..GpuSpec::default()
    };
    Gpu {
        index: Some(slot),
        uuid: Some(uuid(number)),
        serial: Some(format!("S{number}").into()),
        pci: Some(PciAddress { domain: 0, bus: slot, device: 0, function: 0 }),
        state: GpuState::Ok,
        spec: Arc::new(spec),
        ..Gpu::default()
    }
}

/// A healthy node with these test cards in its first slots.
pub fn report(name: &str, cards: impl IntoIterator<Item = u32>) -> Report {
    Report {
        node: name.into(),
        system: System { driver: "570.124.06".parse().ok(), ..System::default() },
        gpus: cards.into_iter().zip(0..).map(|(number, slot)| card(number, slot)).collect(),
        ..Report::default()
    }
}

/// One run of an agent.
#[derive(Clone)]
pub struct WireAgent {
    pub report: Report,
    pub target: Target,
    pub secret: Secret,
    pub run: u64,
    /// Of the last report that was sent.
    pub number: u64,
    pub resumed: bool,
    pub machine_id: Option<String>,
}

impl WireAgent {
    pub fn new(join: &Token, report: Report) -> Self {
        let (target, secret) = (join.target.clone(), Secret::generate());
        Self { report, target, secret, run: fastrand::u64(1..), number: 0, resumed: false, machine_id: None }
    }

    /// Enrols, reports once and hangs up.
    #[track_caller]
    pub fn joined(join: &Token, report: Report) -> Self {
        let mut agent = Self::new(join, report);
        block_on(agent.enrol(&join.secret)).unwrap();
        agent.tell(|_| {});
        agent
    }

    /// Changes the report, sends it on a new stream, and hangs up once it is acknowledged.
    #[track_caller]
    pub fn tell(&mut self, change: impl FnOnce(&mut Report)) {
        change(&mut self.report);
        let reply = block_on(async { self.open().await?.0.ask(self.next_report()).await }).unwrap();
        assert_eq!(reply, Reply::Acknowledgement(v1::Acknowledgement { number: self.number }));
        self.resumed = true;
    }

    /// The same machine's next process.
    pub fn restarted(&self) -> Self {
        Self { run: fastrand::u64(1..), number: 0, resumed: false, ..self.clone() }
    }

    pub async fn enrol(&self, join: &Secret) -> Result<(), Status> {
        let (node, secret) = (self.report.node.to_string(), self.secret.expose().to_owned());
        let request = v1::EnrolRequest { node, secret, hardware: self.hardware() };
        AgentServiceClient::new(connect(&self.target, join).await?).enrol(request).await.map(drop)
    }

    pub async fn open(&self) -> Result<(WireStream, v1::Welcome), Status> {
        let mut stream = WireStream::open(connect(&self.target, &self.secret).await?).await?;
        match stream.ask(self.hello()).await? {
            Reply::Welcome(welcome) => Ok((stream, welcome)),
            other => panic!("{other:?} is no welcome"),
        }
    }

    pub fn hello(&self) -> Said {
        let digest = v1::Report::from(&self.report).digest();
        Said::Hello(v1::Hello {
            run: self.run,
            resumed: self.resumed,
            digest,
            hardware: self.hardware(),
            only_as: None,
        })
    }

    pub fn next_report(&mut self) -> Said {
        self.number += 1;
        let report = v1::Report::from(&self.report);
        Said::Report(v1::NumberedReport { number: self.number, digest: report.digest(), report: Some(report) })
    }

    fn hardware(&self) -> Option<v1::Hardware> {
        let gpu_uuids = self.report.gpus.iter().filter_map(|gpu| Some(gpu.uuid?.to_string())).collect();
        Some(v1::Hardware { gpu_uuids, machine_id: self.machine_id.clone() })
    }
}

pub struct WireStream {
    said: mpsc::UnboundedSender<v1::StreamRequest>,
    replies: Streaming<v1::StreamResponse>,
}

impl WireStream {
    pub async fn open(connection: Connection) -> Result<Self, Status> {
        let (said, outgoing) = mpsc::unbounded_channel();
        let replies = AgentServiceClient::new(connection).stream(UnboundedReceiverStream::new(outgoing)).await?;
        Ok(Self { said, replies: replies.into_inner() })
    }

    pub async fn ask(&mut self, message: Said) -> Result<Reply, Status> {
        let _ = self.said.send(v1::StreamRequest { message: Some(message) });
        self.next().await
    }

    pub async fn heartbeat(&mut self) -> Result<Reply, Status> {
        self.ask(Said::Heartbeat(v1::Heartbeat::default())).await
    }

    pub async fn next(&mut self) -> Result<Reply, Status> {
        self.replies.message().await?.and_then(|reply| reply.message).ok_or_else(|| Status::aborted("the stream ended"))
    }
}
