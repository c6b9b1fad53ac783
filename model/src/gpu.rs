//! One GPU. `None` always means unknown, never zero or "off".
//!
//! The serde forms are stored in databases and in `probe -o json` files: add fields, but never rename one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Attributes, CardAttributes, CardLabels, ComputeCapability, GpuUuid, PciAddress, Text};

crate::open_enum! {
    /// Whether a GPU should get jobs: only if it is `Ok`. Up to `Lost`, a later state is a worse one.
    #[derive(Default)]
    pub enum GpuState {
        Ok = "ok",
        /// CUDA may work, but the card must get no jobs.
        Faulty = "faulty",
        /// Present, but CUDA cannot use it.
        Unusable = "unusable",
        /// Fell off the bus.
        Lost = "lost",
        /// Was here, and the node no longer sees it. Only a collector says this.
        Missing = "missing",
        /// The probe failed.
        #[default]
        Unknown = "unknown",
    }
}

impl GpuState {
    /// The driver and CUDA both answer for the card.
    pub fn works(self) -> bool {
        matches!(self, Self::Ok | Self::Faulty)
    }
}

/// What is particular to one card in one slot.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gpu {
    /// As nvidia-smi counts. Not stable across boots.
    pub index: Option<u8>,
    pub uuid: Option<GpuUuid>,
    /// The board's, so two GPUs can share one.
    pub serial: Option<Text>,
    /// Not in the spec, since cards that were bought or repaired at different times differ in nothing else.
    pub vbios: Option<Text>,
    pub pci: Option<PciAddress>,
    /// The N of `/dev/nvidiaN`.
    pub minor: Option<u8>,
    pub numa_node: Option<u16>,
    pub state: GpuState,
    /// Another node lists this UUID too. Only a collector says this.
    pub duplicate: bool,
    pub peers: Option<PeerSet>,
    pub card_attributes: CardAttributes,
    pub mig_devices: Vec<MigInstance>,
    /// Only a collector says these.
    #[serde(skip)]
    pub labels: CardLabels,
    #[serde(flatten)]
    pub spec: Arc<GpuSpec>,
}

/// What many cards have in common: the model, its settings and its health flags. Stored once per distinct value.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuSpec {
    /// `NVIDIA`, `AMD`, `Intel`.
    pub vendor: Option<Text>,
    /// As the driver names it; from the PCI id where no driver does.
    pub model: Option<Text>,
    /// Vendor and device, as `10de:2330`.
    pub pci_id: Option<Text>,
    pub part_number: Option<Text>,
    pub cc: Option<ComputeCapability>,
    /// Bytes, as NVML gives it.
    pub memory_total: Option<u64>,
    /// Bytes, as CUDA gives it for the whole card.
    pub memory_usable: Option<u64>,
    /// The memory is the host's.
    pub integrated: Option<bool>,
    pub sms: Option<u32>,
    /// Highest core clock, MHz.
    pub clock: Option<u32>,
    /// Highest memory clock, MHz.
    pub memory_clock: Option<u32>,
    /// Bits.
    pub bus_width: Option<u32>,
    pub ecc: Option<bool>,
    /// The ECC mode that the next reset brings.
    pub ecc_next: Option<bool>,
    /// False too where the card has no MIG.
    pub mig: Option<bool>,
    /// The MIG mode that the next reset brings.
    pub mig_next: Option<bool>,
    /// MIG is on, but the source does not list all instances: an empty list then does not mean that there are none.
    pub mig_unlisted: bool,
    /// Watts.
    pub power_limit: Option<u32>,
    pub persistence: Option<bool>,
    /// `default`, `exclusive_thread`, `prohibited` or `exclusive_process`.
    pub compute_mode: Option<Text>,
    /// Lanes negotiated.
    pub pcie_width: Option<u32>,
    pub pcie_width_max: Option<u32>,
    /// The top generation; the momentary one falls when a card idles.
    pub pcie_gen: Option<u32>,
    pub nvlinks_up: Option<u32>,
    /// `CLUSTER_UUID.CLIQUE_ID`.
    pub fabric_clique: Option<Text>,
    /// `none`, `passthrough`, `vgpu`, `host_vgpu` or `host_vsga`.
    pub virtualization: Option<Text>,
    /// The kernel driver bound to the card: `nvidia`, `vfio-pci`, `nouveau`, `amdgpu`.
    pub kernel_driver: Option<Text>,
    /// Bad memory waits for a reset to be set aside: by row remapping, or before Ampere by page retirement.
    pub remap_pending: Option<bool>,
    pub remap_failed: Option<bool>,
    /// Uncorrectable ECC errors were seen since the last reset or boot.
    pub ecc_errors: Option<bool>,
    /// One of [`RECOVERY_ACTIONS`], or NVML's number for it. Read it with [`Self::recovery_action`].
    pub recovery_action: Option<Text>,
    /// The server asserts the hardware power brake.
    pub power_brake: Option<bool>,
    /// Uncorrectable SRAM errors have passed the threshold at which NVIDIA replaces a card.
    pub sram_threshold: Option<bool>,
    pub unrepairable_memory: Option<bool>,
    /// The repair of a memory channel or a TPC waits for a reset.
    pub repair_pending: Option<bool>,
    /// `not_started`, `in_progress`, `ready` or `failed`. Unknown too where the card is on no fabric.
    pub fabric_state: Option<Text>,
    /// `healthy`, `degraded` or `unhealthy`.
    pub fabric_health: Option<Text>,
    /// Known only for a vGPU.
    pub vgpu_licensed: Option<bool>,
    pub inforom_ok: Option<bool>,
    /// All but the [`CardAttributes`].
    pub attributes: Attributes,
}

