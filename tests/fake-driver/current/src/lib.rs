//! The calls that a current driver adds to those of `../old`, which this library exports too.

#![allow(unsafe_code, non_snake_case, reason = "a C interface")]

use std::ffi::c_char;

use gpucensus_fake_old::{
    Answer, Out, SCENARIO, calls, count_of,
    cuda::device,
    nvml::{Handle, INVALID_ARGUMENT, NOT_SUPPORTED},
    scenario::{FakeGpu, attribute},
};
use nvml_wrapper_sys::bindings as nvml;

const MIG_SLOTS: u32 = 7;
const ARGUMENT_VERSION_MISMATCH: u32 = 25;
const VIRTUALIZATION_VGPU: u32 = 2;

fn uuid_bytes(text: &str) -> [u8; 16] {
    u128::from_str_radix(&text[4..].replace('-', ""), 16).expect("a UUID").to_be_bytes()
}

fn number(gpu: &FakeGpu, attribute: u32) -> Answer<u32> {
    gpu.attributes.get(&attribute).map(|&value| value as u32).ok_or(NOT_SUPPORTED)
}

/// Row remapping, the SRAM threshold and repairs came with Ampere; older cards retire pages.
fn since_ampere(gpu: &FakeGpu) -> Answer {
    if number(gpu, attribute::CC_MAJOR)? >= 8 { Ok(()) } else { Err(NOT_SUPPORTED) }
}

/// Fills a structure whose `version` must be its size and `number`.
fn versioned<T>(out: Out<T>, number: u32, version: fn(&T) -> u32, fill: impl FnOnce(&mut T)) -> Answer {
    let mut answer = Err(ARGUMENT_VERSION_MISMATCH);
    out.edit(|it| {
        if version(it) == size_of::<T>() as u32 | number << 24 {
            fill(it);
            answer = Ok(());
        }
    })?;
    answer
}

