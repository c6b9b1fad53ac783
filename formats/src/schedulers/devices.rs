//! What a scheduler hands out on a node: whole cards, and the instances of cards in MIG mode.

use gpucensus_model::{Gpu, GpuSpec, GpuState, MigInstance, Node, ProblemCode, memory};

#[derive(Debug, Clone, Copy)]
pub struct Device<'a> {
    pub gpu: &'a Gpu,
    /// The card's, or that of a healthy card like it.
    pub spec: &'a GpuSpec,
    pub instance: Option<&'a MigInstance>,
}

impl Device<'_> {
    pub fn is_usable(&self) -> bool {
        self.gpu.state == GpuState::Ok
    }

    /// The size on the box, or in the profile's name.
    pub fn gigabytes(&self) -> Option<f64> {
        match self.instance {
            Some(instance) => instance.nominal_gb().map(f64::from).or(instance.memory.map(memory::nominal_gb)),
            None => self.spec.memory().map(memory::nominal_gb),
        }
    }

    /// What Slurm's AutoDetect would call it, or a part of that name, which Slurm accepts too: `a100-sxm4-40gb_3g.20gb`.
    pub fn type_name(&self) -> Option<String> {
        let model = self.spec.model.as_deref()?;
        let model = word(model.strip_prefix("NVIDIA ").unwrap_or(model))?;
        match self.instance {
            Some(instance) => Some(format!("{model}_{}", word(instance.profile.as_deref()?)?)),
            None => Some(model),
        }
    }
}

/// In lower case with `_` for spaces, up to the first character that Slurm's syntax has a use for.
fn word(text: &str) -> Option<String> {
    let plain = text.chars().take_while(|&c| c.is_ascii_alphanumeric() || " ._-+".contains(c));
    let word: String = plain.map(|c| if c == ' ' { '_' } else { c.to_ascii_lowercase() }).collect();
    Some(word.trim_matches('_').to_owned()).filter(|word| !word.is_empty())
}

/// All that is installed, sick or not; or why that is not known.
pub fn devices(node: &Node) -> Result<Vec<Device<'_>>, &'static str> {
    let unseen = |problem: &gpucensus_model::Problem| {
        let names_no_card = problem.is(ProblemCode::GpuLost) && problem.pci.is_none();
        problem.is(ProblemCode::DumpIncomplete)
            || names_no_card
            || (node.gpus.is_empty() && !problem.is(ProblemCode::NoGpu))
    };
    if node.problems.iter().any(unseen) {
        return Err("not every GPU could be read");
    }
    let mut devices = Vec::new();
    for gpu in node.gpus.iter() {
        let whole = Device { gpu, spec: spec_of(gpu, node), instance: None };
        if gpu.spec.mig == Some(true) {
            let instances = gpu.mig_instances().ok_or("MIG is on, and the dump lists no instances")?;
            devices.extend(instances.iter().map(|instance| Device { instance: Some(instance), ..whole }));
        } else {
            devices.push(whole);
        }
    }
    Ok(devices)
}

/// A card that no driver has read has the PCI list's name, or none. It is taken to be like its neighbours with the same
/// PCI id or, if it has no id either, like all of them where they are alike.
fn spec_of<'a>(gpu: &'a Gpu, node: &'a Node) -> &'a GpuSpec {
    if gpu.state == GpuState::Ok || gpu.spec.memory().is_some() {
        return &gpu.spec;
    }
    let may_be_alike = |other: &&Gpu| match (&gpu.spec.pci_id, &gpu.spec.model) {
        (None, None) => true,
        (id, model) => (id.is_some() && other.spec.pci_id == *id) || (model.is_some() && other.spec.model == *model),
    };
    let mut alike = node.gpus.iter().filter(|other| other.state == GpuState::Ok).filter(may_be_alike);
    match alike.next() {
        Some(first) if alike.all(|other| other.spec.model == first.spec.model) => &first.spec,
        _ => &gpu.spec,
    }
}

/// `0000:3b:00.0 (GPU-...) is lost`. Nothing in it is free text.
pub fn describe_sick(gpu: &Gpu) -> String {
    let place = gpu.pci.map(|pci| format!(" at {pci}")).or(gpu.index.map(|index| format!(" {index}")));
    let uuid = gpu.uuid.map(|uuid| format!(" ({uuid})"));
    format!("GPU{}{} is {}", place.unwrap_or_default(), uuid.unwrap_or_default(), gpu.state)
}
