//! Values that follow from what was reported. Each is unknown if anything that it rests on is.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Gpu, GpuSpec, GpuState, MigInstance, Node, Value,
    capability::{Arithmetic, is_turing_without_tensor_cores},
    memory,
};

pub fn memory_nominal(spec: &GpuSpec) -> Value<'_> {
    spec.memory().map_or(Value::Null, |bytes| Value::Thousandths((memory::nominal_gb(bytes) * 1000.0) as i64))
}

pub fn cores(spec: &GpuSpec) -> Option<u64> {
    Some(u64::from(spec.sms?) * u64::from(spec.cc?.cores_per_sm()?))
}

/// GB/s. The reported memory clock is half the transfer rate.
pub fn bandwidth(spec: &GpuSpec) -> Option<u64> {
    let megabytes = u64::from(spec.memory_clock?) * u64::from(spec.bus_width?) / 4;
    // Integrated GPUs differ in which clock they report, and some report 0.
    (megabytes > 0 && spec.integrated != Some(true)).then_some(megabytes / 1000)
}

pub fn has(spec: &GpuSpec, arithmetic: Arithmetic) -> Option<bool> {
    let facts = spec.cc?.facts()?;
    if arithmetic == Arithmetic::TensorCores && facts.cc.sm() == 75 {
        let model = spec.model.as_deref().filter(|model| !model.ends_with("Graphics Device"))?;
        return Some(!is_turing_without_tensor_cores(model));
    }
    Some(facts.arithmetic >= arithmetic)
}

/// The distinct values of one property of a card's instances; unknown if any instance lacks it.
pub fn of_mig_instances<'a, T: Ord + Into<Value<'a>>>(
    gpu: &'a Gpu,
    property: fn(&'a MigInstance) -> Option<T>,
) -> Value<'a> {
    let distinct = gpu.mig_instances().and_then(|instances| instances.iter().map(property).collect());
    distinct.map(BTreeSet::into_iter).map(Value::from_iter).into()
}

pub fn mig_memory_nominal(instance: &MigInstance) -> Option<Value<'_>> {
    Some(Value::Thousandths(i64::from(instance.nominal_gb()?) * 1000))
}

/// `2x1g.10gb+1x3g.40gb`, or `none`.
pub fn mig_layout(gpu: &Gpu) -> Value<'_> {
    let layout = || {
        let mut counts = BTreeMap::new();
        for instance in gpu.mig_instances()? {
            *counts.entry(instance.profile.as_deref()?).or_insert(0) += 1;
        }
        let parts: Vec<_> = counts.iter().map(|(profile, count)| format!("{count}x{profile}")).collect();
        Some(if parts.is_empty() { Value::from("none") } else { parts.join("+").into() })
    };
    layout().into()
}

pub fn gpu_count(node: &Node) -> Option<usize> {
    (!node.is_unread()).then(|| node.gpus.iter().filter(|gpu| gpu.state != GpuState::Missing).count())
}

/// In whole seconds, as it is shown, so that times that look equal are equal.
pub fn last_seen(node: &Node) -> Value<'_> {
    node.last_seen.get().and_then(|time| jiff::Timestamp::from_second(time.as_second()).ok()).into()
}

pub fn problem_codes(node: &Node) -> Value<'_> {
    node.problems.iter().map(|problem| problem.code.as_str()).collect::<BTreeSet<_>>().into_iter().collect()
}
