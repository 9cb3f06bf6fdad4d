//! The memory behind buffers, and the quota that it counts towards.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use bytesize::ByteSize;
use warpbox_device::{ALIGNMENT, Code, Device, Error, Result};
use warpbox_sched::BufferId;

use crate::tenant::{Account, Context};

/// What the smallest buffer counts as, since tracking it is not free.
const LEAST_CHARGE: u64 = 512;

static NEXT_ID: AtomicU64 = AtomicU64::new(1);

#[derive(Clone)]
pub(crate) struct Allocation {
    pub id: BufferId,
    pub address: u64,
    size: u64,
    charge: u64,
    account: Arc<Account>,
}

impl Allocation {
    pub fn free(self, device: &dyn Device) {
        if self.size > 0 {
            device.free(self.address, self.size);
        }
        self.account.memory.fetch_sub(self.charge, SeqCst);
        self.account.leaving.fetch_sub(self.charge, SeqCst);
    }
}

/// Shared by a buffer and its views. When they are gone, queued work keeps the memory until it is done.
pub(crate) struct Storage {
    pub context: Context,
    pub allocation: Allocation,
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.context.account.leaving.fetch_add(self.allocation.charge, SeqCst);
        self.context.engine.release(self.allocation.clone());
    }
}

impl Storage {
    pub async fn new(context: &Context, size: u64) -> Result<Arc<Self>> {
        Self::allocate(context, size, size.max(LEAST_CHARGE)).await
    }

    /// For the host's own use in a tenant's work, outside its quota.
    pub async fn scratch(context: &Context, size: u64) -> Result<Arc<Self>> {
        Self::allocate(context, size, 0).await
    }

    /// A sequential program has freed what it dropped, so a lack of room first waits for that.
    async fn allocate(context: &Context, size: u64, charge: u64) -> Result<Arc<Self>> {
        let account = &context.account;
        let quota = account.limits.gpu_memory.unwrap_or(u64::MAX);
        let reserve = || {
            let could_fit = account
                .memory
                .load(SeqCst)
                .saturating_sub(account.leaving.load(SeqCst))
                .saturating_add(charge)
                <= quota;
            let grow = |used: u64| used.checked_add(charge).filter(|total| *total <= quota);
            match account.memory.try_update(SeqCst, SeqCst, grow) {
                Ok(_) => Some(Ok(())),
                Err(_) if could_fit && account.leaving.load(SeqCst) > 0 => None,
                // The last of what was leaving may have gone since the first try.
                Err(_) => Some(account.memory.try_update(SeqCst, SeqCst, grow).map(drop)),
            }
        };
        let device = &context.engine.device;
        if size > device.info().memory_bytes && charge <= quota {
            return Err(no_room(context, size));
        }
        context.until(reserve).await.map_err(|used| over_quota(size, used, quota))?;

        // From here the charge comes back with the storage, however this ends.
        let id = BufferId(NEXT_ID.fetch_add(1, SeqCst));
        let allocation = Allocation { id, address: ALIGNMENT, size: 0, charge, account: account.clone() };
        let mut storage = Self { context: context.clone(), allocation };
        if size > 0 {
            let mut address = device.alloc(size)?;
            if address.is_none() {
                context.drained().await;
                address = device.alloc(size)?;
            }
            storage.allocation.address = address.ok_or_else(|| no_room(context, size))?;
            storage.allocation.size = size;
        }
        Ok(Arc::new(storage))
    }
}

fn over_quota(size: u64, used: u64, quota: u64) -> Error {
    let message = format!(
        "a buffer of {size} bytes does not fit the quota of {}, of which {used} bytes are in use; drop some buffers, or raise `--gpu-memory`",
        ByteSize(quota)
    );
    Code::QuotaExceeded.because(message).with("limit", "gpu-memory").with("size", size)
}

fn no_room(context: &Context, size: u64) -> Error {
    let info = context.engine.device.info();
    let message = format!(
        "{} has no room for {size} more bytes in its {}; drop some buffers, or work on smaller pieces",
        info.id,
        ByteSize(info.memory_bytes)
    );
    Code::OutOfMemory.because(message).with("size", size)
}
