//! Every fault that gpucensus knows. `docs/faults.md` is written from these rows.

use super::{
    Effect::{self, AsProbed, Card, Node, Unobserved},
    Family::{self, Fabric, Memory, Mig},
    Fault, Flag, Gap,
};
use crate::{
    Gpu, GpuSpec,
    GpuState::{self, Faulty, Lost, Missing, Unusable},
    Severity::{self, Error, Info, Warning},
};

const ASK_THE_DOCTOR: &str = "Run `gpucensus-agent doctor` on the node: it names the cause and the remedy.";

#[rustfmt::skip]
pub static FAULTS: &[Fault] = &[
    // Where nothing more exact is known. `NEWER_PROBLEM` is the first row.
    fault("node_problem", AsProbed, Error)
        .cause("the agent reports a problem that this release does not know")
        .remedy("Read its message, and upgrade the collector."),
    fault("gpu_faulty", Card(Faulty), Error)
        .cause("the card has a fault that this release does not know")
        .remedy("Drain the node. Run `gpucensus-agent doctor` on the node: it names the cause and the remedy."),
    fault("gpu_unusable", Card(Unusable), Error)
        .cause("CUDA cannot use the card")
        .remedy(ASK_THE_DOCTOR),
    fault("gpu_unreadable", AsProbed, Error)
        .cause("the card could not be read")
        .remedy("Look for Xid lines in `dmesg`, and reset the GPU or reboot."),
    fault("gpu_lost", Card(Lost), Error)
        .cause("the card has fallen off the bus")
        .remedy("Drain the node and power-cycle it. If the card drops out again, reseat or replace it."),
    fault("gpu_missing", Card(Missing), Error)
        .cause("the card is no longer in the node")
        .remedy("Look for the card with lspci. If it was taken out on purpose, run `gpucensus node accept`."),

    // Memory and resets, the gravest first.
    fault("remap_failed", Card(Faulty), Error)
        .cause("row remapping has failed, so bad memory stays in use")
        .remedy("Drain the node and have the card replaced.")
        .flag(|gpu| gpu.spec.remap_failed)
        .family(Memory)
        .gap("row remapping", has_row_remapping),
    fault("sram_threshold", Card(Faulty), Error)
        .cause("uncorrectable SRAM errors have passed NVIDIA's threshold")
        .remedy("Drain the node and have the card replaced.")
        .flag(|gpu| gpu.spec.sram_threshold)
        .family(Memory)
        .gap("SRAM errors", has_row_remapping),
    fault("unrepairable_memory", Card(Faulty), Error)
        .cause("the card has bad memory that it cannot repair")
        .remedy("Drain the node and have the card replaced.")
        .flag(|gpu| gpu.spec.unrepairable_memory)
        .family(Memory),
    fault("reset_required", Card(Unusable), Error)
        .cause("the driver will not use the card until it is reset")
        .remedy("Drain the node, then reset the GPU (nvidia-smi -r) or reboot. The field recovery_action says \
                 which the driver asks for.")
        .flag(|gpu| asks_for(gpu, &["reset", "reboot", "bus_reset", "system_reboot"]))
        .family(Memory),
    fault("drain_needed", Card(Faulty), Error)
        .cause("the driver asks that no new work be given to the card")
        .remedy("Drain the node, and reset the GPU (nvidia-smi -r) when its jobs have ended.")
        .flag(|gpu| asks_for(gpu, &["drain_p2p", "drain_and_reset"]))
        .family(Memory),
    fault("ecc_errors", Effect::None, Warning)
        .cause("the card has had uncorrectable ECC errors")
        .remedy("Drain the node and reset the GPU (nvidia-smi -r); without persistence mode, reboot. If the errors \
                 come back, have the card replaced.")
        .flag(|gpu| gpu.spec.ecc_errors)
        .family(Memory)
        .gap("ECC errors", has_ecc),
    fault("reset_needed", Effect::None, Warning)
        .cause("bad memory is set aside only at the next reset")
        .remedy("Drain the node, then reset the GPU (nvidia-smi -r) or reboot.")
        .flag(|gpu| gpu.spec.remap_pending)
        .family(Memory),
    fault("repair_pending", Effect::None, Warning)
        .cause("a memory channel or TPC is repaired only at the next reset")
        .remedy("Drain the node, then reboot it.")
        .flag(|gpu| gpu.spec.repair_pending)
        .family(Memory),
    fault("recovery_requested", Effect::None, Warning)
        .cause("the driver asks for a recovery action")
        .remedy("See the field recovery_action. For recover_imex_domain, restart nvidia-imex on every node of the \
                 domain.")
        .flag(|gpu| gpu.spec.recovery_action().map(|action| action != "none"))
        .family(Memory),

    // Power, fabric, firmware and licence.
    fault("power_brake", Card(Faulty), Error)
        .cause("the server holds the card's power brake, so it runs at a fraction of its speed")
        .remedy("Drain the node. Check its power supplies, its power cables and the BMC's log.")
        .flag(|gpu| gpu.spec.power_brake)
        .gap("the power brake", has_ecc),
    fault("fabric_manager", Node(Unusable), Error)
        .cause("the NVLink fabric is not ready, so CUDA cannot start")
        .remedy("Start nvidia-fabricmanager, in the driver's version, and read its log. With FABRIC_MODE=1, \
                 activate a partition that holds the GPU.")
        .flag(|gpu| gpu.spec.fabric_state.as_ref().map(|state| state != "ready"))
        .family(Fabric),
    fault("fabric_unhealthy", Card(Faulty), Error)
        .cause("the card's NVLink fabric is unhealthy")
        .remedy("Drain the node. `nvidia-smi -q` gives the cause under Fabric; read the fabric manager's log too.")
        .flag(|gpu| gpu.spec.fabric_health.as_ref().map(|health| health == "unhealthy"))
        .family(Fabric),
    fault("fabric_degraded", Effect::None, Warning)
        .cause("the card's NVLink fabric has less than its full bandwidth")
        .remedy("See `nvidia-smi nvlink -s`, and check the switches and their cables.")
        .flag(|gpu| gpu.spec.fabric_health.as_ref().map(|health| health == "degraded"))
        .family(Fabric),
    fault("inforom_corrupt", Effect::None, Warning)
        .cause("the card's infoROM is corrupt, so its record of bad memory cannot be trusted")
        .remedy("Power-cycle the node. If it stays, ask the vendor to flash or replace the card.")
        .flag(|gpu| gpu.spec.inforom_ok.map(|is_ok| !is_ok)),
    fault("vgpu_unlicensed", Effect::None, Warning)
        .cause("the vGPU has no licence, so CUDA is slowed and later refused")
        .remedy("Check the nvidia-gridd service, its client token and the licence server.")
        .flag(|gpu| gpu.spec.vgpu_licensed.map(|has_one| !has_one))
        .gap("the vGPU licence", is_vgpu),
    fault("vgpu_host", Card(Unusable), Info)
        .cause("the card serves vGPUs, so its host has no CUDA")
        .remedy("Nothing is wrong. To count the vGPUs, run agents in the guests.")
        .flag(|gpu| Some(gpu.spec.is_vgpu_host())),

    // Settings.
    fault("ecc_pending", Effect::None, Warning)
        .cause("the ECC mode changes at the next reset")
        .remedy("Reset the GPU or reboot to apply the change, or take it back with nvidia-smi -e.")
        .flag(|gpu| gpu.spec.ecc_pending())
        .gap("the next ECC mode", has_ecc),
    fault("mig_pending", Effect::None, Warning)
        .cause("the MIG mode changes at the next reset")
        .remedy("Reset the GPU or reboot to apply the change, or take it back with nvidia-smi -mig.")
        .flag(|gpu| gpu.spec.mig_pending())
        .family(Mig)
        .gap("the next MIG mode", has_mig_on),
    fault("mig_no_instances", Effect::None, Warning)
        .cause("MIG is on with no instances, so no job can run")
        .remedy("Create instances (nvidia-smi mig -cgi ... -C; a reboot removes them), or turn MIG off.")
        .flag(|gpu| Some(has_mig_on(&gpu.spec) && gpu.mig_instances()?.is_empty()))
        .family(Mig)
        .gap("MIG instances", has_mig_on),

    // What probes and dumps report as problems. Their messages have the details.
    fault("driver_mismatch", Node(Unusable), Error)
        .cause("the driver's libraries do not match its kernel module")
        .remedy("Reboot, or reload the nvidia modules, to finish the upgrade."),
    fault("no_driver", AsProbed, Error)
        .cause("no NVIDIA driver is loaded")
        .remedy(ASK_THE_DOCTOR),
    fault("driver_too_old", AsProbed, Error)
        .cause("the driver is too old")
        .remedy(ASK_THE_DOCTOR),
    fault("gpu_not_in_driver", AsProbed, Error)
        .cause("the card is on the bus, but the driver does not list it")
        .remedy(ASK_THE_DOCTOR),
    fault("nvml_failed", AsProbed, Error)
        .cause("NVML fails")
        .remedy(ASK_THE_DOCTOR),
    fault("cuda_failed", AsProbed, Error)
        .cause("CUDA fails")
        .remedy(ASK_THE_DOCTOR),
    fault("stub_library", AsProbed, Error)
        .cause("a stub stands in for the driver's library")
        .remedy(ASK_THE_DOCTOR),
    fault("permission_denied", AsProbed, Error)
        .cause("the agent may not open the GPUs")
        .remedy(ASK_THE_DOCTOR),
    fault("devices_lost", AsProbed, Error)
        .cause("the agent's container has lost the GPUs")
        .remedy(ASK_THE_DOCTOR),
    fault("probe_hung", AsProbed, Error)
        .cause("the driver hangs")
        .remedy(ASK_THE_DOCTOR),
    fault("probe_crashed", AsProbed, Error)
        .cause("the driver crashed the probe")
        .remedy(ASK_THE_DOCTOR),
    fault("gpu_other_driver", AsProbed, Error)
        .cause("the card is bound to another kernel driver")
        .remedy("If it is passed through to a guest, run an agent there. Otherwise bind it to the vendor's driver."),
    fault("dump_incomplete", Unobserved, Warning)
        .cause("the dump is incomplete")
        .remedy("Take the dump again, and import it."),
    fault("probe_paused", Unobserved, Info)
        .cause("probing is paused")
        .remedy("Run `gpucensus-agent resume` when the maintenance is over: until then the node's data ages."),
    fault("probe_stale", Effect::None, Warning)
        .cause("the agent is alive, but its last full look is old")
        .remedy("Run `gpucensus-agent doctor` on the node. If probing is paused, resume it."),
    fault("toolkits_hung", Effect::None, Warning)
        .cause("a folder of CUDA toolkits does not answer")
        .remedy("Check the node's network file systems."),
    fault("no_gpu", Effect::None, Info)
        .cause("there is no GPU")
        .remedy("If the node should have GPUs, look for them with lspci."),
    fault("identity_conflict", Effect::None, Error)
        .cause("another machine claims to be this node")
        .remedy("Give each machine its own name and agent state folder; `gpucensus node reset` frees the name."),
];

