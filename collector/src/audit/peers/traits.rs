//! What the audit knows of each field on which peers should agree, beyond the catalogue: what else decides its value,
//! which way is worse, and how to word it.

use gpucensus_model::{Field, Gpu, GpuSpec, Node, Value, fields};

/// What peers must also share for a field to be compared, because it explains a difference.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Given {
    Nothing,
    Driver,
    /// Servers with 4 and with 8 of one model are different products.
    ServerSize,
    /// The server's size, and that all its GPUs are there and outside MIG mode: a link needs both its ends.
    WholeServer,
}

#[derive(Clone, Copy)]
pub struct Traits {
    pub given: Given,
    /// Another finding, or the card's design, is the cause of its value.
    pub is_explained: fn(&Node, &Gpu) -> bool,
    /// A minority with less than the others is a fault, however large it is.
    pub less_is_worse: bool,
    /// Having more than the peers is no fault.
    pub more_is_fine: bool,
    /// People choose it card by card, so variety is normal wherever it is in use.
    pub varies: bool,
    /// Many models lack the thing, so it is missed only where a peer has it.
    pub is_optional: bool,
    /// The GPUs of one board differ by design, so a card's value is the list of its board's.
    pub is_of_board: bool,
    /// Completes "could not check".
    pub subject: &'static str,
    /// What a node has, with `{}` for the value.
    phrase: &'static str,
    pub advice: &'static str,
}

fn row(given: Given, subject: &'static str, phrase: &'static str, advice: &'static str) -> Traits {
    Traits {
        given,
        is_explained: |_, _| false,
        less_is_worse: false,
        more_is_fine: false,
        varies: false,
        is_optional: false,
        is_of_board: false,
        subject,
        phrase,
        advice,
    }
}

#[rustfmt::skip]
pub fn of(field: &Field) -> Traits {
    use Given::*;
    let rows = [
        (fields::DRIVER, row(Nothing, "the driver", "driver {}", "Install the peers' driver, and reboot.")),
        (fields::CUDA, row(Driver, "the CUDA level", "CUDA level {}", "Look for a stray libcuda.so or a cuda-compat package.")),
        (fields::MEMORY, row(Nothing, "the memory size", "{} GB of memory", "Check that the right card was fitted.")),
        (fields::POWER_LIMIT, row(ServerSize, "the power limit", "a power limit of {} W", "Set the limit with nvidia-smi -pl.")),
        (fields::PERSISTENCE, row(Nothing, "persistence mode", "persistence mode {}", "Check the nvidia-persistenced service.")),
        (fields::COMPUTE_MODE, row(Nothing, "the compute mode", "compute mode {}", "Set the mode with nvidia-smi -c.")),
        (fields::VBIOS, Traits {
            is_of_board: true,
            is_explained: |node, gpu| shares_a_board(&gpu.spec) && board_of(node, gpu).count() == 1,
            ..row(ServerSize, "the VBIOS", "VBIOS {}", "Update the firmware with the server vendor's tool.")
        }),
        (fields::ECC, Traits {
            less_is_worse: true,
            is_optional: true,
            is_explained: |_, gpu| gpu.spec.ecc_pending() == Some(true),
            ..row(Nothing, "the ECC mode", "ECC {}", "Set the mode with nvidia-smi -e, then reset the GPU or reboot.")
        }),
        (fields::PCIE_WIDTH, Traits {
            less_is_worse: true,
            more_is_fine: true,
            ..row(ServerSize, "the PCIe width", "PCIe width x{}", "Reseat the card, and check its riser and its slot.")
        }),
        (fields::NVLINKS_UP, Traits {
            less_is_worse: true,
            more_is_fine: true,
            is_optional: true,
            ..row(WholeServer, "NVLinks", "{} NVLinks up", "See nvidia-smi nvlink -s; reset the GPUs, or check the bridge.")
        }),
        (fields::MIG_LAYOUT, Traits {
            varies: true,
            is_optional: true,
            is_explained: |_, gpu| {
                let has_no_instances = gpu.spec.mig == Some(true) && gpu.mig_instances().is_some_and(<[_]>::is_empty);
                has_no_instances || gpu.spec.mig_pending() == Some(true)
            },
            ..row(Nothing, "the MIG layout", "MIG layout {}", "Apply the peers' MIG configuration.")
        }),
    ];
    rows.into_iter().find(|(known, _)| known == field).expect("every field that peers agree on has a row").1
}

/// Whether the product has several GPUs on one board.
pub fn shares_a_board(spec: &GpuSpec) -> bool {
    const MULTI_GPU_BOARD: u16 = 84;
    const MODELS: [&str; 11] =
        [" K80", " K10", " M60", " M10", " A16", "GRID K1", "GRID K2", "GRID K520", "GTX 590", "GTX 690", "TITAN Z"];
    match spec.attributes.get(MULTI_GPU_BOARD) {
        Some(flag) => flag != 0,
        None => spec.model.as_ref().is_some_and(|model| MODELS.iter().any(|ending| model.ends_with(ending))),
    }
}

/// The GPUs on the board of `gpu`, itself included. Without serial numbers, all of its model.
pub fn board_of<'a>(node: &'a Node, gpu: &'a Gpu) -> impl Iterator<Item = &'a Gpu> {
    node.gpus.iter().filter(|other| other.spec.model == gpu.spec.model && other.serial == gpu.serial)
}

impl Traits {
    /// "ECC off".
    pub fn phrase(&self, value: &Value<'_>) -> String {
        let value = match value {
            Value::Bool(true) => "on".into(),
            Value::Bool(false) => "off".into(),
            _ => value.to_string(),
        };
        self.phrase.replace("{}", &value)
    }
}
