//! `--limit NAME=VALUE`, for the limits that have no flag of their own.

use warpbox_runtime::{Config, Limits};
pub use warpbox_server::values::{size, time};
use warpbox_wasm::GuestLimits;

pub const NAMES: &str = "queued-operations, queued-bytes, handles, modules, pinned-memory, evicted-memory, component-size, cuda-size, \
    ptx-size, compile-time, compile-memory, local-memory, printf-output, cancel-grace, link-silence";

/// Everything that the flags can set.
pub struct Settings {
    pub config: Config,
    pub tenant: Limits,
    pub guest: GuestLimits,
}

impl Default for Settings {
    fn default() -> Self {
        let mut config = Config::default();
        config.helper = std::env::current_exe().unwrap_or(config.helper);
        Self { config, tenant: Limits::default(), guest: GuestLimits::default() }
    }
}

pub fn count(text: &str) -> Result<usize, String> {
    text.parse().ok().filter(|count| *count > 0).ok_or_else(|| "expected a whole number above zero".into())
}

/// Checks an assignment for clap, so that a bad one is wrong usage.
pub fn assignment(text: &str) -> Result<String, String> {
    Settings::default().assign(text).map(|()| text.into())
}

impl Settings {
    /// The defaults, changed by assignments that [`assignment`] has passed.
    pub fn with(assignments: &[String]) -> Self {
        let mut settings = Self::default();
        assignments.iter().for_each(|text| settings.assign(text).expect("clap has checked it"));
        settings
    }

    fn assign(&mut self, text: &str) -> Result<(), String> {
        let Self { config, tenant, guest } = self;
        match text.split_once('=') {
            Some(("queued-operations", value)) => tenant.queued_operations = count(value)?,
            Some(("queued-bytes", value)) => tenant.queued_bytes = size(value)?,
            Some(("handles", value)) => guest.handles = count(value)?,
            Some(("modules", value)) => tenant.modules = count(value)?,
            Some(("pinned-memory", value)) => config.pinned_memory = size(value)?,
            Some(("evicted-memory", value)) => config.evicted_memory = size(value)?,
            Some(("component-size", value)) => guest.component_size = size(value)?,
            Some(("cuda-size", value)) => tenant.cuda_size = size(value)?,
            Some(("ptx-size", value)) => tenant.ptx_size = size(value)?,
            Some(("compile-time", value)) => {
                (config.compile_time, guest.compile_time) = (time(value)?, time(value)?)
            }
            Some(("compile-memory", value)) => config.compile_memory = size(value)?,
            Some(("local-memory", value)) if size(value)? <= 256 << 10 => {
                tenant.local_memory = size(value)? as u32
            }
            Some(("local-memory", _)) => return Err("a thread can have 256KiB at most".into()),
            Some(("printf-output", value)) => tenant.printf_output = size(value)?,
            Some(("cancel-grace", value)) => config.cancel_grace = time(value)?,
            Some(("link-silence", value)) => config.link_silence = time(value)?,
            _ => return Err(format!("expected NAME=VALUE, where NAME is one of: {NAMES}")),
        }
        Ok(())
    }
}
