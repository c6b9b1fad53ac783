//! Who is whose peer.

use std::{cmp::Reverse, sync::Arc};

use gpucensus_model::{Field, Gpu, GpuSpec, GpuState, Node, Value};

use super::seating::Group;
use crate::audit::hit::Hit;

/// The nodes that have one model, and agree on the fields that split peers.
pub struct Peers<'a> {
    /// "H100 nodes with label.cluster a".
    pub name: String,
    pub members: Vec<Member<'a>>,
}

/// A node's working GPUs of one model, with what every comparison asks about them: a large fleet does not fit in the
/// processor's cache, so each further look at the cards is slow.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub model: &'a str,
    pub gpus: Hit<'a>,
    /// The node has more of this model than of any other, so its software is compared here.
    pub is_main: bool,
    /// If the GPUs are known to share one.
    pub spec: Option<&'a GpuSpec>,
    /// All of the node's GPUs.
    pub installed: usize,
    pub has_sick: bool,
    pub has_mig: bool,
}

/// Drivers differ in whether they put the vendor first, and call a card that is newer than they are by no name.
pub fn model(gpu: &Gpu) -> Option<&str> {
    let model = gpu.spec.model.as_deref().filter(|model| !model.ends_with("Graphics Device"))?;
    Some(model.strip_prefix("NVIDIA ").unwrap_or(model))
}

pub fn is_compared(gpu: &Gpu) -> bool {
    gpu.state == GpuState::Ok && gpu.spec.is_nvidia()
}

/// The node's working NVIDIA GPUs by model, the most numerous first.
pub fn by_model(whole: Hit<'_>) -> Vec<Member<'_>> {
    let (node, is_sick) = (whole.node, |gpu: &Gpu| gpu.state != GpuState::Ok);
    let (has_sick, has_mig) = (node.gpus.iter().any(is_sick), node.gpus.iter().any(|gpu| gpu.spec.mig == Some(true)));
    let mut members: Vec<Member<'_>> = Vec::with_capacity(1);
    let mut rest = whole.gpus_where(is_compared);
    while let Some((hit, first)) = rest.and_then(|hit| Some((hit, hit.gpus().next()?))) {
        let shares_spec = |gpu: &Gpu| Arc::ptr_eq(&gpu.spec, &first.spec);
        let is_alike = |gpu: &Gpu| shares_spec(gpu) || model(gpu) == model(first);
        if let Some((model, gpus)) = model(first).zip(hit.narrowed(is_alike)) {
            let spec = gpus.gpus().all(shares_spec).then_some(&*first.spec);
            members.push(Member { model, gpus, is_main: false, spec, installed: node.gpus.len(), has_sick, has_mig });
        }
        rest = hit.narrowed(|gpu| !is_alike(gpu));
    }
    members.sort_by_key(|member| (Reverse(member.gpus.gpu_count()), member.model));
    members.iter_mut().take(1).for_each(|member| member.is_main = true);
    members
}

/// The values of the fields that split peers.
pub fn split<'a>(node: &'a Node, peers_by: &[Field]) -> Vec<Value<'a>> {
    peers_by.iter().map(|field| field.value(node.row())).collect()
}

pub fn name(model: &str, peers_by: &[Field], split: &[Value<'_>]) -> String {
    let condition = |(field, value): (&Field, &Value<'_>)| match value {
        Value::Null => format!(" without {field}"),
        _ => format!(" with {field} {value}"),
    };
    format!("{model} nodes{}", peers_by.iter().zip(split).map(condition).collect::<Vec<_>>().join(" and"))
}

impl<'a> Peers<'a> {
    /// The members are numbered by their position in `group`.
    pub fn new(group: &Group, nodes: &'a [Arc<Node>], peers_by: &[Field]) -> Self {
        let seats = group.numbers.iter().zip(&group.seats).enumerate();
        let member = |(position, (&number, seat)): (usize, (&u32, &super::seating::Seat))| {
            by_model(Hit::new(&nodes[number as usize], position))[usize::from(seat.model)]
        };
        let members: Vec<_> = seats.map(member).collect();
        Self { name: name(members[0].model, peers_by, &split(members[0].gpus.node, peers_by)), members }
    }
}
