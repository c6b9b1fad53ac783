//! What nvidia-smi's values mean: builds a dump from them, one card after another.

use std::sync::Arc;

use gpucensus_model::{
    ComputeCapability, DriverVersion, Gpu, GpuSpec, GpuState, GpuUuid, MigInstance, Problem, ProblemCode, Text,
    limits::{MAX_GPUS, MAX_MIG_INSTANCES},
    pci::PciId,
};

use super::{
    health::Health,
    table::Property,
    value::{self, flag, whole, word},
};
use crate::dumps::{Dump, excerpt};

/// The GPU that is being read.
#[derive(Default)]
pub struct Card {
    gpu: Gpu,
    spec: GpuSpec,
    /// A bit for each [`Property`]. The first value counts: a vGPU's licence has a "Product Name" too.
    seen: u128,
    pci_id: Option<PciId>,
    requested_power_limit: Option<u32>,
    health: Health,
    cluster: Option<GpuUuid>,
    clique: Option<u32>,
    /// Whether the form shows MIG instances.
    lists_instances: bool,
}

impl Card {
    pub fn new() -> Self {
        Self { gpu: Gpu { state: GpuState::Ok, ..Gpu::default() }, ..Self::default() }
    }

    pub fn has_seen(&self, property: Property) -> bool {
        self.seen >> property as u8 & 1 == 1
    }

    /// The list of MIG instances is over, so a card with none has none.
    pub fn end_instances(&mut self) {
        self.lists_instances = true;
    }

    pub fn open_instance(&mut self) -> Result<(), String> {
        if self.gpu.mig_devices.len() == MAX_MIG_INSTANCES {
            return Err(format!("the limit is {MAX_MIG_INSTANCES} MIG instances on a GPU"));
        }
        self.gpu.mig_devices.push(MigInstance::default());
        Ok(())
    }

    /// Takes one value of the card or of its node. `unit` is the one that a column's header gives.
    pub fn set(&mut self, dump: &mut Dump, property: Property, text: &str, unit: &str) -> Result<(), String> {
        use Property::*;
        let repeats = matches!(property, EccErrors | LifetimeEccErrors | RetirementPending | RepairPending)
            || matches!(property, GpuInstance | ComputeInstance | InstanceSms | InstanceMemory);
        if self.has_seen(property) && !repeats {
            return Ok(());
        }
        self.seen |= 1 << property as u8;
        let Some(value) = value::known(text) else {
            self.note_fault(text);
            return Ok(());
        };
        let (gpu, spec) = (&mut self.gpu, &mut self.spec);
        // These three decide what runs, so a damaged one is not passed over.
        let damaged = |what| format!("{:?} is not {what}: save the dump again, without a spreadsheet", excerpt(value));
        let bytes = || value::size(value, unit).ok_or_else(|| damaged("a memory size"));
        let instance = gpu.mig_devices.last_mut();
        match property {
            Taken => dump.report.taken = dump.report.taken.or_else(|| value::date(value)),
            Driver => {
                let driver =
                    value.replace(',', ".").parse().ok().filter(|driver: &DriverVersion| driver.branch() >= 100);
                dump.report.system.driver = Some(driver.ok_or_else(|| damaged("a driver version"))?);
            }
            Capability => {
                // A spreadsheet may have made 8.6 into 8,60.
                let cc = value::quantity(value).filter(|(_, unit)| unit.is_empty());
                let cc = cc.and_then(|(number, _)| number.to_string().parse().ok());
                spec.cc = Some(cc.ok_or_else(|| damaged("a compute capability"))?);
            }
            // As MiB it would be too little for any card that nvidia-smi knows; it may be GB.
            Memory if unit.is_empty() && value.parse::<u16>().is_ok_and(|number| (1..400).contains(&number)) => {
                return Err(format!("the memory size {value} has no unit: write one, such as {value} GiB"));
            }
            Memory => spec.memory_total = Some(bytes()?).filter(|&bytes| bytes > 0),
            Cuda => dump.report.system.cuda = value.parse().ok(),
            DriverModel if matches!(value, "WDDM" | "TCC" | "MCDM") => dump.report.system.os = Some("Windows".into()),
            DriverModel => {}
            GpuCount => dump.declared = whole(value, ""),
            Index => gpu.index = whole(value, ""),
            Name => spec.model = Some(value.split_whitespace().collect::<Vec<_>>().join(" ").into()),
            Uuid => gpu.uuid = value.parse().ok(),
            Serial => gpu.serial = identifier(value).filter(|serial| serial.chars().all(char::is_alphanumeric)),
            BusId => gpu.pci = value.parse().ok(),
            DeviceId => {
                let digits = value.trim_start_matches("0x").trim_start_matches("0X");
                self.pci_id = u32::from_str_radix(digits, 16).ok().map(PciId::from_combined);
            }
            Minor => gpu.minor = whole(value, ""),
            Vbios => gpu.vbios = identifier(value),
            PartNumber => spec.part_number = identifier(value),
            Clock => spec.clock = positive(value, "MHz"),
            MemoryClock => spec.memory_clock = positive(value, "MHz"),
            Ecc => spec.ecc = flag(value),
            EccNext => spec.ecc_next = flag(value),
            Mig => spec.mig = flag(value),
            MigNext => spec.mig_next = flag(value),
            EnforcedPowerLimit => spec.power_limit = positive(value, "W"),
            PowerLimit => self.requested_power_limit = positive(value, "W"),
            Persistence => spec.persistence = flag(value),
            ComputeMode => spec.compute_mode = Some(word(value)),
            PcieGeneration => spec.pcie_gen = positive(value, ""),
            PcieWidth => spec.pcie_width = positive(value, "x"),
            PcieWidthMax => spec.pcie_width_max = positive(value, "x"),
            Virtualization => spec.virtualization = Some(word(&value.replace('-', ""))),
            Cluster => self.cluster = value.parse().ok(),
            Clique => self.clique = whole(value, ""),
            GpuInstance => instance.into_iter().for_each(|it| it.gpu_instance = whole(value, "")),
            ComputeInstance => instance.into_iter().for_each(|it| it.compute_instance = whole(value, "")),
            InstanceSms => instance.into_iter().for_each(|it| it.sms = positive(value, "")),
            InstanceMemory => instance.into_iter().for_each(|it| it.memory = bytes().ok()),
            _ => self.health.set(spec, property, value),
        }
        Ok(())
    }

