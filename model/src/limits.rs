//! The limits on a report, and on the names and labels that operators give. The manual states each.

use crate::{GpuState, Labels, Report};

pub const MAX_GPUS: usize = 64;
pub const MAX_MIG_INSTANCES: usize = 64;
pub const MAX_ATTRIBUTES: usize = 1024;
pub const MAX_LABELS: usize = 64;
pub const MAX_PROBLEMS: usize = 256;
pub const MAX_TOOLKITS: usize = 64;
/// Bytes of a name, label or property.
pub const MAX_TEXT: usize = 256;
/// Bytes of a problem's message.
pub const MAX_MESSAGE: usize = 2048;
/// 4 TiB: above any card, and low enough that the sum over two million GPUs cannot overflow.
pub const MAX_MEMORY: u64 = 1 << 42;

/// Why an input is refused, and what to do.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

/// Names go into host lists, scheduler files and URLs, so they keep to what a host name may hold.
pub fn check_node_name(name: &str) -> Result<(), Refused> {
    check_word("node name", name, "._-")
}

pub fn check_labels(labels: &Labels) -> Result<(), Refused> {
    check_count("labels", labels.len(), MAX_LABELS)?;
    labels.iter().try_for_each(|(key, value)| {
        check_word("label key", key, "._-/")?;
        check_text("a label's value", value, MAX_TEXT)
    })
}

/// Checks `word` for letters, digits and `punctuation` only, with a letter or digit first.
pub fn check_word(what: &str, word: &str, punctuation: &str) -> Result<(), Refused> {
    check_count(&format!("bytes in a {what}"), word.len(), MAX_TEXT)?;
    let allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    if word.starts_with(|c: char| c.is_ascii_alphanumeric()) && word.chars().all(allowed) {
        return Ok(());
    }
    Err(Refused(format!(
        "{word:?} is not a valid {what}: start with a letter or digit, and use only letters, digits and {punctuation}"
    )))
}

/// Checks all but the node's name, which an agent's report does not carry.
pub fn check_report(report: &Report) -> Result<(), Refused> {
    check_labels(&report.labels)?;
    check_count("GPUs", report.gpus.len(), MAX_GPUS)?;
    check_count("problems", report.problems.len(), MAX_PROBLEMS)?;
    for problem in &report.problems {
        check_text("a problem's code", &problem.code, MAX_TEXT)?;
        check_text("a problem's message", &problem.message, MAX_MESSAGE)?;
    }
    let system = &report.system;
    check_count("toolkits", system.toolkits.as_ref().map_or(0, Vec::len), MAX_TOOLKITS)?;
    check_properties([&system.kernel_module, &system.kernel, &system.os, &system.cpu_arch, &system.agent_version])?;
    for gpu in &report.gpus {
        if gpu.state == GpuState::Missing {
            return Err(Refused("a report cannot call a GPU missing: leave it out instead".into()));
        }
        let spec = &*gpu.spec;
        check_count("attributes", spec.attributes.iter().len(), MAX_ATTRIBUTES)?;
        check_count("MIG instances", gpu.mig_devices.len(), MAX_MIG_INSTANCES)?;
        check_properties([&gpu.serial, &spec.vendor, &spec.model, &spec.pci_id, &spec.part_number, &gpu.vbios])?;
        check_properties([&spec.compute_mode, &spec.fabric_clique, &spec.virtualization])?;
        check_properties([&spec.kernel_driver, &spec.recovery_action, &spec.fabric_state, &spec.fabric_health])?;
        check_properties(gpu.mig_devices.iter().flat_map(|instance| [&instance.profile, &instance.uuid]))?;
        let sizes = gpu.mig_devices.iter().map(|instance| instance.memory);
        if sizes.chain([spec.memory_total, spec.memory_usable]).flatten().any(|bytes| bytes > MAX_MEMORY) {
            return Err(Refused(format!("a GPU's memory is above the limit of {} TiB", MAX_MEMORY >> 40)));
        }
    }
    Ok(())
}

fn check_properties<'a>(properties: impl IntoIterator<Item = &'a Option<crate::Text>>) -> Result<(), Refused> {
    properties.into_iter().flatten().try_for_each(|text| check_text("a property", text, MAX_TEXT))
}

/// PostgreSQL cannot store NUL, and it would fail every report in the same commit.
pub fn check_text(what: &str, text: &str, limit: usize) -> Result<(), Refused> {
    if text.len() > limit {
        return Err(Refused(format!("{what} is {} bytes long; the limit is {limit}", text.len())));
    }
    if text.contains('\0') {
        return Err(Refused(format!("{what} holds a NUL character: remove it")));
    }
    Ok(())
}

fn check_count(what: &str, count: usize, limit: usize) -> Result<(), Refused> {
    if count > limit {
        return Err(Refused(format!("there are {count} {what}; the limit is {limit}")));
    }
    Ok(())
}
