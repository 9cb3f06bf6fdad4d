//! Counts buffers towards their tenant's `gpu-memory`, and scratch memory towards its own allowance.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use bytesize::ByteSize;
use warpbox_device::{Code, Error, Result};

use crate::tenant_state::TenantState;

/// What the smallest buffer counts as, since tracking it is not free.
pub(crate) const LEAST_CHARGE: u64 = 512;
/// The scratch memory that a tenant's queued work may hold at once: four of the largest scratch buffers.
const MAX_SCRATCH: u64 = 64 << 20;

/// Part of a quota, or of the allowance for scratch memory, which is given back when this is dropped.
pub(crate) struct Charge {
    tenant: Arc<TenantState>,
    bytes: u64,
    scratch_bytes: u64,
    is_releasing: bool,
}

impl Charge {
    /// To its program, a dropped buffer is free at once, though queued work may still hold it. So if such
    /// buffers would make room, this waits for them rather than fail.
    pub async fn take(tenant: &Arc<TenantState>, size: u64) -> Result<Self> {
        let bytes = size.max(LEAST_CHARGE);
        let quota = tenant.limits.lock().gpu_memory.unwrap_or(u64::MAX);
        let grow = |used: u64| used.checked_add(bytes).filter(|total| *total <= quota);
        loop {
            let memory_freed = tenant.memory_freed.notified();
            let releasing = tenant.releasing.load(SeqCst);
            match tenant.memory.try_update(SeqCst, SeqCst, grow) {
                Ok(_) => {
                    return Ok(Self { tenant: tenant.clone(), bytes, scratch_bytes: 0, is_releasing: false });
                }
                Err(used) if grow(used.saturating_sub(releasing)).is_some() => memory_freed.await,
                Err(used) => return Err(over_quota(size, used, quota)),
            }
        }
    }

    /// Waits until earlier work has given enough back.
    pub async fn take_scratch(tenant: &Arc<TenantState>, scratch_bytes: u64) -> Self {
        let grow = |used: u64| Some(used + scratch_bytes).filter(|total| *total <= MAX_SCRATCH || used == 0);
        loop {
            let memory_freed = tenant.memory_freed.notified();
            if tenant.scratch.try_update(SeqCst, SeqCst, grow).is_ok() {
                return Self { tenant: tenant.clone(), bytes: 0, scratch_bytes, is_releasing: false };
            }
            memory_freed.await;
        }
    }

    /// Its buffer has been dropped, and only queued work still holds the memory.
    pub fn start_release(&mut self) {
        self.is_releasing = true;
        self.tenant.releasing.fetch_add(self.bytes, SeqCst);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.tenant.scratch.fetch_sub(self.scratch_bytes, SeqCst);
        self.tenant.memory.fetch_sub(self.bytes, SeqCst);
        if self.is_releasing {
            self.tenant.releasing.fetch_sub(self.bytes, SeqCst);
        }
        self.tenant.memory_freed.notify_waiters();
    }
}

fn over_quota(size: u64, used: u64, quota: u64) -> Error {
    let message = format!(
        "a buffer of {size} bytes does not fit the quota of {}, of which {used} bytes are in use; drop some buffers, or raise `--gpu-memory`",
        ByteSize(quota)
    );
    Code::QuotaExceeded.because(message).with("limit", "gpu-memory").with_size(size)
}
