//! NVML: each card's identity, settings and MIG instances, and in `health` its flags. A call that fails costs only its own field.

use std::{
    cell::Cell,
    sync::{Arc, Mutex},
};

use gpucensus_model::{CudaVersion, GpuSpec, MigInstance, Text, limits::MAX_MIG_INSTANCES, memory::MIB, pci::PciId};
use libloading::Library;
use nvml_wrapper::{
    Device, Nvml,
    enum_wrappers::device::{Clock, ComputeMode, GpuVirtualizationMode},
    error::{NvmlError, nvml_sym, nvml_try},
};
use nvml_wrapper_sys::bindings as sys;

use super::{Order, loaded_version, memory_size, procfs, tell, tell_card};
use crate::probe::{
    finding::{Card, Failure, Finding, Source},
    root::property,
};

type Answer<T> = Result<T, NvmlError>;

/// Calls a function that nvml-wrapper lacks, on a device, and gives back what it wrote to the zeroed outputs.
macro_rules! raw {
    ($device:expr, $function:ident($($output:ident),+) $(, $prepare:expr)?) => {
        // SAFETY: the handle is live, and the outputs are plain C data of the types that the binding asks for.
        nvml_sym($device.nvml().lib().$function.as_ref()).and_then(|function| unsafe {
            $(let mut $output = std::mem::zeroed();)+
            $($prepare;)?
            nvml_try(function($device.handle(), $(&mut $output),+)).map(|()| ($($output),+))
        })
    };
}

// After the macro, which it uses.
mod health;

pub fn probe(order: &Order) {
    // Held so that the library is still mapped, for its version, after a failed start.
    let library = order.load();
    let nvml = library
        .as_ref()
        .map_err(Clone::clone)
        .and_then(|_| Nvml::builder().lib_path(order.library_path()?.as_os_str()).init().map_err(failure));
    let listed = nvml.as_ref().and_then(|nvml| Ok((nvml, library.as_ref()?))).map_err(Clone::clone);
    let listed = listed.and_then(|(nvml, library)| read(nvml, library, order));
    let listed = listed.unwrap_or_else(|failure| {
        tell(&Finding::Failed(failure));
        Vec::new()
    });
    procfs::tell_unlisted(&order.sysroot, &listed);
    // Before the shutdown, which nobody has to wait for.
    tell(&Finding::Done);
}

fn failure(error: NvmlError) -> Failure {
    match error {
        NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound => Failure::TooOld,
        NvmlError::LibRmVersionMismatch => Failure::Mismatch(loaded_version(Source::Nvml)),
        NvmlError::DriverNotLoaded => Failure::NotLoaded,
        NvmlError::NoPermission => Failure::Denied,
        NvmlError::OperatingSystem => Failure::Blocked,
        NvmlError::GpuLost => Failure::Lost,
        NvmlError::ResetRequired => Failure::ResetRequired,
        NvmlError::Unknown => Failure::Error("unknown error".into()),
        other => Failure::Error(format!("error {}", sys::nvmlReturn_t::from(other))),
    }
}

/// Returns the addresses of the cards that it listed.
fn read(nvml: &Nvml, library: &Library, order: &Order) -> Result<Vec<gpucensus_model::PciAddress>, Failure> {
    if let Some(version) = nvml.sys_driver_version().ok().and_then(|text| text.parse().ok()) {
        tell(&Finding::Driver(version));
    }
    // The newer call answers for whichever libcuda it finds; this one answers for the driver.
    let mut level = 0;
    if let Ok(function) = &nvml.lib().nvmlSystemGetCudaDriverVersion {
        // SAFETY: it writes one int.
        unsafe { function(&mut level) };
    }
    if let Some(level) = CudaVersion::from_encoded(level) {
        tell(&Finding::CudaLevel(level));
    }
    let listed = Mutex::new(Vec::new());
    order.each_card(nvml.device_count().map_err(failure)?, |index| {
        let mut card = Card::default();
        card.gpu.index = index.try_into().ok();
        let read =
            |device| Reader { device, library, brief: order.brief, said: Cell::default() }.read(index, &mut card);
        card.failure = nvml.device_by_index(index).and_then(read).err().map(failure);
        card.finished = true;
        tell_card(index, &card);
        listed.lock().expect("no holder panics").extend(card.gpu.pci);
    });
    Ok(listed.into_inner().expect("no holder panics"))
}

