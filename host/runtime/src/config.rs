//! How a runtime is set up.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use warpbox_compile::{Cache, Compiler, Toolkit};
use warpbox_device::Variant;

/// Start from `Config::default()`, and change what you need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    pub device: DeviceChoice,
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
    /// How long a cancelled kernel may go on before the device is given up.
    pub cancel_grace: Duration,
    /// Whether to time and keep each operation, for [`Runtime::trace`](crate::Runtime::trace) and
    /// [`Runtime::graph`](crate::Runtime::graph).
    pub record: bool,
}

impl Default for Config {
    fn default() -> Self {
        let compile = warpbox_compile::Limits::default();
        Self {
            device: DeviceChoice::default(),
            variant: Variant::default(),
            cache_directory: Cache::default_directory(),
            helper: "warpbox".into(),
            compile_time: compile.time,
            compile_memory: compile.memory_bytes,
            pinned_memory: 1 << 30,
            cancel_grace: Duration::from_secs(2),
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

/// A device as `--device` spells it: `auto`, `cpu` or `cuda:N`, then perhaps `,memory=SIZE`.
#[derive(Clone, Debug, Default)]
pub struct DeviceChoice {
    pub(crate) kind: DeviceKind,
    pub(crate) memory: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum DeviceKind {
    #[default]
    Auto,
    Cpu,
    Cuda(u32),
}

impl FromStr for DeviceChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORMS: &str = "expected `auto`, `cpu` or `cuda:N`, then perhaps `,memory=64MiB`";
        let (name, option) =
            text.split_once(',').map_or((text, None), |(name, option)| (name, Some(option.trim())));
        let kind = match name.trim() {
            "auto" => DeviceKind::Auto,
            "cpu" => DeviceKind::Cpu,
            "cuda" => DeviceKind::Cuda(0),
            name => DeviceKind::Cuda(
                name.strip_prefix("cuda:").and_then(|number| number.parse().ok()).ok_or(FORMS)?,
            ),
        };
        let size = |option: &str| {
            Ok::<_, String>(
                option.strip_prefix("memory=").ok_or(FORMS)?.parse::<bytesize::ByteSize>()?.as_u64(),
            )
        };
        Ok(Self { kind, memory: option.map(size).transpose()? })
    }
}
