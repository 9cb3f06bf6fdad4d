//! A buffer as the scheduler knows it, and the quota that it counts towards.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use bytesize::ByteSize;
use warpbox_device::{Code, Error, Result};
use warpbox_sched::BufferId;

use crate::context::Context;
use crate::engine::Engine;
use crate::mirror::Mirror;
use crate::tenant_state::TenantState;

/// What the smallest buffer counts as, since tracking it is not free.
pub(crate) const LEAST_CHARGE: u64 = 512;
/// Far above any machine's memory. Proofs give each buffer an address range of this size.
pub(crate) const MAX_SIZE: u64 = 1 << 43;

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
    async fn take(tenant: &Arc<TenantState>, size: u64) -> Result<Self> {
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
    async fn take_scratch(tenant: &Arc<TenantState>, scratch_bytes: u64) -> Self {
        let grow = |used: u64| Some(used + scratch_bytes).filter(|total| *total <= MAX_SCRATCH || used == 0);
        loop {
            let memory_freed = tenant.memory_freed.notified();
            if tenant.scratch.try_update(SeqCst, SeqCst, grow).is_ok() {
                return Self { tenant: tenant.clone(), bytes: 0, scratch_bytes, is_releasing: false };
            }
            memory_freed.await;
        }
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

/// Shared by a buffer and its views. When they are gone, queued work keeps the memory until it is done.
pub(crate) struct Storage {
    pub id: BufferId,
    /// Set once nothing can write to it any more.
    pub mirror: OnceLock<Mirror>,
    engine: Arc<Engine>,
    /// Taken only when it is dropped.
    charge: Option<Charge>,
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Some(mut charge) = self.charge.take() {
            charge.is_releasing = true;
            charge.tenant.releasing.fetch_add(charge.bytes, SeqCst);
            self.engine.release(self.id, charge);
        }
    }
}

impl Storage {
    /// It is all zeros, and takes no memory until it is used.
    pub async fn new(context: &Context, size: u64) -> Result<Arc<Self>> {
        let has_quota = context.invocation.tenant.limits.lock().gpu_memory.is_some();
        if size > MAX_SIZE && !has_quota {
            return Err(no_room(&context.engine, size));
        }
        Self::create(context, size, Charge::take(&context.invocation.tenant, size).await?)
    }

    /// For the host's own use in a tenant's work. It is outside the quota, so that no call fails for memory
    /// that its program never asked for, and has a small allowance of its own. Hold only one at a time.
    pub async fn scratch(context: &Context, size: u64) -> Result<Arc<Self>> {
        Self::create(context, size, Charge::take_scratch(&context.invocation.tenant, size).await)
    }

    fn create(Context { engine, invocation }: &Context, size: u64, charge: Charge) -> Result<Arc<Self>> {
        if size > MAX_SIZE {
            return Err(no_room(engine, size));
        }
        let id = engine.create(&invocation.tenant, size).ok_or_else(|| no_room(engine, size))?;
        Ok(Arc::new(Self { id, mirror: OnceLock::new(), engine: engine.clone(), charge: Some(charge) }))
    }
}

fn over_quota(size: u64, used: u64, quota: u64) -> Error {
    let message = format!(
        "a buffer of {size} bytes does not fit the quota of {}, of which {used} bytes are in use; drop some buffers, or raise `--gpu-memory`",
        ByteSize(quota)
    );
    Code::QuotaExceeded.because(message).with("limit", "gpu-memory").with_size(size)
}

fn no_room(engine: &Engine, size: u64) -> Error {
    let message = format!(
        "there is no room for {size} more bytes in {} of device memory and {} on the host (`evicted-memory`); \
         drop some buffers, or work on smaller pieces",
        ByteSize(engine.devices.memory_bytes()),
        ByteSize(engine.config.evicted_memory)
    );
    Code::OutOfMemory.because(message).with_size(size)
}
