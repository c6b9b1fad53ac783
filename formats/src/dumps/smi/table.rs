//! Where each of nvidia-smi's forms keeps each property.

use std::{collections::HashMap, sync::LazyLock};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Property {
    Driver,
    Cuda,
    DriverModel,
    GpuCount,
    Taken,
    Index,
    Name,
    Uuid,
    Serial,
    BusId,
    DeviceId,
    Minor,
    Vbios,
    PartNumber,
    Capability,
    Memory,
    Clock,
    MemoryClock,
    Ecc,
    EccNext,
    Mig,
    MigNext,
    EnforcedPowerLimit,
    PowerLimit,
    Persistence,
    ComputeMode,
    PcieGeneration,
    PcieWidth,
    PcieWidthMax,
    Virtualization,
    RemapPending,
    RemapFailed,
    /// One of several counters of uncorrectable errors since the driver loaded.
    EccErrors,
    /// The same, over the card's life.
    LifetimeEccErrors,
    RetirementPending,
    SramThreshold,
    UnrepairableMemory,
    /// Of a memory channel, or of a TPC.
    RepairPending,
    PowerBrake,
    /// All reasons for lowered clocks, as bits.
    ClockReasons,
    PerformanceState,
    FabricState,
    FabricStatus,
    FabricSummary,
    FabricBandwidth,
    RouteUnhealthy,
    Licence,
    InforomChecksum,
    DrainAndReset,
    RecoveryAction,
    ResetRequired,
    Cluster,
    Clique,
    // These four are of the MIG instance that was opened last.
    GpuInstance,
    ComputeInstance,
    InstanceSms,
    InstanceMemory,
}

type Names = &'static [&'static str];