struct Reader<'nvml> {
    device: Device<'nvml>,
    brief: bool,
    /// For the calls that are newer than the bindings.
    library: &'nvml Library,
    said: Cell<Said>,
}

/// The errors that are about the card, whichever call gave them.
#[derive(Clone, Copy, Default)]
struct Said {
    is_lost: bool,
    requires_reset: bool,
    has_corrupt_inforom: bool,
}

impl Reader<'_> {
    /// Tells each stage as it is read, since the next may never end.
    fn read(&self, index: u32, card: &mut Card) -> Answer<()> {
        for stage in [Self::identity, Self::properties, Self::health] {
            stage(self, card);
            let (said, spec) = (self.said.get(), Arc::make_mut(&mut card.gpu.spec));
            if said.is_lost {
                return Err(NvmlError::GpuLost);
            }
            if said.requires_reset && !matches!(spec.recovery_action(), Some("reboot" | "system_reboot")) {
                spec.recovery_action = Some("reset".into());
            }
            if said.has_corrupt_inforom {
                spec.inforom_ok = Some(false);
            }
            tell_card(index, card);
        }
        Ok(())
    }

    /// Every answer passes through here, so that no error about the card is dropped.
    fn known<T>(&self, answer: Answer<T>) -> Option<T> {
        let mut said = self.said.get();
        match answer {
            Err(NvmlError::GpuLost) => said.is_lost = true,
            Err(NvmlError::ResetRequired) => said.requires_reset = true,
            Err(NvmlError::CorruptedInfoROM) => said.has_corrupt_inforom = true,
            _ => {}
        }
        self.said.set(said);
        answer.ok()
    }

    fn text(&self, answer: Answer<String>) -> Option<Text> {
        property(&self.known(answer)?)
    }

    fn positive(&self, answer: Answer<u32>) -> Option<u32> {
        self.known(answer).filter(|&value| value > 0)
    }

    fn identity(&self, card: &mut Card) {
        let (device, gpu) = (&self.device, &mut card.gpu);
        let pci = self.known(device.pci_info());
        gpu.pci = pci.as_ref().and_then(|pci| pci.bus_id.parse().ok());
        gpu.uuid = self.text(device.uuid()).and_then(|text| text.parse().ok());
        gpu.minor = self.known(device.minor_number()).and_then(|minor| minor.try_into().ok());
        let spec = Arc::make_mut(&mut gpu.spec);
        spec.model = self.text(device.name());
        spec.pci_id = pci.and_then(|pci| PciId::from_combined(pci.pci_device_id).spec().pci_id);
    }

    fn properties(&self, card: &mut Card) {
        let device = &self.device;
        // The first version of the call is in every driver, and its total is the same.
        let memory = raw!(device, nvmlDeviceGetMemoryInfo(memory))
            .map(|memory| memory.total)
            .or_else(|error| device.memory_info().map(|memory| memory.total).map_err(|_| error));
        if matches!(memory, Err(NvmlError::NoPermission)) {
            card.withheld = Some("memory size".into());
        }
        let ecc = self.known(device.is_ecc_enabled());
        let mig = match device.mig_mode() {
            Err(NvmlError::NotSupported) => Some((false, false)),
            mode => self.known(mode).map(|mode| (mode.current != 0, mode.pending != 0)),
        };
        let mut spec = GpuSpec {
            part_number: self.text(device.board_part_number()),
            cc: self
                .known(device.cuda_compute_capability())
                .and_then(|cc| format!("{}.{}", cc.major, cc.minor).parse().ok()),
            memory_total: self.known(memory).and_then(memory_size),

            ecc: ecc.as_ref().map(|ecc| ecc.currently_enabled),
            ecc_next: ecc.map(|ecc| ecc.pending_enabled),
            mig: mig.map(|mode| mode.0),
            mig_next: mig.map(|mode| mode.1),
            power_limit: self
                .positive(device.power_management_limit())
                .map(|milliwatts| milliwatts.saturating_add(500) / 1000),
            persistence: self.known(device.is_in_persistent_mode()),
            compute_mode: self.known(device.compute_mode()).map(compute_mode),
            pcie_width: self.positive(device.current_pcie_link_width()),
            pcie_width_max: self.positive(device.max_pcie_link_width()),

            virtualization: self.known(device.virtualization_mode()).map(virtualization),
            ..GpuSpec::clone(&card.gpu.spec)
        };
        if spec.has_narrow_link()
            && let Some(state) = self.known(raw!(device, nvmlDeviceGetPerformanceState(state)))
            && state != sys::nvmlPStates_enum_NVML_PSTATE_UNKNOWN
        {
            spec.forget_idle_width(state);
        }
        if !self.brief {
            spec.clock = self.positive(device.max_clock_info(Clock::SM));
            spec.memory_clock = self.positive(device.max_clock_info(Clock::Memory));
            spec.bus_width = self.positive(device.memory_bus_width());
            spec.pcie_gen = self.positive(device.max_pcie_link_gen());
        }
        card.gpu.vbios = self.text(device.vbios_version());
        card.gpu.serial = self.text(device.serial()).filter(|serial| serial.contains(|c| c != '0'));
        card.sliced = spec.mig == Some(true);
        if card.sliced {
            match self.known(self.mig_instances()) {
                Some(instances) => card.gpu.mig_devices = instances,
                None => (spec.mig_unlisted, card.withheld) = (true, Some("MIG instances".into())),
            }
        }
        card.gpu.spec = spec.into();
    }

    fn mig_instances(&self) -> Answer<Vec<MigInstance>> {
        let slots = 0..self.device.mig_device_count()?.min(MAX_MIG_INSTANCES as u32);
        let handles = slots.map(|slot| self.device.mig_device_by_index(slot));
        let describe = |instance: Device| {
            let attributes = self.known(instance.attributes());
            MigInstance {
                // A name computed from the memory would come out as 7g.79gb.
                profile: self.text(instance.name()).and_then(|name| property(name.rsplit_once("MIG ")?.1)),
                uuid: self.text(instance.uuid()),
                memory: raw!(instance, nvmlDeviceGetMemoryInfo(memory))
                    .map(|memory| memory.total)
                    .ok()
                    .or(attributes.as_ref().map(|it| it.memory_size_mb.saturating_mul(MIB)))
                    .and_then(memory_size),
                sms: attributes.map(|it| it.multiprocessor_count),
                gpu_instance: raw!(instance, nvmlDeviceGetGpuInstanceId(id)).ok(),
                compute_instance: raw!(instance, nvmlDeviceGetComputeInstanceId(id)).ok(),
            }
        };
        handles
            .filter(|handle| !matches!(handle, Err(NvmlError::NotFound)))
            .map(|handle| handle.map(describe))
            .collect()
    }
}

fn compute_mode(mode: ComputeMode) -> Text {
    Text::const_new(match mode {
        ComputeMode::Default => "default",
        ComputeMode::ExclusiveThread => "exclusive_thread",
        ComputeMode::Prohibited => "prohibited",
        ComputeMode::ExclusiveProcess => "exclusive_process",
    })
}

fn virtualization(mode: GpuVirtualizationMode) -> Text {
    Text::const_new(match mode {
        GpuVirtualizationMode::Bare => "none",
        GpuVirtualizationMode::PassThrough => "passthrough",
        GpuVirtualizationMode::Vgpu => "vgpu",
        GpuVirtualizationMode::HostVgpu => "host_vgpu",
        GpuVirtualizationMode::HostVsga => "host_vsga",
    })
}
