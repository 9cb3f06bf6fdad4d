//! How a runtime is set up.

use std::path::PathBuf;
use std::time::Duration;

use warpbox_compile::{Cache, Compiler, Toolkit};
use warpbox_device::{Isolation, Variant};

use crate::{Compression, DeviceChoice, Policy, Split};

/// Start from `Config::default()`, and change what you need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// None is the same as `auto`.
    pub devices: Vec<DeviceChoice>,
    /// `Dedicated` runs kernels that the guard refuses. They can reach all of the process's GPU memory, so
    /// everything in the process must belong to one tenant.
    pub isolation: Isolation,
    pub policy: Policy,
    pub split: Split,
    /// Whether to share the devices' time among tenants by weight, which costs a lone tenant a little speed.
    pub fair: bool,
    pub variant: Variant,
    /// Where compiled code is kept between runs, if anywhere.
    pub cache_directory: Option<PathBuf>,
    /// A program that calls [`run_helper`](crate::run_helper) when its argument is
    /// [`HELPER_ARGUMENT`](crate::HELPER_ARGUMENT). Compilers run in it. By default, `warpbox` on the path.
    pub helper: PathBuf,
    /// The limits of one compilation.
    pub compile_time: Duration,
    pub compile_memory: u64,
    /// The most host memory to pin for copies.
    pub pinned_memory: u64,
    /// The host memory for buffers that the devices have no room for.
    pub evicted_memory: u64,
    /// How long a cancelled kernel may go on before the device is given up.
    pub cancel_grace: Duration,
    /// For `remote:` devices: the file of the lenders' key, and how long a silent link may take to come back.
    pub key_file: Option<PathBuf>,
    pub link_silence: Duration,
    pub compression: Compression,
    /// Whether their long transfers are shown on standard error, if that is a terminal.
    pub progress: bool,
    /// Whether to time and keep each operation, for [`Runtime::trace`](crate::Runtime::trace) and
    /// [`Runtime::graph`](crate::Runtime::graph).
    pub record: bool,
}

impl Default for Config {
    fn default() -> Self {
        let compile = warpbox_compile::Limits::default();
        Self {
            devices: Vec::new(),
            isolation: Isolation::default(),
            policy: Policy::default(),
            split: Split::default(),
            fair: false,
            variant: Variant::default(),
            cache_directory: Cache::default_directory(),
            helper: "warpbox".into(),
            compile_time: compile.time,
            compile_memory: compile.memory_bytes,
            pinned_memory: 1 << 30,
            evicted_memory: warpbox_cpu::host_bytes() / 4,
            cancel_grace: Duration::from_secs(2),
            key_file: None,
            link_silence: Duration::from_secs(10),
            compression: Compression::default(),
            progress: false,
            record: false,
        }
    }
}

impl Config {
    #[doc(hidden)]
    pub fn compiler(&self) -> Compiler {
        Compiler {
            toolkit: Toolkit::from_environment(),
            cache: Cache::open(self.cache_directory.as_deref()),
            limits: warpbox_compile::Limits { time: self.compile_time, memory_bytes: self.compile_memory },
            helper: self.helper.clone(),
        }
    }
}
