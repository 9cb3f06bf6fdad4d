//! What one tenant may use.

use std::time::Duration;

use bytesize::ByteSize;
use warpbox_device::{Code, Result};

/// Start from `Limits::default()`, and change what you need. Errors name a limit by its field,
/// with hyphens.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// For one launch, from when it starts to run.
    pub kernel_timeout: Duration,
    /// For all its buffers together, each counted as at least 512 bytes.
    pub gpu_memory: Option<u64>,
    /// Its share of busy devices' time, against the others'. See [`Config::fair`](crate::Config::fair).
    pub weight: u32,
    /// Past either of these, calls that queue work wait.
    pub queued_operations: usize,
    pub queued_bytes: u64,
    pub modules: usize,
    /// Host memory for its code, in bytes: sources, parsed modules, and kernels with their analyses, variants
    /// and proofs. Code that it has dropped stays cached within this, until the room is needed.
    pub code_memory: u64,
    /// The largest source of each kind, in bytes.
    pub ptx_size: u64,
    pub cuda_size: u64,
    /// For each thread, in bytes.
    pub local_memory: u32,
    /// What its kernels print between two of its waits, in bytes. More is cut, with a notice.
    pub printf_output: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            kernel_timeout: Duration::from_secs(30),
            gpu_memory: None,
            weight: 1,
            queued_operations: 16_384,
            queued_bytes: 256 << 20,
            modules: 1024,
            code_memory: 1 << 30,
            ptx_size: 64 << 20,
            cuda_size: 16 << 20,
            local_memory: warpbox_ptx::DEFAULT_LOCAL_BYTES,
            printf_output: 1 << 20,
        }
    }
}

impl Limits {
    /// Refuses PTX of this many bytes, which need not have been read yet.
    pub fn check_ptx_size(&self, bytes: u64) -> Result<()> {
        check_size("PTX", bytes, self.ptx_size, "ptx-size")
    }

    /// The same for CUDA C++, with its headers.
    pub fn check_cuda_size(&self, bytes: u64) -> Result<()> {
        check_size("CUDA C++", bytes, self.cuda_size, "cuda-size")
    }
}

#[doc(hidden)]
pub fn check_size(what: &str, bytes: u64, limit: u64, name: &'static str) -> Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    let message = format!(
        "the {what} has {bytes} bytes, and the limit is {} (`{name}`); split it, or raise the limit",
        ByteSize(limit)
    );
    Err(Code::QuotaExceeded.because(message).with("limit", name))
}