pub(super) static NEWER_PROBLEM: &Fault = &FAULTS[0];

/// The row for a card whose state no other fault explains.
pub(super) fn for_unexplained(state: GpuState) -> Option<&'static Fault> {
    let code = match state {
        GpuState::Ok => return None,
        Faulty | GpuState::Other(_) => "gpu_faulty",
        Unusable => "gpu_unusable",
        Lost => "gpu_lost",
        Missing => "gpu_missing",
        GpuState::Unknown => "gpu_unreadable",
    };
    Some(Fault::of(code))
}

fn asks_for(gpu: &Gpu, actions: &[&str]) -> Option<bool> {
    gpu.spec.recovery_action().map(|action| actions.contains(&action))
}

/// A GeForce reports no ECC mode, and nor does a short dump. Only the latter can be of a chip made for data centres.
fn has_ecc(spec: &GpuSpec) -> bool {
    spec.ecc.unwrap_or_else(|| spec.cc.is_some_and(|cc| matches!(cc.sm(), 37 | 60 | 70 | 80 | 90 | 100..=107)))
}

/// It came with Ampere, as did the threshold for SRAM errors, and needs ECC.
fn has_row_remapping(spec: &GpuSpec) -> bool {
    has_ecc(spec) && spec.cc.is_some_and(|cc| cc.major >= 8)
}

fn has_mig_on(spec: &GpuSpec) -> bool {
    spec.mig == Some(true)
}

fn is_vgpu(spec: &GpuSpec) -> bool {
    spec.virtualization.as_deref() == Some("vgpu")
}

const fn fault(code: &'static str, effect: Effect, severity: Severity) -> Fault {
    Fault { code, effect, severity, cause: "", remedy: "", flag: None }
}

impl Fault {
    const fn cause(self, cause: &'static str) -> Self {
        Self { cause, ..self }
    }

    const fn remedy(self, remedy: &'static str) -> Self {
        Self { remedy, ..self }
    }

    const fn flag(self, is_raised: fn(&Gpu) -> Option<bool>) -> Self {
        Self { flag: Some(Flag { is_raised, family: None, gap: None }), ..self }
    }

    const fn family(self, family: Family) -> Self {
        let flag = self.flag.expect("the flag comes first");
        Self { flag: Some(Flag { family: Some(family), ..flag }), ..self }
    }

    const fn gap(self, subject: &'static str, applies: fn(&GpuSpec) -> bool) -> Self {
        let flag = self.flag.expect("the flag comes first");
        Self { flag: Some(Flag { gap: Some(Gap { applies, subject }), ..flag }), ..self }
    }
}