/// What the driver can ask for, in the order of NVML's numbers.
pub const RECOVERY_ACTIONS: [&str; 8] =
    ["none", "reset", "reboot", "drain_p2p", "drain_and_reset", "recover_imex_domain", "bus_reset", "system_reboot"];

/// From this performance state on a card is idle, and may have shut down some of its PCIe lanes.
const FIRST_IDLE_PSTATE: u32 = 5;

impl GpuSpec {
    pub const NVIDIA: &str = "NVIDIA";

    /// Whether NVIDIA's rules (drivers, capabilities) apply. A dump that names no vendor came from NVIDIA's tools.
    pub fn is_nvidia(&self) -> bool {
        self.vendor.as_deref().is_none_or(|vendor| vendor == Self::NVIDIA)
    }

    /// What the card is and how it may be used, without the settings and flags in which neighbours often differ.
    pub fn product(&self) -> Self {
        macro_rules! keep {
            ($($field:ident)+) => { Self { $($field: Clone::clone(&self.$field),)+ ..Self::default() } };
        }
        keep!(
            vendor model pci_id cc memory_total memory_usable integrated sms clock memory_clock bus_width ecc mig
            mig_unlisted compute_mode virtualization kernel_driver attributes
        )
    }

    /// Total bytes as NVML gives it, else as CUDA does.
    pub fn memory(&self) -> Option<u64> {
        self.memory_total.or(self.memory_usable)
    }

    /// By name, also where an agent that did not know the name sent the number.
    pub fn recovery_action(&self) -> Option<&str> {
        let action = self.recovery_action.as_deref()?;
        Some(action.parse().ok().and_then(|number: usize| RECOVERY_ACTIONS.get(number).copied()).unwrap_or(action))
    }

    /// Whether the ECC mode after the next reset differs from the present one.
    pub fn ecc_pending(&self) -> Option<bool> {
        Some(self.ecc? != self.ecc_next?)
    }

    pub fn mig_pending(&self) -> Option<bool> {
        Some(self.mig? != self.mig_next?)
    }

    /// Bound to `vfio-pci`, or to a variant such as `nvgrace_gpu_vfio_pci`, for a guest to use.
    pub fn is_passed_through(&self) -> bool {
        self.kernel_driver.as_deref().is_some_and(Self::passes_through)
    }

    /// Whether a card that is bound to `kernel_driver` is passed through.
    pub fn passes_through(kernel_driver: &str) -> bool {
        kernel_driver.contains("vfio")
    }

    /// It is shared among guests, and by design offers no CUDA to its host.
    pub fn is_vgpu_host(&self) -> bool {
        matches!(self.virtualization.as_deref(), Some("host_vgpu" | "host_vsga"))
    }

    /// Whether the link has fewer lanes than the card.
    pub fn has_narrow_link(&self) -> bool {
        self.pcie_width.zip(self.pcie_width_max).is_some_and(|(width, most)| width < most)
    }

    /// Some cards narrow their link while they idle, so a narrow link seen then says nothing.
    pub fn forget_idle_width(&mut self, performance_state: u32) {
        if performance_state >= FIRST_IDLE_PSTATE && self.has_narrow_link() {
            self.pcie_width = None;
        }
    }

    /// Fills whatever is unknown here from `other`, a second view of the same card.
    pub fn fill_from(&mut self, other: &Self) {
        macro_rules! fill {
            ($($field:ident)+) => {
                let Self { $($field,)+ attributes, mig_unlisted: _ } = self;
                $(if $field.is_none() {
                    $field.clone_from(&other.$field);
                })+
                *attributes = attributes.iter().chain(other.attributes.iter()).collect();
            };
        }
        fill!(
            vendor model pci_id part_number cc memory_total memory_usable integrated sms clock memory_clock
            bus_width ecc ecc_next mig mig_next power_limit persistence compute_mode pcie_width pcie_width_max pcie_gen
            nvlinks_up fabric_clique virtualization kernel_driver remap_pending remap_failed ecc_errors recovery_action
            power_brake sram_threshold unrepairable_memory repair_pending fabric_state fabric_health vgpu_licensed
            inforom_ok
        );
    }
}

