//! The faults of one node, each told once. Every card that is not ok is covered by one that says why.

use std::fmt;

use super::{Effect, FAULTS, Fault, table};
use crate::{Gpu, GpuState, PciAddress, Problem, ProblemCode, Severity};

/// One fault, on one card or on the whole node.
#[derive(Clone, Copy)]
pub struct Diagnosis<'a> {
    pub fault: &'static Fault,
    pub severity: Severity,
    /// The card's position among the node's GPUs.
    pub gpu: Option<usize>,
    pub pci: Option<PciAddress>,
    /// The probe's own words, if a problem raised it.
    pub problem: Option<&'a Problem>,
}

/// `gpus` are [settled](super::settle).
pub fn diagnose<'a>(gpus: &[Gpu], problems: &'a [Problem]) -> Vec<Diagnosis<'a>> {
    let own_causes = problems.iter().filter(|problem| !restates_another_fault(problem, gpus));
    let mut found: Vec<_> = own_causes.map(|problem| of_problem(problem, gpus)).collect();
    for (position, gpu) in gpus.iter().enumerate() {
        let is_like_a_sound_neighbour = position > 0 && found.is_empty() && has_same_flags(gpu, &gpus[position - 1]);
        if is_like_a_sound_neighbour {
            continue;
        }
        let of_card = |fault: &'static Fault| Diagnosis {
            fault,
            severity: fault.severity,
            gpu: Some(position),
            pci: gpu.pci,
            problem: None,
        };
        for fault in raised_flags(gpu) {
            let is_told = |told: &Diagnosis<'_>| told.fault.code == fault.code && told.concerns(position, gpu);
            if !found.iter().any(is_told) {
                found.push(of_card(fault));
            }
        }
        if !found.iter().any(|diagnosis| diagnosis.explains(position, gpu)) {
            found.extend(table::for_unexplained(gpu.state).map(of_card));
        }
    }
    found
}

fn has_same_flags(gpu: &Gpu, other: &Gpu) -> bool {
    std::sync::Arc::ptr_eq(&gpu.spec, &other.spec)
        && gpu.state == other.state
        && gpu.mig_devices.is_empty() == other.mig_devices.is_empty()
}

/// The first of each family. The flags of a card that has gone are out of date.
fn raised_flags(gpu: &Gpu) -> impl Iterator<Item = &'static Fault> {
    let is_here = !matches!(gpu.state, GpuState::Lost | GpuState::Missing);
    let mut told = Vec::new();
    FAULTS.iter().filter(move |fault| is_here && fault.is_raised_by(gpu)).filter(move |fault| {
        let Some(family) = fault.flag.as_ref().and_then(|flag| flag.family) else { return true };
        let is_first = !told.contains(&family);
        told.push(family);
        is_first
    })
}

fn restates_another_fault(problem: &Problem, gpus: &[Gpu]) -> bool {
    let has = |state| gpus.iter().any(|gpu| gpu.state == state);
    let mut concerned = gpus.iter().filter(|gpu| problem.concerns(gpu)).peekable();
    if problem.is(ProblemCode::NoGpu) {
        return has(GpuState::Missing);
    }
    if !(problem.is(ProblemCode::CudaFailed) || problem.is(ProblemCode::NvmlFailed)) || concerned.peek().is_none() {
        return false;
    }
    // A card that is off the bus often makes a library fail. That is a fault of its own only if it costs more cards.
    let costs_more = concerned.clone().any(|gpu| matches!(gpu.state, GpuState::Unusable | GpuState::Unknown));
    let follows_from_a_loss = has(GpuState::Lost) && !costs_more;
    let is_by_design = problem.is(ProblemCode::CudaFailed)
        && concerned.clone().any(|gpu| gpu.spec.is_vgpu_host())
        && concerned.all(|gpu| gpu.spec.is_vgpu_host() || gpu.spec.is_passed_through());
    follows_from_a_loss || is_by_design
}

fn of_problem<'a>(problem: &'a Problem, gpus: &[Gpu]) -> Diagnosis<'a> {
    let fault = Fault::of(&problem.code);
    let concerned: Vec<_> = gpus.iter().filter(|gpu| problem.concerns(gpu) && gpu.state != GpuState::Missing).collect();
    let all = |test: fn(&Gpu) -> bool| !concerned.is_empty() && concerned.iter().all(|gpu| test(gpu));
    let severity = if problem.is(ProblemCode::GpuOtherDriver) && all(|gpu| gpu.spec.is_passed_through()) {
        Severity::Info
    } else if fault.effect == Effect::AsProbed && all(|gpu| gpu.state.works()) {
        Severity::Warning
    } else {
        fault.severity
    };
    let gpu = gpus.iter().position(|gpu| problem.pci.is_some() && gpu.pci == problem.pci);
    Diagnosis { fault, severity, gpu, pci: problem.pci, problem: Some(problem) }
}

impl Diagnosis<'_> {
    /// Whether it is about `gpu`, which is at `position` in its node.
    pub fn concerns(&self, position: usize, gpu: &Gpu) -> bool {
        self.problem.map_or(self.gpu == Some(position), |problem| problem.concerns(gpu))
    }

    /// Whether it says why `gpu` has its state.
    fn explains(&self, position: usize, gpu: &Gpu) -> bool {
        if !self.concerns(position, gpu) {
            return false;
        }
        match (self.fault.effect, gpu.state) {
            (Effect::Card(GpuState::Lost), GpuState::Lost) => self.gpu.is_some(),
            (Effect::None, _) | (_, GpuState::Lost | GpuState::Missing) => false,
            // A flag of a card that could not be read is only its last known one.
            (_, GpuState::Unknown) => self.problem.is_some(),
            (Effect::AsProbed, state) => state == GpuState::Unusable,
            (Effect::Node(_), _) => true,
            (Effect::Card(_), _) => self.gpu.is_some(),
            (Effect::Unobserved, _) => false,
        }
    }

    /// The cause, then the remedy.
    pub fn message(&self) -> String {
        if let Some(problem) = self.problem {
            return problem.message.clone();
        }
        let (first, rest) = self.fault.cause.split_at(1);
        format!("{}{rest}. {}", first.to_uppercase(), self.fault.remedy)
    }
}

impl fmt::Display for Diagnosis<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let code = self.problem.map_or(self.fault.code, |problem| &problem.code);
        match self.pci {
            Some(pci) => write!(f, "{code} at {pci}: {}", self.message()),
            None => write!(f, "{code}: {}", self.message()),
        }
    }
}
