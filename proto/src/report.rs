//! Reports and nodes, between the model and the wire.

use std::{str::FromStr, sync::Arc};

use gpucensus_model::{
    CardLabels, Gpu, GpuSpec, GpuState, Labels, MigInstance, Node, ParseError, PeerSet, Problem, Report, System, Text,
    limits::MAX_GPUS,
};
use jiff::Timestamp;
use prost::Message;

use crate::{token::Sha256, v1};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum InvalidReport {
    #[error(transparent)]
    Value(#[from] ParseError),
    #[error("{0}")]
    Shape(&'static str),
}

/// In the card, a spec need not be repeated for each VBIOS. Release 0.1 reads it only in the spec.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum VbiosPlace {
    Spec,
    Card,
}

/// On the wire, the VBIOS can be part of the spec.
type WireSpec = (Arc<GpuSpec>, Option<Text>);

impl v1::Report {
    /// Changes whenever the report does. Never 0.
    pub fn digest(&self) -> u64 {
        let [a, b, c, d, e, f, g, h, ..] = Sha256::of(&self.encode_to_vec()).0;
        u64::from_le_bytes([a, b, c, d, e, f, g, h]).max(1)
    }

    /// The model's report, for the node that `name` stands for.
    pub fn into_model(self, name: Text) -> Result<Report, InvalidReport> {
        // A node's state also lists its missing cards.
        if self.specs.len() > 2 * MAX_GPUS {
            return Err(InvalidReport::Shape("the report has more GPU specs than a node can have GPUs"));
        }
        let mut specs: Vec<WireSpec> = Vec::with_capacity(self.specs.len());
        for mut spec in self.specs {
            let (vbios, spec) = (spec.vbios.take().map(Text::from), GpuSpec::try_from(spec)?);
            let known = specs.iter().find(|known| *known.0 == spec).map(|known| Arc::clone(&known.0));
            specs.push((known.unwrap_or_else(|| Arc::new(spec)), vbios));
        }
        Ok(Report {
            taken: None,
            node: name,
            system: self.system.unwrap_or_default().try_into()?,
            labels: labels_from_wire(self.labels),
            partial: self.partial,
            problems: self.problems.into_iter().map(Problem::try_from).collect::<Result<_, _>>()?,
            gpus: self.gpus.into_iter().map(|gpu| gpu.into_model(&specs)).collect::<Result<_, _>>()?,
        })
    }

    fn new<'a>(
        system: &System,
        labels: &Labels,
        problems: &[Problem],
        gpus: impl Iterator<Item = &'a Gpu>,
        vbios: VbiosPlace,
    ) -> Self {
        let mut specs: Vec<(&Arc<GpuSpec>, &Option<Text>)> = Vec::new();
        let mut position_of = |spec| {
            specs.iter().position(|known| *known == spec).unwrap_or_else(|| {
                specs.push(spec);
                specs.len() - 1
            })
        };
        let gpus = gpus
            .map(|gpu| {
                let (in_spec, in_card) =
                    if vbios == VbiosPlace::Spec { (&gpu.vbios, None) } else { (&None, gpu.vbios.as_deref()) };
                v1::Gpu {
                    vbios: in_card.map(String::from),
                    ..v1::Gpu::new(gpu, position_of((&gpu.spec, in_spec)) as u32)
                }
            })
            .collect();
        Self {
            system: Some(system.into()),
            labels: labels_to_wire(labels),
            partial: false,
            problems: problems.iter().map(Into::into).collect(),
            specs: specs
                .into_iter()
                .map(|(spec, vbios)| v1::GpuSpec { vbios: vbios.as_deref().map(String::from), ..spec.as_ref().into() })
                .collect(),
            gpus,
        }
    }
}

impl From<&Report> for v1::Report {
    fn from(report: &Report) -> Self {
        let is_uniform =
            report.gpus.windows(2).all(|pair| pair[0].vbios == pair[1].vbios || pair[0].spec != pair[1].spec);
        let vbios = if is_uniform { VbiosPlace::Spec } else { VbiosPlace::Card };
        let whole = Self::new(&report.system, &report.labels, &report.problems, report.gpus.iter(), vbios);
        Self { partial: report.partial, ..whole }
    }
}

