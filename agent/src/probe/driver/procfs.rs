//! What the kernel module says of the cards that NVML does not list. It takes the driver's locks, so only a child asks.

use std::{fs::File, io::ErrorKind};

use gpucensus_model::{Gpu, GpuSpec, PciAddress};

use super::tell;
use crate::probe::{
    finding::{Finding, Unlisted},
    root::{self, Root, property},
};

pub fn tell_unlisted(root: &Root, listed: &[PciAddress]) {
    let folder = root.join("proc/driver/nvidia/gpus");
    for name in root::list(&folder) {
        let Some(pci) = name.parse().ok().filter(|pci| !listed.contains(pci)) else { continue };
        let information = root::read(&folder.join(name).join("information")).unwrap_or_default();
        // What the module has not yet read from the card is written as question marks.
        let field = |label: &str| {
            property(information.lines().find_map(|line| line.strip_prefix(label))?)
                .filter(|value| !value.contains('?') && value != "Unknown")
        };
        let spec = GpuSpec { model: field("Model:"), ..GpuSpec::default() };
        let gpu = Gpu {
            pci: Some(pci),
            vbios: field("Video BIOS:").map(|version| version.to_uppercase()),
            uuid: field("GPU UUID:").and_then(|text| text.parse().ok()),
            minor: field("Device Minor:").and_then(|text| text.parse().ok()),
            spec: spec.into(),
            ..Gpu::default()
        };
        let hidden = gpu.minor.is_some_and(|minor| is_hidden(root, minor));
        tell(&Finding::Unlisted(Box::new(Unlisted { gpu, hidden })));
    }
}

/// A card that failed to start gives an I/O error instead.
fn is_hidden(root: &Root, minor: u8) -> bool {
    File::options().read(true).write(true).open(root.join(format!("dev/nvidia{minor}"))).is_err_and(|error| {
        error.kind() == ErrorKind::PermissionDenied
            || error.kind() == ErrorKind::NotFound && root.join("dev/nvidiactl").exists()
    })
}
