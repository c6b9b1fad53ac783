//! One kind of simulated server, and the report of one machine of that kind.

use std::sync::Arc;

use gpucensus_model::{
    CudaVersion, DriverVersion, Gpu, GpuSpec, GpuState, GpuUuid, Labels, MigInstance, PciAddress, Report, System, Text,
    memory::MIB,
};

use super::{attributes, products::Product};

/// A MIG instance: its profile, MiB and SMs.
pub type Slice = (&'static str, u64, u32);

pub struct Server {
    pub product: &'static Product,
    gpus: u8,
    slices: &'static [Slice],
    spec: Arc<GpuSpec>,
}

impl Server {
    /// MIG is on if there are `slices`, which every card then has.
    pub fn new(product: &'static Product, gpus: u8, slices: &'static [Slice]) -> Self {
        let mut spec = product.spec();
        if !slices.is_empty() {
            // MIG mode turns NVLink off, and CUDA then shows a slice, not the card.
            (spec.mig, spec.mig_next, spec.nvlinks_up, spec.memory_usable) = (Some(true), Some(true), Some(0), None);
        }
        Self { product, gpus, slices, spec: spec.into() }
    }

    /// `number` makes the serials, and `random` the UUIDs.
    pub fn report(
        &self,
        number: usize,
        node: Text,
        system: System,
        labels: Labels,
        random: &mut fastrand::Rng,
    ) -> Report {
        let gpus = (0..self.gpus).map(|index| self.gpu(number, index, random)).collect();
        Report { node, system, labels, gpus, ..Report::default() }
    }

    fn gpu(&self, node: usize, index: u8, random: &mut fastrand::Rng) -> Gpu {
        let pci = PciAddress { domain: 0, bus: 0x18 + 0x1c * index, device: 0, function: 0 };
        let numa_node = u16::from(index * 2 / self.gpus);
        let board = index / self.product.gpus_per_board();
        let reaches_others = self.slices.is_empty() && self.product.has_peer_access();
        let slice = |(position, &(profile, mib, sms)): (usize, &Slice)| MigInstance {
            profile: Some(profile.into()),
            uuid: Some(uuid(random).to_string().replace("GPU", "MIG").into()),
            memory: Some(mib * MIB),
            sms: Some(sms),
            gpu_instance: Some(position as u32 + 1),
            compute_instance: Some(0),
        };
        Gpu {
            mig_devices: self.slices.iter().enumerate().map(slice).collect(),
            index: Some(index),
            uuid: Some(uuid(random)),
            serial: Some((1_650_000_000_000 + node as u64 * 8 + u64::from(board)).to_string().into()),
            vbios: Some(self.product.vbios()),
            pci: Some(pci),
            minor: Some(index),
            numa_node: Some(numa_node),
            state: GpuState::Ok,
            duplicate: false,
            labels: Default::default(),
            peers: Some((0..self.gpus).filter(|&other| reaches_others && other != index).collect()),
            card_attributes: attributes::of_card(pci, numa_node, board),
            spec: self.spec.clone(),
        }
    }
}

pub fn uuid(random: &mut fastrand::Rng) -> GpuUuid {
    GpuUuid::from_bytes(random.u128(1..).to_be_bytes()).expect("not zero")
}

/// The software of a node that has `product` and runs `driver`.
///
/// # Panics
/// If `driver` is not a version of a known branch.
pub fn system(product: &Product, driver: &str) -> System {
    let driver: DriverVersion = driver.parse().expect("a driver version");
    let cuda = driver.facts().expect("a known branch").cuda;
    let is_open = product.sm >= 75 && driver.branch() >= 560;
    let (os, kernel) = match driver.branch() {
        ..=470 => ("Ubuntu 20.04.6 LTS", "5.4.0-216-generic"),
        471..=570 => ("Ubuntu 22.04.5 LTS", "5.15.0-153-generic"),
        _ => ("Ubuntu 24.04.3 LTS", "6.8.0-85-generic"),
    };
    System {
        driver: Some(driver),
        kernel_module: Some(if is_open { "open" } else { "proprietary" }.into()),
        cuda: Some(cuda),
        // CUDA 13 cannot compile for cards older than Turing.
        toolkits: Some(vec![if product.sm < 75 { cuda.min(CudaVersion::new(12, 9)) } else { cuda }]),
        kernel: Some(kernel.into()),
        os: Some(os.into()),
        cpu_arch: Some("x86_64".into()),
        agent_version: Some(env!("CARGO_PKG_VERSION").into()),
        container_toolkit: "1.19.1".parse().ok(),
        simulated: true,
    }
}
