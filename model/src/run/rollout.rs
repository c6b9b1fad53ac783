//! What moving to a driver would do to each node, and how far the move has come.
//!
//! A node has one driver, so all its NVIDIA GPUs count, sick or not.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::fleet::{Alike, sort_names};
use crate::{
    ComputeCapability, DriverVersion, Gpu, GpuState, ProblemCode, Text, capability::CapabilityFacts, drivers::Branch,
    limits::Refused,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    /// No one driver serves all the node's GPUs.
    Conflict,
    /// This driver does not support one of them.
    Stranded,
    Unknown,
    /// It can take the driver, and has an older one or none.
    Pending,
    Done,
    /// It has a later driver.
    Newer,
    /// Its driver comes with Jetson Linux.
    Jetson,
}

impl Status {
    pub fn is_obstacle(self) -> bool {
        self <= Self::Unknown
    }
}

/// The kernel module that a node needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Module {
    Either,
    Open,
    Proprietary,
}

const FIRST_OPEN_BRANCH: u16 = 515;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    pub status: Status,
    /// `None` where no module would do, or it is not known.
    pub module: Option<Module>,
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Group {
    pub step: Step,
    pub gpus: usize,
    pub nodes: Vec<Text>,
}

/// All that decides a node's step.
#[derive(PartialEq, Eq, Hash)]
struct Case<'a> {
    /// Each capability, and whether the card is a Grace Hopper.
    cards: BTreeSet<(Option<ComputeCapability>, bool)>,
    driver: Option<DriverVersion>,
    module: Option<&'a str>,
    /// The kernel module and the libraries are of different versions.
    is_mismatched: bool,
}

/// Groups `nodes` by their step towards `wanted`, a branch or a whole version. Obstacles come first. Nodes with no
/// GPU that needs NVIDIA's driver are left out.
pub fn plan(fleet: &[Alike], wanted: DriverVersion) -> Result<Vec<Group>, Refused> {
    if wanted.facts().is_none() && wanted.branch() < Branch::newest().number {
        let known = crate::drivers::BRANCHES.iter().map(|branch| branch.number);
        let nearest = known.min_by_key(|number| number.abs_diff(wanted.branch())).unwrap_or_default();
        return Err(Refused(format!("{} is not a Linux driver branch; the nearest is {nearest}", wanted.branch())));
    }
    let needs_driver =
        |gpu: &&Gpu| gpu.spec.is_nvidia() && gpu.state != GpuState::Missing && !gpu.spec.is_passed_through();
    let card = |gpu: &Gpu| (gpu.spec.cc, gpu.spec.model.as_ref().is_some_and(|model| model.contains("GH200")));
    let mut cases: HashMap<Case<'_>, (usize, Vec<Text>)> = HashMap::new();
    for Alike { node, names: alike, .. } in fleet {
        let gpus = || node.gpus.iter().filter(needs_driver);
        let (driver, module) = (node.system.driver, node.system.kernel_module.as_deref());
        // A node that has a driver and shows no GPU at all could not be probed.
        if gpus().next().is_some() || (node.gpus.is_empty() && driver.is_some()) || node.is_unread() {
            let is_mismatched = node.problems.iter().any(|problem| problem.is(ProblemCode::DriverMismatch));
            let case = Case { cards: gpus().map(card).collect(), driver, module, is_mismatched };
            let (count, names) = cases.entry(case).or_default();
            *count += gpus().count() * alike.len();
            names.extend_from_slice(alike);
        }
    }
    let mut groups: BTreeMap<Step, (usize, Vec<Text>)> = BTreeMap::new();
    for (case, (gpus, names)) in cases {
        let (count, nodes) = groups.entry(case.step(wanted)).or_default();
        *count += gpus;
        nodes.extend(names);
    }
    groups.values_mut().for_each(|(_, nodes)| sort_names(nodes));
    Ok(groups.into_iter().map(|(step, (gpus, nodes))| Group { step, gpus, nodes }).collect())
}

