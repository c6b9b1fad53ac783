//! The fleet, and the right answers about it, worked out without the collector's query engine.

use std::{collections::HashSet, sync::Arc};

use gpucensus::simulated::Fleet;
use gpucensus_model::{ComputeCapability, Gpu, GpuState, Report, memory::MIB};

pub const EXPORT_COLUMNS: &str = "node,index,uuid,model,driver,cc,memory,label.rack,pci,sms";

pub struct Workload {
    /// In the order of their names.
    pub reports: Vec<Report>,
    rollouts: u32,
}

/// Each call has another, so that no cache of answers could help. The first is the peers'.
#[derive(Clone, Copy)]
pub struct Bounds {
    cc: ComputeCapability,
    mib: u64,
}

impl Bounds {
    pub fn of_call(call: usize) -> Self {
        let cc = ComputeCapability::from_sm([80, 75, 86][call % 3]).expect("a capability");
        Self { cc, mib: 40 * 1024 - call as u64 % 30_000 }
    }

    pub fn filter(self) -> String {
        format!("cc >= {} and memory >= {}MiB", self.cc, self.mib)
    }

    pub fn admit(self, gpu: &Gpu) -> bool {
        gpu.spec.cc >= Some(self.cc) && gpu.spec.memory() >= Some(self.mib * MIB)
    }
}

/// How much the cards differ.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Variety {
    /// Six VBIOS versions and two power limits, spread over the cards; one card in 500 is faulty
    Usual,
    /// Every card has a VBIOS of its own, and every node a label of its own
    Extreme,
}

impl Workload {
    pub fn new(nodes: usize, seed: u64, variety: Variety) -> Self {
        let (fleet, mut random) = (Fleet::benchmark(seed), fastrand::Rng::with_seed(seed));
        let mut specs = HashSet::new();
        let report = |number| {
            let mut report = fleet.report(number);
            for gpu in &mut report.gpus {
                let vbios = if variety == Variety::Extreme { random.u32(..) } else { random.u32(..6) };
                gpu.vbios = Some(format!("96.00.{vbios:02X}.00.01").into());
                let spec = Arc::make_mut(&mut gpu.spec);
                spec.power_limit = spec.power_limit.map(|watts| watts - 20 * random.u32(..2));
                if random.u32(..500) == 0 {
                    (spec.remap_failed, gpu.state) = (Some(true), GpuState::Faulty);
                }
                specs.insert(Arc::clone(&gpu.spec));
                gpu.spec = Arc::clone(specs.get(&gpu.spec).expect("just inserted"));
            }
            report.labels.extend((variety == Variety::Extreme).then(|| ("asset".into(), format!("A{number}").into())));
            report
        };
        Self { reports: (0..nodes).map(report).collect(), rollouts: 0 }
    }

    /// For the peers, which get the same fleet.
    pub fn csv(&self) -> String {
        let line = |(report, gpu): (&Report, &Gpu)| {
            let (spec, system) = (&gpu.spec, &report.system);
            let place = format!("{},{},{},{}", report.node, gpu.index?, gpu.uuid?, gpu.pci?);
            let kind = format!("{},{},{},{}", spec.model.as_ref()?, spec.cc?, spec.memory()? / MIB, spec.sms?);
            let own = format!("{},{},{},{}", gpu.serial.as_ref()?, gpu.vbios.as_ref()?, spec.power_limit?, gpu.state);
            Some(format!("{place},{kind},{own},{},{}\n", system.driver?, report.labels["rack"]))
        };
        let header = "node,idx,uuid,pci,model,cc,mem_mib,sms,serial,vbios,power_limit,state,driver,rack\n";
        self.gpus()
            .map(|row| line(row).expect("a simulated card has them all"))
            .fold(header.to_owned(), |all, line| all + &line)
    }

    pub fn gpus(&self) -> impl Iterator<Item = (&Report, &Gpu)> {
        self.reports.iter().flat_map(|report| report.gpus.iter().map(move |gpu| (report, gpu)))
    }

    /// A node's GPUs are of one model.
    pub fn count(&self, bounds: Bounds) -> usize {
        self.reports.iter().filter(|report| bounds.admit(&report.gpus[0])).map(|report| report.gpus.len()).sum()
    }

    /// Any node, for this call.
    pub fn any(&self, call: usize) -> &Report {
        &self.reports[call.wrapping_mul(7919) % self.reports.len()]
    }

    /// Gives every node a new release of its driver, so the fleet keeps its six, and one of its cards another VBIOS.
    pub fn roll_out(&mut self) {
        self.rollouts += 1;
        for Report { system, gpus, .. } in &mut self.reports {
            gpus[0].vbios = Some(format!("96.00.{:02X}.00.01", 6 + self.rollouts).into());
            let numbers = system.driver.expect("a driver").numbers().to_vec();
            system.driver = format!("{}.{}.{}", numbers[0], numbers[1], 10 + self.rollouts).parse().ok();
        }
    }
}
