//! NVIDIA's compilers, each run in a process that can be killed, the queue in which all work on code takes turns,
//! and the cache of what it makes.
//! Internal to Warpbox: this API may change in any release.

mod cache;
mod clock;
mod compiler;
mod confine;
mod cuda_options;
mod dispatch;
mod helper;
mod job;
mod meter;
mod owner;
mod process;
mod queue;
mod target;
mod toolkit;
mod trim;
mod turns;

use std::fmt;

pub use cache::{Cache, Key};
pub use clock::with_processor_time;
pub use compiler::Compiler;
pub use confine::end_with_parent;
pub use cuda_options::CudaOptions;
pub use helper::{Compiled, HELPER_ARGUMENT, run_helper};
pub use job::Job;
pub use meter::metered;
pub use owner::{Charge, Owner, host_owner};
pub use process::{Limits, Reply, run as run_limited};
pub use queue::{Ticket, submit, submit_unasked};
pub use target::{Architecture, Gpu};
pub use toolkit::{Nvrtc, Ptxas, Toolkit};

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum Error {
    /// The request is wrong in itself.
    Invalid(String),
    /// The compiler refused the source, or was stopped at a limit.
    Failed(String),
    /// This host lacks the compiler, or cannot run it safely.
    Unavailable(String),
    /// The code's owner has no room for it in its `code-memory`.
    QuotaExceeded(String),
    /// Nobody waits for the work any more.
    Abandoned,
    /// The work's thread panicked, or could not be started.
    Crashed,
}

impl Error {
    pub fn past_code_memory(limit: u64) -> Self {
        Self::QuotaExceeded(format!(
            "this code would take its tenant past {} of host memory, which is the limit (`code-memory`); drop \
             modules and kernels that are not needed, make the code smaller, or raise the limit",
            bytesize::ByteSize(limit)
        ))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Invalid(message)
            | Self::Failed(message)
            | Self::Unavailable(message)
            | Self::QuotaExceeded(message) => message,
            Self::Abandoned => "the compilation was stopped, since nobody waits for it",
            Self::Crashed => "a thread of the host failed; its log may say why",
        })
    }
}

impl std::error::Error for Error {}

pub type Result<T> = std::result::Result<T, Error>;