impl Gpu {
    pub fn attribute(&self, number: u16) -> Option<i32> {
        self.card_attributes.get(number).or_else(|| self.spec.attributes.get(number))
    }

    /// Takes from an `earlier` look at the same card what this look could not see, and what has not changed for that:
    /// damage that never heals, and the width of a link that is idle now.
    pub fn keep_lasting(&mut self, earlier: &Self) {
        let (now, then) = (&*self.spec, &*earlier.spec);
        let damage = |now: Option<bool>, then: Option<bool>| now.or(then.filter(|&is_raised| is_raised));
        let lasting = (
            damage(now.remap_failed, then.remap_failed),
            damage(now.sram_threshold, then.sram_threshold),
            damage(now.unrepairable_memory, then.unrepairable_memory),
            now.pcie_width.or(then.pcie_width.filter(|_| self.pci == earlier.pci)),
        );
        if lasting != (now.remap_failed, now.sram_threshold, now.unrepairable_memory, now.pcie_width) {
            let spec = Arc::make_mut(&mut self.spec);
            (spec.remap_failed, spec.sram_threshold, spec.unrepairable_memory, spec.pcie_width) = lasting;
        }
    }

    /// All of the card's MIG instances; `None` where it is unknown which it has.
    pub fn mig_instances(&self) -> Option<&[MigInstance]> {
        let known = !self.spec.mig_unlisted && (self.spec.mig.is_some() || !self.mig_devices.is_empty());
        known.then_some(&self.mig_devices)
    }

    /// Fills whatever is unknown here from `other`, a second view of the same card. The state stays.
    pub fn fill_from(&mut self, other: &Self) {
        self.index = self.index.or(other.index);
        self.uuid = self.uuid.or(other.uuid);
        self.serial = self.serial.take().or_else(|| other.serial.clone());
        self.vbios = self.vbios.take().or_else(|| other.vbios.clone());
        self.pci = self.pci.or(other.pci);
        self.minor = self.minor.or(other.minor);
        self.numa_node = self.numa_node.or(other.numa_node);
        self.peers = self.peers.or(other.peers);
        self.card_attributes = other.card_attributes.iter().chain(self.card_attributes.iter()).collect();
        let spec = Arc::make_mut(&mut self.spec);
        if spec.mig.is_none() || (spec.mig_unlisted && other.spec.mig == Some(true)) {
            self.mig_devices.clone_from(&other.mig_devices);
            spec.mig_unlisted = other.spec.mig_unlisted;
        }
        spec.fill_from(&other.spec);
    }
}

/// A slice of a card in MIG mode. It is a child of its card, and never counts as a GPU.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct MigInstance {
    /// The driver's name, such as `1g.10gb`.
    pub profile: Option<Text>,
    /// `MIG-...`.
    pub uuid: Option<Text>,
    /// Bytes.
    pub memory: Option<u64>,
    pub sms: Option<u32>,
    pub gpu_instance: Option<u32>,
    pub compute_instance: Option<u32>,
}

impl MigInstance {
    /// The size on the box: the 10 of `1g.10gb` and of `1c.1g.10gb+me`.
    pub fn nominal_gb(&self) -> Option<u16> {
        let (before, _) = self.profile.as_deref()?.split_once("gb")?;
        before.rsplit('.').next()?.parse().ok()
    }
}

/// The GPUs of the same node whose memory this one can reach: bit N stands for `index` N.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<u8>", into = "Vec<u8>")]
pub struct PeerSet(pub u64);

impl PeerSet {
    pub fn contains(self, index: u8) -> bool {
        self.0.checked_shr(index.into()).is_some_and(|bits| bits & 1 == 1)
    }

    pub fn iter(self) -> impl Iterator<Item = u8> {
        (0..64).filter(move |&index| self.contains(index))
    }
}

impl FromIterator<u8> for PeerSet {
    fn from_iter<I: IntoIterator<Item = u8>>(indexes: I) -> Self {
        Self(indexes.into_iter().filter_map(|index| 1u64.checked_shl(index.into())).fold(0, |set, bit| set | bit))
    }
}

impl From<Vec<u8>> for PeerSet {
    fn from(indexes: Vec<u8>) -> Self {
        indexes.into_iter().collect()
    }
}

impl From<PeerSet> for Vec<u8> {
    fn from(peers: PeerSet) -> Self {
        peers.iter().collect()
    }
}
