//! Drivers past their end of life, and toolkits that the driver cannot run. The advice names only branches that are
//! newer, supported, and able to drive all of the node's cards.

use std::sync::Arc;

use gpucensus_model::{
    CudaVersion, DriverVersion, Gpu, GpuState, Node, Severity,
    drivers::{self, BRANCHES, Branch, Compatibility, FACTS_DATE, Support},
};
use jiff::civil::Date;

use crate::audit::{
    case::{Case, Cases, Cause, Gap, Opening, group},
    hit::Hit,
};

pub const END_OF_LIFE: &str = "driver_end_of_life";
pub const TOOLKIT: &str = "toolkit_too_new";

/// For each node that `odd_driver` sends to its peers' driver, by its number in the fleet, that driver.
pub type UsualDrivers = foldhash::HashMap<u32, DriverVersion>;

pub fn check(nodes: &[Hit<'_>], day: Date, cases: &mut Cases) {
    let (mut ended, mut too_new) = (Vec::new(), Vec::new());
    let (mut no_driver, mut no_date, mut no_toolkits) = (Vec::new(), Vec::new(), Vec::new());
    for &hit in nodes.iter().filter(|hit| cards(hit.node).next().is_some()) {
        let (system, last) = (&hit.node.system, last_branch(hit.node));
        let branch = system.driver.and_then(DriverVersion::facts);
        match branch.and_then(|branch| Some((branch, has_ended(branch, day)?))) {
            Some((branch, true)) => ended.push(((branch.number, last), hit)),
            Some((_, false)) => {}
            None if system.driver.is_none() => no_driver.push(hit),
            None => no_date.push(hit),
        }
        match (newer_toolkit(hit.node), system.cuda) {
            (Some(toolkit), Some(level)) => too_new.push(((toolkit, level, last), hit)),
            (_, level) if level.is_none() || system.toolkits.is_none() => no_toolkits.push(hit),
            _ => {}
        }
    }
    for ((number, last), hits) in group(ended) {
        if let Some(branch) = Branch::find(number) {
            cases.add(end_of_life(branch, last, day).on(hits));
        }
    }
    for ((toolkit, level, last), hits) in group(too_new) {
        cases.add(toolkit_too_new(toolkit, level, last, day).on(hits));
    }
    cases.not_reported(END_OF_LIFE, "the driver", &no_driver);
    cases.not_reported(TOOLKIT, "installed toolkits", &no_toolkits);
    let reason = "this release of gpucensus has no date for its branch";
    cases.cannot_check(Gap { reason, rule: END_OF_LIFE.into(), subject: "the driver's end of life".into() }, no_date);
}

/// A fault that the peers' driver would mend is left to `odd_driver`, which mentions it.
pub fn leave_to_odd_driver(cases: &mut Vec<Case>, usual: &UsualDrivers, nodes: &[Arc<Node>], day: Date) {
    if usual.is_empty() {
        return;
    }
    cases.retain_mut(|Case { cause, marks, .. }| {
        let is_mended_by: fn(&Branch, &Node, Date) -> bool = match cause.rule.as_str() {
            END_OF_LIFE => |branch, _, day| branch.is_supported_on(day),
            TOOLKIT => |branch, node, _| Some(branch.cuda) >= newer_toolkit(node),
            _ => return true,
        };
        marks.retain(|mark| {
            let branch = usual.get(&mark.number).and_then(|driver| driver.facts());
            !branch.is_some_and(|branch| is_mended_by(branch, &nodes[mark.number as usize], day))
        });
        !marks.is_empty()
    });
}

/// What follows from the driver of `node`, in words.
pub fn consequences(node: &Node, day: Date) -> impl Iterator<Item = String> {
    let ended = node.system.driver.and_then(DriverVersion::facts).filter(|branch| has_ended(branch, day) == Some(true));
    let toolkit =
        newer_toolkit(node).map(|toolkit| format!("the installed toolkit {toolkit} is newer than this driver"));
    ended.map(when_ended).into_iter().chain(toolkit)
}

/// The last branch that drives all of the node's cards; `None` while every one is still supported.
pub fn last_branch(node: &Node) -> Option<u16> {
    cards(node).filter_map(|gpu| gpu.spec.cc?.facts()?.last_driver).min()
}

/// The cards that NVIDIA's driver branches serve. A Jetson's driver comes with the board's own Linux.
pub fn cards(node: &Node) -> impl Iterator<Item = &Gpu> {
    let is_tegra = |gpu: &Gpu| gpu.spec.cc.and_then(|cc| cc.facts()).is_some_and(|facts| facts.tegra);
    let is_here = |gpu: &Gpu| gpu.state != GpuState::Missing && !gpu.spec.is_passed_through();
    node.gpus.iter().filter(move |gpu| is_here(gpu) && gpu.spec.is_nvidia() && !is_tegra(gpu))
}

pub fn has_ended(branch: &Branch, day: Date) -> Option<bool> {
    let dated_and_over = |other: &Branch| other.support != Support::Ended && !other.is_supported_on(day);
    match branch.support {
        Support::Until(..) => Some(!branch.is_supported_on(day)),
        // With no date, all that is known of the past is that it did not outlive its successors.
        Support::Ended => (day >= FACTS_DATE
            || BRANCHES.iter().any(|later| later.number > branch.number && dated_and_over(later)))
        .then_some(true),
    }
}

fn newer_toolkit(node: &Node) -> Option<CudaVersion> {
    let level = node.system.cuda?;
    node.system.toolkits.iter().flatten().copied().max().filter(|&newest| newest > level)
}

fn when_ended(branch: &Branch) -> String {
    let number = branch.number;
    match branch.support {
        Support::Until(year, month) => format!("branch {number} reached its end of life in {year}-{month:02}"),
        Support::Ended => format!("branch {number} was superseded, and is past its end of life"),
    }
}

fn end_of_life(branch: &Branch, last: Option<u16>, day: Date) -> Cause {
    let fits = |other: &&Branch| other.number > branch.number && last.is_none_or(|last| other.number <= last);
    let supported = BRANCHES.iter().filter(fits).filter(|other| other.is_supported_on(day));
    let supported = supported.map(|other| other.number.to_string()).collect::<Vec<_>>().join(", ");
    let (severity, advice) = match (supported.is_empty(), last) {
        (true, Some(_)) => {
            (Severity::Info, "No supported branch drives these cards: only newer cards can mend this.".into())
        }
        (true, None) => (Severity::Warning, "It gets no security fixes. Move to a newer, supported branch.".into()),
        (false, _) => {
            (Severity::Warning, format!("It gets no security fixes. Move to a supported branch: {supported}."))
        }
    };
    let message = format!("driver branch {}, which is past its end of life", branch.number);
    Cause::new(END_OF_LIFE, severity, Opening::RUNS, message)
        .facts([format!("{} (as known on {FACTS_DATE})", when_ended(branch))])
        .advice(advice)
}

fn toolkit_too_new(toolkit: CudaVersion, level: CudaVersion, last: Option<u16>, day: Date) -> Cause {
    let (severity, effect) = match Compatibility::of(toolkit, level) {
        Compatibility::NeedsLevel(_) => {
            (Severity::Warning, "programs built with it do not start, unless a cuda-compat package is in use")
        }
        _ => (Severity::Info, "compiled kernels run, but the toolkit's PTX and its newest calls fail"),
    };
    let fits = |branch: &Branch| branch.cuda >= toolkit && last.is_none_or(|last| branch.number <= last);
    let advice = match (drivers::first_supported(day, fits), last) {
        (Some(branch), _) => {
            format!("Upgrade the driver to branch {}, or build with a toolkit up to {level}.", branch.number)
        }
        (None, None) => format!("Upgrade to a driver for CUDA {toolkit}, or build with a toolkit up to {level}."),
        (None, Some(_)) => {
            format!("No supported driver serves both it and these cards: build with a toolkit up to {level}.")
        }
    };
    Cause::new(TOOLKIT, severity, Opening::HAS, format!("CUDA toolkit {toolkit}, but a driver for CUDA {level}"))
        .facts([effect.into()])
        .advice(advice)
}