    /// Any value, of a property that we keep or not, may tell of a fault.
    pub fn note_fault(&mut self, text: &str) {
        match text.trim_matches(['[', ']', ' ']) {
            "GPU is lost" => self.gpu.state = GpuState::Lost,
            "GPU requires reset" => self.health.reset_required = Some(true),
            text if text.eq_ignore_ascii_case("Corrupted infoROM") => self.spec.inforom_ok = Some(false),
            _ => {}
        }
    }

    /// Adds the card to `dump`, unless it is there: `nvidia-smi -l` prints each again and again.
    pub fn finish(self, dump: &mut Dump) -> Result<(), String> {
        let (mut gpu, spec) = self.into_parts();
        let gpus = &mut dump.report.gpus;
        let in_its_place = |other: &&Gpu| {
            (gpu.index.is_some() && other.index == gpu.index) || (gpu.pci.is_some() && other.pci == gpu.pci)
        };
        let placeless = gpu.index.is_none() && gpu.pci.is_none();
        let is_it = |other: &Gpu| gpu.uuid.is_some() && other.uuid == gpu.uuid;
        match gpus.iter().find(in_its_place) {
            Some(other) if is_it(other) => return Ok(()),
            Some(_) => {
                return Err("another GPU has this index or PCI address: if these are several nodes, name each in a \
                            `host: ` prefix or node column"
                    .into());
            }
            None if placeless && gpus.iter().any(is_it) => return Ok(()),
            None if gpus.len() == MAX_GPUS => {
                return Err(format!("the limit is {MAX_GPUS} GPUs in a node: if these are several, add a node column"));
            }
            None => {}
        }
        if gpu.state == GpuState::Lost {
            let problem = Problem::new(ProblemCode::GpuLost, "nvidia-smi says that the GPU is lost: reboot the node");
            dump.report.problems.push(problem.on_gpu(gpu.pci));
        }
        gpu.spec = gpus
            .iter()
            .map(|other| &other.spec)
            .find(|other| ***other == spec)
            .cloned()
            .unwrap_or_else(|| Arc::new(spec));
        gpus.push(gpu);
        Ok(())
    }

    fn into_parts(self) -> (Gpu, GpuSpec) {
        let mut spec = self.spec;
        if let Some(id) = self.pci_id.filter(|id| id.vendor_name().is_some()) {
            spec.fill_from(&id.spec());
        }
        spec.vendor = Some(GpuSpec::NVIDIA.into());
        spec.power_limit = spec.power_limit.or(self.requested_power_limit);
        self.health.finish(&mut spec);
        let clique = self.cluster.zip(self.clique);
        spec.fabric_clique = clique.map(|(uuid, id)| format!("{}.{id}", &uuid.to_string()["GPU-".len()..]).into());
        if let Some(cc) = spec.cc {
            spec.mig = spec.mig.or(lacks_mig(cc, spec.model.as_deref()).then_some(false));
            // GB10 is the one integrated GPU that is no Tegra.
            spec.integrated = cc.facts().map(|facts| facts.tegra || cc.sm() == 121);
        }
        spec.mig_unlisted = spec.mig == Some(true) && !self.lists_instances;
        (self.gpu, spec)
    }
}

/// "N/A" may mean that MIG cannot be read, so it is taken as off only for cards that never had it.
fn lacks_mig(cc: ComputeCapability, model: Option<&str>) -> bool {
    matches!(cc.sm(), 0..80 | 86..=89) || model.is_some_and(|model| model.contains("GeForce"))
}

fn positive(value: &str, unit: &str) -> Option<u32> {
    whole(value, unit).filter(|&amount| amount > 0)
}

/// `None` if it was masked, as guests' zeros and people's crosses do.
fn identifier(value: &str) -> Option<Text> {
    value.contains(|c: char| c.is_ascii_alphanumeric() && !"0xX".contains(c)).then(|| value.into())
}
