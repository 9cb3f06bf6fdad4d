//! The pools of device memory and of pinned host memory.
//!
//! The driver is slow to allocate, and `cuMemFree` and `cuMemFreeHost` wait for every running kernel. So each pool
//! takes large pieces from it, and hands out [ranges] of them by best fit. Freeing a range never calls the
//! driver. A piece that is wholly free stays in its pool until the [trimmer] gives it back, or until the driver
//! refuses something for want of memory.

mod arena;
mod idle;
mod pinned;
mod ranges;
mod slabs;
mod trimmer;

use std::sync::Arc;
use std::time::Duration;

use arena::{Arena, CHUNK};
use idle::KEPT_FOR;
use parking_lot::{Mutex, MutexGuard};
pub(crate) use pinned::PinnedMemory;
use ranges::rounded;
use slabs::Slabs;
pub(crate) use trimmer::Trimmer;
use warpbox_device::{Code, Result};

use crate::activity::Activity;
use crate::driver::{Context, Mapping};

/// The GPU's large page, in which the driver allocates.
const PAGE: u64 = 2 << 20;

/// What the driver is left for code, graphs and cuBLAS, and for the ends of chunks.
const DRIVER_BYTES: u64 = 512 << 20;

/// How much of a GPU's free memory buffers may have.
///
/// When a kernel with local memory is launched, the driver sets that much aside for every thread that the GPU
/// can hold at once, however small the grid. So the largest such kernel needs `resident_threads` times
/// `local_bytes`. Buffers always get an eighth, so that a very high limit does not make a GPU useless.
pub(crate) fn usable(free_bytes: u64, resident_threads: u64, local_bytes: u32) -> u64 {
    let reserve = (DRIVER_BYTES + resident_threads * u64::from(local_bytes)).max(free_bytes / 16);
    free_bytes.saturating_sub(reserve).max(free_bytes / 8)
}

enum Pool {
    Mapped(Arena),
    Plain(Slabs),
}

struct State {
    pool: Pool,
    /// The bytes handed out, which never pass the limit.
    used: u64,
}

pub(crate) struct DeviceMemory {
    context: Arc<Context>,
    state: Mutex<State>,
    /// Held while a chunk is mapped, so that those who need no new memory never wait for that.
    growing: Mutex<()>,
    pub limit: u64,
}

impl DeviceMemory {
    /// `share` is this device's part of the usable memory.
    pub fn new(context: Arc<Context>, share: u64, cap: Option<u64>, activity: Arc<Activity>) -> Self {
        let share = share / PAGE * PAGE;
        let pool = if context.maps(CHUNK) {
            Pool::Mapped(Arena::new(context.clone(), share))
        } else {
            Pool::Plain(Slabs::new(context.clone(), activity))
        };
        Self {
            context,
            state: Mutex::new(State { pool, used: 0 }),
            growing: Mutex::new(()),
            limit: cap.map_or(share, |cap| cap.min(share)),
        }
    }

    pub fn alloc(&self, size: u64) -> Result<Option<u64>> {
        let allocate = || {
            let Some(address) = self.take(size)? else { return Ok(None) };
            self.map_all(address, size).inspect_err(|_| self.free(address, size))?;
            Result::Ok(Some(address))
        };
        match allocate() {
            Err(error) if error.code() == Code::OutOfMemory => Ok(None),
            other => other,
        }
    }

    fn take(&self, size: u64) -> Result<Option<u64>> {
        let State { pool, used } = &mut *self.state.lock();
        if rounded(size) > self.limit - *used {
            return Ok(None);
        }
        let address = match pool {
            Pool::Mapped(arena) => arena.take(size)?,
            Pool::Plain(slabs) => slabs.alloc(size)?,
        };
        if address.is_some() {
            *used += rounded(size);
        }
        Ok(address)
    }

    /// `None` if the pool is not an arena.
    fn with_arena<T>(&self, work: impl FnOnce(&mut Arena) -> T) -> Option<T> {
        match &mut self.state.lock().pool {
            Pool::Mapped(arena) => Some(work(arena)),
            Pool::Plain(_) => None,
        }
    }

