//! What to compile for, and with which toolkit, so that every GPU of a fleet gets machine code.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
};

use super::{
    Device, Image, Target, Verdict,
    fleet::{Alike, sort_names},
    image::Fit,
};
use crate::{
    ComputeCapability, CudaVersion, Text,
    capability::CAPABILITIES,
    drivers::{Branch, toolkits},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    /// A cubin also serves the later GPUs of its major.
    Fewest,
    /// Each capability gets its own.
    Exact,
}

/// One run of the compiler.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Build {
    /// Rising.
    pub targets: Vec<ComputeCapability>,
    /// The toolkits that can build the targets, and that the drivers can run.
    pub cuda_min: CudaVersion,
    pub cuda_max: CudaVersion,
    /// The lowest CUDA level among the drivers. A later toolkit relies on minor-version compatibility.
    pub lowest_level: Option<CudaVersion>,
    pub gpus: usize,
    pub nodes: Vec<Text>,
}

impl Build {
    pub fn gencode(&self) -> String {
        // 2.1 has no virtual architecture of its own.
        let virtual_arch = |cc: ComputeCapability| if cc.sm() == 21 { 20 } else { cc.sm() };
        self.join(" ", |cc| format!("-gencode arch=compute_{},code=sm_{}", virtual_arch(cc), cc.sm()))
    }

    /// `CMAKE_CUDA_ARCHITECTURES`.
    pub fn cmake(&self) -> String {
        self.join(";", |cc| format!("{}-real", cc.sm()))
    }

    /// `TORCH_CUDA_ARCH_LIST`; `None` if PyTorch's extension builder does not take one of the targets.
    pub fn torch(&self) -> Option<String> {
        let taken = self.targets.iter().all(|cc| !matches!(cc.sm(), ..35 | 88 | 101));
        taken.then(|| self.join(" ", |cc| cc.to_string()))
    }

