//! The words of each problem: the cause, then the remedy. None holds a time or a count, so reports stay the same.

use gpucensus_model::{
    CudaVersion, DriverVersion, GpuSpec, Problem,
    ProblemCode::{self, *},
    capability::CapabilityFacts,
};

use super::finding::{Failure, Source};

/// The loaded driver's.
#[derive(Debug, Clone, Copy)]
pub struct Versions {
    pub driver: Option<DriverVersion>,
    pub cuda: Option<CudaVersion>,
}

/// Bytes of the loader's or the system's words, which hold paths of any length.
const MAX_DETAIL: usize = 512;

fn problem(code: ProblemCode, cause: &str, remedy: &str) -> Problem {
    let cause: String = cause[..cause.floor_char_boundary(MAX_DETAIL)].replace(char::is_control, " ");
    Problem::new(code, format!("{cause}. {remedy}."))
}

pub fn no_gpu() -> Problem {
    problem(NoGpu, "This machine has no GPU", "If it should have one, check that `lspci` lists it")
}

pub fn files_hung() -> Problem {
    problem(ProbeHung, "A file under /sys, /proc or /etc does not answer", "See `dmesg` for a hung device or mount")
}

pub fn toolkits_hung() -> Problem {
    let remedy = "Check the network file systems under /usr/local, /opt and --toolkit-dir";
    problem(ToolkitsHung, "A folder of CUDA toolkits does not answer, so the toolkits are unknown", remedy)
}

pub fn no_module() -> Problem {
    problem(
        NoDriver,
        "An NVIDIA GPU is on the PCI bus, but the nvidia kernel module is not loaded",
        "Install NVIDIA's driver, or load it with `modprobe nvidia`",
    )
}

pub fn no_libraries(reason: &str) -> Problem {
    let remedy = "Install NVIDIA's driver; in a container, set --driver-root to the host's";
    problem(NoDriver, &format!("The driver's libraries cannot be loaded: {reason}"), remedy)
}

pub fn paused() -> Problem {
    let cause = "Probing is paused for maintenance, so the driver's answers may be out of date";
    problem(ProbePaused, cause, "Run `gpucensus-agent resume` when the work is done")
}

pub fn devices_lost() -> Problem {
    problem(
        DevicesLost,
        "The driver is loaded, but this container or cgroup cannot reach its devices, as after `systemctl daemon-reload`",
        "Restart the container, and give it /dev/nvidia* explicitly",
    )
}

pub fn lost() -> Problem {
    let remedy =
        "Drain the node, look for Xid 79 in `dmesg`, and power-cycle it; if it recurs, reseat or replace the card";
    problem(GpuLost, "The GPU has fallen off the bus", remedy)
}

pub fn reset_required() -> Problem {
    let remedy = "Drain the node, then reset the GPU (nvidia-smi -r) or reboot";
    problem(ResetRequired, "The driver will not use the GPU until it is reset", remedy)
}

pub fn hidden() -> Problem {
    let remedy = "Run the agent outside any job, with access to all of /dev/nvidia*";
    problem(PermissionDenied, "A cgroup, a container or a file mode hides the GPU from the agent", remedy)
}

pub fn withheld(what: &str) -> Problem {
    let remedy = "Let the agent read /dev/nvidia-caps; in a container, set NVIDIA_MIG_MONITOR_DEVICES=all";
    problem(PermissionDenied, &format!("The driver does not let the agent read the GPU's {what}"), remedy)
}

pub fn other_driver(driver: &str) -> Problem {
    let remedy = match driver {
        _ if GpuSpec::passes_through(driver) => "Run an agent in the guest that has it, or bind it to nvidia",
        _ => "Blacklist that module, install NVIDIA's driver and reboot",
    };
    problem(GpuOtherDriver, &format!("The GPU is bound to {driver}, so CUDA cannot use it here"), remedy)
}

