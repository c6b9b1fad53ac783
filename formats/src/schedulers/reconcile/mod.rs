//! Where a scheduler's idea of its nodes and the hardware disagree.

pub mod drain;
pub mod kubernetes;
pub mod slurm;
mod type_name;

use std::collections::{BTreeMap, HashMap};

use gpucensus_model::{Filter, GpuState, Node, Text, catalogue::Scope, natural};

use super::devices::{Device, describe_sick, devices};

/// What a scheduler believes of one node.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Belief {
    pub name: Text,
    pub offers: Vec<Offer>,
    /// Its own words for them.
    pub as_printed: String,
    /// Why its count of devices cannot be told.
    pub doubt: Option<&'static str>,
    /// It may be counting each device several times, and does not say.
    pub may_be_shared: bool,
    /// It may be counting cards, whether or not they are in MIG mode.
    pub may_ignore_mig: bool,
    /// Only NVIDIA's GPUs are in the offers, and the type may be that of only some.
    pub from_device_plugin: bool,
    /// `None` if the scheduler's output does not say.
    pub duty: Option<drain::Duty>,
}

/// Some devices of one type. Copies for time-slicing or MPS are not counted.
#[derive(Debug, Clone, PartialEq)]
pub struct Offer {
    /// A word of the site's choosing, or a product's name.
    pub type_name: Option<String>,
    pub count: usize,
}

