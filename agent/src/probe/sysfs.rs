//! The cheapest look: which GPUs the PCI bus shows, and which kernel module is loaded. It never calls the driver.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::Path,
};

use gpucensus_model::{
    DriverVersion, Gpu, GpuSpec, PciAddress, Text,
    pci::{NVIDIA, PciId},
};

use super::root::{self, Root, property};

pub const NVIDIA_DRIVER: &str = "nvidia";
const DISPLAY_CLASS: u32 = 0x03;
/// Display controllers, processors (some Instinct and Gaudi cards) and processing accelerators.
const GPU_CLASSES: [u32; 3] = [DISPLAY_CLASS, 0x0b, 0x12];
/// Of the revision and class in a device's configuration space, which no live device answers with all ones.
const CLASS_OFFSET: u64 = 8;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Bus {
    /// There is a `sys/` to look at.
    pub visible: bool,
    /// By address.
    pub cards: Vec<BusCard>,
    /// The bus lists devices, so a card that it lacks is really absent.
    pub listed: bool,
    pub module: Option<Module>,
    /// sysfs does not answer, so the rest is as it was last seen.
    pub hung: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BusCard {
    pub address: PciAddress,
    pub id: PciId,
    pub driver: Option<Text>,
    pub numa_node: Option<u16>,
    /// Still listed, but it no longer answers.
    pub fallen_off: bool,
    /// Bytes, where the card's driver puts it in sysfs, as AMD's does.
    pub memory: Option<u64>,
}

/// NVIDIA's kernel module.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Module {
    pub version: Option<DriverVersion>,
    pub open: Option<bool>,
}

impl Bus {
    pub fn read(root: &Root) -> Self {
        let folder = root.join("sys/bus/pci/devices");
        let names = root::list(&folder);
        let cards: Vec<_> = names.iter().filter_map(|name| BusCard::read(name, &folder.join(name))).collect();
        let bound = || cards.iter().any(BusCard::is_on_nvidia_driver).then(Module::default);
        let module = Module::read(root).or_else(bound);
        Self { visible: root.join("sys").is_dir(), listed: !names.is_empty(), cards, module, hung: false }
    }

    pub fn card(&self, address: PciAddress) -> Option<&BusCard> {
        self.cards.iter().find(|card| card.address == address)
    }

    pub fn has_nvidia(&self) -> bool {
        self.cards.iter().any(BusCard::is_nvidia)
    }

    /// The driver's libraries load the module if they find a card, which would undo an administrator's `rmmod`. WSL and
    /// Jetson have neither the module nor a card on the bus.
    pub fn would_load_module(&self) -> bool {
        self.module.is_none() && self.has_nvidia()
    }

    /// This view with only the losses that `newer` shows, which need no probe to be believed.
    pub fn with_losses_of(&self, newer: &Self) -> Self {
        let mut view = self.clone();
        for card in &mut view.cards {
            card.fallen_off |= newer.card(card.address).map_or(newer.listed, |now| now.fallen_off);
        }
        view
    }
}

impl BusCard {
    fn read(name: &str, folder: &Path) -> Option<Self> {
        let text = |file: &str| root::read(&folder.join(file));
        let hex = |file: &str| u32::from_str_radix(text(file)?.trim_start_matches("0x"), 16).ok();
        let class = hex("class").map(|class| class >> 16).filter(|class| GPU_CLASSES.contains(class))?;
        let id = PciId { vendor: hex("vendor")?.try_into().ok()?, device: hex("device")?.try_into().ok()? };
        // Other vendors' display class also holds BMCs and graphics built into CPUs, so there the table decides.
        let is_gpu = if id.vendor == NVIDIA { class == DISPLAY_CLASS } else { id.product().is_some() };
        // A virtual function is a part of a card that is listed itself.
        if !is_gpu || folder.join("physfn").symlink_metadata().is_ok() {
            return None;
        }
        let driver = fs::read_link(folder.join("driver")).ok().and_then(|link| property(link.file_name()?.to_str()?));
        // Asking would wake a sleeping card, and a guest's card reads as all ones while the guest resets it.
        let leave_alone = text("power/runtime_status").as_deref() == Some("suspended")
            || driver.as_deref().is_some_and(GpuSpec::passes_through);
        Some(Self {
            address: name.parse().ok()?,
            id,
            driver,
            numa_node: text("numa_node").and_then(|node| node.parse().ok()),
            fallen_off: !leave_alone && reads_all_ones(&folder.join("config")),
            memory: text("mem_info_vram_total").and_then(|bytes| bytes.parse().ok()).filter(|&bytes| bytes > 0),
        })
    }

    pub fn is_nvidia(&self) -> bool {
        self.id.vendor == NVIDIA
    }

    pub fn is_on_nvidia_driver(&self) -> bool {
        self.driver.as_deref() == Some(NVIDIA_DRIVER)
    }

    pub fn to_gpu(&self) -> Gpu {
        let spec = GpuSpec { kernel_driver: self.driver.clone(), memory_total: self.memory, ..self.id.spec() };
        Gpu { pci: Some(self.address), numa_node: self.numa_node, spec: spec.into(), ..Gpu::default() }
    }
}

fn reads_all_ones(config: &Path) -> bool {
    let mut bytes = [0; 4];
    File::open(config).and_then(|file| file.read_exact_at(&mut bytes, CLASS_OFFSET)).is_ok() && bytes == [0xff; 4]
}

impl Module {
    fn read(root: &Root) -> Option<Self> {
        let Some(text) = root::read(&root.join("proc/driver/nvidia/version")) else {
            let version = root::read(&root.join("sys/module/nvidia/version"))?;
            return Some(Self { version: version.parse().ok(), open: None });
        };
        let line = text.lines().next().unwrap_or_default();
        let version = line.split_whitespace().filter(|word| word.contains('.')).find_map(|word| word.parse().ok());
        Some(Self { version, open: line.contains("Kernel Module").then(|| line.contains("Open Kernel Module")) })
    }
}
