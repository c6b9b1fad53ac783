//! The fields that code refers to. A name that the catalogue lacks does not compile.

use super::{Field, table::FIELDS};

pub const NODE: Field = named("node");
pub const INDEX: Field = named("index");
pub const UUID: Field = named("uuid");
pub const SERIAL: Field = named("serial");
pub const PCI: Field = named("pci");
pub const VENDOR: Field = named("vendor");
pub const MODEL: Field = named("model");
pub const ARCH: Field = named("arch");
pub const CC: Field = named("cc");
pub const MEMORY: Field = named("memory");
pub const MEMORY_NOMINAL: Field = named("memory_nominal");
pub const SMS: Field = named("sms");
pub const CORES: Field = named("cores");
pub const DRIVER: Field = named("driver");
pub const CUDA: Field = named("cuda");
pub const VBIOS: Field = named("vbios");
pub const PART_NUMBER: Field = named("part_number");
pub const OS: Field = named("os");
pub const KERNEL: Field = named("kernel");
pub const ECC: Field = named("ecc");
pub const MIG: Field = named("mig");
pub const STATE: Field = named("state");
pub const NODE_STATUS: Field = named("node_status");
pub const LAST_SEEN: Field = named("last_seen");
pub const POWER_LIMIT: Field = named("power_limit");
pub const PERSISTENCE: Field = named("persistence");
pub const COMPUTE_MODE: Field = named("compute_mode");
pub const PCIE_WIDTH: Field = named("pcie_width");
pub const NVLINKS_UP: Field = named("nvlinks_up");
pub const MIG_INSTANCES: Field = named("mig_instances");
pub const MIG_PROFILE: Field = named("mig_profile");
pub const MIG_MEMORY: Field = named("mig_memory");
pub const MIG_MEMORY_NOMINAL: Field = named("mig_memory_nominal");
pub const MIG_LAYOUT: Field = named("mig_layout");
pub const GPU_COUNT: Field = named("gpu_count");
pub const PROBLEMS: Field = named("problems");
pub const SIMULATED: Field = named("simulated");

const fn named(name: &str) -> Field {
    let mut position = 0;
    while !FIELDS[position].name.eq_ignore_ascii_case(name) {
        position += 1;
    }
    Field::Fixed(&FIELDS[position])
}
