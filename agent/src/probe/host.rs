//! What the node runs besides the driver: its OS, kernel and CUDA toolkits, and what kind of machine it is.

use std::{collections::BTreeSet, env, path::Path};

use gpucensus_model::{CudaVersion, DriverVersion, System, Text, limits::MAX_TOOLKITS};

use super::{
    ProbeArgs,
    root::{self, Root, property},
};

/// Where installers put toolkits. A `*` ends a name's prefix.
const TOOLKIT_FOLDERS: [&str; 5] =
    ["usr/local/cuda*", "opt/cuda*", "opt/nvidia/hpc_sdk/Linux*/2*/cuda/*", "usr/lib/cuda", "usr"];
/// Where packages and the GPU Operator put the container toolkit's library.
const CONTAINER_LIBRARY_FOLDERS: [&str; 5] =
    ["usr/lib/x86_64-linux-gnu", "usr/lib/aarch64-linux-gnu", "usr/lib64", "usr/lib", "usr/local/nvidia/toolkit"];
/// WSL and Jetson, whose GPU is not on the PCI bus.
const OFF_BUS_MARKS: [&str; 3] = ["dev/dxg", "etc/nv_tegra_release", "sys/module/nvgpu"];
const CONTAINER_MARKS: [&str; 2] = [".dockerenv", "run/.containerenv"];
const CONTAINER_VARIABLES: [&str; 2] = ["container", "KUBERNETES_SERVICE_HOST"];

#[derive(Debug, Clone, Default)]
pub struct Host {
    /// Without the driver's part.
    pub system: System,
    pub gpu_off_bus: bool,
    /// What we cannot reach may then still work for the node's jobs.
    pub contained: bool,
    pub boot_id: Option<Text>,
    pub machine_id: Option<Text>,
    /// The node's own files do not answer.
    pub hung: bool,
    pub toolkits_hung: bool,
}

impl Host {
    pub fn read(args: &ProbeArgs) -> Self {
        let root = &args.root();
        let uname = rustix::system::uname();
        let kernel = root.read("proc/sys/kernel/osrelease").unwrap_or_else(|| uname.release().to_string_lossy().into());
        let marked = |marks: &[&str]| marks.iter().any(|mark| root.join(mark).exists());
        Self {
            boot_id: root.read("proc/sys/kernel/random/boot_id").as_deref().and_then(property),
            machine_id: machine_id(root),
            hung: false,
            toolkits_hung: false,
            gpu_off_bus: marked(&OFF_BUS_MARKS),
            contained: marked(&CONTAINER_MARKS)
                || args.driver_root.is_some()
                || CONTAINER_VARIABLES.iter().any(|name| env::var_os(name).is_some()),
            system: System {
                kernel: property(&kernel),
                os: os(root),
                container_toolkit: container_toolkit(root),
                cpu_arch: property(&uname.machine().to_string_lossy()),
                agent_version: Some(env!("CARGO_PKG_VERSION").into()),
                ..System::default()
            },
        }
    }
}

/// The host name up to its first dot.
pub fn short_name() -> Text {
    rustix::system::uname().nodename().to_string_lossy().split('.').next().unwrap_or_default().into()
}

/// The firmware's system UUID, which only root may read, else systemd's id.
fn machine_id(root: &Root) -> Option<Text> {
    // Unset ids are all zeros, all ones, or the word that systemd writes until first boot ends.
    let is_set = |id: &Text| id.contains(|c| !matches!(c, '0' | 'f' | 'F' | '-')) && id != "uninitialized";
    ["sys/class/dmi/id/product_uuid", "etc/machine-id"]
        .into_iter()
        .find_map(|file| property(&root.read(file)?).filter(is_set))
}

fn os(root: &Root) -> Option<Text> {
    let text = root.read("etc/os-release").or_else(|| root.read("usr/lib/os-release"))?;
    property(text.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="))?.trim().trim_matches(['"', '\'']))
}

/// The toolkit and its library are released together, and the library's file is named after the version. Of several
/// copies the oldest counts, since a runtime may still use it.
fn container_toolkit(root: &Root) -> Option<DriverVersion> {
    let version_in = |folder: &str| {
        let library = root.resolve(format!("{folder}/libnvidia-container.so.1"));
        let version = library.file_name()?.to_str()?.strip_prefix("libnvidia-container.so.")?;
        // A candidate is named 1.18.0~rc.1.
        let version: DriverVersion = version.split(['~', '-']).next()?.parse().ok()?;
        (version.numbers().len() > 1 && library.exists()).then_some(version)
    };
    CONTAINER_LIBRARY_FOLDERS.into_iter().filter_map(version_in).min()
}

pub fn toolkits(root: &Root, more: &[String]) -> Vec<CudaVersion> {
    let patterns = TOOLKIT_FOLDERS.into_iter().chain(more.iter().map(String::as_str));
    let folders = patterns.flat_map(|pattern| expand(root, pattern));
    let versions: BTreeSet<_> = folders.filter_map(|folder| toolkit_version(root, Path::new(&folder))).collect();
    versions.into_iter().take(MAX_TOOLKITS).collect()
}

fn expand(root: &Root, pattern: &str) -> Vec<String> {
    pattern.split('/').fold(vec![String::new()], |parents, part| {
        let children = |parent: &String| {
            let names = match part.strip_suffix('*') {
                Some(prefix) => {
                    root::list(&root.resolve(parent)).into_iter().filter(|name| name.starts_with(prefix)).collect()
                }
                None => vec![part.to_owned()],
            };
            names.iter().map(|name| format!("{parent}/{name}")).collect::<Vec<_>>()
        };
        parents.iter().flat_map(children).collect()
    })
}

/// From the toolkit's own files: a folder's name outlives its contents, and `cuda-compat` makes one too.
fn toolkit_version(root: &Root, folder: &Path) -> Option<CudaVersion> {
    let from_json = || {
        let json: serde_json::Value = serde_json::from_str(&root.read(folder.join("version.json"))?).ok()?;
        json["cuda"]["version"].as_str()?.parse().ok()
    };
    let from_text =
        || root.read(folder.join("version.txt"))?.lines().next()?.strip_prefix("CUDA Version")?.parse().ok();
    let from_header = || {
        let header = root.read(folder.join("include/cuda.h"))?;
        let number = header.lines().find_map(|line| line.strip_prefix("#define CUDA_VERSION"))?;
        CudaVersion::from_encoded(number.trim().parse().ok()?)
    };
    from_json().or_else(from_text).or_else(from_header)
}
