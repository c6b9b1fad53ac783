//! One device of deviceQuery's output: reads its lines, and leaves out what the sample is known to get wrong.

use std::{collections::BTreeMap, sync::Arc};

use gpucensus_model::{
    ComputeCapability, CudaVersion, Gpu, GpuSpec, GpuState, MigInstance, PciAddress, System, attributes, memory::MIB,
};

use super::table::{self, COMPUTE_MODES, LINES, Shape};

pub struct Device {
    /// CUDA's number for it, which is not nvidia-smi's.
    pub number: u8,
    name: String,
    attributes: BTreeMap<u16, i32>,
    megabytes: Option<u64>,
    bytes: Option<u64>,
}

impl Device {
    /// From `Device 0: "Tesla K80"`.
    pub fn open(line: &str) -> Option<Self> {
        let (number, name) = line.strip_prefix("Device")?.split_once(':')?;
        let name = name.trim_start().strip_prefix(['"', '“'])?.trim_end_matches(['"', '”']);
        let number = number.trim().parse().ok()?;
        Some(Self { number, name: name.into(), attributes: BTreeMap::new(), megabytes: None, bytes: None })
    }

    /// CUDA 3 and older show one where there is no GPU.
    pub fn is_emulated(&self) -> bool {
        self.name.starts_with("Device Emulation") || self.get(table::MAJOR) == Some(9999)
    }

    /// The compute mode is its last line since CUDA 4.
    pub fn is_whole(&self) -> bool {
        self.attributes.contains_key(&table::COMPUTE_MODE)
    }

