//! The messages that the tools, and the shells that run them, print in place of an answer.

use std::sync::Arc;

use gpucensus_model::{Gpu, GpuSpec, GpuState, PciAddress, Problem, ProblemCode, limits::MAX_GPUS};

use super::{Dump, Tool, excerpt, paste::Line};

const NO_HANDLE: &str = "Unable to determine the device handle for";

/// What `lines` say went wrong, with the GPUs that they name; `None` if nothing did.
pub fn read(lines: &[Line<'_>]) -> Option<Dump> {
    let mut dump = None;
    let failures = lines.iter().filter_map(|line| Some((line, diagnose(line.text.trim_start())?)));
    for (line, (code, remedy)) in failures.take(MAX_GPUS) {
        let dump = dump.get_or_insert_with(|| Dump::new(Tool::Failure, line.number));
        let gpu = line.text.split_once(NO_HANDLE).map(|(_, rest)| gpu_without_handle(rest, code));
        let pci = gpu.as_ref().and_then(|gpu| gpu.pci);
        let said = excerpt(line.text).replace(char::is_control, " ");
        dump.fail(Problem::new(code, format!("the dump says \"{said}\": {remedy}")).on_gpu(pci));
        if pci.is_some() && dump.report.gpus.iter().all(|known| known.pci != pci) {
            dump.report.gpus.extend(gpu);
        }
    }
    dump
}

/// Marks the cards that nvidia-smi warns about beside its answer, in any of its forms.
pub fn note_warnings(lines: &[Line<'_>], dumps: &mut [Dump]) {
    for pci in lines.iter().filter_map(|line| corrupt_inforom(line.text)).take(MAX_GPUS) {
        let gpus = dumps.iter_mut().flat_map(|dump| &mut dump.report.gpus);
        if let Some(gpu) = { gpus }.find(|gpu| gpu.pci == Some(pci)) {
            Arc::make_mut(&mut gpu.spec).inforom_ok = Some(false);
        } else if let [dump] = dumps {
            let message = "nvidia-smi says that the GPU's infoROM is corrupted: power-cycle the node";
            dump.report.problems.push(Problem::new(ProblemCode::InforomCorrupt, message).on_gpu(Some(pci)));
        }
    }
}

fn corrupt_inforom(line: &str) -> Option<PciAddress> {
    line.trim_start().strip_prefix("WARNING: infoROM is corrupted at gpu")?.parse().ok()
}

pub fn is_failure(line: &str) -> bool {
    diagnose(line.trim_start()).is_some() || corrupt_inforom(line).is_some()
}

fn diagnose(line: &str) -> Option<(ProblemCode, &'static str)> {
    use ProblemCode::*;
    const SEE_THE_LOG: &str = "look for NVRM and Xid lines in the node's kernel log";
    const MISMATCH: &str = "the driver's libraries and kernel module differ; reboot the node";
    let starts = |starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
    let has = |words: &[&str]| words.iter().any(|word| line.contains(word));

    Some(if starts(&[NO_HANDLE]) {
        if has(&["GPU is lost", "Unknown Error"]) {
            (GpuLost, "the GPU does not answer; look for Xid 79 in the kernel log, and reboot the node")
        } else if has(&["requires reset"]) {
            (ResetRequired, "drain the node, then reset the GPU or reboot")
        } else {
            (GpuUnreadable, SEE_THE_LOG)
        }
    } else if starts(&["NVIDIA-SMI has failed", "NVIDIA-SMI couldn't find", "Failed to initialize NVML"]) {
        if has(&["mismatch"]) {
            (DriverMismatch, MISMATCH)
        } else if has(&["Permissions", "blocked by", "administrator"]) {
            (PermissionDenied, "run nvidia-smi as a user who may open the GPUs")
        } else if has(&["couldn't", "Not Loaded"]) {
            (NoDriver, "install the NVIDIA driver, or load its kernel module")
        } else {
            (NvmlFailed, SEE_THE_LOG)
        }
    } else if starts(&["No devices were found"]) {
        (NvmlFailed, "the driver could start no GPU; look for NVRM lines in the node's kernel log")
    } else if starts(&["cudaGetDeviceCount ", "cuInit(", "CUDA error at ", "checkCudaErrors() "]) {
        let after = ["returned ", "code=", "error = "].iter().find_map(|mark| line.split_once(mark));
        match after.and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()) {
            Some(34) => (StubLibrary, "take the toolkit's stubs folder out of LD_LIBRARY_PATH"),
            Some(35) => (DriverTooOld, "the driver is absent, or older than this deviceQuery; try `nvidia-smi -q`"),
            Some(802) => (FabricManager, "start nvidia-fabricmanager, in the driver's version"),
            Some(803) => (DriverMismatch, MISMATCH),
            _ => (CudaFailed, "CUDA does not start; `nvidia-smi -q` may tell why"),
        }
    } else if starts(&["There is no device supporting CUDA", "There are no available device(s)"]) {
        (CudaFailed, "CUDA sees no GPU; `nvidia-smi -q` may tell why")
    } else if starts(&["Field \""]) && has(&["is not a valid field to query"]) {
        (DumpIncomplete, "this driver is too old for that column; use `nvidia-smi -q`")
    } else if starts(&[
        "ssh: ",
        "Permission denied (",
        "Host key verification",
        "Connection closed",
        "Connection timed",
        "connect: ",
        "command timeout",
    ]) || starts(&["\"unreachable\": true"])
    {
        (DumpIncomplete, "the node was not reached; try it again")
    } else if line.trim_end().ends_with("not found") && has(&["nvidia-smi", "deviceQuery"])
        || line.trim_end().ends_with("No such file or directory") && has(&["nvidia-smi", "deviceQuery"])
    {
        (DumpIncomplete, "the tool is not installed there, or not on the PATH")
    } else {
        return None;
    })
}

/// From ` GPU 0000:3B:00.0: ...`, ` GPU0000:3B:00.0: ...` or ` GPU6: 0000:3B:00.0: ...`.
fn gpu_without_handle(text: &str, code: ProblemCode) -> Gpu {
    let mut words = text.split(' ').map(|word| word.trim_start_matches("GPU").trim_end_matches(':'));
    Gpu {
        index: words.clone().find_map(|word| word.parse().ok()),
        pci: words.find_map(|word| word.parse::<PciAddress>().ok()),
        state: match code {
            ProblemCode::GpuLost => GpuState::Lost,
            ProblemCode::ResetRequired => GpuState::Unusable,
            _ => GpuState::Unknown,
        },
        spec: Arc::new(GpuSpec { vendor: Some(GpuSpec::NVIDIA.into()), ..GpuSpec::default() }),
        ..Gpu::default()
    }
}
