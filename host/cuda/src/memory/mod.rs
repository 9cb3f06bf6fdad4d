//! The pools of device memory and of pinned host memory.

mod arena;
mod pinned;
mod ranges;
mod slabs;

use std::sync::Arc;

use arena::{Arena, CHUNK};
use parking_lot::Mutex;
pub(crate) use pinned::PinnedMemory;
use ranges::rounded;
use slabs::Slabs;
use warpbox_device::{Code, Result};

use crate::activity::Activity;
use crate::driver::Context;

const PAGE: u64 = 2 << 20;

/// How much of a GPU's free memory buffers may have. The rest is for code, stacks and graphs, and for
/// the ends of chunks.
pub(crate) fn usable(free_bytes: u64) -> u64 {
    free_bytes - (free_bytes / 16).max(512 << 20).min(free_bytes / 2)
}

enum Pool {
    Mapped(Arena),
    Plain(Slabs),
}

pub(crate) struct DeviceMemory {
    /// With the bytes handed out.
    pool: Mutex<(Pool, u64)>,
    pub limit: u64,
}

impl DeviceMemory {
    /// `share` is this device's part of the usable memory.
    pub fn new(context: Arc<Context>, share: u64, cap: Option<u64>, activity: Arc<Activity>) -> Self {
        let share = share / PAGE * PAGE;
        let pool = if context.maps(CHUNK) {
            Pool::Mapped(Arena::new(context, share))
        } else {
            Pool::Plain(Slabs::new(context, activity))
        };
        Self { pool: Mutex::new((pool, 0)), limit: cap.map_or(share, |cap| cap.min(share)) }
    }

    pub fn alloc(&self, size: u64) -> Result<Option<u64>> {
        let (pool, used) = &mut *self.pool.lock();
        if rounded(size) > self.limit - *used {
            return Ok(None);
        }
        let result = match pool {
            Pool::Mapped(arena) => arena.alloc(size),
            Pool::Plain(slabs) => slabs.alloc(size),
        };
        match result {
            Err(error) if error.code() == Code::OutOfMemory => Ok(None),
            other => Ok(other?.inspect(|_| *used += rounded(size))),
        }
    }

    pub fn free(&self, address: u64, size: u64) {
        let (pool, used) = &mut *self.pool.lock();
        *used -= rounded(size);
        match pool {
            Pool::Mapped(arena) => arena.free(address, size),
            Pool::Plain(slabs) => slabs.free(address, size),
        }
    }

    /// Lets another GPU, whose context has peer access, use this memory. That covers only plain
    /// allocations: mapped ones are granted one by one.
    pub fn admit(&self, peer: &Arc<Context>) -> Result<()> {
        match &mut self.pool.lock().0 {
            Pool::Mapped(arena) => arena.admit(peer),
            Pool::Plain(_) => Ok(()),
        }
    }
}