impl Case<'_> {
    fn step(&self, wanted: DriverVersion) -> Step {
        let blocked = |status, reason| Step { status, module: None, reason };
        let known = || self.cards.iter().filter_map(|&(cc, grace)| Some((cc?.facts()?, grace)));
        if known().any(|(facts, _)| facts.tegra) {
            return blocked(Status::Jetson, "its driver comes with JetPack".into());
        }
        let name = |facts: &CapabilityFacts| format!("{} ({})", facts.arch, facts.cc);
        let first =
            known().filter_map(|(facts, _)| Some((Branch::first_with(facts.first_cuda)?.number, name(facts)))).max();
        let last = known().filter_map(|(facts, _)| Some((facts.last_driver?, name(facts)))).min();
        let open = known().find(|(facts, grace)| *grace || facts.cc.major >= 10).map(|(facts, _)| name(facts));
        let proprietary = known().find(|(facts, _)| facts.cc.sm() < 75).map(|(facts, _)| name(facts));

        if let Some(((first, new), (last, old))) = first.as_ref().zip(last.as_ref()).filter(|(a, b)| a.0 > b.0) {
            let reason =
                format!("{old} needs {last} or older, and {new} needs {first} or newer: move one to another node");
            return blocked(Status::Conflict, reason);
        }
        if let Some((new, old)) = open.as_ref().zip(proprietary.as_ref()) {
            let reason =
                format!("{old} needs the proprietary module, and {new} the open one: move one to another node");
            return blocked(Status::Conflict, reason);
        }
        if let Some((last, old)) = last.filter(|(last, _)| *last < wanted.branch()) {
            return blocked(Status::Stranded, format!("the last branch for {old} is {last}: keep it there"));
        }
        if let Some((first, new)) = first.filter(|(first, _)| *first > wanted.branch()) {
            return blocked(Status::Stranded, format!("{new} needs {first} or newer"));
        }
        let all_known = !self.cards.is_empty() && known().count() == self.cards.len();
        let module = match (open, proprietary) {
            (Some(_), _) => Module::Open,
            (None, None) if wanted.branch() >= FIRST_OPEN_BRANCH => Module::Either,
            _ => Module::Proprietary,
        };
        self.progress(wanted, all_known.then_some(module))
    }

    /// The step of a node that nothing known stands in the way of. `module` is `None` if one of its GPUs is not known.
    fn progress(&self, wanted: DriverVersion, module: Option<Module>) -> Step {
        let is_wanted =
            |has: DriverVersion| has.numbers().starts_with(wanted.numbers()) || wanted.numbers() == [has.branch()];
        let (status, mut reason) = match self.driver {
            _ if self.is_mismatched && module.is_some() => {
                (Status::Pending, "its libraries do not match its kernel module: finish the upgrade, and reboot".into())
            }
            Some(has) if is_wanted(has) && !self.is_mismatched => (Status::Done, format!("has {has}")),
            _ if self.cards.is_empty() => (Status::Unknown, "its GPUs could not be read".into()),
            _ if module.is_none() => (Status::Unknown, "not all its GPUs have a known compute capability".into()),
            Some(has) if has.numbers() > wanted.numbers() => (Status::Newer, format!("has {has}")),
            _ if wanted.facts().is_none() => {
                (Status::Unknown, format!("branch {} is newer than gpucensus: see its release notes", wanted.branch()))
            }
            Some(has) => (Status::Pending, format!("has {has}")),
            None => (Status::Pending, "has no known driver".into()),
        };
        let needed = module.filter(|&module| module != Module::Either).map(<&str>::from);
        if let Some((needed, has)) = needed.zip(self.module).filter(|(needed, has)| needed != has) {
            reason += &format!("; change from the {has} module to the {needed} one");
        }
        Step { status, module, reason }
    }
}