impl Belief {
    fn count(&self) -> usize {
        self.offers.iter().map(|offer| offer.count).fold(0, usize::saturating_add)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Difference {
    pub node: Text,
    /// `count`, `type`, `unhealthy`, `only_in_scheduler` or `only_in_inventory`.
    pub kind: &'static str,
    pub scheduler: Option<String>,
    pub hardware: Option<String>,
}

#[derive(Debug, Default)]
pub struct Comparison {
    /// In natural order of node.
    pub differences: Vec<Difference>,
    /// How many nodes both sides know, and could be judged.
    pub compared: usize,
    /// Nodes by the reason why they could not be.
    pub unjudged: BTreeMap<&'static str, Vec<Text>>,
}

/// `nodes` are the whole inventory, so that one which `filter` leaves out is not taken for one that it lacks.
pub fn compare(beliefs: &[Belief], nodes: &[Node], filter: &Filter) -> Comparison {
    let mut comparison = Comparison::default();
    let paired = pair(beliefs, nodes);
    let mut believed = vec![None; nodes.len()];
    let judges_names_only = filter.fields().iter().all(|field| field.scope() == Scope::Name);
    for (belief, position) in beliefs.iter().zip(paired) {
        match position {
            Some(position) => believed[position] = Some(belief),
            None if belief.count() == 0 => {}
            None => match filter.judge(Node { name: belief.name.clone(), ..Node::default() }.row()) {
                Some(true) if judges_names_only => {
                    comparison.differ(&belief.name, "only_in_scheduler", Some(belief), None);
                }
                Some(false) if judges_names_only => {}
                _ => comparison.pass_over(&belief.name, "the inventory lacks them, so the filter cannot judge them"),
            },
        }
    }
    for (node, belief) in nodes.iter().zip(believed) {
        if filter.chooses(node) {
            comparison.add(node, belief);
        }
    }
    comparison.differences.sort_by(|a, b| natural::compare(&a.node, &b.node));
    comparison
}

/// Each belief's place in `nodes`. One side often has the domain in its names, and the other not.
fn pair(beliefs: &[Belief], nodes: &[Node]) -> Vec<Option<usize>> {
    let short = |name: &str| match name.split_once('.') {
        Some((host, _)) if host.parse::<u8>().is_err() => host.to_ascii_lowercase(),
        _ => name.to_ascii_lowercase(),
    };
    let exact: HashMap<_, _> = nodes.iter().enumerate().map(|(position, node)| (&node.name, position)).collect();
    // For each short name, its nodes and how many beliefs have it.
    let mut alike: HashMap<String, (Vec<usize>, usize)> = HashMap::new();
    nodes.iter().enumerate().for_each(|(position, node)| alike.entry(short(&node.name)).or_default().0.push(position));
    beliefs.iter().for_each(|belief| alike.entry(short(&belief.name)).or_default().1 += 1);
    let by_short_name = |belief: &Belief| match &alike[&short(&belief.name)] {
        (positions, 1) if positions.len() == 1 => {
            let (ours, theirs) = (&nodes[positions[0]].name, &belief.name);
            (!ours.contains('.') || !theirs.contains('.') || ours.eq_ignore_ascii_case(theirs)).then_some(positions[0])
        }
        _ => None,
    };
    beliefs.iter().map(|belief| exact.get(&belief.name).copied().or_else(|| by_short_name(belief))).collect()
}

impl Comparison {
    fn differ(&mut self, node: &Text, kind: &'static str, belief: Option<&Belief>, hardware: Option<String>) {
        let scheduler = belief.map(|belief| belief.as_printed.clone());
        self.differences.push(Difference { node: node.clone(), kind, scheduler, hardware });
    }

    fn pass_over(&mut self, node: &Text, cause: &'static str) {
        self.unjudged.entry(cause).or_default().push(node.clone());
    }

    fn add(&mut self, node: &Node, belief: Option<&Belief>) {
        let Some(belief) = belief else {
            if !node.gpus.is_empty() {
                let hardware = devices(node).map_or_else(String::from, |devices| describe(&devices, node));
                self.differ(&node.name, "only_in_inventory", None, Some(hardware));
            }
            return;
        };
        match judge(node, belief) {
            Ok(difference) => {
                self.compared += 1;
                if let Some((kind, hardware)) = difference {
                    self.differ(&node.name, kind, Some(belief), Some(hardware));
                }
            }
            Err(cause) => self.pass_over(&node.name, cause),
        }
    }
}

/// The kind of difference and the hardware in words, or why there is no telling.
fn judge(node: &Node, belief: &Belief) -> Result<Option<(&'static str, String)>, &'static str> {
    belief.doubt.map_or(Ok(()), Err)?;
    let offered = belief.count();
    let mut installed = devices(node)?;
    let is_nvidia = |device: &Device<'_>| device.spec.is_nvidia();
    let nvidia = installed.iter().filter(|device| is_nvidia(device)).count();
    if belief.from_device_plugin && nvidia == 0 && offered == 0 && !installed.is_empty() {
        return Err("their GPUs are not NVIDIA's");
    }
    if belief.from_device_plugin || (nvidia > 0 && offered <= nvidia) {
        installed.retain(is_nvidia);
    }
    let usable: Vec<_> = installed.iter().copied().filter(Device::is_usable).collect();
    let cards = node.gpus.iter().filter(|gpu| gpu.state == GpuState::Ok && gpu.spec.is_nvidia()).count();

    let kind = if offered == usable.len() {
        (!types_fit(belief, &usable)).then_some("type")
    } else if offered == installed.len() {
        Some("unhealthy")
    } else if belief.may_ignore_mig && offered == cards {
        None
    } else if belief.may_be_shared && offered > installed.len() && offered.is_multiple_of(usable.len()) {
        return Err("they offer a multiple of their GPUs, and no label says whether those are shared");
    } else {
        Some("count")
    };
    Ok(kind.map(|kind| (kind, describe(&installed, node))))
}

/// There are as many devices as offers.
fn types_fit(belief: &Belief, devices: &[Device<'_>]) -> bool {
    let fits =
        |offer: &Offer, device: &Device<'_>| offer.type_name.as_ref().is_none_or(|name| type_name::fits(name, device));
    let offers = || belief.offers.iter().filter(|offer| offer.count > 0);
    let is_backed = |offer: &Offer| devices.iter().filter(|device| fits(offer, device)).count();
    let is_mixed = devices.iter().any(|device| device.spec.model != devices[0].spec.model);
    if belief.from_device_plugin && is_mixed {
        return offers().all(|offer| is_backed(offer) > 0);
    }
    offers().all(|offer| is_backed(offer) >= offer.count)
        && devices.iter().all(|device| offers().any(|offer| fits(offer, device)))
}

/// `7 x h100_80gb_hbm3, 1 x l4; GPU at 0000:3b:00.0 is lost`.
fn describe(devices: &[Device<'_>], node: &Node) -> String {
    let mut counts = BTreeMap::new();
    for device in devices {
        let unnamed = if device.instance.is_some() { "MIG instance" } else { "GPU" };
        *counts.entry(device.type_name().unwrap_or_else(|| unnamed.into())).or_insert(0) += 1;
    }
    let counts: Vec<_> = counts.iter().map(|(name, count)| format!("{count} x {name}")).collect();
    let installed = if counts.is_empty() { "none".into() } else { counts.join(", ") };
    let sick = node.gpus.iter().filter(|gpu| gpu.state != GpuState::Ok).map(describe_sick);
    [installed].into_iter().chain(sick).collect::<Vec<_>>().join("; ")
}
