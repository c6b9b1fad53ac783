//! The oldest calls of libcuda, and the order in which it lists devices.

use std::{env, ffi::c_char, ops::Deref, sync::LazyLock};

use crate::{
    Answer, Out, SCENARIO, calls, log,
    scenario::{FakeGpu, FakeInstance, attribute},
};

const INVALID_VALUE: u32 = 1;
const NO_DEVICE: u32 = 100;
const INVALID_DEVICE: u32 = 101;
const SYSTEM_DRIVER_MISMATCH: u32 = 803;

/// A whole card, or one MIG instance of it.
pub struct Device {
    gpu: &'static FakeGpu,
    pub instance: Option<&'static FakeInstance>,
}

impl Deref for Device {
    type Target = FakeGpu;

    fn deref(&self) -> &FakeGpu {
        self.gpu
    }
}

/// As the real one: CUDA_VISIBLE_DEVICES selects, and if any selected card is in MIG mode, one instance is all there is.
static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
    let mut gpus: Vec<_> = SCENARIO.gpus.iter().filter(|gpu| gpu.in_cuda).collect();
    gpus.sort_by_key(|gpu| gpu.cuda_rank);
    if let Ok(visible) = env::var("CUDA_VISIBLE_DEVICES") {
        let find =
            |name: &str| gpus.iter().find(|gpu| gpu.uuid == name).or_else(|| gpus.get(name.parse::<usize>().ok()?));
        gpus = visible.split(',').map_while(find).copied().collect();
    }
    if gpus.iter().any(|gpu| gpu.mig.is_some()) {
        let first = |gpu: &'static FakeGpu| Some(Device { gpu, instance: Some(gpu.mig.as_ref()?.first()?) });
        return gpus.into_iter().find_map(first).into_iter().collect();
    }
    gpus.into_iter().map(|gpu| Device { gpu, instance: None }).collect()
});

pub fn device(ordinal: i32) -> Answer<&'static Device> {
    DEVICES.get(ordinal as usize).ok_or(INVALID_DEVICE)
}

calls! {
    fn cuInit(_flags: u32) {
        log("cuInit");
        // As the real one, it becomes a client of any MPS daemon whose folder it is given.
        if env::var_os("CUDA_MPS_PIPE_DIRECTORY").is_some_and(|folder| std::path::Path::new(&folder).is_dir()) {
            log("mps");
        }
        if SCENARIO.module.as_ref().is_some_and(|module| *module != SCENARIO.driver) {
            return Err(SYSTEM_DRIVER_MISMATCH);
        }
        DEVICES.iter().try_for_each(|device| crate::inject(&device.faults, "cuInit"))?;
        if DEVICES.is_empty() { Err(NO_DEVICE) } else { Ok(()) }
    }
    fn cuDriverGetVersion(level: Out<i32>) { level.set(SCENARIO.cuda_level) }
    fn cuDeviceGetCount(count: Out<i32>) { count.set(DEVICES.len() as i32) }
    fn cuDeviceGet(handle: Out<i32>, ordinal: i32) on it = device(ordinal), { handle.set(ordinal) }
    fn cuDeviceGetName(name: Out<c_char>, length: u32, handle: i32) on it = device(handle), {
        name.text(length, it.instance.map_or(it.name.clone(), |slice| format!("{} MIG {}", it.name, slice.profile)))
    }
    fn cuDeviceTotalMem_v2(bytes: Out<u64>, handle: i32) on it = device(handle), {
        bytes.set(it.instance.map_or(it.memory_usable, |slice| slice.memory))
    }
    fn cuDeviceGetAttribute(value: Out<i32>, number: u32, handle: i32) on it = device(handle), {
        value.set(match (number, it.instance) {
            (attribute::PCI_BUS, _) => it.bus.into(),
            (attribute::PCI_DEVICE, _) => it.slot.into(),
            (attribute::SMS, Some(slice)) => slice.sms as i32,
            _ => *it.attributes.get(&number).ok_or(INVALID_VALUE)?,
        })
    }
}
