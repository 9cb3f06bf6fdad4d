//! Device memory, and pinned host memory.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use cudarc::driver::sys;
use warpbox_device::Result;

use super::Context;

impl Context {
    pub fn allocate(&self, size: u64) -> Result<u64> {
        let api = self.api;
        self.bind()?;
        // SAFETY: the context is bound.
        api.get("allocate memory", |out| unsafe { api.cuMemAlloc_v2(out, size as usize) })
    }

    pub fn free_bytes(&self) -> Result<u64> {
        let api = self.api;
        self.bind()?;
        // SAFETY: the context is bound.
        api.get("count its free memory", |out| unsafe { api.cuMemGetInfo_v2(out, &mut 0) }).map(|n| n as u64)
    }

    /// Lets this context use the plain allocations of another GPU's. Returns whether the hardware can.
    pub fn enable_peer(&self, peer: &Self) -> Result<bool> {
        let api = self.api;
        const DOING: &str = "reach another GPU";
        self.bind()?;
        // SAFETY: both devices and contexts are live, and ours is bound.
        unsafe {
            if api.get(DOING, |out| api.cuDeviceCanAccessPeer(out, self.device, peer.device))? == 0 {
                return Ok(false);
            }
            match api.cuCtxEnablePeerAccess(peer.raw, 0) {
                sys::CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED => Ok(true),
                status => api.check(status, DOING).map(|()| true),
            }
        }
    }

    /// Waits for every running kernel.
    pub fn free(&self, address: u64) -> Result<()> {
        let api = self.api;
        self.bind()?;
        // SAFETY: the driver checks the address, and no host reference points to device memory.
        api.check(unsafe { api.cuMemFree_v2(address) }, "free memory")
    }
}

/// Host memory that every GPU can reach.
pub(crate) struct Pinned {
    context: Arc<Context>,
    start: NonNull<u8>,
    size: usize,
    /// Where kernels find it.
    pub address: u64,
}

// SAFETY: it owns its memory, and hands out only atomics or disjoint slices of it.
unsafe impl Send for Pinned {}
// SAFETY: as above.
unsafe impl Sync for Pinned {}

impl Pinned {
    /// `size` bytes of zeros.
    pub fn new(context: &Arc<Context>, size: usize) -> Result<Self> {
        let api = context.api;
        context.bind()?;
        // SAFETY: the context is bound, and the driver returns `size` writable bytes.
        unsafe {
            let flags = sys::CU_MEMHOSTALLOC_DEVICEMAP | sys::CU_MEMHOSTALLOC_PORTABLE;
            let start = api.get("pin memory", |out| api.cuMemHostAlloc(out, size, flags))?;
            let mut pinned = Self {
                context: context.clone(),
                start: NonNull::new_unchecked(start.cast()),
                size,
                address: 0,
            };
            pinned.start.write_bytes(0, size);
            pinned.address =
                api.get("map pinned memory", |out| api.cuMemHostGetDevicePointer_v2(out, start, 0))?;
            Ok(pinned)
        }
    }

    /// For memory that kernels write while the host looks. Such memory is never sliced.
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the memory is page-aligned and initialised, and lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr().cast(), self.size / 8) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let api = self.context.api;
        let _ = self.context.bind();
        // SAFETY: the driver waits for work that uses the memory, and no slice of it is left.
        let _ = unsafe { api.cuMemFreeHost(self.start.as_ptr().cast()) };
    }
}

/// A part of pinned memory that nothing else uses.
pub(crate) struct PinnedSlice {
    memory: Arc<Pinned>,
    range: std::ops::Range<usize>,
}

impl PinnedSlice {
    /// # Safety
    /// No other slice may overlap this one while it lives, and [`Pinned::words`] must not be used.
    pub unsafe fn new(memory: Arc<Pinned>, offset: usize, size: usize) -> Self {
        assert!(offset <= memory.size && size <= memory.size - offset);
        Self { memory, range: offset..offset + size }
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the range is inside initialised memory that `self` keeps alive, and is ours alone.
        unsafe {
            std::slice::from_raw_parts(self.memory.start.as_ptr().add(self.range.start), self.range.len())
        }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`.
        unsafe {
            std::slice::from_raw_parts_mut(self.memory.start.as_ptr().add(self.range.start), self.range.len())
        }
    }
}