    /// `line` has single spaces.
    pub fn read_line(&mut self, line: &str, system: &mut System) {
        let value_of = |(start, shape): &'static (&str, Shape)| {
            let (head, value) = line.split_at_checked(start.len())?;
            (head.eq_ignore_ascii_case(start) && (*start != "(" || value.contains("Multiprocessors")))
                .then_some((shape, value))
        };
        let Some((shape, value)) = LINES.iter().find_map(value_of) else { return };
        let after_colon = value.split_once(':').map_or(value, |(_, rest)| rest).trim();
        match shape {
            // In a lone number, a comma groups thousands.
            Shape::Numbers(attributes) if attributes.len() == 1 => {
                self.set(attributes, integers(&value.replace(',', "")))
            }
            Shape::Numbers(attributes) => self.set(attributes, integers(value)),
            Shape::Flag(attributes) => {
                let starts = |words: [&str; 3]| words.iter().any(|word| after_colon.starts_with(word));
                let on = starts(["Yes", "Enabled", "TCC"]);
                if on || starts(["No", "Disabled", "WDDM"]) {
                    self.set(attributes, [on.into()].into_iter().chain(integers(after_colon)));
                }
            }
            &Shape::Clock(attribute) => self.set(&[attribute], kilohertz(after_colon).into_iter()),
            Shape::ComputeMode => {
                // The words in parentheses differ between releases.
                let name = |text: &str| Some(text.split_once('(')?.0.trim_matches([':', ' ']).to_owned());
                let mode = COMPUTE_MODES.iter().position(|mode| name(mode.1) == name(value));
                self.set(&[table::COMPUTE_MODE], mode.map(|mode| mode as i64).into_iter());
            }
            Shape::Memory => {
                let value = after_colon.replace(',', "");
                let before = |unit| value.split_once(unit)?.0.rsplit('(').next()?.trim().parse().ok();
                (self.megabytes, self.bytes) = (before("MBytes"), before(" bytes"));
            }
            Shape::Versions => {
                let mut versions = value.split([' ', ':', '/']).filter(|word| word.contains('.')).map(version);
                system.cuda = versions.next().flatten().or(system.cuda);
                system.toolkits = versions.next().flatten().map(|runtime| vec![runtime]).or(system.toolkits.take());
            }
            Shape::RuntimeVersion => system.toolkits = version(after_colon).map(|runtime| vec![runtime]),
        }
    }

    fn set(&mut self, attributes: &[u16], values: impl Iterator<Item = i64>) {
        for (&attribute, value) in attributes.iter().zip(values) {
            if let Ok(value) = value.try_into() {
                self.attributes.entry(attribute).or_insert(value);
            }
        }
    }

    fn get<T: TryFrom<i32>>(&self, attribute: u16) -> Option<T> {
        T::try_from(*self.attributes.get(&attribute)?).ok()
    }

    pub fn into_gpu(mut self) -> Gpu {
        // A sample built for another runtime's struct prints garbage past the fields of CUDA 1, and no multiprocessors.
        if self.get(table::SMS) == Some(0) {
            self.attributes.retain(|&number, _| matches!(number, 0..=14 | table::MAJOR | table::MINOR));
        }
        // The line says only that there is a requirement. It is that of textures.
        if self.get(table::SURFACE_ALIGNMENT) == Some(1) {
            self.attributes.remove(&table::SURFACE_ALIGNMENT);
            self.set(&[table::SURFACE_ALIGNMENT], self.get(table::TEXTURE_ALIGNMENT).into_iter());
        }
        let cc = self.get(table::MAJOR).zip(self.get(table::MINOR));
        let cc = cc.filter(|&(major, minor)| (1..100).contains(&major) && minor < 10);
        let cc = cc.map(|(major, minor)| ComputeCapability::new(major, minor));
        let mut memory = self.memory(cc);

        // CUDA shows a MIG instance in its card's place, with the instance's share of it.
        let (model, profile) =
            self.name.split_once(" MIG ").map_or((&*self.name, None), |(model, it)| (model, Some(it)));
        let instance = profile.map(|profile| MigInstance {
            profile: Some(profile.into()),
            memory: memory.take(),
            sms: self.get(table::SMS),
            ..MigInstance::default()
        });
        if instance.is_some() {
            let shares = [table::SMS, table::BUS_WIDTH, table::L2_CACHE, table::COPY_ENGINES];
            self.attributes.retain(|number, _| !shares.contains(number));
        }

        let positive = |attribute| self.get::<u32>(attribute).filter(|&value| value > 0);
        let flag = |attribute| self.get::<u8>(attribute).map(|value| value != 0);
        let (attributes, card_attributes) = attributes::split(self.attributes.clone());
        let spec = GpuSpec {
            vendor: Some(GpuSpec::NVIDIA.into()),
            model: Some(model.into()).filter(|_| !model.is_empty()),
            cc,
            memory_usable: memory,
            integrated: flag(table::INTEGRATED),
            sms: positive(table::SMS),
            clock: positive(table::CLOCK).map(|kilohertz| kilohertz / 1000),
            memory_clock: positive(table::MEMORY_CLOCK).map(|kilohertz| kilohertz / 1000),
            bus_width: positive(table::BUS_WIDTH),
            ecc: flag(table::ECC),
            mig: Some(instance.is_some()),
            mig_unlisted: instance.is_some(),
            compute_mode: self.get::<usize>(table::COMPUTE_MODE).map(|mode| COMPUTE_MODES[mode].0.into()),
            attributes,
            ..GpuSpec::default()
        };
        Gpu {
            index: Some(self.number),
            pci: self.pci(),
            state: GpuState::Ok,
            card_attributes,
            mig_devices: instance.into_iter().collect(),
            spec: Arc::new(spec),
            ..Gpu::default()
        }
    }

    fn pci(&self) -> Option<PciAddress> {
        let domain = self.get(table::PCI_DOMAIN).unwrap_or(0);
        let address =
            PciAddress { domain, bus: self.get(table::PCI_BUS)?, device: self.get(table::PCI_DEVICE)?, function: 0 };
        // That is the host bridge's. A Jetson, whose GPU is on no bus, prints it.
        ((address.domain, address.bus, address.device) != (0, 0, 0)).then_some(address)
    }

    fn memory(&self, cc: Option<ComputeCapability>) -> Option<u64> {
        let bytes = match (self.megabytes, self.bytes) {
            // A 32-bit build's ceiling.
            (_, Some(0xffff_ffff)) => None,
            (Some(megabytes), Some(bytes)) if megabytes.abs_diff(bytes / MIB) <= 1 => Some(bytes),
            (Some(megabytes), _) => megabytes.checked_mul(MIB),
            // Before CUDA 4 the size has no MBytes and may have wrapped at 32 bits, on a card that can hold more.
            (None, bytes) => bytes.filter(|&bytes| bytes > u32::MAX.into() || !self.may_exceed_32_bits(cc)),
        };
        bytes.filter(|&bytes| bytes > 0)
    }

    fn may_exceed_32_bits(&self, cc: Option<ComputeCapability>) -> bool {
        match cc.map(|cc| cc.major) {
            Some(1) => false,
            // The Fermi cards of 6 GB.
            Some(2) => ["2070", "2075", "2090", "6000", "7000"].iter().any(|model| self.name.contains(model)),
            _ => true,
        }
    }
}

/// The numbers in `text`, but not the 2 of `2D=`.
fn integers(text: &str) -> impl Iterator<Item = i64> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter_map(|word| word.parse().ok())
}

/// From `1,980 MHz (1.98 GHz)`, `1.49 GHz` or `1188000 kilohertz`.
fn kilohertz(text: &str) -> Option<i64> {
    let mut words = text.split(' ');
    let (number, unit) = (words.next()?, words.next()?.to_ascii_lowercase());
    let (number, scale) = match unit.as_str() {
        "kilohertz" | "khz" => (number.replace(',', ""), 1.0),
        "mhz" => (number.replace(',', ""), 1e3),
        "ghz" => (number.replace(',', "."), 1e6),
        _ => return None,
    };
    Some((number.parse::<f64>().ok().filter(|number| *number >= 0.0)? * scale).round() as i64)
}

/// Some samples print 3.2 as `3.20`, and a version that they could not read as `0.0`.
fn version(text: &str) -> Option<CudaVersion> {
    let CudaVersion { major, minor } = text.parse().ok()?;
    (major > 0).then(|| CudaVersion::new(major, if minor % 10 == 0 { minor / 10 } else { minor }))
}
