//! The lasting flags of one card: its memory, power, fabric, firmware and licence.

use std::sync::Arc;

use gpucensus_model::{GpuSpec, GpuUuid, RECOVERY_ACTIONS, Text};
use nvml_wrapper::{
    enum_wrappers::device::{EccCounter, MemoryError},
    enums::device::SampleValue,
    error::{NvmlError, nvml_sym, nvml_try},
    structs::device::FieldId,
};
use nvml_wrapper_sys::bindings::{self as sys, field_id};

use super::{Answer, Reader};
use crate::probe::finding::{Card, ErrorCounts};

/// Rubin's number; the driver refuses a link past the card's last.
const MAX_NVLINKS: u32 = 36;

/// What NVML's three versions of a card's fabric information have in common.
struct Fabric {
    cluster: [u8; 16],
    clique: u32,
    state: u8,
    status: sys::nvmlReturn_t,
    /// Two bits for each aspect; 0 where the version has none.
    health_mask: u32,
    health_summary: u8,
}

/// What NVML expects in the `version` of a structure.
fn version<T>(number: u32) -> u32 {
    size_of::<T>() as u32 | number << 24
}

impl Reader<'_> {
    pub(super) fn health(&self, card: &mut Card) {
        card.errors = self.error_counts();
        let spec = Arc::make_mut(&mut card.gpu.spec);
        spec.ecc_errors = card.errors.map(|errors| errors.since_load > 0);
        self.bad_memory(spec);
        // An action newer than our list is still not "none".
        let name = |action: u64| RECOVERY_ACTIONS.get(action as usize).map_or(action.to_string().into(), Text::new);
        spec.recovery_action = self.field(field_id::NVML_FI_DEV_GET_GPU_RECOVERY_ACTION).map(name);
        let reasons = self.known(raw!(self.device, nvmlDeviceGetCurrentClocksThrottleReasons(reasons)));
        spec.power_brake = reasons.map(|bits| bits & u64::from(sys::nvmlClocksThrottleReasonHwPowerBrakeSlowdown) != 0);
        spec.nvlinks_up = self.nvlinks_up();
        if let Some(fabric) = self.fabric() {
            (spec.fabric_state, spec.fabric_health) = (fabric.state().map(Text::new), fabric.health().map(Text::new));
            spec.fabric_clique = fabric.clique();
        }
        if spec.virtualization.as_deref() == Some("vgpu") {
            spec.vgpu_licensed = self.is_licensed();
        }
        // These take 3 and 70 ms. An SRAM error also moves the counts above, which brings on a full look.
        if !self.brief {
            let prepare =
                |it: &mut sys::nvmlEccSramErrorStatus_t| it.version = version::<sys::nvmlEccSramErrorStatus_t>(1);
            let sram = self.known(raw!(self.device, nvmlDeviceGetSramEccErrorStatus(status), prepare(&mut status)));
            spec.sram_threshold = sram.map(|status| status.bThresholdExceeded != 0);
            spec.inforom_ok = self.known(self.device.validate_info_rom()).map(|()| true);
        }
    }

    fn error_counts(&self) -> Option<ErrorCounts> {
        let count = |counter| self.known(self.device.total_ecc_errors(MemoryError::Uncorrected, counter));
        Some(ErrorCounts { since_load: count(EccCounter::Volatile)?, ever: count(EccCounter::Aggregate) })
    }

    fn bad_memory(&self, spec: &mut GpuSpec) {
        let flag = |id| self.field(id).map(|value| value != 0);
        // The call is not supported in MIG mode, and before Ampere pages are retired in place of rows.
        match self.known(raw!(self.device, nvmlDeviceGetRemappedRows(corrected, uncorrected, pending, failed))) {
            Some((_, _, pending, failed)) => {
                (spec.remap_pending, spec.remap_failed) = (Some(pending != 0), Some(failed != 0))
            }
            None => {
                let retiring = || self.known(self.device.are_pages_pending_retired());
                spec.remap_pending = flag(field_id::NVML_FI_DEV_REMAPPED_PENDING).or_else(retiring);
                spec.remap_failed = flag(field_id::NVML_FI_DEV_REMAPPED_FAILURE);
            }
        }
        let prepare = |it: &mut sys::nvmlRepairStatus_t| it.version = version::<sys::nvmlRepairStatus_t>(1);
        let repair = self.known(raw!(self.device, nvmlDeviceGetRepairStatus(status), prepare(&mut status)));
        spec.repair_pending = repair.map(|status| status.bChannelRepairPending | status.bTpcRepairPending != 0);
        spec.unrepairable_memory = self.known(self.unrepairable_memory());
    }

    fn unrepairable_memory(&self) -> Answer<bool> {
        type Call = unsafe extern "C" fn(sys::nvmlDevice_t, *mut u32) -> sys::nvmlReturn_t;
        let mut flag = 0;
        // SAFETY: the handle is live, and the structure that the call fills is one unsigned int.
        nvml_try(unsafe {
            let call = self.library.get::<Call>("nvmlDeviceGetUnrepairableMemoryFlag_v1");
            call.map_err(|_| NvmlError::FunctionNotFound)?(self.device.handle(), &mut flag)
        })?;
        Ok(flag != 0)
    }

    fn field(&self, id: u32) -> Option<u64> {
        let sample = self.known(self.known(self.device.field_values_for(&[FieldId(id)]))?.pop()?)?;
        match self.known(sample.value)? {
            SampleValue::U32(value) => Some(value.into()),
            SampleValue::U64(value) => Some(value),
            _ => None,
        }
    }

    fn nvlinks_up(&self) -> Option<u32> {
        let mut up = None;
        for link in 0..MAX_NVLINKS {
            match self.device.link_wrapper_for(link).is_active() {
                Err(NvmlError::InvalidArg) => break,
                Err(NvmlError::NotSupported) => {}
                active => *up.get_or_insert(0) += u32::from(self.known(active)?),
            }
        }
        up
    }

    fn fabric(&self) -> Option<Fabric> {
        // The second version of the structure is a prefix of the third.
        let versioned = |version: u32| {
            let prepare = |info: &mut sys::nvmlGpuFabricInfoV_t| info.version = version;
            let info = self.known(raw!(self.device, nvmlDeviceGetGpuFabricInfoV(info), prepare(&mut info)))?;
            let (health_mask, health_summary) = (info.healthMask, info.healthSummary);
            let (cluster, clique) = (info.clusterUuid, info.cliqueId);
            Some(Fabric { cluster, clique, state: info.state, status: info.status, health_mask, health_summary })
        };
        let first = || {
            let info = self.known(raw!(self.device, nvmlDeviceGetGpuFabricInfo(info)))?;
            let (cluster, clique) = (info.clusterUuid, info.cliqueId);
            Some(Fabric { cluster, clique, state: info.state, status: info.status, health_mask: 0, health_summary: 0 })
        };
        versioned(version::<sys::nvmlGpuFabricInfo_v3_t>(3))
            .or_else(|| versioned(version::<sys::nvmlGpuFabricInfo_v2_t>(2)))
            .or_else(first)
    }

    fn is_licensed(&self) -> Option<bool> {
        let all = self.known(raw!(self.device, nvmlDeviceGetGridLicensableFeatures_v4(features)))?;
        let features = all.gridLicensableFeatures.iter().take(all.licensableFeaturesCount as usize);
        let enabled = features.filter(|feature| all.isGridLicenseSupported != 0 && feature.featureEnabled != 0);
        enabled.map(|feature| feature.featureState != 0).max()
    }
}

