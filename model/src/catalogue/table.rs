//! The catalogue's rows, in the order in which columns are shown.

use strum::VariantNames;

use super::{Definition, Read, Scope, derived};
use crate::{Gpu, GpuSpec, GpuState, Kind, Node, NodeStatus, ProblemCode, System, Value, capability::Arithmetic};

impl Definition {
    const fn new(name: &'static str, kind: Kind, help: &'static str, read: Read) -> Self {
        let unit = match kind {
            Kind::Size => "bytes",
            Kind::NominalSize => "GB",
            _ => "",
        };
        Self {
            name,
            kind,
            help,
            read,
            unit,
            choices: &[],
            core: false,
            tracked: false,
            peers_agree: false,
            list: false,
            of_product: false,
        }
    }

    const fn core(self) -> Self {
        Self { core: true, ..self }
    }

    const fn tracked(self) -> Self {
        Self { tracked: true, ..self }
    }

    const fn peers_agree(self) -> Self {
        Self { peers_agree: true, ..self }
    }

    const fn list(self) -> Self {
        Self { list: true, ..self }
    }

    const fn unit(self, unit: &'static str) -> Self {
        Self { unit, ..self }
    }

    const fn choices(self, choices: &'static [&'static str]) -> Self {
        Self { choices, ..self }
    }

    const fn scope(self, scope: Scope) -> Self {
        let read = match self.read {
            Read::Node(_, read) => Read::Node(scope, read),
            Read::Gpu(_, read) => Read::Gpu(scope, read),
            read => read,
        };
        Self { read, ..self }
    }
}

type Words = &'static str;

const fn node(name: Words, kind: Kind, help: Words, read: for<'a> fn(&'a Node) -> Value<'a>) -> Definition {
    Definition::new(name, kind, help, Read::Node(Scope::Node, read))
}

const fn system(name: Words, kind: Kind, help: Words, read: for<'a> fn(&'a System) -> Value<'a>) -> Definition {
    Definition::new(name, kind, help, Read::System(read))
}

const fn spec(name: Words, kind: Kind, help: Words, read: for<'a> fn(&'a GpuSpec) -> Value<'a>) -> Definition {
    Definition::new(name, kind, help, Read::Spec(read))
}

/// `read` needs no more than [`GpuSpec::product`].
const fn product(name: Words, kind: Kind, help: Words, read: for<'a> fn(&'a GpuSpec) -> Value<'a>) -> Definition {
    Definition { of_product: true, ..spec(name, kind, help, read) }
}

const fn card(name: Words, kind: Kind, help: Words, read: for<'a> fn(&'a Gpu) -> Value<'a>) -> Definition {
    Definition::new(name, kind, help, Read::Gpu(Scope::Card, read))
}

const ARCHITECTURES: &[&str] = &[
    "Tesla",
    "Fermi",
    "Kepler",
    "Maxwell",
    "Pascal",
    "Volta",
    "Turing",
    "Ampere",
    "Ada",
    "Hopper",
    "Blackwell",
    "Rubin",
];

/// What all `label.KEY` fields share. `Field` reads their values itself.
pub static LABEL: Definition = node("label.KEY", Kind::Text, "A label of the node", |_| Value::Null).tracked();
/// What all `card.KEY` fields share.
pub static CARD_LABEL: Definition =
    card("card.KEY", Kind::Text, "A label of the card, which goes where the card goes", |_| Value::Null);
/// What all `attr.NAME` fields share.
pub static ATTRIBUTE: Definition = card("attr.NAME", Kind::Integer, "A CUDA device attribute", |_| Value::Null);

