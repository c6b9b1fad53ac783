//! The CUDA driver API: every device attribute, and the proof that programs can use a card.

use std::{
    ffi::{CStr, c_char, c_int},
    path::Path,
    sync::Arc,
};

use cudarc::driver::sys::{self, CUdevice, CUdevice_attribute as Attribute, CUresult};
use gpucensus_model::{
    ComputeCapability, CudaVersion, Gpu, GpuSpec, GpuUuid, PciAddress, Text, attributes, limits::MAX_ATTRIBUTES,
};
use libloading::Library;

use super::{Order, loaded_version, memory_size, tell, tell_card};
use crate::probe::{
    finding::{Card, Failure, Finding, Source},
    root::property,
};

/// The capability that old drivers give their emulation device when there is no GPU.
const EMULATION: i32 = 9999;
const COMPUTE_MODES: [&str; 4] = ["default", "exclusive_thread", "prohibited", "exclusive_process"];

struct Cuda {
    library: Library,
    /// cudarc loads `libcuda.so` ahead of the `libcuda.so.1` that programs use, and that may be a toolkit's stub.
    same_as_cudarcs: bool,
}

/// Calls a driver function, whose arguments cudarc's binding checks. A missing one is an error, where cudarc panics.
/// `direct` is for numbers that cudarc's closed enums may lack, which would be undefined behaviour there.
macro_rules! call {
    ($cuda:expr, direct $function:ident($($argument:expr => $type:ty),*)) => {
        // SAFETY: the signature is the documented one, and each pointer is to a live value of the size stated.
        check(unsafe {
            let function = $cuda.library.get::<unsafe extern "C" fn($($type),*) -> u32>(stringify!($function));
            function.ok().map(|function| function($($argument),*))
        })
    };
    ($cuda:expr, $function:ident($($argument:expr => $type:ty),*)) => {
        if $cuda.same_as_cudarcs && $cuda.address(stringify!($function)).is_some() {
            // SAFETY: each pointer is to a live value of the size stated.
            check(Some(unsafe { sys::$function($($argument),*) } as u32))
        } else {
            call!($cuda, direct $function($($argument => $type),*))
        }
    };
}

fn check(code: Option<u32>) -> Result<(), Failure> {
    let code = code.ok_or(Failure::TooOld)?;
    let is = |result: CUresult| code == result as u32;
    Err(match code {
        0 => return Ok(()),
        _ if is(CUresult::CUDA_ERROR_STUB_LIBRARY) => Failure::Stub,
        _ if is(CUresult::CUDA_ERROR_NOT_INITIALIZED) => Failure::NotInitialized,
        _ if is(CUresult::CUDA_ERROR_NO_DEVICE) => Failure::NoDevice,
        _ if is(CUresult::CUDA_ERROR_NOT_PERMITTED) => Failure::Denied,
        _ if is(CUresult::CUDA_ERROR_SYSTEM_NOT_READY) => Failure::FabricNotReady,
        _ if is(CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH)
            || is(CUresult::CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE) =>
        {
            Failure::Mismatch(loaded_version(Source::Cuda))
        }
        // "Insufficient driver", which only the runtime's header names.
        35 => Failure::TooOld,
        _ => Failure::Error(format!("error {code}")),
    })
}

pub fn probe(order: &Order) {
    // It stays loaded until the process ends: the driver's own threads run in it.
    let cuda = order.load().map(|library| &*Box::leak(Box::new(Cuda::new(library, order))));
    if let Err(failure) = cuda.and_then(|cuda| cuda.read(order)) {
        tell(&Finding::Failed(failure));
    }
    tell(&Finding::Done);
}

fn lacks_uvm(root: &Path) -> bool {
    root.join("dev/nvidiactl").exists() && !root.join("dev/nvidia-uvm").exists()
}

fn address(library: &Library, function: &str) -> Option<usize> {
    // SAFETY: the symbol is only compared, never called.
    unsafe { library.get::<unsafe extern "C" fn()>(function) }.ok().map(|symbol| *symbol as usize)
}

