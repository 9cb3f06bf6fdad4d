//! A buffer as the scheduler knows it, and the quota that it counts towards.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use bytesize::ByteSize;
use warpbox_device::{Code, Error, Result};
use warpbox_sched::BufferId;

use crate::context::Context;
use crate::engine::Engine;
use crate::mirror::Mirror;
use crate::share::Share;

/// What the smallest buffer counts as, since tracking it is not free.
pub(crate) const LEAST_CHARGE: u64 = 512;
/// Far above any machine's memory. Proofs give each buffer an address range of this size.
pub(crate) const MAX_SIZE: u64 = 1 << 43;

/// Part of a quota, which is given back when this is dropped.
pub(crate) struct Charge {
    share: Arc<Share>,
    bytes: u64,
    is_leaving: bool,
}

impl Charge {
    /// A sequential program has freed what it dropped, so a lack of room first waits for that.
    async fn take(share: &Arc<Share>, size: u64, bytes: u64) -> Result<Self> {
        let quota = share.limits.lock().gpu_memory.unwrap_or(u64::MAX);
        let grow = |used: u64| used.checked_add(bytes).filter(|total| *total <= quota || bytes == 0);
        loop {
            let (relief, leaving) = (share.relief.notified(), share.leaving.load(SeqCst));
            match share.memory.try_update(SeqCst, SeqCst, grow) {
                Ok(_) => return Ok(Self { share: share.clone(), bytes, is_leaving: false }),
                Err(used) if grow(used.saturating_sub(leaving)).is_some() => relief.await,
                Err(used) => return Err(over_quota(size, used, quota)),
            }
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.share.memory.fetch_sub(self.bytes, SeqCst);
        self.share.leaving.fetch_sub(if self.is_leaving { self.bytes } else { 0 }, SeqCst);
        self.share.relief.notify_waiters();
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
            charge.is_leaving = true;
            charge.share.leaving.fetch_add(charge.bytes, SeqCst);
            self.engine.release(self.id, charge);
        }
    }
}

impl Storage {
    /// It is all zeros, and takes no memory until it is used.
    pub async fn new(context: &Context, size: u64) -> Result<Arc<Self>> {
        Self::create(context, size, size.max(LEAST_CHARGE)).await
    }

    /// For the host's own use in a tenant's work, outside its quota.
    pub async fn scratch(context: &Context, size: u64) -> Result<Arc<Self>> {
        Self::create(context, size, 0).await
    }

    async fn create(Context { engine, account }: &Context, size: u64, charge: u64) -> Result<Arc<Self>> {
        let has_quota = account.share.limits.lock().gpu_memory.is_some();
        if size > MAX_SIZE && !has_quota {
            return Err(no_room(engine, size));
        }
        let charge = Charge::take(&account.share, size, charge).await?;
        let id = (size <= MAX_SIZE).then(|| engine.state().fleet.create(size).ok()).flatten();
        let id = id.ok_or_else(|| no_room(engine, size))?;
        Ok(Arc::new(Self { id, mirror: OnceLock::new(), engine: engine.clone(), charge: Some(charge) }))
    }
}

fn over_quota(size: u64, used: u64, quota: u64) -> Error {
    let message = format!(
        "a buffer of {size} bytes does not fit the quota of {}, of which {used} bytes are in use; drop some buffers, or raise `--gpu-memory`",
        ByteSize(quota)
    );
    Code::QuotaExceeded.because(message).with("limit", "gpu-memory").with("size", size)
}

fn no_room(engine: &Engine, size: u64) -> Error {
    let message = format!(
        "there is no room for {size} more bytes in {} of device memory and {} on the host (`evicted-memory`); \
         drop some buffers, or work on smaller pieces",
        ByteSize(engine.devices.memory_bytes()),
        ByteSize(engine.config.evicted_memory)
    );
    Code::OutOfMemory.because(message).with("size", size)
}
