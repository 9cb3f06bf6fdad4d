//! The pool of pinned host memory, which every GPU can copy to and from.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use warpbox_device::{Code, HostMemory, Result, Staging};

use super::PAGE;
use super::idle::KEPT_FOR;
use super::ranges::{Ranges, rounded};
use crate::driver::{Context, Pinned, PinnedSlice};

/// Pinning costs about a millisecond for each 2 MiB, so that pool starts small and grows gently.
const PINNED_SLAB: u64 = 16 << 20;

pub(crate) struct PinnedMemory {
    context: Arc<Context>,
    ranges: Mutex<Ranges<Arc<Pinned>>>,
    /// Held while pinning, so that those who only give memory back never wait for that.
    growing: Mutex<()>,
    limit: u64,
    /// The bytes that [`Self::stage_at_once`] has lacked since the pool last grew for its sake.
    shortfall: AtomicU64,
}

struct Lease {
    slice: PinnedSlice,
    address: u64,
    pool: Arc<PinnedMemory>,
}

impl PinnedMemory {
    pub fn new(context: Arc<Context>, limit: u64) -> Arc<Self> {
        Arc::new(Self {
            context,
            ranges: Mutex::new(Ranges::new()),
            growing: Mutex::new(()),
            limit,
            shortfall: AtomicU64::new(0),
        })
    }

    /// Past the limit this gives ordinary memory, whose copies wait their turn on the host.
    pub fn stage(self: &Arc<Self>, size: usize) -> Result<Staging> {
        if let Some(lease) = self.lease(size) {
            return Ok(lease);
        }
        let _growing = self.growing.lock();
        // Another thread may have grown the pool meanwhile.
        if let Some(lease) = self.lease(size) {
            return Ok(lease);
        }
        self.add_slab(size as u64)?;
        Ok(self.lease(size).unwrap_or_else(|| Box::new(vec![0; size])))
    }

    /// Pins nothing. If the pool has no room, this gives ordinary memory, and the pool [grows](Self::catch_up) later.
    pub fn stage_at_once(self: &Arc<Self>, size: usize) -> Staging {
        self.lease(size).unwrap_or_else(|| {
            self.shortfall.fetch_add(size as u64, Relaxed);
            Box::new(vec![0; size])
        })
    }

    /// Grows by what [`Self::stage_at_once`] has lacked. Those transfers may have come one after another, and so have
    /// needed less, so the pool at most doubles.
    pub fn catch_up(&self) -> Result<()> {
        let shortfall = self.shortfall.swap(0, Relaxed).min(self.ranges.lock().total.max(PINNED_SLAB));
        for _ in 0..shortfall.div_ceil(PINNED_SLAB) {
            let _growing = self.growing.lock();
            self.add_slab(PINNED_SLAB)?;
        }
        Ok(())
    }

    /// Pins at least `size` more bytes, unless that would pass the limit or the host has none.
    fn add_slab(&self, size: u64) -> Result<()> {
        let total = self.ranges.lock().total;
        let slab = rounded(size).max(total.clamp(PAGE, PINNED_SLAB));
        if total + slab <= self.limit {
            match Pinned::new(&self.context, slab as usize) {
                Ok(pinned) => self.ranges.lock().add_slab(pinned.address, slab, Arc::new(pinned)),
                Err(error) if error.code() == Code::OutOfMemory => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Whether a slab has been unused for long. One slab's worth is always kept, so that a request after a pause
    /// does not wait for pinning.
    pub fn has_stale_slab(&self) -> bool {
        let ranges = self.ranges.lock();
        ranges.total > PINNED_SLAB && ranges.can_shed(KEPT_FOR)
    }

    /// Frees such a slab, and returns whether there was one. No kernel may run, on any GPU.
    pub fn free_stale_slab(&self) -> bool {
        if !self.has_stale_slab() {
            return false;
        }
        // It is freed after the lock is released, since that takes milliseconds.
        let slab = self.ranges.lock().shed(KEPT_FOR);
        slab.is_some()
    }

    #[allow(unsafe_code)]
    fn lease(self: &Arc<Self>, size: usize) -> Option<Staging> {
        let mut ranges = self.ranges.lock();
        let address = ranges.take(size as u64)?;
        let (slab, offset) = ranges.slab(address)?;
        // SAFETY: the range is not handed out again until the lease that holds this slice is dropped.
        let slice = unsafe { PinnedSlice::new(slab.clone(), offset as usize, size) };
        Some(Box::new(Lease { slice, address, pool: self.clone() }))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.pool.ranges.lock().give_back(self.address, self.slice.bytes().len() as u64);
    }
}

impl AsRef<[u8]> for Lease {
    fn as_ref(&self) -> &[u8] {
        self.slice.bytes()
    }
}

impl AsMut<[u8]> for Lease {
    fn as_mut(&mut self) -> &mut [u8] {
        self.slice.bytes_mut()
    }
}

impl HostMemory for Lease {
    fn is_pinned(&self) -> bool {
        true
    }
}
