//! The lines of `gres.conf`, and the `Gres=` and `Features=` of `slurm.conf`, with like nodes folded together.

use std::collections::{BTreeMap, BTreeSet};

use gpucensus_model::{GpuState, Node, hostlist, natural};

use crate::schedulers::devices::{Device, describe_sick, devices};

/// Features are plain words, so "at least" takes one for each step that a job may ask for.
const CAPABILITY_STEPS: [u32; 12] = [35, 50, 60, 70, 75, 80, 86, 89, 90, 100, 103, 120];
const GIGABYTE_STEPS: [u16; 14] = [8, 10, 12, 16, 20, 24, 32, 40, 48, 80, 96, 141, 180, 270];

#[derive(Default)]
pub struct Config<'a> {
    /// What follows `NodeName=` on each line, and the nodes that have those lines.
    gres: BTreeMap<Vec<String>, Vec<&'a str>>,
    nodes: BTreeMap<Vec<String>, Vec<&'a str>>,
    comments: BTreeMap<String, Vec<&'a str>>,
    pub left_out: Vec<&'a str>,
}

impl<'a> Config<'a> {
    pub fn new(nodes: &'a [Node]) -> Self {
        let mut config = Self::default();
        for node in nodes {
            if let Err(cause) = config.add(node) {
                config.comment(node, format!("left out, because {cause}"));
                config.left_out.push(&node.name);
            }
        }
        config
    }

    fn add(&mut self, node: &'a Node) -> Result<(), &'static str> {
        if ["DEFAULT", "ALL"].iter().any(|word| word.eq_ignore_ascii_case(&node.name)) {
            return Err("Slurm gives its name another meaning");
        }
        let mut devices = devices(node)?;
        devices.retain(|device| device.spec.is_nvidia());
        for gpu in node.gpus.iter() {
            if !gpu.spec.is_nvidia() {
                self.comment(node, "GPUs that are not NVIDIA's are left out".into());
            } else if gpu.state != GpuState::Ok {
                self.comment(node, format!("{}, and stays in the node's lines", describe_sick(gpu)));
            } else if gpu.spec.mig == Some(true) && gpu.mig_devices.is_empty() {
                self.comment(node, "a GPU has MIG on and no instances, so it offers nothing".into());
            }
        }
        if devices.is_empty() {
            return Ok(());
        }
        // Slurm refuses a mix of typed and untyped entries.
        let types: Option<Vec<_>> = devices.iter().map(Device::type_name).collect();
        if types.is_none() {
            self.comment(node, "no Type, because a model or MIG profile is not known".into());
        }
        let mut by_type: BTreeMap<Option<&str>, Vec<&Device<'_>>> = BTreeMap::new();
        for (position, device) in devices.iter().enumerate() {
            by_type.entry(types.as_ref().map(|types| types[position].as_str())).or_default().push(device);
        }

        let counts = by_type.iter().map(|(name, devices)| match name {
            Some(name) => format!("gpu:{name}:{}", devices.len()),
            None => format!("gpu:{}", devices.len()),
        });
        let mut line = format!("Gres={}", counts.collect::<Vec<_>>().join(","));
        if let features @ [_, ..] = features(&devices).as_slice() {
            line += &format!(" Features={}", features.join(","));
        }
        self.nodes.entry(vec![line]).or_default().push(&node.name);

        let lines = match why_slurm_must_detect(&devices) {
            None => by_type.iter().map(|(name, devices)| file_line(*name, devices)).collect(),
            Some(cause) => {
                self.comment(node, format!("AutoDetect, because {cause}"));
                vec!["AutoDetect=nvml".into()]
            }
        };
        self.gres.entry(lines).or_default().push(&node.name);
        Ok(())
    }

    fn comment(&mut self, node: &'a Node, text: String) {
        self.comments.entry(text).or_default().push(&node.name);
    }

    pub fn comments(&self) -> Vec<String> {
        let mut lines: Vec<_> =
            self.comments.iter().map(|(text, names)| format!("# {}: {text}", hostlist::fold(names))).collect();
        lines.sort_by(|a, b| natural::compare(a, b));
        lines
    }

    pub fn gres_conf(&self) -> Vec<String> {
        node_lines(&self.gres)
    }

    pub fn slurm_conf(&self) -> Vec<String> {
        ["GresTypes=gpu".into()].into_iter().chain(node_lines(&self.nodes)).collect()
    }
}

fn node_lines(groups: &BTreeMap<Vec<String>, Vec<&str>>) -> Vec<String> {
    let mut groups: Vec<_> = groups.iter().map(|(lines, names)| (hostlist::fold(names), lines)).collect();
    groups.sort_by(|a, b| natural::compare(&a.0, &b.0));
    groups.iter().flat_map(|(names, lines)| lines.iter().map(move |line| format!("NodeName={names} {line}"))).collect()
}

/// `None` if each device's file is known. It is named after the minor number, which need not be the index.
fn why_slurm_must_detect(devices: &[Device<'_>]) -> Option<&'static str> {
    let minors: BTreeSet<_> = devices.iter().filter_map(|device| device.gpu.minor).collect();
    if devices.iter().any(|device| device.instance.is_some()) {
        Some("the device files of MIG instances change")
    } else {
        (minors.len() < devices.len()).then_some("not every GPU's device file is known")
    }
}

fn file_line(type_name: Option<&str>, devices: &[&Device<'_>]) -> String {
    let files = hostlist::fold(devices.iter().filter_map(|device| Some(format!("/dev/nvidia{}", device.gpu.minor?))));
    let type_name = type_name.map(|name| format!(" Type={name}")).unwrap_or_default();
    format!("AutoDetect=off Name=gpu{type_name} File={files}")
}

/// A job that asks for a feature may get any of the node's devices, so each holds for all of them.
fn features(devices: &[Device<'_>]) -> Vec<String> {
    let mut features = Vec::new();
    let capabilities: Option<BTreeSet<_>> = devices.iter().map(|device| Some(device.spec.cc?.sm())).collect();
    if let Some(capabilities) = capabilities
        && let Some(&least) = capabilities.first()
    {
        features.extend((capabilities.len() == 1).then(|| format!("sm_{least}")));
        features.extend(CAPABILITY_STEPS.iter().filter(|&&step| step <= least).map(|step| format!("sm_ge_{step}")));
    }
    if let Some(least) = devices.iter().try_fold(f64::MAX, |least, device| Some(least.min(device.gigabytes()?))) {
        let steps = GIGABYTE_STEPS.iter().filter(|&&step| f64::from(step) <= least);
        features.extend(steps.map(|step| format!("vram_ge_{step}g")));
    }
    features
}
