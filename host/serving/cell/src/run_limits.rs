//! The limits on running a guest, which `run`, `lend` and `serve` share.
//!
//! Each is a field of the struct that enforces it, and has its default there. The table in this file gives it a
//! name and a parser, and says which commands take it. So a new limit needs that field, and a row here.
//!
//! A command parses what its user gave into [`RunLimits`], which a server passes on to its cells. The process
//! that runs the guest then [applies](RunLimits::apply) them to its [`RunSettings`].

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpbox_runtime::{Config, Limits};
use warpbox_wasm::GuestLimits;

use self::Command::{Lend, Run, Serve};
use crate::values;

/// The most that `local-memory` may be, since a GPU keeps that much for every thread that it can hold.
const MAX_LOCAL_MEMORY: u32 = 256 << 10;

/// The structs that enforce the limits.
#[derive(Default)]
pub struct RunSettings {
    pub config: Config,
    pub tenant: Limits,
    pub guest: GuestLimits,
}

/// A command that takes limits. `Run` stands for `kernel run` and `kernel check` too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Run,
    Lend,
    Serve,
}

/// A row has a limit's name, the commands that take it, its field of [`RunLimits`], the method of [`Command`]
/// that parses it, and the fields of [`RunSettings`] that it sets.
macro_rules! run_limits {
    ($($name:literal [$($command:ident)+] $field:ident: $type:ty = $parse:ident => $($part:ident.$target:ident),+;)*) => {
        /// The limits that have been set. `None` leaves a limit at its default.
        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        pub struct RunLimits {
            $(pub $field: Option<$type>,)*
        }

        impl RunLimits {
            /// The limits that a command takes.
            pub fn names(command: Command) -> Vec<&'static str> {
                let mut names = Vec::new();
                $(if matches!(command, $($command)|+) {
                    names.push($name);
                })*
                names
            }

            /// Returns false if the command has no limit of that name.
            pub fn set(&mut self, command: Command, name: &str, value: &str) -> Result<bool, String> {
                match (name, command) {
                    $(($name, $($command)|+) => self.$field = Some(command.$parse(value)?),)*
                    _ => return Ok(false),
                }
                Ok(true)
            }

            pub fn apply(&self, settings: &mut RunSettings) {
                $(if let Some(value) = self.$field {
                    $(settings.$part.$target = value;)+
                })*
            }
        }
    };
}

run_limits! {
    "queued-operations" [Run Lend Serve] queued_operations: usize = count        => tenant.queued_operations;
    "queued-bytes"      [Run Lend Serve] queued_bytes: u64        = size         => tenant.queued_bytes;
    "handles"           [Run Serve]      handles: usize           = count        => guest.handles;
    "modules"           [Run Lend Serve] modules: usize           = count        => tenant.modules;
    // In a server, each tenant has its own.
    "code-memory"       [Run Lend]       code_memory: u64         = size         => tenant.code_memory;
    "pinned-memory"     [Run Lend Serve] pinned_memory: u64       = size         => config.pinned_memory;
    "evicted-memory"    [Run Lend Serve] evicted_memory: u64      = size         => config.evicted_memory;
    "component-size"    [Run Serve]      component_size: u64      = size         => guest.component_size;
    "cuda-size"         [Run Serve]      cuda_size: u64           = size         => tenant.cuda_size;
    "ptx-size"          [Run Lend Serve] ptx_size: u64            = size         => tenant.ptx_size;
    "compile-time"      [Run Lend Serve] compile_time: Duration   = time         => config.compile_time, guest.compile_time;
    "compile-memory"    [Run Lend Serve] compile_memory: u64      = size         => config.compile_memory;
    "local-memory"      [Run Lend Serve] local_memory: u32        = local_memory => config.local_memory, tenant.local_memory;
    "printf-output"     [Run Lend]       printf_output: u64       = size         => tenant.printf_output;
    "cancel-grace"      [Run Lend Serve] cancel_grace: Duration   = time         => config.cancel_grace;
    "link-silence"      [Run Lend Serve] link_silence: Duration   = time         => config.link_silence;
    // A cell holds all that a request logs to this, and not only its kernels' `printf`.
    "request-output"    [Serve]          request_output: u64      = size         => tenant.printf_output;
}

impl RunLimits {
    /// The defaults, with these limits applied.
    pub fn settings(&self) -> RunSettings {
        let mut settings = RunSettings::default();
        self.apply(&mut settings);
        settings
    }

    /// The largest component that may be loaded, in bytes.
    pub fn max_component_size(&self) -> u64 {
        self.component_size.unwrap_or_else(|| GuestLimits::default().component_size)
    }
}

/// The parsers. A server bounds and words these values as it does its own limits.
impl Command {
    fn size(self, text: &str) -> Result<u64, String> {
        values::size(text)
    }

    fn time(self, text: &str) -> Result<Duration, String> {
        values::time(text)
    }

    fn count(self, text: &str) -> Result<usize, String> {
        match self {
            Run | Lend => values::positive_count(text),
            Serve => values::count(text, 1),
        }
    }

    fn local_memory(self, text: &str) -> Result<u32, String> {
        let size = match self {
            Run | Lend => values::size(text)?,
            Serve => values::size_within(text, 0..=MAX_LOCAL_MEMORY.into())?,
        };
        match u32::try_from(size) {
            Ok(size) if size <= MAX_LOCAL_MEMORY => Ok(size),
            _ => Err("a thread can have 256KiB at most".into()),
        }
    }
}