/// The property; its lines in the text, as `Key` or `Heading/Key`; its paths in the XML; its columns in the CSV.
#[rustfmt::skip]
static PLACES: &[(Property, Names, Names, Names)] = {
    use Property::*;
    &[
        (Driver, &["Driver Version", "KMD Version"], &["driver_version", "kmd_version"], &["driver_version", "kmd_version"]),
        (Cuda, &["CUDA Version", "CUDA UMD Version"], &["cuda_version", "cuda_umd_version"], &[]),
        (DriverModel, &["Driver Model/Current"], &["gpu/driver_model/current_dm"], &["driver_model.current"]),
        (GpuCount, &["Attached GPUs"], &["attached_gpus"], &["count"]),
        (Taken, &["Timestamp"], &["timestamp"], &["timestamp"]),
        (Index, &[], &[], &["index"]),
        (Name, &["Product Name"], &["gpu/product_name"], &["name", "gpu_name"]),
        (Uuid, &["GPU UUID"], &["gpu/uuid"], &["uuid", "gpu_uuid"]),
        (Serial, &["Serial Number"], &["gpu/serial"], &["serial", "gpu_serial"]),
        (BusId, &["Bus Id"], &["gpu/pci/pci_bus_id"], &["pci.bus_id", "gpu_bus_id"]),
        (DeviceId, &["Device Id"], &["gpu/pci/pci_device_id"], &["pci.device_id"]),
        (Minor, &["Minor Number"], &["gpu/minor_number"], &["minor_number"]),
        (Vbios, &["VBIOS Version"], &["gpu/vbios_version"], &["vbios_version"]),
        (PartNumber, &["Board Part Number"], &["gpu/board_part_number"], &[]),
        (Capability, &[], &[], &["compute_cap"]),
        (Memory, &["FB Memory Usage/Total", "Memory Usage/Total"], &["gpu/fb_memory_usage/total", "gpu/memory_usage/total"], &["memory.total"]),
        (Clock, &["Max Clocks/SM"], &["gpu/max_clocks/sm_clock"], &["clocks.max.sm", "clocks.max.graphics"]),
        (MemoryClock, &["Max Clocks/Memory"], &["gpu/max_clocks/mem_clock"], &["clocks.max.memory"]),
        (Ecc, &["ECC Mode/Current", "Ecc Mode/Current"], &["gpu/ecc_mode/current_ecc"], &["ecc.mode.current"]),
        (EccNext, &["ECC Mode/Pending", "Ecc Mode/Pending"], &["gpu/ecc_mode/pending_ecc"], &["ecc.mode.pending"]),
        (Mig, &["MIG Mode/Current"], &["gpu/mig_mode/current_mig"], &["mig.mode.current"]),
        (MigNext, &["MIG Mode/Pending"], &["gpu/mig_mode/pending_mig"], &["mig.mode.pending"]),
        (
            EnforcedPowerLimit,
            &["GPU Power Readings/Current Power Limit", "Power Readings/Enforced Power Limit"],
            &["gpu/gpu_power_readings/current_power_limit", "gpu/power_readings/enforced_power_limit"],
            &["enforced.power.limit"],
        ),
        (PowerLimit, &["Power Readings/Power Limit"], &["gpu/power_readings/power_limit"], &["power.limit"]),
        (Persistence, &["Persistence Mode"], &["gpu/persistence_mode"], &["persistence_mode"]),
        (ComputeMode, &["Compute Mode"], &["gpu/compute_mode"], &["compute_mode"]),
        (PcieGeneration, &["PCIe Generation/Max"], &["gpu/pci/pci_gpu_link_info/pcie_gen/max_link_gen"], &["pcie.link.gen.max"]),
        (PcieWidth, &["Link Width/Current"], &["gpu/pci/pci_gpu_link_info/link_widths/current_link_width"], &["pcie.link.width.current"]),
        (PcieWidthMax, &["Link Width/Max"], &["gpu/pci/pci_gpu_link_info/link_widths/max_link_width"], &["pcie.link.width.max"]),
        (Virtualization, &["Virtualization Mode", "Virtualization mode"], &["gpu/gpu_virtualization_mode/virtualization_mode"], &[]),
        (RemapPending, &["Remapped Rows/Pending"], &["gpu/remapped_rows/remapped_row_pending"], &["remapped_rows.pending"]),
        (RemapFailed, &["Remapping Failure Occurred"], &["gpu/remapped_rows/remapped_row_failure"], &["remapped_rows.failure"]),
        (
            EccErrors,
            &[
                "Double Bit/Total", "Volatile/DRAM Uncorrectable", "Volatile/SRAM Uncorrectable",
                "Volatile/SRAM Uncorrectable Parity", "Volatile/SRAM Uncorrectable SEC-DED",
            ],
            &[
                "gpu/ecc_errors/volatile/double_bit/total", "gpu/ecc_errors/volatile/dram_uncorrectable",
                "gpu/ecc_errors/volatile/sram_uncorrectable", "gpu/ecc_errors/volatile/sram_uncorrectable_parity",
                "gpu/ecc_errors/volatile/sram_uncorrectable_secded",
            ],
            &["ecc.errors.uncorrected.volatile.total"],
        ),
        (
        LifetimeEccErrors,
        &[],
        &[
            "gpu/ecc_errors/aggregate/double_bit/total", "gpu/ecc_errors/aggregate/dram_uncorrectable",
            "gpu/ecc_errors/aggregate/sram_uncorrectable", "gpu/ecc_errors/aggregate/sram_uncorrectable_parity",
            "gpu/ecc_errors/aggregate/sram_uncorrectable_secded",
        ],
        &["ecc.errors.uncorrected.aggregate.total"],
    ),
    (
        RetirementPending,
        &["Retired Pages/Pending", "Pending Page Blacklist"],
        &["gpu/retired_pages/pending_retirement", "gpu/retired_pages/pending_blacklist"],
        &["retired_pages.pending"],
    ),
    (SramThreshold, &["SRAM Threshold Exceeded"], &["gpu/ecc_errors/aggregate/sram_threshold_exceeded"], &["ecc.errors.uncorrected.aggregate.sram.thresholdExceeded"]),
    (UnrepairableMemory, &["Unrepairable Memory"], &["gpu/ecc_errors/unrepairable_memory"], &[]),
    (RepairPending, &["Channel Repair Pending", "TPC Repair Pending"], &["gpu/ecc_errors/channel_repair_pending", "gpu/ecc_errors/tpc_repair_pending"], &[]),
    (
        PowerBrake,
        &["HW Power Brake Slowdown"],
        &["gpu/clocks_event_reasons/clocks_event_reason_hw_power_brake_slowdown", "gpu/clocks_throttle_reasons/clocks_throttle_reason_hw_power_brake_slowdown"],
        &["clocks_event_reasons.hw_power_brake_slowdown", "clocks_throttle_reasons.hw_power_brake_slowdown"],
    ),
    (ClockReasons, &[], &[], &["clocks_event_reasons.active", "clocks_throttle_reasons.active"]),
    (PerformanceState, &["Performance State"], &["gpu/performance_state"], &["pstate"]),
    (FabricState, &["Fabric/State"], &["gpu/fabric/state"], &["fabric.state"]),
    (FabricStatus, &["Fabric/Status"], &["gpu/fabric/status"], &["fabric.status"]),
    (FabricSummary, &["Health/Summary"], &["gpu/fabric/health/summary"], &["fabric.health.summary"]),
    (FabricBandwidth, &["Health/Bandwidth"], &["gpu/fabric/health/bandwidth"], &["fabric.health.bandwidth"]),
    (RouteUnhealthy, &["Route Unhealthy"], &["gpu/fabric/health/route_unhealthy"], &["fabric.health.route_unhealthy"]),
    (Licence, &["License Status"], &["gpu/vgpu_software_licensed_product/license_status"], &[]),
    (InforomChecksum, &[], &[], &["inforom.checksum_validation"]),
    (DrainAndReset, &["Drain and Reset Recommended"], &["gpu/gpu_reset_status/drain_and_reset_recommended"], &["reset_status.drain_and_reset_recommended"]),
    (RecoveryAction, &["GPU Recovery Action"], &["gpu/gpu_recovery_action"], &["gpu_recovery_action"]),
        (ResetRequired, &["Reset Required"], &["gpu/gpu_reset_status/reset_required"], &["reset_status.reset_required"]),
        (Cluster, &["ClusterUUID"], &["gpu/fabric/clusterUuid"], &["fabric.clusterUuid"]),
        (Clique, &["CliqueId"], &["gpu/fabric/cliqueId"], &["fabric.cliqueId"]),
        (GpuInstance, &["MIG Device/GPU Instance ID"], &["gpu/mig_devices/mig_device/gpu_instance_id"], &[]),
        (ComputeInstance, &["MIG Device/Compute Instance ID"], &["gpu/mig_devices/mig_device/compute_instance_id"], &[]),
        (InstanceSms, &["Shared/Multiprocessor count"], &["gpu/mig_devices/mig_device/device_attributes/shared/multiprocessor_count"], &[]),
        (
            InstanceMemory,
            &["Shared FB Memory Usage/Total"],
            &["gpu/mig_devices/mig_device/fb_memory_usage/total", "gpu/mig_devices/mig_device/shared_fb_memory_usage/total"],
            &[],
        ),
    ]
};

