//! A made-up node: its driver, its cards and what goes wrong. The libraries read it as JSON, and the test harness lays
//! out the node's sysfs from it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fault {
    Error(u32),
    Hang,
    HangIgnoringSigterm,
    Crash,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Library {
    Current,
    Old,
    Stub,
    Absent,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scenario {
    /// The libraries' version.
    pub driver: String,
    /// The kernel module's version; `None` if it is not loaded, or the platform has none.
    pub module: Option<String>,
    /// As the driver encodes it: 13000.
    pub cuda_level: i32,
    pub nvml: Library,
    pub cuda: Library,
    /// In NVML's order.
    pub gpus: Vec<FakeGpu>,
    /// By the start of a call's name.
    pub faults: BTreeMap<String, Fault>,
    /// More files under the node's root, by path.
    pub files: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FakeGpu {
    pub name: String,
    /// NVML's name, where it is not `name`.
    pub nvml_name: Option<Vec<u8>>,
    pub uuid: String,
    pub serial: String,
    pub part_number: String,
    pub vbios: String,
    pub minor: u32,
    pub bus: u8,
    pub slot: u8,
    pub vendor_id: u16,
    pub device_id: u16,
    pub class: u32,
    pub kernel_driver: Option<String>,
    pub numa_node: i32,
    pub in_sysfs: bool,
    /// Its configuration space reads as all ones.
    pub fallen_off: bool,
    pub in_nvml: bool,
    pub in_cuda: bool,
    /// CUDA lists cards by rising rank.
    pub cuda_rank: u32,
    /// Bytes, as NVML gives it.
    pub memory: u64,
    /// Bytes, as CUDA gives it.
    pub memory_usable: u64,
    /// CUDA's, by number. NVML's capability, clocks, bus width and ECC mode come from here too.
    pub attributes: BTreeMap<u32, i32>,
    pub ecc_next: bool,
    /// `Some` while MIG is on.
    pub mig: Option<Vec<FakeInstance>>,
    pub mig_next: bool,
    pub milliwatts: u32,
    pub pcie_width: u32,
    /// As NVML numbers the modes.
    pub virtualization: u32,
    pub nvlinks: Vec<bool>,
    /// The cluster and the clique.
    pub fabric: Option<([u8; 16], u32)>,
    /// NVML's state, status and health summary, where there is a fabric.
    pub fabric_condition: (u8, u32, u8),
    pub remap_pending: bool,
    pub remap_failed: bool,
    /// Uncorrectable, since the driver loaded.
    pub ecc_errors: u64,
    /// Those before that.
    pub old_ecc_errors: u64,
    pub retirement_pending: bool,
    pub sram_threshold: bool,
    pub channel_repair_pending: bool,
    pub unrepairable_memory: bool,
    /// NVML's bits for why the clocks are lowered.
    pub clock_reasons: u64,
    /// The reasons are gone after this many starts of NVML, counted over all processes.
    pub clock_reasons_last: Option<usize>,
    pub performance_state: u32,
    pub persistence: bool,
    /// Of a vGPU.
    pub licensed: bool,
    pub recovery_action: u32,
    /// By the start of a call's name.
    pub faults: BTreeMap<String, Fault>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FakeInstance {
    pub profile: String,
    pub uuid: String,
    pub memory: u64,
    pub sms: u32,
}

/// The numbers of the CUDA attributes that scenarios set.
pub mod attribute {
    pub const CLOCK: u32 = 13;
    pub const SMS: u32 = 16;
    pub const INTEGRATED: u32 = 18;
    pub const ECC: u32 = 32;
    pub const PCI_BUS: u32 = 33;
    pub const PCI_DEVICE: u32 = 34;
    pub const MEMORY_CLOCK: u32 = 36;
    pub const BUS_WIDTH: u32 = 37;
    pub const CC_MAJOR: u32 = 75;
    pub const CC_MINOR: u32 = 76;
}

impl Scenario {
    /// A healthy node with the recording's driver.
    pub fn new(gpus: impl IntoIterator<Item = FakeGpu>) -> Self {
        let (gpus, faults, files) = (gpus.into_iter().collect(), BTreeMap::new(), BTreeMap::new());
        let (driver, nvml, cuda) = ("580.178.04".to_owned(), Library::Current, Library::Current);
        Self { module: Some(driver.clone()), driver, cuda_level: 13000, nvml, cuda, gpus, faults, files }
    }

    /// `count` H100s, whose UUIDs and serials are those of [`FakeGpu::h100`] for this `node` number.
    pub fn h100s(node: u16, count: u8) -> Self {
        Self::new((0..count).map(|position| FakeGpu::h100(node, position)))
    }

    /// Sets the version of the libraries and the module.
    pub fn set_driver(&mut self, version: &str, cuda_level: i32) {
        (self.driver, self.module, self.cuda_level) = (version.into(), Some(version.into()), cuda_level);
    }

    pub fn fail(&mut self, call: &str, fault: Fault) {
        self.faults.insert(call.into(), fault);
    }

    pub fn add_file(&mut self, path: &str, contents: &str) {
        self.files.insert(path.into(), contents.into());
    }
}

impl FakeGpu {
    /// The H100 of `tests/recordings/h100`.
    pub fn recorded() -> Self {
        let attribute = |line: &str| {
            let mut columns = line.split('\t');
            Some((columns.next()?.parse().ok()?, columns.next()?.parse().ok()?))
        };
        Self {
            name: "NVIDIA H100 80GB HBM3".into(),
            nvml_name: None,
            uuid: "GPU-5eed0001-7c41-4b0e-9a53-2d6f18c0e7a1".into(),
            serial: "1650000000001".into(),
            part_number: "692-2G520-0202-000".into(),
            vbios: "96.00.99.00.0D".into(),
            minor: 0,
            bus: 0,
            slot: 6,
            vendor_id: 0x10de,
            device_id: 0x2330,
            class: 0x03_0200,
            kernel_driver: Some("nvidia".into()),
            numa_node: -1,
            in_sysfs: true,
            fallen_off: false,
            in_nvml: true,
            in_cuda: true,
            cuda_rank: 0,
            memory: 85_520_809_984,
            memory_usable: 85_017_493_504,
            attributes: include_str!("../../../recordings/h100/cuda-attributes.tsv")
                .lines()
                .filter_map(attribute)
                .collect(),
            ecc_next: true,
            mig: None,
            mig_next: false,
            milliwatts: 700_000,
            pcie_width: 16,
            virtualization: 1,
            nvlinks: Vec::new(),
            fabric: None,
            remap_pending: false,
            remap_failed: false,
            ecc_errors: 0,
            old_ecc_errors: 0,
            retirement_pending: false,
            sram_threshold: false,
            channel_repair_pending: false,
            unrepairable_memory: false,
            clock_reasons: 1,
            clock_reasons_last: None,
            performance_state: 0,
            persistence: true,
            licensed: true,
            fabric_condition: (3, 0, 1),
            recovery_action: 0,
            faults: BTreeMap::new(),
        }
    }

    /// The recorded H100 with an identity of its own, on bus 0x10 + `position`.
    pub fn h100(node: u16, position: u8) -> Self {
        Self {
            uuid: format!("GPU-fa4e0000-0000-4000-8000-0000{node:04x}{position:04x}"),
            serial: format!("16{node:05}{position:06}"),
            minor: position.into(),
            bus: 0x10 + position,
            slot: 0,
            numa_node: i32::from(position / 4),
            nvlinks: vec![true; 18],
            ..Self::recorded()
        }
    }

    /// Turns it into another product. The other attributes stay the H100's.
    pub fn into_model(mut self, name: &str, device_id: u16, cc: (i32, i32), sms: i32, mib: u64) -> Self {
        self.attributes.extend([(attribute::CC_MAJOR, cc.0), (attribute::CC_MINOR, cc.1), (attribute::SMS, sms)]);
        Self { name: name.into(), device_id, memory: mib << 20, memory_usable: (mib - 400) << 20, ..self }
    }

    /// Leaves it on the PCI bus only, bound to `driver`.
    pub fn bind_to(&mut self, driver: Option<&str>) {
        (self.kernel_driver, self.in_nvml, self.in_cuda) = (driver.map(Into::into), false, false);
    }

    /// As after Xid 79: still in sysfs, but dead.
    pub fn fall_off_the_bus(&mut self) {
        (self.fallen_off, self.in_cuda) = (true, false);
        self.fail("nvmlDevice", Fault::Error(15));
    }

    /// Turns MIG on, with instances of these profiles, sizes in MiB, and SMs.
    pub fn slice(&mut self, instances: &[(&str, u64, u32)]) {
        let instance = |(number, &(profile, mib, sms)): (usize, &(&str, u64, u32))| {
            let uuid = format!("MIG-{number:08x}{}", &self.uuid[12..]);
            FakeInstance { profile: profile.into(), uuid, memory: mib << 20, sms }
        };
        (self.mig, self.mig_next) = (Some(instances.iter().enumerate().map(instance).collect()), true);
    }

    pub fn fail(&mut self, call: &str, fault: Fault) {
        self.faults.insert(call.into(), fault);
    }

    /// As sysfs writes it.
    pub fn pci(&self) -> String {
        format!("0000:{:02x}:{:02x}.0", self.bus, self.slot)
    }
}
