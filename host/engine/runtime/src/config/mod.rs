//! How a runtime is set up.

mod choice;
mod split;

use std::path::PathBuf;
use std::time::Duration;

use warpbox_compile::{Cache, Compiler, Toolkit};
use warpbox_device::{Isolation, Variant};

pub use self::choice::DeviceChoice;
pub(crate) use self::choice::Kind;
pub use self::split::Split;
use crate::{Compression, Policy};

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
    /// The most that any tenant has as [`Limits::local_memory`](crate::Limits::local_memory). A GPU keeps
    /// room for that much in every thread that it can hold.
    pub local_memory: u32,
    /// The memory of the CPU devices together, unless they are given their own.
    pub cpu_memory: u64,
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
        let mut config = Self {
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
            local_memory: warpbox_ptx::DEFAULT_LOCAL_BYTES,
            cpu_memory: 0,
            pinned_memory: 0,
            evicted_memory: 0,
            cancel_grace: Duration::from_secs(2),
            key_file: None,
            link_silence: Duration::from_secs(10),
            compression: Compression::default(),
            progress: false,
            record: false,
        };
        config.take_share_of_host(1.0);
        config
    }
}

impl Config {
    /// Sets `cpu_memory`, `evicted_memory` and `pinned_memory` for a runtime that has this share of the
    /// host's memory, or of its control group's limit. The default is all of it, which is 1.
    pub fn take_share_of_host(&mut self, share: f64) {
        let bytes = (warpbox_cpu::host_bytes() as f64 * share) as u64;
        self.cpu_memory = bytes / 2;
        self.evicted_memory = bytes / 4;
        self.pinned_memory = (bytes / 8).min(1 << 30);
    }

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