#[rustfmt::skip]
pub static FIELDS: &[Definition] = {
    use Kind::*;
    &[
        node("node", Text, "The node's name", |n| n.name.as_str().into()).scope(Scope::Name).core(),
        card("index", Integer, "The GPU's number in nvidia-smi", |g| g.index.into()).core(),
        card("uuid", Uuid, "The card's identity", |g| g.uuid.into()).core(),
        card("serial", Text, "The board's serial number; two GPUs on one board share it", |g| (&g.serial).into()).core().tracked(),
        card("pci", Pci, "The slot's PCI address", |g| g.pci.into()).core().tracked(),
        product("vendor", Text, "The GPU's maker", |s| (&s.vendor).into()).core(),
        product("model", Text, "The name that the driver gives", |s| (&s.model).into()).core().tracked(),
        product("arch", Text, "The architecture, from the compute capability", |s| s.cc.and_then(|cc| cc.facts()).map(|facts| facts.arch).into()).choices(ARCHITECTURES).core(),
        product("cc", Capability, "Compute capability", |s| s.cc.into()).core().tracked(),
        product("memory", Size, "Total memory as NVML gives it, else as CUDA does", |s| s.memory().into()).core().tracked().peers_agree(),
        product("memory_usable", Size, "Total memory as CUDA gives it", |s| s.memory_usable.into()).core(),
        product("memory_nominal", NominalSize, "The size on the box", derived::memory_nominal).core(),
        product("sms", Integer, "Streaming multiprocessors", |s| s.sms.into()).core().tracked(),
        product("cores", Integer, "FP32 cores of the whole GPU", |s| derived::cores(s).into()).core(),
        product("bandwidth", Integer, "Peak memory bandwidth", |s| derived::bandwidth(s).into()).unit("GB/s").core(),
        system("driver", Driver, "The NVIDIA driver's version", |s| s.driver.into()).core().tracked().peers_agree(),
        system("cuda", Cuda, "The highest CUDA level that the driver supports", |s| s.cuda.into()).core().tracked().peers_agree(),
        card("vbios", Text, "Video BIOS version", |g| (&g.vbios).into()).core().tracked().peers_agree(),
        product("ecc", Bool, "ECC is on", |s| s.ecc.into()).core().tracked().peers_agree(),
        product("mig", Bool, "MIG mode is on", |s| s.mig.into()).core().tracked(),
        product("integrated", Bool, "The memory is shared with the host", |s| s.integrated.into()).core(),
        card("state", Text, "Whether the GPU should get jobs", |g| g.state.name().into()).scope(Scope::State).choices(GpuState::VARIANTS).core().tracked(),
        node("node_status", Text, "Whether the node reports", |n| n.status.name().into()).scope(Scope::Liveness).choices(NodeStatus::VARIANTS).core(),
        node("last_seen", Time, "When the node was last heard from, or imported", derived::last_seen).scope(Scope::Liveness).core(),

        product("fp16", Bool, "Half-precision arithmetic in hardware", |s| derived::has(s, Arithmetic::Fp16).into()),
        product("tensor_cores", Bool, "Has tensor cores", |s| derived::has(s, Arithmetic::TensorCores).into()),
        product("bf16", Bool, "bfloat16 in hardware", |s| derived::has(s, Arithmetic::Bf16).into()),
        product("tf32", Bool, "Tensor cores take TF32", |s| derived::has(s, Arithmetic::Bf16).into()),
        product("fp8", Bool, "Tensor cores take FP8", |s| derived::has(s, Arithmetic::Fp8).into()),
        product("fp4", Bool, "Tensor cores take FP4", |s| derived::has(s, Arithmetic::Fp4).into()),
        product("cores_per_sm", Integer, "FP32 cores in one multiprocessor", |s| s.cc.and_then(|cc| cc.cores_per_sm()).into()),
        product("clock", Integer, "Highest core clock", |s| s.clock.into()).unit("MHz"),
        product("memory_clock", Integer, "Highest memory clock", |s| s.memory_clock.into()).unit("MHz"),
        product("bus_width", Integer, "Memory bus width", |s| s.bus_width.into()).unit("bits"),
        product("pci_id", Text, "PCI vendor and device id", |s| (&s.pci_id).into()),
        spec("part_number", Text, "The board's part number", |s| (&s.part_number).into()).tracked(),
        card("minor", Integer, "The N of /dev/nvidiaN", |g| g.minor.into()),
        card("numa_node", Integer, "The NUMA node nearest to the slot", |g| g.numa_node.into()).tracked(),
        card("peers", Integer, "Indexes of the GPUs whose memory this one can reach", |g| g.peers.map(|peers| Value::from_iter(peers.iter())).into()).list(),
        spec("power_limit", Integer, "The power limit in force", |s| s.power_limit.into()).unit("W").tracked().peers_agree(),
        spec("persistence", Bool, "Persistence mode is on", |s| s.persistence.into()).tracked().peers_agree(),
        product("compute_mode", Text, "Who may use the GPU", |s| (&s.compute_mode).into()).choices(&["default", "exclusive_thread", "prohibited", "exclusive_process"]).tracked().peers_agree(),
        spec("pcie_width", Integer, "PCIe lanes negotiated while the card is not idle", |s| s.pcie_width.into()).unit("lanes").tracked().peers_agree(),
        spec("pcie_width_max", Integer, "PCIe lanes that the card has", |s| s.pcie_width_max.into()).unit("lanes"),
        spec("pcie_gen", Integer, "Top PCIe generation", |s| s.pcie_gen.into()).tracked(),
        spec("nvlinks_up", Integer, "NVLink links that are active", |s| s.nvlinks_up.into()).tracked().peers_agree(),
        spec("fabric_clique", Text, "The NVLink fabric's cluster and clique", |s| (&s.fabric_clique).into()).tracked(),
        product("virtualization", Text, "none, passthrough, vgpu, host_vgpu or host_vsga", |s| (&s.virtualization).into()).tracked(),
        product("kernel_driver", Text, "The kernel driver bound to the card", |s| (&s.kernel_driver).into()).tracked(),
        card("mig_instances", Integer, "How many MIG instances the card has", |g| g.mig_instances().map(<[_]>::len).into()),
        card("mig_profile", Text, "Profiles of the card's MIG instances", |g| derived::of_mig_instances(g, |i| i.profile.as_deref())).list(),
        card("mig_memory", Size, "Memory sizes of the card's MIG instances", |g| derived::of_mig_instances(g, |i| i.memory)).list(),
        card("mig_memory_nominal", NominalSize, "Sizes in the profile names of the card's MIG instances", |g| derived::of_mig_instances(g, derived::mig_memory_nominal)).list(),
        card("mig_layout", Text, "The card's MIG instances, as 2x1g.10gb+1x3g.40gb", derived::mig_layout).tracked().peers_agree(),
        spec("ecc_pending", Bool, "A change of ECC mode waits for a reset", |s| s.ecc_pending().into()).tracked(),
        spec("mig_pending", Bool, "A change of MIG mode waits for a reset", |s| s.mig_pending().into()).tracked(),
        spec("remap_pending", Bool, "A row remapping or a page retirement waits for a reset", |s| s.remap_pending.into()).tracked(),
        spec("remap_failed", Bool, "A row remapping has failed", |s| s.remap_failed.into()).tracked(),
        spec("ecc_errors", Bool, "Uncorrectable ECC errors were seen since the last reset or boot", |s| s.ecc_errors.into()).tracked(),
        spec("recovery_action", Text, "What the driver asks for, such as none, reset, reboot or drain_and_reset", |s| s.recovery_action().into()).tracked(),
        spec("power_brake", Bool, "The server holds the card's power brake", |s| s.power_brake.into()).tracked(),
        spec("sram_threshold", Bool, "Uncorrectable SRAM errors have passed NVIDIA's threshold", |s| s.sram_threshold.into()).tracked(),
        spec("unrepairable_memory", Bool, "The card has bad memory that it cannot repair", |s| s.unrepairable_memory.into()).tracked(),
        spec("repair_pending", Bool, "The repair of a memory channel or TPC waits for a reset", |s| s.repair_pending.into()).tracked(),
        spec("fabric_state", Text, "How far the card has joined its NVLink fabric", |s| (&s.fabric_state).into()).choices(&["not_started", "in_progress", "ready", "failed"]).tracked(),
        spec("fabric_health", Text, "The health of the card's NVLink fabric", |s| (&s.fabric_health).into()).choices(&["healthy", "degraded", "unhealthy"]).tracked(),
        spec("vgpu_licensed", Bool, "The vGPU has its licence", |s| s.vgpu_licensed.into()).tracked(),
        spec("inforom_ok", Bool, "The card's infoROM passes its checksum", |s| s.inforom_ok.into()).tracked(),
        card("duplicate", Bool, "Another node lists the same UUID", |g| g.duplicate.into()).tracked(),

        node("gpu_count", Integer, "GPUs present in the node, whatever their state", |n| derived::gpu_count(n).into()).peers_agree(),
        node("problems", Text, "Codes of the node's problems", derived::problem_codes).choices(ProblemCode::VARIANTS).list().tracked(),
        system("kernel_module", Text, "Which NVIDIA kernel module is loaded", |s| (&s.kernel_module).into()).choices(&["open", "proprietary"]).tracked(),
        system("toolkits", Cuda, "Installed CUDA toolkits", |s| s.toolkits.as_ref().map(|all| Value::from_iter(all.iter().copied())).into()).list().tracked(),
        system("container_toolkit", Driver, "The NVIDIA Container Toolkit's version", |s| s.container_toolkit.into()).tracked(),
        system("kernel", Text, "The kernel's release", |s| (&s.kernel).into()).tracked(),
        system("os", Text, "The operating system", |s| (&s.os).into()).tracked(),
        system("cpu_arch", Text, "The CPU architecture", |s| (&s.cpu_arch).into()).tracked(),
        system("agent_version", Text, "The agent's version", |s| (&s.agent_version).into()).tracked(),
        system("simulated", Bool, "The node was made up by the demo or a benchmark", |s| s.simulated.into()),
    ]
};
