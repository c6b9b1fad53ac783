//! The health flags of one card, of which several rest on more than one of nvidia-smi's values.

use gpucensus_model::{GpuSpec, Text};

use super::{
    table::Property,
    value::{flag, whole, word},
};

/// Among the reasons for lowered clocks.
const POWER_BRAKE_BIT: u64 = 0x80;

/// The values that mean something only together with others.
#[derive(Default)]
pub struct Health {
    pub reset_required: Option<bool>,
    drain_and_reset: Option<bool>,
    has_had_errors: Option<bool>,
    performance_state: Option<u32>,
    fabric_state: Option<Text>,
    fabric_status: Option<Text>,
    fabric_health: Option<FabricHealth>,
    is_licensed: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FabricHealth {
    Healthy,
    Degraded,
    Unhealthy,
}

impl Health {
    /// Takes a known value of a property that [`super::card::Card`] does not read itself.
    pub fn set(&mut self, spec: &mut GpuSpec, property: Property, value: &str) {
        use Property::*;
        let any_errors = || whole::<u64>(value, "").map(|count| count > 0);
        match property {
            RemapPending | RetirementPending => spec.remap_pending = spec.remap_pending.max(flag(value)),
            RemapFailed => spec.remap_failed = flag(value),
            EccErrors => spec.ecc_errors = spec.ecc_errors.max(any_errors()),
            LifetimeEccErrors => self.has_had_errors = self.has_had_errors.max(any_errors()),
            SramThreshold => spec.sram_threshold = flag(value),
            UnrepairableMemory => spec.unrepairable_memory = flag(value),
            RepairPending => spec.repair_pending = spec.repair_pending.max(flag(value)),
            PowerBrake => spec.power_brake = flag(value),
            ClockReasons => {
                let bits =
                    value.to_ascii_lowercase().strip_prefix("0x").and_then(|hex| u64::from_str_radix(hex, 16).ok());
                spec.power_brake = spec.power_brake.or(bits.map(|bits| bits & POWER_BRAKE_BIT != 0));
            }
            PerformanceState => self.performance_state = value.trim_start_matches(['P', 'p']).parse().ok(),
            FabricState => self.fabric_state = Some(word(value)),
            FabricStatus => self.fabric_status = Some(word(value)),
            FabricSummary | FabricBandwidth | RouteUnhealthy => {
                self.fabric_health = self.fabric_health.max(fabric_health(property, value));
            }
            Licence => self.is_licensed = is_licensed(value),
            InforomChecksum => spec.inforom_ok = flag(value),
            DrainAndReset => self.drain_and_reset = flag(value),
            RecoveryAction => spec.recovery_action = Some(word(value)),
            ResetRequired => self.reset_required = self.reset_required.max(flag(value)),
            _ => {}
        }
    }

    /// Call when all of the card's values are in `spec`.
    pub fn finish(self, spec: &mut GpuSpec) {
        if matches!(spec.recovery_action(), None | Some("none")) {
            spec.recovery_action = match (self.reset_required, self.drain_and_reset) {
                (Some(true), _) => Some("reset".into()),
                (_, Some(true)) => Some("drain_and_reset".into()),
                (Some(false), _) => Some("none".into()),
                (None, _) => spec.recovery_action.take(),
            };
        }
        // Without persistence mode the driver forgets its count when a job ends, so a 0 vouches for nothing.
        if spec.persistence == Some(false) && self.has_had_errors == Some(true) {
            spec.ecc_errors.take_if(|&mut seen| !seen);
        }
        if let Some(state) = self.performance_state {
            spec.forget_idle_width(state);
        }
        // On other cards the line is about an optional feature.
        spec.vgpu_licensed =
            self.is_licensed.filter(|_| spec.virtualization.as_deref().is_none_or(|mode| mode == "vgpu"));
        let state = match (self.fabric_state.as_deref(), self.fabric_status.as_deref()) {
            (Some("not_started"), _) => Some("not_started"),
            (Some("in_progress"), _) => Some("in_progress"),
            (Some("completed") | None, Some("success")) => Some("ready"),
            (Some("completed") | None, Some(_)) => Some("failed"),
            _ => None,
        };
        spec.fabric_state = state.map(Text::const_new);
        let health = self.fabric_health.filter(|_| matches!(state, None | Some("ready")));
        spec.fabric_health = health.map(|health| match health {
            FabricHealth::Healthy => "healthy".into(),
            FabricHealth::Degraded => "degraded".into(),
            FabricHealth::Unhealthy => "unhealthy".into(),
        });
    }
}

fn fabric_health(property: Property, value: &str) -> Option<FabricHealth> {
    match (property, word(value).as_str()) {
        (Property::RouteUnhealthy, _) if flag(value)? => Some(FabricHealth::Unhealthy),
        (Property::RouteUnhealthy, _) | (_, "healthy" | "full") => Some(FabricHealth::Healthy),
        (_, "limited_capacity" | "degraded") => Some(FabricHealth::Degraded),
        (_, "unhealthy") => Some(FabricHealth::Unhealthy),
        _ => None,
    }
}

/// From `Licensed (Expiry: ...)` or `Unlicensed (Restricted)`.
fn is_licensed(status: &str) -> Option<bool> {
    match word(status.split(' ').next()?).as_str() {
        "licensed" => Some(true),
        "unlicensed" => Some(false),
        _ => None,
    }
}