calls! {
    fn cuDeviceGetUuid(uuid: Out<[u8; 16]>, handle: i32) on it = device(handle), { uuid.set(uuid_bytes(&it.uuid)) }
    fn cuDeviceGetUuid_v2(uuid: Out<[u8; 16]>, handle: i32) on it = device(handle), {
        uuid.set(uuid_bytes(it.instance.map_or(&it.uuid, |slice| &slice.uuid)))
    }
    fn cuDeviceGetPCIBusId(id: Out<c_char>, length: u32, handle: i32) on it = device(handle), { id.text(length, it.pci()) }
    fn cuDeviceCanAccessPeer(can: Out<i32>, handle: i32, peer: i32) on it = device(handle), {
        can.set((handle != peer && device(peer)?.name == it.name).into())
    }

    fn nvmlSystemGetCudaDriverVersion(level: Out<i32>) { level.set(SCENARIO.cuda_level) }
    fn nvmlDeviceGetSerial(handle: Handle, serial: Out<c_char>, length: u32) on it = handle.device(), {
        serial.text(length, &it.serial)
    }
    fn nvmlDeviceGetBoardPartNumber(handle: Handle, part: Out<c_char>, length: u32) on it = handle.device(), {
        part.text(length, &it.part_number)
    }
    fn nvmlDeviceGetVbiosVersion(handle: Handle, version: Out<c_char>, length: u32) on it = handle.device(), {
        version.text(length, &it.vbios)
    }
    fn nvmlDeviceGetMinorNumber(handle: Handle, minor: Out<u32>) on it = handle.device(), { minor.set(it.minor) }
    fn nvmlDeviceGetCudaComputeCapability(handle: Handle, major: Out<u32>, minor: Out<u32>) on it = handle.device(), {
        major.set(number(&it, attribute::CC_MAJOR)?).and(minor.set(number(&it, attribute::CC_MINOR)?))
    }
    fn nvmlDeviceGetMaxClockInfo(handle: Handle, clock: u32, megahertz: Out<u32>) on it = handle.device(), {
        let of_memory = clock == nvml::nvmlClockType_enum_NVML_CLOCK_MEM;
        megahertz.set(number(&it, if of_memory { attribute::MEMORY_CLOCK } else { attribute::CLOCK })? / 1000)
    }
    fn nvmlDeviceGetMemoryBusWidth(handle: Handle, bits: Out<u32>) on it = handle.device(), {
        bits.set(number(&it, attribute::BUS_WIDTH)?)
    }
    fn nvmlDeviceGetEccMode(handle: Handle, current: Out<u32>, pending: Out<u32>) on it = handle.device(), {
        current.set(number(&it, attribute::ECC)?).and(pending.set(it.ecc_next.into()))
    }
    fn nvmlDeviceGetPowerManagementLimit(handle: Handle, limit: Out<u32>) on it = handle.device(), { limit.set(it.milliwatts) }
    fn nvmlDeviceGetPersistenceMode(handle: Handle, mode: Out<u32>) on it = handle.device(), { mode.set(it.persistence.into()) }
    fn nvmlDeviceGetComputeMode(handle: Handle, mode: Out<u32>) on it = handle.device(), { mode.set(0) }
    fn nvmlDeviceGetCurrPcieLinkWidth(handle: Handle, lanes: Out<u32>) on it = handle.device(), { lanes.set(it.pcie_width) }
    fn nvmlDeviceGetMaxPcieLinkWidth(handle: Handle, lanes: Out<u32>) on it = handle.device(), { lanes.set(16) }
    fn nvmlDeviceGetMaxPcieLinkGeneration(handle: Handle, generation: Out<u32>) on it = handle.device(), { generation.set(5) }
    // As an idle card says.
    fn nvmlDeviceGetCurrPcieLinkGeneration(handle: Handle, generation: Out<u32>) on it = handle.device(), { generation.set(1) }
    fn nvmlDeviceGetVirtualizationMode(handle: Handle, mode: Out<u32>) on it = handle.device(), { mode.set(it.virtualization) }

    fn nvmlDeviceGetMigMode(handle: Handle, current: Out<u32>, pending: Out<u32>) on it = handle.device(), {
        current.set(it.mig.is_some().into()).and(pending.set(it.mig_next.into()))
    }
    fn nvmlDeviceGetMaxMigDeviceCount(handle: Handle, count: Out<u32>) on it = handle.device(), { count.set(MIG_SLOTS) }
    fn nvmlDeviceGetMigDeviceHandleByIndex(handle: Handle, slot: u32, instance: Out<Handle>) on it = handle.instance(slot).device(), {
        instance.set(handle.instance(slot))
    }
    fn nvmlDeviceGetAttributes_v2(handle: Handle, attributes: Out<nvml::nvmlDeviceAttributes_t>) on it = handle.device(), {
        let (_, slice) = it.instance.ok_or(NOT_SUPPORTED)?;
        attributes.edit(|out| (out.multiprocessorCount, out.memorySizeMB) = (slice.sms, slice.memory >> 20))
    }
    fn nvmlDeviceGetGpuInstanceId(handle: Handle, id: Out<u32>) on it = handle.device(), {
        id.set(it.instance.ok_or(NOT_SUPPORTED)?.0 + 1)
    }
    fn nvmlDeviceGetComputeInstanceId(handle: Handle, id: Out<u32>) on it = handle.device(), { id.set(0) }

    fn nvmlDeviceGetRemappedRows(
        handle: Handle, corrected: Out<u32>, uncorrected: Out<u32>, pending: Out<u32>, failed: Out<u32>
    ) on it = handle.device(), {
        since_ampere(&it)?;
        // nvml.h: NOT_SUPPORTED "if MIG is enabled".
        if it.mig.is_some() {
            return Err(NOT_SUPPORTED);
        }
        corrected.set(0).and(uncorrected.set(0)).and(pending.set(it.remap_pending.into())).and(failed.set(it.remap_failed.into()))
    }
    fn nvmlDeviceGetTotalEccErrors(handle: Handle, kind: u32, counter: u32, count: Out<u64>) on it = handle.device(), {
        // Corrected errors are routine, and every card has some.
        if kind != nvml::nvmlMemoryErrorType_enum_NVML_MEMORY_ERROR_TYPE_UNCORRECTED {
            return count.set(9);
        }
        let is_aggregate = counter == nvml::nvmlEccCounterType_enum_NVML_AGGREGATE_ECC;
        count.set(it.ecc_errors + if is_aggregate { it.old_ecc_errors } else { 0 })
    }
    fn nvmlDeviceGetRetiredPagesPendingStatus(handle: Handle, pending: Out<u32>) on it = handle.device(), {
        if since_ampere(&it).is_ok() { Err(NOT_SUPPORTED) } else { pending.set(it.retirement_pending.into()) }
    }
    fn nvmlDeviceGetSramEccErrorStatus(handle: Handle, status: Out<nvml::nvmlEccSramErrorStatus_t>) on it = handle.device(), {
        since_ampere(&it)?;
        versioned(status, 1, |status| status.version, |status| status.bThresholdExceeded = it.sram_threshold.into())
    }
    fn nvmlDeviceGetRepairStatus(handle: Handle, status: Out<nvml::nvmlRepairStatus_t>) on it = handle.device(), {
        since_ampere(&it)?;
        versioned(status, 1, |status| status.version, |status| status.bChannelRepairPending = it.channel_repair_pending.into())
    }
    fn nvmlDeviceGetUnrepairableMemoryFlag_v1(handle: Handle, flag: Out<u32>) on it = handle.device(), {
        since_ampere(&it).and(flag.set(it.unrepairable_memory.into()))
    }
    fn nvmlDeviceValidateInforom(handle: Handle) on it = handle.device(), { Ok(()) }
    fn nvmlDeviceGetCurrentClocksThrottleReasons(handle: Handle, reasons: Out<u64>) on it = handle.device(), {
        let is_over = it.clock_reasons_last.is_some_and(|starts| count_of("nvmlInit") > starts);
        reasons.set(if is_over { 0 } else { it.clock_reasons })
    }
    fn nvmlDeviceGetPerformanceState(handle: Handle, state: Out<u32>) on it = handle.device(), {
        state.set(it.performance_state)
    }
    fn nvmlDeviceGetGridLicensableFeatures_v4(handle: Handle, all: Out<nvml::nvmlGridLicensableFeatures_t>) on it = handle.device(), {
        all.edit(|all| {
            let is_vgpu = it.virtualization == VIRTUALIZATION_VGPU;
            (all.isGridLicenseSupported, all.licensableFeaturesCount) = (is_vgpu.into(), is_vgpu.into());
            let feature = &mut all.gridLicensableFeatures[0];
            (feature.featureEnabled, feature.featureState) = (is_vgpu.into(), it.licensed.into());
        })
    }
    fn nvmlDeviceGetFieldValues(handle: Handle, _count: i32, first: Out<nvml::nvmlFieldValue_t>) on it = handle.device(), {
        first.edit(|field| {
            let known = field.fieldId == nvml::field_id::NVML_FI_DEV_GET_GPU_RECOVERY_ACTION;
            field.nvmlReturn = if known { 0 } else { NOT_SUPPORTED };
            field.valueType = nvml::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_INT;
            field.value.uiVal = it.recovery_action;
        })
    }
    fn nvmlDeviceGetNvLinkState(handle: Handle, link: u32, active: Out<u32>) on it = handle.device(), {
        let missing = if it.nvlinks.is_empty() { NOT_SUPPORTED } else { INVALID_ARGUMENT };
        active.set((*it.nvlinks.get(link as usize).ok_or(missing)?).into())
    }
    fn nvmlDeviceGetGpuFabricInfoV(handle: Handle, info: Out<nvml::nvmlGpuFabricInfo_v3_t>) on it = handle.device(), {
        let (cluster, clique) = it.fabric.ok_or(NOT_SUPPORTED)?;
        versioned(info, 3, |info| info.version, |info| {
            (info.clusterUuid, info.cliqueId) = (cluster, clique);
            (info.state, info.status, info.healthSummary) = it.fabric_condition;
        })
    }
}