    /// Puts memory behind every chunk of an allocation.
    fn map_all(&self, address: u64, size: u64) -> Result<()> {
        let end = address + rounded(size);
        let unmapped_from =
            |start: u64| self.with_arena(|arena| arena.first_unmapped(start, end - start)).flatten();
        if unmapped_from(address).is_none() {
            return Ok(());
        }
        let _growing = self.growing.lock();
        let mut start = address;
        while let Some(chunk) = unmapped_from(start) {
            self.with_arena(Arena::make_room);
            let mapping = loop {
                match Mapping::new(&self.context, chunk, CHUNK) {
                    Err(error) if error.code() == Code::OutOfMemory && self.unmap_one(Duration::ZERO) => {}
                    other => break other?,
                }
            };
            mapping.grant(&self.context)?;
            self.with_arena(|arena| arena.install(chunk, mapping)).transpose()?;
            start = start.max(chunk);
        }
        Ok(())
    }

    pub fn free(&self, address: u64, size: u64) {
        let State { pool, used } = &mut *self.state.lock();
        *used -= rounded(size);
        match pool {
            Pool::Mapped(arena) => arena.free(address, size),
            Pool::Plain(slabs) => slabs.free(address, size),
        }
    }

    /// See [`warpbox_device::Device::obtain`]. What it gets stays in the pool for the allocations that follow.
    pub fn obtain(&self, bytes: u64) -> u64 {
        match self.alloc(bytes) {
            Ok(Some(address)) => {
                self.free(address, bytes);
                bytes
            }
            Ok(None) => {
                let idle = self.with_arena(|arena| arena.idle_bytes()).unwrap_or(0);
                let at_hand = idle + self.context.free_bytes().unwrap_or(0);
                // An allocation may need a chunk more at each of its ends.
                at_hand.min(bytes).saturating_sub(2 * CHUNK)
            }
            // The allocation itself will meet this error, and report it.
            Err(_) => bytes,
        }
    }

    /// Gives the driver all unused memory that can be had without waiting for a kernel.
    pub fn trim(&self) {
        match &mut self.state.lock().pool {
            Pool::Mapped(arena) => while arena.unmap_idle(Duration::ZERO) {},
            Pool::Plain(slabs) => _ = slabs.shed(),
        }
    }

    /// Unmaps a chunk that has been unused for so long, and returns whether there was one.
    fn unmap_one(&self, age: Duration) -> bool {
        let mut state = self.state.lock();
        let has_unmapped = match &mut state.pool {
            Pool::Mapped(arena) => arena.unmap_idle(age),
            Pool::Plain(_) => false,
        };
        MutexGuard::unlock_fair(state);
        has_unmapped
    }

    fn has_stale_slab(&self) -> bool {
        matches!(&self.state.lock().pool, Pool::Plain(slabs) if slabs.has_idle_slab(KEPT_FOR))
    }

    /// Returns whether it freed one. No kernel may run.
    fn free_stale_slab(&self) -> bool {
        match &mut self.state.lock().pool {
            Pool::Mapped(_) => false,
            Pool::Plain(slabs) => slabs.free_slab(KEPT_FOR).unwrap_or(false),
        }
    }

    /// Lets another GPU, whose context has peer access, use this memory. That covers only plain
    /// allocations: mapped ones are granted one by one.
    pub fn admit(&self, peer: &Arc<Context>) -> Result<()> {
        self.with_arena(|arena| arena.admit(peer)).unwrap_or(Ok(()))
    }
}

#[test]
fn the_reserve_holds_the_local_memory_of_every_resident_thread() {
    const GIB: u64 = 1 << 30;
    // A T4, a V100, an RTX 4090, an A100 and an H200.
    let cards = [(15, 40 * 1024), (16, 80 * 2048), (24, 128 * 1536), (40, 108 * 2048), (140, 132 * 2048)];
    for (gibibytes, threads) in cards {
        let free = gibibytes * GIB;
        for local_bytes in [0, 16 << 10, 64 << 10] {
            let reserve = free - usable(free, threads, local_bytes);
            assert!(reserve >= threads * u64::from(local_bytes) + DRIVER_BYTES, "{gibibytes} GiB");
        }
        assert!(usable(free, threads, 16 << 10) > free * 3 / 4);
    }
    assert_eq!(usable(16 * GIB, 80 * 2048, 256 << 10), 2 * GIB);
}
