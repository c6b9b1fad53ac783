//! The one verdict on each card. The rows of `table` say what each fault does to a card's state; the agent, the
//! importer, the ledger and the audit all go by them.
//!
//! A fault is raised by a flag of the card, or by a [`Problem`] with the fault's code. [`settle`] turns faults into
//! states, and [`diagnose`] names the faults behind the states.

mod diagnosis;
mod table;

pub use diagnosis::{Diagnosis, diagnose};
pub use table::FAULTS;

use crate::{Gpu, GpuSpec, GpuState, Problem, Severity};

pub struct Fault {
    /// Also the name of its audit rule. Add codes, but never rename one.
    pub code: &'static str,
    pub effect: Effect,
    pub severity: Severity,
    /// A clause in lower case.
    pub cause: &'static str,
    /// Whole sentences.
    pub remedy: &'static str,
    flag: Option<Flag>,
}

/// What a fault has to do with the state of a card.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// The card may still get jobs.
    None,
    /// The card gets this state, unless it has a worse one.
    Card(GpuState),
    /// So does every NVIDIA card of the node, where the problem names no card.
    Node(GpuState),
    /// The probe saw what still works, and set the states. If every card is ok, the fault is only a warning.
    AsProbed,
    /// It is the reason why a card's state is unknown, and no fault of the hardware.
    Unobserved,
}

/// How a card's own properties raise a fault.
#[derive(Clone, Copy)]
struct Flag {
    /// `None` if the report does not say.
    is_raised: fn(&Gpu) -> Option<bool>,
    /// One event raises several flags of a family at once, so only the first is told.
    family: Option<Family>,
    gap: Option<Gap>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Memory,
    Fabric,
    Mig,
}

/// When it is worth saying that a flag is unknown.
#[derive(Clone, Copy)]
struct Gap {
    /// The card has the thing that the flag is about.
    applies: fn(&GpuSpec) -> bool,
    /// Completes "could not check".
    subject: &'static str,
}

impl Fault {
    /// The row of `code`. A code that is newer than this release has the row `node_problem`.
    pub fn of(code: &str) -> &'static Self {
        FAULTS.iter().find(|fault| fault.code == code).unwrap_or(table::NEWER_PROBLEM)
    }

    fn is_raised_by(&self, gpu: &Gpu) -> bool {
        self.flag.as_ref().is_some_and(|flag| (flag.is_raised)(gpu) == Some(true))
    }

    /// The state that it gives to `gpu` when `problem` reports it.
    fn state_by(&self, problem: &Problem, gpu: &Gpu) -> Option<GpuState> {
        match self.effect {
            Effect::Card(state) if problem.pci.is_some() && problem.concerns(gpu) => Some(state),
            Effect::Node(state) if problem.concerns(gpu) => Some(state),
            _ => None,
        }
    }
}

/// Gives each card the state that its flags and the node's problems lead to. A state only ever gets worse here, and
/// one that is unknown or missing stays: what is known of such a card is out of date.
pub fn settle(gpus: &mut [Gpu], problems: &[Problem]) {
    let mut previous: Option<(usize, GpuState)> = None;
    for position in 0..gpus.len() {
        // Neighbouring cards nearly always share their spec, and no flag with a state reads anything else.
        let by_flags = match previous {
            Some((other, state)) if std::sync::Arc::ptr_eq(&gpus[other].spec, &gpus[position].spec) => state,
            _ => state_by_flags(&gpus[position]),
        };
        previous = Some((position, by_flags));
        let gpu = &mut gpus[position];
        if !matches!(gpu.state, GpuState::Unknown | GpuState::Missing) {
            let by_problems = problems.iter().filter_map(|problem| Fault::of(&problem.code).state_by(problem, gpu));
            gpu.state = by_problems.fold(gpu.state.max(by_flags), GpuState::max);
        }
    }
}

/// The worst state that the card's own flags lead to.
pub fn state_by_flags(gpu: &Gpu) -> GpuState {
    let state = |fault: &Fault| match fault.effect {
        Effect::Card(state) | Effect::Node(state) if fault.is_raised_by(gpu) => Some(state),
        _ => None,
    };
    FAULTS.iter().filter_map(state).max().unwrap_or(GpuState::Ok)
}

/// The faults that `gpu` could have, and of which its report says nothing; each with what could not be checked.
pub fn unchecked(gpu: &Gpu) -> impl Iterator<Item = (&'static Fault, &'static str)> {
    FAULTS.iter().filter_map(move |fault| {
        let flag = fault.flag.as_ref()?;
        let gap = flag.gap.as_ref()?;
        let is_gap = gpu.state.works() && gpu.spec.is_nvidia() && (gap.applies)(&gpu.spec);
        (is_gap && (flag.is_raised)(gpu).is_none()).then_some((fault, gap.subject))
    })
}

#[cfg(test)]
mod tests;