impl v1::Node {
    /// `node` with only `gpus`, which are some or all of its own.
    pub fn new<'a>(node: &Node, gpus: impl Iterator<Item = &'a Gpu>, vbios: VbiosPlace) -> Self {
        Self {
            name: node.name.to_string(),
            status: node.status.to_string(),
            last_seen: node.last_seen.get().map(Timestamp::as_microsecond),
            state: Some(v1::Report::new(&node.system, &node.labels, &node.problems, gpus, vbios)),
        }
    }
}

impl TryFrom<v1::Node> for Node {
    type Error = InvalidReport;

    fn try_from(node: v1::Node) -> Result<Self, InvalidReport> {
        let state = node.state.unwrap_or_default().into_model(node.name.into())?;
        Ok(Self {
            name: state.node,
            status: gpucensus_model::NodeStatus::from_stored(&node.status),
            last_seen: crate::time_from_wire(node.last_seen).into(),
            system: Arc::new(state.system),
            labels: Arc::new(state.labels),
            problems: state.problems,
            gpus: state.gpus.into(),
        })
    }
}

pub fn labels_to_wire(labels: &Labels) -> std::collections::BTreeMap<String, String> {
    labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

pub fn labels_from_wire(labels: std::collections::BTreeMap<String, String>) -> Labels {
    labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

fn parse<T: FromStr<Err = ParseError>>(text: Option<String>) -> Result<Option<T>, ParseError> {
    text.as_deref().map(str::parse).transpose()
}

fn narrow<T: TryFrom<u32>>(number: Option<u32>) -> Result<Option<T>, InvalidReport> {
    let error = InvalidReport::Shape("a GPU's index or minor number is above 255, or its NUMA node above 65535");
    number.map(T::try_from).transpose().map_err(|_| error)
}

/// Writes both conversions of a struct whose fields have the same names on both sides. `same` fields are copied,
/// `text` ones change string type, `parsed` ones travel as text, and `other` ones say how they go out and come in.
macro_rules! convert {
    ($name:ident, $it:ident, same [$($same:ident)*] text [$($text:ident)*] parsed [$($parsed:ident)*]
     other [$($other:ident: $out:expr, $back:expr;)*] $(wire_only [$wire_only:ident])?) => {
        impl From<&$name> for v1::$name {
            fn from($it: &$name) -> Self {
                Self {
                    $($same: $it.$same,)*
                    $($text: $it.$text.as_deref().map(String::from),)*
                    $($parsed: $it.$parsed.map(|value| value.to_string()),)*
                    $($other: $out,)*
                    $($wire_only: None,)?
                }
            }
        }

        impl TryFrom<v1::$name> for $name {
            type Error = InvalidReport;

            fn try_from($it: v1::$name) -> Result<Self, InvalidReport> {
                Ok(Self {
                    $($same: $it.$same,)*
                    $($text: $it.$text.map(Text::from),)*
                    $($parsed: parse($it.$parsed)?,)*
                    $($other: $back,)*
                })
            }
        }
    };
}

convert! {
    GpuSpec, it,
    same [
        memory_total memory_usable integrated sms clock memory_clock bus_width ecc ecc_next mig mig_next power_limit
        persistence pcie_width pcie_width_max pcie_gen nvlinks_up remap_pending remap_failed ecc_errors mig_unlisted
        power_brake sram_threshold unrepairable_memory repair_pending vgpu_licensed inforom_ok
    ]
    text [
        vendor model pci_id part_number compute_mode fabric_clique virtualization kernel_driver recovery_action
        fabric_state fabric_health
    ]
    parsed [cc]
    other [attributes: attributes_to_wire(it.attributes.iter()), attributes_from_wire(it.attributes)?;]
    wire_only [vbios]
}

convert! {
    System, it,
    same [simulated]
    text [kernel_module kernel os cpu_arch agent_version]
    parsed [driver cuda container_toolkit]
    other [toolkits:
        it.toolkits.as_ref().map(|all| v1::Toolkits { versions: all.iter().map(ToString::to_string).collect() }),
        it.toolkits.map(|all| all.versions.iter().map(|version| version.parse()).collect()).transpose()?;
    ]
}

convert! { MigInstance, it, same [memory sms gpu_instance compute_instance] text [profile uuid] parsed [] other [] }

convert! {
    Problem, it, same [] text [] parsed [pci]
    other [code: it.code.to_string(), it.code.into(); message: it.message.clone(), it.message;]
}

fn attributes_to_wire(entries: impl Iterator<Item = (u16, i32)>) -> Option<v1::Attributes> {
    let entries = entries.filter(|&(number, _)| !gpucensus_model::attributes::is_foreign(number));
    let (numbers, values): (Vec<_>, _) = entries.map(|(number, value)| (u32::from(number), value)).unzip();
    (!numbers.is_empty()).then_some(v1::Attributes { numbers, values })
}

fn attributes_from_wire<T: FromIterator<(u16, i32)>>(wire: Option<v1::Attributes>) -> Result<T, InvalidReport> {
    let v1::Attributes { numbers, values } = wire.unwrap_or_default();
    if numbers.len() != values.len() || numbers.iter().any(|&number| number > u16::MAX.into()) {
        return Err(InvalidReport::Shape("each attribute needs one value, and a number below 65536"));
    }
    Ok(numbers.into_iter().map(|number| number as u16).zip(values).collect())
}

impl v1::Gpu {
    fn new(gpu: &Gpu, spec: u32) -> Self {
        let state = match gpu.state {
            GpuState::Ok => v1::GpuState::Ok,
            GpuState::Faulty => v1::GpuState::Faulty,
            GpuState::Unusable => v1::GpuState::Unusable,
            GpuState::Lost => v1::GpuState::Lost,
            GpuState::Missing => v1::GpuState::Missing,
            GpuState::Unknown | GpuState::Other(_) => v1::GpuState::Unspecified,
        };
        Self {
            spec,
            state: state.into(),
            index: gpu.index.map(Into::into),
            uuid: gpu.uuid.map(|uuid| uuid.to_string()),
            serial: gpu.serial.as_deref().map(String::from),
            pci: gpu.pci.map(|pci| pci.to_string()),
            minor: gpu.minor.map(Into::into),
            numa_node: gpu.numa_node.map(Into::into),
            peers: gpu.peers.map(|peers| peers.0),
            card_attributes: attributes_to_wire(gpu.card_attributes.iter()),
            mig_devices: gpu.mig_devices.iter().map(Into::into).collect(),
            duplicate: gpu.duplicate,
            vbios: None,
            labels: gpu.labels.0.as_deref().map(labels_to_wire).unwrap_or_default(),
        }
    }

    fn into_model(self, specs: &[WireSpec]) -> Result<Gpu, InvalidReport> {
        let state = match self.state() {
            v1::GpuState::Ok => GpuState::Ok,
            v1::GpuState::Faulty => GpuState::Faulty,
            v1::GpuState::Unusable => GpuState::Unusable,
            v1::GpuState::Lost => GpuState::Lost,
            v1::GpuState::Missing => GpuState::Missing,
            v1::GpuState::Unspecified => GpuState::Unknown,
        };
        let (spec, vbios) = specs.get(self.spec as usize).ok_or(InvalidReport::Shape("a GPU points at no spec"))?;
        Ok(Gpu {
            spec: Arc::clone(spec),
            vbios: self.vbios.map(Text::from).or_else(|| vbios.clone()),
            labels: CardLabels((!self.labels.is_empty()).then(|| labels_from_wire(self.labels).into())),
            state,
            index: narrow(self.index)?,
            uuid: parse(self.uuid)?,
            serial: self.serial.map(Text::from),
            pci: parse(self.pci)?,
            minor: narrow(self.minor)?,
            numa_node: narrow(self.numa_node)?,
            peers: self.peers.map(PeerSet),
            card_attributes: attributes_from_wire(self.card_attributes)?,
            mig_devices: self.mig_devices.into_iter().map(MigInstance::try_from).collect::<Result<_, _>>()?,
            duplicate: self.duplicate,
        })
    }
}
