//! Running probe children under a deadline. The answer is taken as it is written; the child is reaped afterwards.

use std::{
    fs::{File, TryLockError},
    io,
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use gpucensus_model::GpuUuid;
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::{Child, Command},
    time::{Instant, sleep, timeout_at},
};

use super::{
    ProbeArgs,
    driver::{CHILD_ARGUMENT, CHILD_NAME, Order},
    finding::{Failure, Finding, Reading, Source},
    root::Root,
};

/// A child that writes more has gone wrong.
const MAX_OUTPUT_BYTES: u64 = 16 << 20;
const LOCK_POLL: Duration = Duration::from_millis(20);

/// A file that every child holds locked for as long as it lives. A child stuck in the driver survives even SIGKILL and
/// its agent, and this keeps any later agent from adding to it.
#[derive(Debug, Clone)]
pub struct ProbeLock(pub PathBuf);

impl ProbeLock {
    /// `None` if a child still lives after `patience`.
    pub async fn acquire(&self, patience: Duration) -> io::Result<Option<File>> {
        let file = File::options().create(true).append(true).open(&self.0)?;
        let deadline = Instant::now() + patience;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(file)),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => sleep(LOCK_POLL).await,
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }
}

pub struct Children<'a> {
    pub args: &'a ProbeArgs,
    /// The held [`ProbeLock`], which each child inherits as its standard input.
    pub lock: Option<File>,
}

impl Children<'_> {
    pub async fn nvml(&self, brief: bool) -> Reading {
        self.read(Source::Nvml, brief, &[]).await
    }

    /// `only` narrows CUDA to those cards; empty means all.
    pub async fn cuda(&self, only: &[GpuUuid]) -> Reading {
        self.read(Source::Cuda, false, only).await
    }

    async fn read(&self, source: Source, brief: bool, only: &[GpuUuid]) -> Reading {
        let (sysroot, driver_root) = (self.args.root(), self.args.driver_root.clone().map(Root));
        let mut order = Order { source, sysroot, driver_root, first: 0, timeout: self.args.probe_timeout, brief };
        let deadline = Instant::now() + order.timeout;
        let mut reading = Reading::default();
        while let Err(failure) = self.run(&order, only, deadline, &mut reading).await {
            let unfinished = reading.cards.values().filter(|card| !card.finished).count();
            if failure == Failure::Hung || unfinished <= 1 {
                reading.break_off_all(&failure);
                break;
            }
            // A card that crashes the library must not hide those after it.
            order.first = reading.break_off(failure).map_or(0, |culprit| culprit + 1);
        }
        reading
    }

    async fn run(
        &self,
        order: &Order,
        only: &[GpuUuid],
        deadline: Instant,
        reading: &mut Reading,
    ) -> Result<(), Failure> {
        let mut child = self.spawn(order, only).map_err(|error| Failure::Crashed(format!("cannot start: {error}")))?;
        let mut lines = BufReader::new(child.stdout.take().expect("piped").take(MAX_OUTPUT_BYTES)).split(b'\n');
        let listen = async {
            while let Ok(Some(line)) = lines.next_segment().await {
                match serde_json::from_slice(&line) {
                    Ok(Finding::Done) => return Ok(()),
                    Ok(finding) => reading.add(finding),
                    // Libraries print warnings of their own.
                    Err(_) => {}
                }
            }
            Err(Failure::Crashed(
                child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string()),
            ))
        };
        let outcome = timeout_at(deadline, listen).await.unwrap_or(Err(Failure::Hung));
        if outcome == Err(Failure::Hung) {
            ask_to_end(&child);
        }
        tokio::spawn(reap(child, deadline + order.grace()));
        outcome
    }

    fn spawn(&self, order: &Order, only: &[GpuUuid]) -> io::Result<Child> {
        // This path still works after a package upgrade has replaced the program.
        let mut command = Command::new("/proc/self/exe");
        command.arg0(CHILD_NAME).arg(CHILD_ARGUMENT).arg(serde_json::to_string(order)?);
        command
            .env_remove("CUDA_VISIBLE_DEVICES")
            .env("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
            .env("CUDA_CACHE_DISABLE", "1")
            // Where MPS runs, a client starts its server for the client's user, and sees only the daemon's GPUs.
            .env("CUDA_MPS_PIPE_DIRECTORY", "/nonexistent");
        if !only.is_empty() {
            command.env("CUDA_VISIBLE_DEVICES", only.iter().map(GpuUuid::to_string).collect::<Vec<_>>().join(","));
        }
        let lock = self.lock.as_ref().map(File::try_clone).transpose()?;
        command.stdin(lock.map_or_else(Stdio::null, Stdio::from)).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()
    }
}

fn ask_to_end(child: &Child) {
    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        let _ = kill_process(pid, Signal::TERM);
    }
}

/// Killing a process inside the driver has frozen GPUs, so that comes last.
async fn reap(mut child: Child, last_moment: Instant) {
    if timeout_at(last_moment, child.wait()).await.is_err() {
        let _ = child.kill().await;
    }
}