impl Cuda {
    fn new(library: Library, order: &Order) -> Self {
        // SAFETY: as in `Order::load`. It cannot panic, since one of the names that it tries has just been loaded.
        let cudarcs = order.driver_root.is_none().then(|| unsafe { sys::culib() });
        let same_as_cudarcs = cudarcs.is_some_and(|other| address(other, "cuInit") == address(&library, "cuInit"));
        Self { library, same_as_cudarcs }
    }

    fn address(&self, function: &str) -> Option<usize> {
        address(&self.library, function)
    }

    fn read(&self, order: &Order) -> Result<(), Failure> {
        let started = call!(self, direct cuInit(0 => u32));
        let mut level = 0;
        // A stub, or another driver's library, would give a level that the node does not have.
        if !matches!(started, Err(Failure::Stub | Failure::Mismatch(_)))
            && call!(self, cuDriverGetVersion(&mut level => *mut c_int)).is_ok()
            && let Some(level) = CudaVersion::from_encoded(level)
        {
            tell(&Finding::CudaLevel(level));
        }
        started.map_err(|failure| match failure {
            Failure::Error(_) | Failure::NotInitialized if lacks_uvm(&order.sysroot.0) || lacks_uvm("/".as_ref()) => {
                Failure::NoUvm
            }
            other => other,
        })?;
        let mut count = 0;
        call!(self, cuDeviceGetCount(&mut count => *mut c_int))?;
        order.each_card(count.try_into().unwrap_or(0), |ordinal| match self.read_card(ordinal, count) {
            Ok(Some(card)) => tell_card(ordinal, &Card { finished: true, ..card }),
            Ok(None) => tell(&Finding::NoCard(ordinal)),
            Err(failure) => tell_card(ordinal, &Card { failure: Some(failure), finished: true, ..Card::default() }),
        });
        Ok(())
    }

    fn read_card(&self, ordinal: u32, count: c_int) -> Result<Option<Card>, Failure> {
        let device = self.device(ordinal as c_int)?;
        let name = text(
            |buffer, length| call!(self, cuDeviceGetName(buffer => *mut c_char, length => c_int, device => CUdevice)),
        );
        let pci = text(
            |buffer, length| call!(self, cuDeviceGetPCIBusId(buffer => *mut c_char, length => c_int, device => CUdevice)),
        );
        let (mut old, mut new) = (sys::CUuuid { bytes: [0; 16] }, sys::CUuuid { bytes: [0; 16] });
        let _ = call!(self, direct cuDeviceGetUuid(&mut old => *mut sys::CUuuid, device => CUdevice));
        let _ = call!(self, cuDeviceGetUuid_v2(&mut new => *mut sys::CUuuid, device => CUdevice));
        let [old, new] = [old, new].map(|uuid| GpuUuid::from_bytes(uuid.bytes.map(|byte| byte.to_ne_bytes()[0])));

        // Under MIG the name ends in the instance's profile, and only the older call gives the card's UUID.
        let model = name.as_deref().and_then(|name| name.split(" MIG ").next()).map(Text::from);
        let sliced = model != name || old.zip(new).is_some_and(|(old, new)| old != new);
        let mut card = Card { sliced, ..Card::default() };
        card.gpu.uuid = if sliced { old.filter(|_| old != new) } else { new.or(old) };
        card.gpu.pci = pci.and_then(|text| text.parse().ok());
        Arc::make_mut(&mut card.gpu.spec).model = model;
        tell_card(ordinal, &card);

        let numbers = 1..=MAX_ATTRIBUTES as u16;
        let (shared, own) =
            attributes::split(numbers.filter_map(|number| Some((number, self.attribute(device, number)?))));
        let mut bytes = 0;
        let _ = call!(self, cuDeviceTotalMem_v2(&mut bytes => *mut usize, device => CUdevice));
        let spec = Arc::make_mut(&mut card.gpu.spec);
        (spec.attributes, spec.memory_usable) = (shared, memory_size(bytes as u64));
        card.gpu.card_attributes = own;
        if attribute(&card.gpu, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) == Some(EMULATION) {
            return Ok(None);
        }
        if card.gpu.spec.attributes.is_empty() {
            card.failure = Some(Failure::Error("it gives no attributes".into()));
        }
        name_attributes(&mut card.gpu);
        card.gpu.peers = self.peers(device, count).map(Vec::into_iter).map(Iterator::collect);
        Ok(Some(card))
    }