fn index<K: std::hash::Hash + Eq>(
    names: fn(&(Property, Names, Names, Names)) -> Names,
    key: fn(&'static str) -> K,
) -> HashMap<K, Property, foldhash::fast::RandomState> {
    PLACES.iter().flat_map(|place| names(place).iter().map(move |name| (key(name), place.0))).collect()
}

type Index<K> = LazyLock<HashMap<K, Property, foldhash::fast::RandomState>>;

pub fn in_text(heading: &str, key: &str) -> Option<Property> {
    static LINES: Index<(&str, &str)> =
        LazyLock::new(|| index(|place| place.1, |name| name.split_once('/').unwrap_or(("", name))));
    let lines: &HashMap<(&str, &str), _, _> = &LINES;
    lines.get(&(heading, key)).or_else(|| lines.get(&("", key))).copied()
}

/// `path` starts below the root element.
pub fn in_xml(path: &str) -> Option<Property> {
    static PATHS: Index<&str> = LazyLock::new(|| index(|place| place.2, |path| path));
    PATHS.get(path).copied()
}

/// `column` is in the form of [`plain`].
pub fn in_csv(column: &str) -> Option<Property> {
    static COLUMNS: Index<String> = LazyLock::new(|| index(|place| place.3, plain));
    COLUMNS.get(column).copied()
}

/// Only the letters and digits, in lower case: `Driver Version` is `driver_version`.
pub fn plain(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}
