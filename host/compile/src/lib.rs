//! NVIDIA's compilers, each run in a process that can be killed, and the cache of what they make.
//! Internal to Warpbox: this API may change in any release.

mod cache;
mod compiler;
mod cuda_options;
mod helper;
mod process;
mod toolkit;

use std::fmt;

pub use cache::{Cache, Key};
pub use compiler::{Architecture, Compiled, Compiler, Gpu};
pub use cuda_options::CudaOptions;
pub use helper::{HELPER_ARGUMENT, run_helper};
pub use process::{Limits, Reply, run as run_limited};
pub use toolkit::{Nvrtc, Toolkit};

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum Error {
    /// The request is wrong in itself.
    Invalid(String),
    /// The compiler refused the source, or was stopped at a limit.
    Failed(String),
    /// This host lacks the compiler, or cannot run it safely.
    Unavailable(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Invalid(message) | Self::Failed(message) | Self::Unavailable(message)) = self;
        f.write_str(message)
    }
}

impl std::error::Error for Error {}

pub type Result<T> = std::result::Result<T, Error>;
