//! A job's verdicts on a whole fleet, in groups.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Device, Job, Judgement, Verdict};
use crate::{ComputeCapability, DriverVersion, Gpu, GpuState, Node, Text, natural};

/// Nodes that are the same in all that matters to a job or a driver.
#[derive(Debug, Clone)]
pub struct Alike {
    /// Stands for them all.
    pub node: Node,
    /// The positions of the GPUs that the caller has chosen, by filter and state.
    pub chosen: Vec<usize>,
    pub names: Vec<Text>,
}

impl Alike {
    pub fn gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.chosen.iter().map(|&position| &self.node.gpus[position])
    }
}

/// The node alone, with all its GPUs.
impl From<&Node> for Alike {
    fn from(node: &Node) -> Self {
        Self { node: node.clone(), chosen: (0..node.gpus.len()).collect(), names: vec![node.name.clone()] }
    }
}

/// GPUs of one model and driver that have the same verdict for the same reason.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Group {
    pub verdict: Verdict,
    /// With the remedy.
    pub reason: String,
    pub model: Option<Text>,
    pub cc: Option<ComputeCapability>,
    pub driver: Option<DriverVersion>,
    pub gpus: usize,
    /// In natural order.
    pub nodes: Vec<Text>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FleetVerdict {
    /// Best verdict first.
    pub groups: Vec<Group>,
    /// Nodes on which it runs on every GPU that a job could be given, chosen or not. In natural order.
    pub hosts: Vec<Text>,
    /// GPUs of other vendors, which were left out.
    pub other_vendors: usize,
    /// GPUs whose host's CPU architecture matters and is not known.
    pub unknown_cpu: usize,
}

impl FleetVerdict {
    pub fn gpus(&self) -> usize {
        self.groups.iter().map(|group| group.gpus).sum()
    }

    pub fn runnable_gpus(&self) -> usize {
        self.groups.iter().filter(|group| group.verdict.runs()).map(|group| group.gpus).sum()
    }

    /// False too where there is no GPU to run on.
    pub fn runs_everywhere(&self) -> bool {
        !self.groups.is_empty() && self.groups.iter().all(|group| group.verdict.runs())
    }
}

impl Job {
    pub fn judge_fleet(&self, fleet: &[Alike]) -> FleetVerdict {
        let mut judge =
            Judge { job: self, devices: HashMap::new(), cases: HashMap::new(), groups: Vec::new(), last: None };
        let mut answer = FleetVerdict::default();
        let has_host_code = self.has_host_code();
        for alike in fleet {
            let (node, count, mut groups) = (&alike.node, alike.names.len(), BTreeSet::new());
            for gpu in alike.gpus() {
                if !gpu.spec.is_nvidia() {
                    answer.other_vendors += count;
                    continue;
                }
                answer.unknown_cpu += if has_host_code && node.system.cpu_arch.is_none() { count } else { 0 };
                let group = judge.group_of(node, gpu);
                judge.groups[group].gpus += count;
                groups.insert(group);
            }
            groups.iter().for_each(|&group| judge.groups[group].nodes.extend_from_slice(&alike.names));
            let runs_on_chosen = !groups.is_empty() && groups.iter().all(|&group| judge.groups[group].verdict.runs());
            if runs_on_chosen && !node.is_partly_read() && judge.runs_on_all(node) {
                answer.hosts.extend_from_slice(&alike.names);
            }
        }
        sort_names(&mut answer.hosts);
        answer.groups = merge(judge.groups);
        answer
    }
}

struct Judge<'a, 'j> {
    job: &'j Job,
    devices: HashMap<Device<'a>, Judgement>,
    /// Positions in `groups`, by device, model, and what was said of the card.
    cases: HashMap<(Device<'a>, Option<&'a str>, Verdict, String), usize>,
    groups: Vec<Group>,
    /// Most GPUs are like the one before.
    last: Option<(&'a Node, &'a Gpu, usize)>,
}

impl<'a> Judge<'a, '_> {
    fn runs_on_all(&mut self, node: &'a Node) -> bool {
        // A scheduler may hand out a card that is not ok, unless it has left the node or NVIDIA's driver.
        let is_on_the_driver = |gpu: &Gpu| gpu.spec.kernel_driver.as_deref().is_none_or(|driver| driver == "nvidia");
        let offered = |gpu: &&Gpu| gpu.spec.is_nvidia() && gpu.state != GpuState::Missing && is_on_the_driver(gpu);
        let mut gpus = node.gpus.iter().filter(offered).peekable();
        gpus.peek().is_some()
            && gpus.all(|gpu| {
                let group = self.group_of(node, gpu);
                self.groups[group].verdict.runs()
            })
    }

    /// Its position in `groups`.
    fn group_of(&mut self, node: &'a Node, gpu: &'a Gpu) -> usize {
        let alike = |(last_node, last, _): &(&Node, &Gpu, usize)| {
            last.state == gpu.state
                && last_node.system == node.system
                && last.spec == gpu.spec
                && last.mig_devices == gpu.mig_devices
        };
        let position = match self.last.filter(alike) {
            Some((.., position)) => position,
            None => self.find_group(node, gpu),
        };
        self.last = Some((node, gpu, position));
        position
    }

    fn find_group(&mut self, node: &'a Node, gpu: &'a Gpu) -> usize {
        let device = Device::new(&node.system, &gpu.spec);
        let card = self.job.judge_card(gpu);
        *self.cases.entry((device, gpu.spec.model.as_deref(), card.verdict, card.reason.clone())).or_insert_with(|| {
            let code = self.devices.entry(device).or_insert_with(|| self.job.judge_device(&device));
            let Judgement { verdict, reason } = code.clone().and(card);
            let (model, cc, driver) = (gpu.spec.model.clone(), device.cc, device.driver);
            self.groups.push(Group { verdict, reason, model, cc, driver, gpus: 0, nodes: Vec::new() });
            self.groups.len() - 1
        })
    }
}

/// Joins the groups that read the same, though their devices differ, and puts them in order.
fn merge(groups: Vec<Group>) -> Vec<Group> {
    let mut merged: BTreeMap<_, Group> = BTreeMap::new();
    for mut group in groups.into_iter().filter(|group| group.gpus > 0) {
        let key = (group.verdict, group.cc, group.model.clone(), group.driver, group.reason.clone());
        let join = |same: &mut Group| {
            same.gpus += group.gpus;
            same.nodes.append(&mut group.nodes);
        };
        merged.entry(key).and_modify(join).or_insert(group);
    }
    merged.values_mut().for_each(|group| sort_names(&mut group.nodes));
    merged.into_values().collect()
}

pub(super) fn sort_names(names: &mut Vec<Text>) {
    names.sort_by(|a, b| natural::compare(a, b));
    names.dedup();
}