impl Fabric {
    /// `None` where the card is on no fabric.
    fn state(&self) -> Option<&'static str> {
        match (u32::from(self.state), nvml_try(self.status)) {
            (sys::NVML_GPU_FABRIC_STATE_NOT_STARTED, _) => Some("not_started"),
            (sys::NVML_GPU_FABRIC_STATE_IN_PROGRESS, _) => Some("in_progress"),
            (sys::NVML_GPU_FABRIC_STATE_COMPLETED, Ok(())) => Some("ready"),
            (sys::NVML_GPU_FABRIC_STATE_COMPLETED, Err(NvmlError::NotSupported)) => None,
            (sys::NVML_GPU_FABRIC_STATE_COMPLETED, Err(_)) => Some("failed"),
            _ => None,
        }
    }

    fn health(&self) -> Option<&'static str> {
        const TRUE: u32 = 1;
        let aspect = |shift: u32| self.health_mask >> shift & 0b11;
        let bandwidth_is_degraded = aspect(sys::NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW);
        let route_is_unhealthy = aspect(sys::NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY);
        let summary = u32::from(self.health_summary);
        if self.state() != Some("ready") {
            None
        } else if summary == sys::NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY || route_is_unhealthy == TRUE {
            Some("unhealthy")
        } else if summary == sys::NVML_GPU_FABRIC_HEALTH_SUMMARY_LIMITED_CAPACITY || bandwidth_is_degraded == TRUE {
            Some("degraded")
        } else {
            (summary | bandwidth_is_degraded | route_is_unhealthy != 0).then_some("healthy")
        }
    }

    fn clique(&self) -> Option<Text> {
        // A board whose switches reach no other node has a cluster of zeros.
        let cluster = GpuUuid::from_bytes(self.cluster)?.to_string();
        (self.state() == Some("ready"))
            .then(|| format!("{}.{}", cluster.trim_start_matches("GPU-"), self.clique).into())
    }
}