    fn join(&self, separator: &str, word: impl Fn(ComputeCapability) -> String) -> String {
        self.targets.iter().copied().map(word).collect::<Vec<_>>().join(separator)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Plan {
    /// As few as will do, the newest toolkit first.
    pub builds: Vec<Build>,
    /// GPUs that no build serves: their capability is not known, or is beyond our table or their own driver.
    pub uncovered_gpus: usize,
    pub uncovered_nodes: Vec<Text>,
    /// GPUs that are covered, and whose driver could not narrow the toolkits because it is not known.
    pub unknown_drivers: usize,
    /// Host code needs a build for each.
    pub cpu_archs: BTreeSet<Text>,
    /// GPUs of other vendors, which were left out.
    pub other_vendors: usize,
}

/// GPUs with the same capability and driver.
struct Kind<'a> {
    device: Device<'a>,
    gpus: usize,
    nodes: Vec<Text>,
}

/// Plans for `rows`, which the caller has chosen by filter and state.
pub fn plan(fleet: &[Alike], coverage: Coverage) -> Plan {
    let mut plan = Plan::default();
    let mut kinds: HashMap<Device<'_>, Kind<'_>> = HashMap::new();
    for alike in fleet {
        let mut devices = Vec::new();
        for gpu in alike.gpus() {
            if !gpu.spec.is_nvidia() {
                plan.other_vendors += alike.names.len();
                continue;
            }
            let device = Device::new(&alike.node.system, &gpu.spec);
            let kind = kinds.entry(device).or_insert_with(|| Kind { device, gpus: 0, nodes: Vec::new() });
            kind.gpus += alike.names.len();
            if !devices.contains(&device) {
                devices.push(device);
                kind.nodes.extend_from_slice(&alike.names);
            }
        }
    }

    let can_serve = |kind: &Kind<'_>, toolkit| targets_for(&kind.device, toolkit, coverage).next().is_some();
    let first_toolkit = |kind: &Kind<'_>| toolkits().find(|&toolkit| can_serve(kind, toolkit));
    let (mut left, uncovered): (Vec<_>, Vec<_>) = kinds.into_values().partition(|kind| first_toolkit(kind).is_some());
    (plan.uncovered_gpus, plan.uncovered_nodes) = totals(&uncovered);
    plan.unknown_drivers = left.iter().filter(|kind| kind.device.level.is_none()).map(|kind| kind.gpus).sum();
    plan.cpu_archs = left.iter().filter_map(|kind| kind.device.cpu_arch).map(Text::from).collect();
    // Each kind's toolkits are a range, so starting from the latest first toolkit gives the fewest builds.
    while let Some(toolkit) = left.iter().filter_map(first_toolkit).max() {
        let served: Vec<_> = left.extract_if(.., |kind| can_serve(kind, toolkit)).collect();
        plan.builds.extend(build_for(&served, coverage));
    }
    plan
}

fn build_for(kinds: &[Kind<'_>], coverage: Coverage) -> Option<Build> {
    let covers = toolkits().rev().filter_map(|toolkit| cover(kinds, toolkit, coverage));
    let targets = covers.min_by_key(Vec::len)?;
    let works = |&toolkit: &CudaVersion| {
        let served = |kind: &Kind<'_>| targets_for(&kind.device, toolkit, coverage).any(|cc| targets.contains(&cc));
        targets.iter().all(|&cc| Target::plain(cc).is_built_by(toolkit)) && kinds.iter().all(served)
    };
    let (cuda_min, cuda_max) = (toolkits().find(works)?, toolkits().rfind(works)?);
    let lowest_level = kinds.iter().filter_map(|kind| kind.device.level).min();
    let (gpus, nodes) = totals(kinds);
    Some(Build { targets, cuda_min, cuda_max, lowest_level, gpus, nodes })
}

/// The fewest targets with which `toolkit` serves all `kinds`: a GPU's own if it can, else the first of its major.
fn cover(kinds: &[Kind<'_>], toolkit: CudaVersion, coverage: Coverage) -> Option<Vec<ComputeCapability>> {
    // The oldest GPUs come first, because what serves them may serve later ones too.
    let mut choices: BTreeSet<(_, Vec<_>)> =
        kinds.iter().map(|kind| (kind.device.cc, targets_for(&kind.device, toolkit, coverage).collect())).collect();
    let mut targets = Vec::new();
    while let Some((oldest, of_oldest)) = choices.first() {
        let reach = |target: &ComputeCapability| choices.iter().filter(|(_, any)| any.contains(target)).count();
        let target = of_oldest.iter().copied().max_by_key(|cc| (reach(cc), Some(*cc) == *oldest, Reverse(*cc)))?;
        choices.retain(|(_, any)| !any.contains(&target));
        targets.push(target);
    }
    targets.sort();
    Some(targets)
}

/// The cubins from `toolkit` that run on `device`, rising.
fn targets_for(
    device: &Device<'_>,
    toolkit: CudaVersion,
    coverage: Coverage,
) -> impl Iterator<Item = ComputeCapability> {
    // Whatever an unknown driver is, it is no later than the last that supports the GPU.
    let last_level = || Some(Branch::find(device.cc?.facts()?.last_driver?)?.cuda);
    let at_best = Device { level: device.level.or_else(last_level), ..*device };
    let runs = at_best.runs_toolkit(toolkit).and(device.is_driven()).verdict != Verdict::No;
    let (gpu, level) = (device.cc.filter(|_| runs), device.level);
    CAPABILITIES.iter().map(|facts| facts.cc).filter(move |&cc| {
        let target = Target::plain(cc);
        gpu.is_some_and(|gpu| {
            (coverage == Coverage::Fewest || cc == gpu)
                && target.is_built_by(toolkit)
                && Image::Cubin(target).fit(gpu, Some(toolkit), level) == Fit::Native
        })
    })
}

fn totals(kinds: &[Kind<'_>]) -> (usize, Vec<Text>) {
    let mut nodes = kinds.iter().flat_map(|kind| &kind.nodes).cloned().collect();
    sort_names(&mut nodes);
    (kinds.iter().map(|kind| kind.gpus).sum(), nodes)
}