    fn device(&self, ordinal: c_int) -> Result<CUdevice, Failure> {
        let mut device = 0;
        call!(self, cuDeviceGet(&mut device => *mut CUdevice, ordinal => c_int)).map(|()| device)
    }

    fn attribute(&self, device: CUdevice, number: u16) -> Option<i32> {
        let mut value = 0;
        call!(self, direct cuDeviceGetAttribute(&mut value => *mut c_int, number.into() => u32, device => CUdevice))
            .ok()
            .map(|()| value)
    }

    /// By CUDA's ordinals.
    fn peers(&self, device: CUdevice, count: c_int) -> Option<Vec<u8>> {
        let mut peers = Vec::new();
        for ordinal in 0..count.min(u8::MAX.into()) {
            let Some(other) = self.device(ordinal).ok().filter(|&other| other != device) else { continue };
            let mut can = 0;
            call!(self, cuDeviceCanAccessPeer(&mut can => *mut c_int, device => CUdevice, other => CUdevice)).ok()?;
            peers.extend((can != 0).then_some(ordinal as u8));
        }
        Some(peers)
    }
}

fn text(fill: impl FnOnce(*mut c_char, c_int) -> Result<(), Failure>) -> Option<Text> {
    let mut buffer = [0u8; 256];
    fill(buffer.as_mut_ptr().cast(), buffer.len() as c_int).ok()?;
    property(CStr::from_bytes_until_nul(&buffer).ok()?.to_str().ok()?)
}

fn attribute(gpu: &Gpu, attribute: Attribute) -> Option<i32> {
    gpu.attribute(attribute as u16)
}

/// Fills the properties that attributes tell.
fn name_attributes(gpu: &mut Gpu) {
    use Attribute::*;
    let number = |which| attribute(gpu, which).and_then(|value| u32::try_from(value).ok());
    let positive = |which| number(which).filter(|&value| value > 0);
    let flag = |which| number(which).map(|value| value != 0);
    let megahertz = |which| positive(which).map(|kilohertz| (kilohertz + 500) / 1000);
    let spec = GpuSpec {
        cc: positive(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
            .zip(number(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR))
            .and_then(|(major, minor)| format!("{major}.{minor}").parse::<ComputeCapability>().ok()),
        integrated: flag(CU_DEVICE_ATTRIBUTE_INTEGRATED),
        sms: positive(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
        clock: megahertz(CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
        memory_clock: megahertz(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE),
        bus_width: positive(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH),
        ecc: flag(CU_DEVICE_ATTRIBUTE_ECC_ENABLED),
        compute_mode: number(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)
            .and_then(|mode| COMPUTE_MODES.get(mode as usize))
            .map(|&mode| mode.into()),
        ..GpuSpec::default()
    };
    let from_attributes = || {
        Some(PciAddress {
            domain: number(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?,
            bus: number(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?.try_into().ok()?,
            device: number(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?.try_into().ok()?,
            function: 0,
        })
    };
    // A Jetson's GPU is on no bus, and gives the host bridge's address.
    let nowhere = PciAddress { domain: 0, bus: 0, device: 0, function: 0 };
    gpu.pci = gpu.pci.or_else(from_attributes).filter(|&pci| pci != nowhere || spec.integrated != Some(true));
    Arc::make_mut(&mut gpu.spec).fill_from(&spec);
}
