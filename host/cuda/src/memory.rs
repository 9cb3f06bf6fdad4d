//! The pools of device memory and of pinned host memory.

use std::sync::Arc;

use parking_lot::Mutex;
use warpbox_device::{Code, HostMemory, Result, Staging};

use crate::driver::{Context, Pinned, PinnedSlice};
use crate::ranges::{Ranges, rounded};

const PAGE: u64 = 2 << 20;
const SLAB: u64 = 64 << 20;
/// Pinning costs about a millisecond for each 2 MiB, so that pool starts small and grows gently.
const PINNED_SLAB: u64 = 16 << 20;

/// The number of launches on the GPU. While it is locked at zero, calls that wait for running
/// kernels do not wait.
pub(crate) type Activity = Arc<Mutex<usize>>;

pub(crate) struct DeviceMemory {
    context: Arc<Context>,
    ranges: Mutex<Ranges<()>>,
    limit: u64,
    activity: Activity,
}

impl DeviceMemory {
    pub fn new(context: Arc<Context>, limit: u64, activity: Activity) -> Self {
        Self { context, ranges: Mutex::new(Ranges::new()), limit, activity }
    }

    pub fn alloc(&self, size: u64) -> Result<Option<u64>> {
        let mut ranges = self.ranges.lock();
        if rounded(size) > self.limit.saturating_sub(ranges.used) {
            return Ok(None);
        }
        let exact = rounded(size).next_multiple_of(PAGE);
        for (sheds, slab) in [(false, exact.max(SLAB)), (true, exact)] {
            if let Some(address) = ranges.take(size) {
                return Ok(Some(address));
            }
            if sheds {
                self.shed(&mut ranges)?;
            }
            match self.context.allocate(slab) {
                Ok(address) => ranges.add_slab(address, slab, ()),
                Err(error) if error.code() == Code::OutOfMemory => {}
                Err(error) => return Err(error),
            }
        }
        Ok(ranges.take(size))
    }

    /// Gives unused slabs back to the driver, if that stalls nobody.
    fn shed(&self, ranges: &mut Ranges<()>) -> Result<()> {
        let launches = self.activity.lock();
        if *launches > 0 {
            return Ok(());
        }
        ranges.shed().into_iter().try_for_each(|address| self.context.free(address))
    }

    pub fn free(&self, address: u64, size: u64) {
        self.ranges.lock().give_back(address, size);
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        // Whatever is left goes with the context.
        let _ = self.shed(&mut self.ranges.lock());
    }
}

pub(crate) struct PinnedMemory {
    context: Arc<Context>,
    ranges: Mutex<Ranges<Arc<Pinned>>>,
    /// Held while pinning, so that those who only give memory back never wait for that.
    growing: Mutex<()>,
    limit: u64,
}

struct Lease {
    slice: PinnedSlice,
    address: u64,
    pool: Arc<PinnedMemory>,
}

impl PinnedMemory {
    pub fn new(context: Arc<Context>, limit: u64) -> Arc<Self> {
        Arc::new(Self { context, ranges: Mutex::new(Ranges::new()), growing: Mutex::new(()), limit })
    }

    /// Past the limit this gives ordinary memory, whose copies wait their turn on the host.
    pub fn stage(self: &Arc<Self>, size: usize) -> Result<Staging> {
        if let Some(lease) = self.lease(size) {
            return Ok(lease);
        }
        let _growing = self.growing.lock();
        let total = self.ranges.lock().total;
        let slab = rounded(size as u64).max(total.clamp(PAGE, PINNED_SLAB));
        if total + slab <= self.limit {
            match Pinned::new(&self.context, slab as usize) {
                Ok(pinned) => self.ranges.lock().add_slab(pinned.address, slab, Arc::new(pinned)),
                Err(error) if error.code() == Code::OutOfMemory => {}
                Err(error) => return Err(error),
            }
        }
        Ok(self.lease(size).unwrap_or_else(|| Box::new(vec![0; size])))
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
