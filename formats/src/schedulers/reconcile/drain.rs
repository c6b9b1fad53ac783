//! The commands that take nodes with a sick card out of service, and bring back those that we took out.

use std::collections::BTreeMap;

use anyhow::ensure;
use gpucensus_model::{Filter, Gpu, GpuState, Node, NodeStatus, Text, limits, natural, shell::quote};

use super::{Belief, judge, pair};
use crate::schedulers::devices::{describe_sick, devices};

/// Begins the reason of a Slurm node that we drained.
pub(super) const REASON_PREFIX: &str = "gpucensus:";
/// On a Kubernetes node that we cordoned.
pub(super) const ANNOTATION: &str = "gpucensus/cordoned";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scheduler {
    Slurm,
    Kubernetes,
}

/// Whether the scheduler gives a node jobs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Duty {
    InService,
    /// Somebody put it back by hand, and our mark is still on it.
    InServiceAndMarked,
    DrainedByUs,
    /// And Slurm has not heard from it since it started, so it refuses to resume it.
    DrainedByUsAndUnknown,
    DrainedByOthers,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// Lines for a POSIX shell, in natural order of node.
    pub commands: Vec<String>,
    /// Nodes by the reason why they get no command.
    pub left_alone: BTreeMap<&'static str, Vec<Text>>,
}

enum Step {
    Nothing,
    Drain { reason: String },
    Resume,
    Unmark,
    LeaveAlone(&'static str),
}

/// `nodes` are the whole inventory.
pub fn plan(scheduler: Scheduler, beliefs: &[Belief], nodes: &[Node], filter: &Filter) -> anyhow::Result<Plan> {
    let mut pairs: Vec<_> = beliefs.iter().zip(pair(beliefs, nodes)).collect();
    pairs.sort_by(|a, b| natural::compare(&a.0.name, &b.0.name));
    ensure!(
        beliefs.iter().all(|belief| belief.duty.is_some()),
        "it does not say which nodes are drained, and why: use `scontrol show node`"
    );
    ensure!(
        pairs.iter().any(|pair| pair.1.is_some()),
        "the inventory has none of its nodes: check that both call them by the same names"
    );
    let mut plan = Plan::default();
    for (belief, position) in pairs {
        let step = match position.map(|position| &nodes[position]) {
            Some(node) if filter.chooses(node) => step(belief, node),
            None if matches!(belief.duty, Some(Duty::DrainedByUs | Duty::DrainedByUsAndUnknown)) => {
                Step::LeaveAlone("the inventory no longer has them")
            }
            _ => Step::Nothing,
        };
        if let Step::LeaveAlone(cause) = step {
            plan.left_alone.entry(cause).or_default().push(belief.name.clone());
        } else if let Some(command) = command(scheduler, &belief.name, &step) {
            // Such a name needs no quotes, and cannot pass for an option or a host list.
            limits::check_node_name(&belief.name)?;
            ensure!(
                !belief.name.eq_ignore_ascii_case("all") || scheduler != Scheduler::Slurm,
                "to scontrol, the name ALL means every node"
            );
            plan.commands.push(command);
        }
    }
    Ok(plan)
}

/// A card that is passed through to a guest is not the scheduler's.
fn is_sick(gpu: &Gpu) -> bool {
    gpu.state != GpuState::Ok && !gpu.spec.is_passed_through()
}

fn step(belief: &Belief, node: &Node) -> Step {
    let mut faults: Vec<_> = node.gpus.iter().filter(|gpu| is_sick(gpu)).map(describe_sick).collect();
    faults.extend(node.is_unread().then(|| "its GPUs cannot be read".into()));
    match (belief.duty, faults.as_slice()) {
        (Some(Duty::InService | Duty::InServiceAndMarked), [first, others @ ..]) => {
            let more = if others.is_empty() { String::new() } else { format!(", and {} more", others.len()) };
            Step::Drain { reason: format!("{first}{more}") }
        }
        (Some(Duty::DrainedByOthers), [_, ..]) => Step::LeaveAlone("somebody else has taken them out of service"),
        (Some(Duty::InServiceAndMarked), []) => Step::Unmark,
        (Some(Duty::DrainedByUs | Duty::DrainedByUsAndUnknown), []) => resume(belief, node),
        _ => Step::Nothing,
    }
}

/// No card of `node` is known to be sick. That is not yet proof that it is well.
fn resume(belief: &Belief, node: &Node) -> Step {
    if !matches!(node.status, NodeStatus::Online | NodeStatus::Imported) {
        Step::LeaveAlone("they do not report")
    } else if devices(node).is_err() || node.is_partly_read() {
        Step::LeaveAlone("not all of their GPUs could be read")
    } else if matches!(judge(node, belief), Ok(Some(("count", _)))) {
        Step::LeaveAlone("the scheduler counts another number of GPUs than they have")
    } else if belief.duty == Some(Duty::DrainedByUsAndUnknown) {
        Step::LeaveAlone("Slurm has not heard from them since it started")
    } else {
        Step::Resume
    }
}

fn command(scheduler: Scheduler, node: &str, step: &Step) -> Option<String> {
    let unmark = || format!("kubectl annotate node {node} {ANNOTATION}-");
    Some(match (scheduler, step) {
        (Scheduler::Slurm, Step::Drain { reason }) => {
            format!(
                "scontrol update NodeName={node} State=DRAIN Reason={}",
                quote(&format!("{REASON_PREFIX} {reason}"))
            )
        }
        (Scheduler::Slurm, Step::Resume) => format!("scontrol update NodeName={node} State=RESUME"),
        (Scheduler::Kubernetes, Step::Drain { reason }) => {
            format!("kubectl annotate --overwrite node {node} {ANNOTATION}={} && kubectl cordon {node}", quote(reason))
        }
        (Scheduler::Kubernetes, Step::Resume) => format!("kubectl uncordon {node} && {}", unmark()),
        (Scheduler::Kubernetes, Step::Unmark) => unmark(),
        _ => return None,
    })
}
