//! The output of NVIDIA's deviceQuery and deviceQueryDrv samples, from CUDA 1 to 13.

mod device;
mod table;
mod write;

use device::Device;
use gpucensus_model::{Gpu, Problem, ProblemCode, limits::MAX_GPUS};
pub use write::render;

use super::{Dump, Remark, Tool, paste::Line, sections::Sign};

pub(super) fn sign(line: &str) -> Option<Sign> {
    if line.starts_with("CUDA Device Query") {
        return Some(Sign::Opens);
    }
    (device_count(line).is_some() || Device::open(line).is_some()).then_some(Sign::Belongs)
}

/// From `Detected 4 CUDA Capable device(s)` or `There are 4 devices supporting CUDA`.
fn device_count(line: &str) -> Option<usize> {
    let rest = ["Detected ", "Found ", "There is ", "There are "].iter().find_map(|start| line.strip_prefix(start))?;
    let (count, what) = rest.split_once(' ')?;
    count.parse().ok().filter(|_| what.contains("CUDA"))
}

/// From `Peer access from NAME (GPU0) -> NAME (GPU1) : Yes`.
fn peer_access(line: &str) -> Option<(u8, u8, bool)> {
    let (from, to) = line.strip_prefix("Peer access from")?.split_once("->")?;
    let number = |side: &str| side.rsplit_once("(GPU")?.1.split_once(')')?.0.parse().ok();
    Some((number(from)?, number(to)?, to.ends_with("Yes")))
}

fn is_last_line(line: &str) -> bool {
    ["deviceQuery, CUDA Driver", "Result = ", "PASSED", "Test PASSED", "TEST PASSED"]
        .iter()
        .any(|end| line.starts_with(end))
}

pub(super) fn read(lines: &[Line<'_>]) -> Result<Dump, Remark> {
    let mut dump = Dump::new(Tool::DeviceQuery, lines[0].number);
    let mut devices: Vec<Device> = Vec::new();
    let (mut peers, mut ended) = (Vec::new(), false);
    for line in lines {
        let text = line.text.split_whitespace().collect::<Vec<_>>().join(" ");
        if let Some(device) = Device::open(&text) {
            if devices.iter().any(|other| other.number == device.number) {
                let cause = "this device number comes twice: if these are several nodes, give each its own file or \
                             `host: ` prefix";
                return Err(Remark::at(line.number, cause));
            }
            if devices.len() == MAX_GPUS {
                return Err(Remark::at(line.number, format!("the limit is {MAX_GPUS} GPUs in a node")));
            }
            devices.push(device);
            ended = false;
        } else if let Some(count) = device_count(&text) {
            dump.declared = Some(count);
        } else if let Some(access) = peer_access(text.trim_start_matches(['>', ' '])) {
            peers.push(access);
        } else if is_last_line(&text) {
            ended = true;
            let count = text.split_once("NumDevs = ").and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
            dump.declared = dump.declared.or(count);
        } else if let Some(device) = devices.last_mut().filter(|_| !ended) {
            device.read_line(&text, &mut dump.report.system);
        }
    }
    if devices.iter().all(Device::is_emulated) && (ended || !devices.is_empty()) {
        dump.declared = None;
        dump.fail(Problem::new(ProblemCode::CudaFailed, "deviceQuery found no GPU: `nvidia-smi -q` may tell why"));
        return Ok(dump);
    }
    let peers_are_whole = ended || peers.len() == devices.len() * devices.len().saturating_sub(1);
    let ended = ended || devices.last().is_some_and(Device::is_whole);
    let numbers: Vec<_> = devices.iter().map(|device| device.number).collect();
    dump.declared = dump.declared.max(numbers.iter().max().map(|&highest| usize::from(highest) + 1));
    dump.report.gpus = devices.into_iter().map(Device::into_gpu).collect();
    dump.check_complete(ended);
    if lines.iter().any(|line| line.text.contains("Result = FAIL")) {
        dump.fail(Problem::new(
            ProblemCode::DumpIncomplete,
            "deviceQuery failed, so GPUs may be absent: add `nvidia-smi -q`",
        ));
    }

    if dump.report.gpus.iter().any(|gpu| gpu.spec.mig_unlisted) {
        gather_instances(&mut dump);
        return Ok(dump);
    }
    forget_shared_addresses(&mut dump.report.gpus);
    if !dump.report.partial {
        dump.number_gpus();
        // Before CUDA 5.5, deviceQuery has no lines on peers.
        if peers_are_whole && (!peers.is_empty() || numbers.len() == 1) {
            set_peers(&mut dump.report.gpus, &numbers, &peers);
        }
    }
    Ok(dump)
}

/// Makes one card of the MIG instances in one slot.
fn gather_instances(dump: &mut Dump) {
    let mut cards: Vec<Gpu> = Vec::new();
    for gpu in dump.report.gpus.drain(..) {
        match cards.iter_mut().find(|card| gpu.pci.is_some() && card.pci == gpu.pci) {
            Some(card) => card.mig_devices.extend(gpu.mig_devices),
            None => cards.push(Gpu { index: None, ..gpu }),
        }
    }
    (dump.report.gpus, dump.declared) = (cards, None);
    let cause =
        "deviceQuery ran in a MIG instance, which hides its card's size and the other GPUs: add `nvidia-smi -q`";
    dump.fail(Problem::new(ProblemCode::DumpIncomplete, cause));
}

/// Before CUDA 5.5 the PCI domain is not printed, and on some machines it is all that tells the cards apart.
fn forget_shared_addresses(gpus: &mut [Gpu]) {
    let is_shared = |gpu: &Gpu| gpu.pci.is_some() && gpus.iter().filter(|other| other.pci == gpu.pci).count() > 1;
    if gpus.iter().any(is_shared) {
        gpus.iter_mut().for_each(|gpu| gpu.pci = None);
    }
}

/// `numbers` are CUDA's for `gpus`, and `access` is in those too.
fn set_peers(gpus: &mut [Gpu], numbers: &[u8], access: &[(u8, u8, bool)]) {
    let indexes: Vec<_> = gpus.iter().map(|gpu| gpu.index).collect();
    let index_of = |number| indexes[numbers.iter().position(|&known| known == number)?];
    for (gpu, &number) in gpus.iter_mut().zip(numbers) {
        let reached = access.iter().filter(|&&(from, _, allowed)| allowed && from == number);
        gpu.peers = Some(reached.filter_map(|&(_, to, _)| index_of(to)).collect());
    }
}
