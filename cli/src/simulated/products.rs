//! The products of a simulated fleet. Names, ids, capabilities, sizes and bus widths are the real ones; clocks, caches
//! and power limits are typical; VBIOS versions and part numbers are made up.

use gpucensus_model::{ComputeCapability, DriverVersion, GpuSpec, Text, memory::MIB};

use super::attributes;

#[derive(Debug)]
pub struct Product {
    pub name: &'static str,
    pub pci_device: u16,
    /// The number in `sm_86`.
    pub sm: u32,
    pub sms: u32,
    pub memory_mib: u64,
    pub bus_width: u32,
    pub clock: u32,
    pub memory_clock: u32,
    pub l2_kib: u32,
    pub watts: u32,
    pub nvlinks: u32,
    pub pcie_gen: u32,
}

macro_rules! products {
    ($($id:ident: $name:literal, $pci:literal, $sm:literal, $sms:literal, $mib:literal, $bus:literal, $clock:literal,
       $memory_clock:literal, $l2:literal, $watts:literal, $nvlinks:literal, $pcie:literal;)+) => {$(
        pub static $id: Product = Product {
            name: $name, pci_device: $pci, sm: $sm, sms: $sms, memory_mib: $mib, bus_width: $bus, clock: $clock,
            memory_clock: $memory_clock, l2_kib: $l2, watts: $watts, nvlinks: $nvlinks, pcie_gen: $pcie,
        };
    )+};
}

products! {
    //                                     PCI id   sm  SMs     MiB   bus   MHz   mem.  L2 KiB     W links PCIe
    K80:       "Tesla K80",                0x102d,  37,  13,  11441,  384,  875,  2505,   1536,  149,  0, 3;
    M40:       "Tesla M40 24GB",           0x17fd,  52,  24,  23040,  384, 1112,  3004,   3072,  250,  0, 3;
    P100:      "Tesla P100-PCIE-16GB",     0x15f8,  60,  56,  16384, 4096, 1328,   715,   4096,  250,  0, 3;
    V100:      "Tesla V100-SXM2-32GB",     0x1db5,  70,  80,  32768, 4096, 1530,   877,   6144,  300,  6, 3;
    T4:        "Tesla T4",                 0x1eb8,  75,  40,  15360,  256, 1590,  5001,   4096,   70,  0, 3;
    RTX_8000:  "Quadro RTX 8000",          0x1e30,  75,  72,  49152,  384, 2100,  7001,   6144,  260,  0, 3;
    A100_40:   "NVIDIA A100-SXM4-40GB",    0x20b0,  80, 108,  40960, 5120, 1410,  1215,  40960,  400, 12, 4;
    A100_80:   "NVIDIA A100-SXM4-80GB",    0x20b2,  80, 108,  81920, 5120, 1410,  1593,  40960,  400, 12, 4;
    A30:       "NVIDIA A30",               0x20b7,  80,  56,  24576, 3072, 1440,  1215,  24576,  165,  0, 4;
    A10:       "NVIDIA A10",               0x2236,  86,  72,  23028,  384, 1695,  6251,   6144,  150,  0, 4;
    A40:       "NVIDIA A40",               0x2235,  86,  84,  46068,  384, 1740,  7251,   6144,  300,  0, 4;
    L4:        "NVIDIA L4",                0x27b8,  89,  58,  23034,  192, 2040,  6251,  49152,   72,  0, 4;
    L40S:      "NVIDIA L40S",              0x26b9,  89, 142,  46068,  384, 2520,  9001,  98304,  350,  0, 4;
    RTX_4090:  "NVIDIA GeForce RTX 4090",  0x2684,  89, 128,  24564,  384, 2520, 10501,  73728,  450,  0, 4;
    H100:      "NVIDIA H100 80GB HBM3",    0x2330,  90, 132,  81559, 5120, 1980,  2619,  51200,  700, 18, 5;
    H100_PCIE: "NVIDIA H100 PCIe",         0x2331,  90, 114,  81559, 5120, 1755,  1593,  51200,  350,  0, 5;
    H200:      "NVIDIA H200",              0x2335,  90, 132, 143771, 6144, 1980,  3201,  61440,  700, 18, 5;
    B200:      "NVIDIA B200",              0x2901, 100, 148, 183359, 7680, 1965,  3996, 129536, 1000, 18, 5;
    RTX_PRO_6000: "NVIDIA RTX PRO 6000 Blackwell Server Edition",
                                           0x2bb5, 120, 188,  97887,  512, 2430, 12481, 131072,  600,  0, 5;
}

impl Product {
    fn cc(&self) -> ComputeCapability {
        ComputeCapability::from_sm(self.sm).expect("a real capability")
    }

    pub fn has_ecc(&self) -> bool {
        !self.name.contains("GeForce") && !self.name.contains("Quadro")
    }

    pub fn has_peer_access(&self) -> bool {
        !self.name.contains("GeForce")
    }

    pub fn gpus_per_board(&self) -> u8 {
        if self.pci_device == K80.pci_device { 2 } else { 1 }
    }

    pub fn runs_on(&self, driver: DriverVersion) -> bool {
        self.cc().facts().zip(driver.facts()).is_some_and(|(facts, branch)| {
            branch.cuda >= facts.first_cuda && facts.last_driver.is_none_or(|last| branch.number <= last)
        })
    }

    /// A healthy card with the usual settings.
    pub fn vbios(&self) -> gpucensus_model::Text {
        format!("{:02X}.00.{:02X}.00.01", 0x3c + self.sm, self.sms).into()
    }

    pub fn spec(&self) -> GpuSpec {
        let text = |text: &'static str| Some(Text::const_new(text));
        let ecc = self.has_ecc();
        let no_remap = (self.sm >= 80 && ecc).then_some(false);
        GpuSpec {
            vendor: text(GpuSpec::NVIDIA),
            model: text(self.name),
            pci_id: Some(format!("10de:{:04x}", self.pci_device).into()),
            part_number: Some(format!("699-{:04X}-0200-000", self.pci_device).into()),
            cc: Some(self.cc()),
            memory_total: Some(self.memory_mib * MIB),
            // The driver keeps the share that it keeps of an H100.
            memory_usable: Some((self.memory_mib - self.memory_mib * 480 / 81559) * MIB),
            integrated: Some(false),
            sms: Some(self.sms),
            clock: Some(self.clock),
            memory_clock: Some(self.memory_clock),
            bus_width: Some(self.bus_width),
            ecc: Some(ecc),
            ecc_next: Some(ecc),
            mig: Some(false),
            mig_next: Some(false),
            mig_unlisted: false,
            power_limit: Some(self.watts),
            persistence: Some(true),
            compute_mode: text("default"),
            pcie_width: Some(16),
            pcie_width_max: Some(16),
            pcie_gen: Some(self.pcie_gen),
            nvlinks_up: Some(self.nvlinks),
            fabric_clique: None,
            virtualization: text("none"),
            kernel_driver: text("nvidia"),
            remap_pending: no_remap,
            remap_failed: no_remap,
            ecc_errors: ecc.then_some(false),
            recovery_action: text("none"),
            power_brake: Some(false),
            sram_threshold: no_remap,
            unrepairable_memory: no_remap,
            repair_pending: no_remap,
            fabric_state: None,
            fabric_health: None,
            vgpu_licensed: None,
            inforom_ok: ecc.then_some(true),
            attributes: attributes::of_model(self),
        }
    }
}