pub fn not_in_driver(facts: Option<&CapabilityFacts>, versions: Versions) -> Problem {
    if let (Some(facts), Some(driver)) = (facts, versions.driver) {
        if versions.cuda.is_some_and(|level| level < facts.first_cuda) {
            let remedy = format!("Install a driver for CUDA {} or later", facts.first_cuda);
            return problem(DriverTooOld, &format!("Driver {driver} is older than this {} GPU", facts.arch), &remedy);
        }
        if let Some(last) = facts.last_driver.filter(|&last| last < driver.branch()) {
            let cause = format!("Driver {driver} no longer supports this {} GPU", facts.arch);
            return problem(GpuNotInDriver, &cause, &format!("Install a driver of branch {last}"));
        }
    }
    let remedy = "Look for NVRM lines in `dmesg`, check its power cables, and power-cycle the node";
    problem(GpuNotInDriver, "The GPU is on the PCI bus, but the driver does not list it", remedy)
}

pub fn not_in_cuda() -> Problem {
    let remedy = "Look for Xid lines in `dmesg`, and reset the GPU or reboot";
    problem(CudaFailed, "NVML lists the GPU, but CUDA does not", remedy)
}

pub fn unreadable(source: Source, failure: &Failure) -> Problem {
    let detail = if let Failure::Error(detail) = failure { detail } else { "an error" };
    let remedy = "Look for Xid lines in `dmesg`, and reset the GPU or reboot";
    problem(GpuUnreadable, &format!("{} cannot read the GPU: {detail}", source.name()), remedy)
}

pub fn of_source(source: Source, failure: &Failure, versions: Versions) -> Problem {
    let (name, library) = (source.name(), source.library());
    let version = |version: Option<DriverVersion>| version.map_or("of another version".into(), |it| it.to_string());
    let failed = if source == Source::Nvml { NvmlFailed } else { CudaFailed };
    let (code, cause, remedy) = match failure {
        Failure::NoLibrary(reason) => (
            failed,
            format!("{name}'s library cannot be loaded: {reason}"),
            "Install all of the driver's libraries; in a container, set NVIDIA_DRIVER_CAPABILITIES=compute,utility",
        ),
        Failure::TooOld => (DriverTooOld, format!("The driver is too old: {library} lacks basic calls"), "Upgrade it"),
        Failure::Stub => (
            StubLibrary,
            format!("The {library} that the loader finds is a CUDA toolkit's stub"),
            "Take the toolkit's stubs folder out of LD_LIBRARY_PATH and /etc/ld.so.conf.d",
        ),
        Failure::Mismatch(of_library) => (
            DriverMismatch,
            format!("The kernel module is {}, but {library} is {}", version(versions.driver), version(*of_library)),
            "Reboot, or reload the nvidia modules, to finish the upgrade; else take that library off the loader's path",
        ),
        Failure::NotLoaded => (
            NoDriver,
            format!("{name} finds no kernel driver"),
            "Load it with `modprobe nvidia`, and run `nvidia-smi` as root once to create /dev/nvidia*",
        ),
        Failure::FabricNotReady => (
            FabricManager,
            "CUDA cannot start because the NVLink fabric is not ready (error 802)".into(),
            "Start nvidia-fabricmanager, of the same version as the driver",
        ),
        Failure::Denied => (
            PermissionDenied,
            format!("{name} may not open /dev/nvidia*"),
            "Add the agent's account to the group that owns those files",
        ),
        Failure::NoUvm => (
            CudaFailed,
            "CUDA does not start for the agent, which cannot create the absent /dev/nvidia-uvm".into(),
            "Run `nvidia-modprobe -u -c 0` as root at each boot; a container needs that device too",
        ),
        Failure::Blocked => return devices_lost(),
        Failure::Lost => return lost(),
        Failure::ResetRequired => return reset_required(),
        Failure::NotInitialized => return of_source(source, &Failure::Error("error 3".into()), versions),
        Failure::NoDevice => return not_in_cuda(),
        Failure::Error(detail) => (
            failed,
            format!("{name} does not start: {detail}"),
            "Look for NVRM lines in `dmesg`, check that nvidia_uvm is loaded and /dev/nvidia* exist, or reboot",
        ),
        Failure::Hung => (
            ProbeHung,
            format!("A call to {name} did not return within --probe-timeout"),
            "Look for Xid lines in `dmesg`; a stuck driver usually needs a reboot",
        ),
        Failure::Crashed(how) => (
            ProbeCrashed,
            format!("The {name} probe ended early ({how})"),
            "See whether `nvidia-smi` fails too, and look in `dmesg` for Xid and out-of-memory lines",
        ),
    };
    problem(code, &cause, remedy)
}
