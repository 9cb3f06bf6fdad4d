//! Lends a runtime's devices to other hosts. Internal to Warpbox: this API may change in any release.
//!
//! Each borrower's session is a tenant of the runtime, and its requests are that tenant's program. So it can
//! do nothing that a guest could not.

mod kept;
mod lender;
mod session;
mod wait;

use std::time::Duration;

pub use lender::Lender;
pub use warpbox_remote::Key;
use warpbox_runtime::Limits;

#[derive(Clone, Debug)]
pub struct Options {
    /// For each session.
    pub limits: Limits,
    /// Sessions at once.
    pub borrowers: usize,
    /// The modules and stored files that are kept for each borrower. For all, it is four times as much.
    pub kept_bytes: u64,
    /// A session whose link is silent for this long is ended, and its memory freed.
    pub silence: Duration,
}

impl Default for Options {
    fn default() -> Self {
        let mut limits = Limits::default();
        limits.gpu_memory = Some(4 << 30);
        Self { limits, borrowers: 64, kept_bytes: 1 << 30, silence: Duration::from_secs(10) }
    }
}
