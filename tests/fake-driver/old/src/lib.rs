//! A fake NVIDIA driver, which answers from the scenario file that [`SCENARIO_VARIABLE`] names.
//!
//! One library stands for both `libcuda.so.1` and `libnvidia-ml.so.1`. This one has only the calls of a very old
//! driver; `../current` adds the rest.

#![allow(unsafe_code, non_snake_case, reason = "a C interface")]

pub mod cuda;
pub mod nvml;
pub mod scenario;

use std::{
    collections::BTreeMap,
    env,
    ffi::{c_char, c_int},
    fs::{self, File},
    io::Write,
    path::PathBuf,
    sync::LazyLock,
    time::Duration,
};

use scenario::{Fault, Scenario};

pub const SCENARIO_VARIABLE: &str = "FAKE_DRIVER_SCENARIO";
/// Names a file that gets a line for each start of a library, and is held open as `/dev/nvidiactl` would be.
pub const LOG_VARIABLE: &str = "FAKE_DRIVER_LOG";

/// Zero, or the library's error code.
pub type Answer<T = ()> = Result<T, u32>;

static FILE: LazyLock<PathBuf> = LazyLock::new(|| env::var_os(SCENARIO_VARIABLE).expect("a scenario is named").into());
static TEXT: LazyLock<Vec<u8>> = LazyLock::new(|| fs::read(&*FILE).expect("the scenario can be read"));
pub static SCENARIO: LazyLock<Scenario> = LazyLock::new(|| serde_json::from_slice(&TEXT).expect("a valid scenario"));

/// Defines C functions whose body gives an [`Answer`], and which fail as the scenario's `faults` say.
#[macro_export]
macro_rules! calls {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(on $gpu:ident = $find:expr,)? { $($body:tt)* })+) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> u32 {
            let answer = move || -> $crate::Answer {
                $crate::inject(&$crate::SCENARIO.faults, stringify!($name))?;
                $(let $gpu = $find?;
                $crate::inject(&$gpu.faults, stringify!($name))?;)?
                $($body)*
            };
            answer().err().unwrap_or(0)
        }
    )+};
}

/// A pointer that the caller gives us to write through.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn set(self, value: T) -> Answer {
        // SAFETY: the caller of a driver function passes a pointer that is valid for its type.
        unsafe { self.0.write(value) };
        Ok(())
    }

    /// For a structure that the caller has initialised.
    pub fn edit(self, change: impl FnOnce(&mut T)) -> Answer {
        // SAFETY: as in `set`.
        change(unsafe { &mut *self.0 });
        Ok(())
    }
}

impl Out<c_char> {
    pub fn text(self, length: u32, text: impl AsRef<[u8]>) -> Answer {
        // SAFETY: the caller passes a buffer with its length.
        copy_text(unsafe { std::slice::from_raw_parts_mut(self.0, length as usize) }, text.as_ref());
        Ok(())
    }
}

fn copy_text(buffer: &mut [c_char], text: &[u8]) {
    let bytes = text.iter().take(buffer.len() - 1).chain(&[0]);
    buffer.iter_mut().zip(bytes).for_each(|(place, &byte)| *place = byte as c_char);
}

/// A fault applies to the calls whose name starts with its key.
pub fn inject(faults: &BTreeMap<String, Fault>, call: &str) -> Answer {
    unsafe extern "C" {
        fn signal(number: c_int, handler: usize) -> usize;
    }
    const SIG_IGN: usize = 1;
    match faults.iter().rfind(|(prefix, _)| call.starts_with(*prefix)).map(|(_, fault)| *fault) {
        None => return Ok(()),
        Some(Fault::Error(code)) => return Err(code),
        Some(Fault::Crash) => std::process::abort(),
        // SAFETY: ignoring a signal runs no code.
        Some(Fault::HangIgnoringSigterm) => _ = unsafe { signal(rustix::process::Signal::TERM.as_raw(), SIG_IGN) },
        Some(Fault::Hang) => {}
    }
    log("hang");
    // Until the scenario changes or goes, so that no test leaves a process behind.
    while fs::read(&*FILE).is_ok_and(|text| text == *TEXT) {
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

/// How often `event` has happened on this node, in any process.
pub fn count_of(event: &str) -> usize {
    let log = env::var_os(LOG_VARIABLE).and_then(|path| fs::read_to_string(path).ok());
    log.unwrap_or_default().lines().filter(|line| line.starts_with(event)).count()
}

fn log(event: &str) {
    let file = env::var_os(LOG_VARIABLE).and_then(|path| File::options().create(true).append(true).open(path).ok());
    if let Some(mut file) = file {
        let _ = file.write_all(format!("{event} {}\n", std::process::id()).as_bytes());
        std::mem::forget(file);
    }
}
