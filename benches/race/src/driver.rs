//! The little of the CUDA driver that the baselines need. All of it is used from the thread that
//! opened the GPU, whose primary context stays current.
#![allow(unsafe_code)]

use std::ffi::{CString, c_void};
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut, Range};

use anyhow::{Context, Result, ensure};
use cudarc::driver::result::{self as driver, stream::StreamKind};
use cudarc::driver::sys;
use workloads::Shape;

/// How many hardware queues the driver spreads streams over. Its default makes many streams share one.
pub const CONNECTIONS: &str = "CUDA_DEVICE_MAX_CONNECTIONS";

pub struct Gpu {
    device: sys::CUdevice,
    /// The driver's CUDA version, as in 12050.
    version: i32,
}

/// A share of the multiprocessors (a green context). It lasts until the process ends.
pub struct Partition {
    raw: sys::CUgreenCtx,
    pub multiprocessors: u32,
}

#[derive(Clone, Copy)]
pub struct Function(sys::CUfunction);

pub struct Stream(sys::CUstream);

pub struct Event(sys::CUevent);

pub struct DeviceBytes {
    address: u64,
    len: usize,
}

pub struct PinnedBytes(*mut [u8]);

/// What a call of the driver writes through its pointer.
fn output<T>(call: impl FnOnce(*mut T) -> sys::CUresult) -> Result<T> {
    let mut value = MaybeUninit::zeroed();
    call(value.as_mut_ptr()).result()?;
    // SAFETY: the driver's outputs are plain data, and it has reported that this one is written.
    Ok(unsafe { value.assume_init() })
}

impl Gpu {
    /// The first GPU. Call it before starting any thread.
    pub fn open() -> Result<Self> {
        // SAFETY: no other thread can be reading the environment. The library is called only once it
        // is known to be there.
        unsafe {
            std::env::set_var(CONNECTIONS, "32");
            ensure!(sys::is_culib_present(), "the race needs an NVIDIA GPU and its driver");
            driver::init()?;
            let device = driver::device::get(0)?;
            driver::ctx::set_current(driver::primary_ctx::retain(device)?)?;
            let version = output(|out| sys::cuDriverGetVersion(out))?;
            Ok(Self { device, version })
        }
    }

    pub fn describe(&self) -> Result<String> {
        let name = driver::device::get_name(self.device)?;
        let version = self.version;
        Ok(format!("{name}, with a driver for CUDA {}.{}", version / 1000, version % 1000 / 10))
    }

    /// Loads a module, which lasts until the process ends, and finds these kernels in it.
    pub fn functions(&self, ptx: &str, names: &[&str]) -> Result<Vec<Function>> {
        let ptx = CString::new(ptx)?;
        // SAFETY: the context is current, the text is terminated, and the module is never unloaded.
        unsafe {
            let module = driver::module::load_data(ptx.as_ptr().cast())?;
            let find = |&name| Ok(Function(driver::module::get_function(module, CString::new(name)?)?));
            names.iter().map(find).collect()
        }
    }

    /// The largest equal shares that the driver grants, as `--device cuda:0/COUNT` takes.
    pub fn partitions(&self, count: u32) -> Result<Vec<Partition>> {
        ensure!(self.version >= 12050, "partitions need a driver for CUDA 12.5 or later");
        let kind = sys::CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM;
        let flags = sys::CUgreenCtxCreate_flags::CU_GREEN_CTX_DEFAULT_STREAM as u32;
        // SAFETY: the driver has these functions. Every resource is one of multiprocessors that it
        // made, and `shares` has room for the `made` that are asked for.
        unsafe {
            let size_of = |share: &sys::CUdevResource| share.__bindgen_anon_1.sm.smCount;
            let whole = output(|out| sys::cuDeviceGetDevResource(self.device, out, kind))?;
            let divide = |size, ignore_clusters| {
                let mut shares = vec![whole; count as usize];
                let mut made = count;
                let rest = std::ptr::null_mut();
                let to = shares.as_mut_ptr();
                let status =
                    sys::cuDevSmResourceSplitByCount(to, &mut made, &whole, rest, ignore_clusters, size);
                let are_equal = shares.iter().all(|share| size_of(share) == size_of(&shares[0]));
                (status.result().is_ok() && made == count && are_equal).then_some(shares)
            };
            let shares = (1..=size_of(&whole) / count)
                .rev()
                .find_map(|size| divide(size, 0).or_else(|| divide(size, 1)));
            let open = |mut share| {
                let description = output(|out| sys::cuDevResourceGenerateDesc(out, &mut share, 1))?;
                let raw = output(|out| sys::cuGreenCtxCreate(out, description, self.device, flags))?;
                Ok(Partition { raw, multiprocessors: size_of(&share) })
            };
            shares.context("the driver cannot partition this GPU")?.into_iter().map(open).collect()
        }
    }
}

impl Stream {
    /// On a partition, or else on the whole GPU.
    pub fn new(partition: Option<&Partition>) -> Result<Self> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        Ok(Self(match partition {
            Some(partition) => {
                // SAFETY: a partition is never destroyed, and shows that the driver has this function.
                output(|out| unsafe { sys::cuGreenCtxStreamCreate(out, partition.raw, flags, 0) })?
            }
            None => driver::stream::create(StreamKind::NonBlocking)?,
        }))
    }

    /// Each argument is in the low bytes of its word.
    pub fn launch(&self, function: Function, shape: Shape, args: impl Iterator<Item = u64>) -> Result<()> {
        let mut words = [0; 16];
        for (word, arg) in words.iter_mut().zip(args) {
            *word = arg;
        }
        let mut pointers = words.each_mut().map(|word| std::ptr::from_mut(word).cast::<c_void>());
        let [grid, block] = [shape.grid, shape.block].map(|(x, y)| (x, y, 1));
        // SAFETY: these are the workloads' own launches, which the tests also run under the guard, and
        // none has more parameters than there are words.
        Ok(unsafe { driver::launch_kernel(function.0, grid, block, 0, self.0, &mut pointers) }?)
    }

    pub fn fill(&self, to: &DeviceBytes, word: u32) -> Result<()> {
        // SAFETY: the words are within the allocation.
        Ok(unsafe { sys::cuMemsetD32Async(to.address, word, to.len / 4, self.0) }.result()?)
    }

    /// Pinned bytes must be left alone until the stream is synchronized.
    pub fn upload(&self, to: &DeviceBytes, from: &[u8]) -> Result<()> {
        ensure!(from.len() <= to.len, "an upload is larger than its array");
        // SAFETY: it fits. Pageable bytes are staged before the call returns, and freeing pinned ones
        // waits for the device.
        Ok(unsafe { driver::memcpy_htod_async(to.address, from, self.0) }?)
    }

    /// Pinned bytes must be left alone until the stream is synchronized.
    pub fn download(&self, to: &mut [u8], from: &DeviceBytes) -> Result<()> {
        ensure!(to.len() <= from.len, "a download is larger than its array");
        // SAFETY: it fits. Pageable bytes are written before the call returns, and freeing pinned ones
        // waits for the device.
        Ok(unsafe { driver::memcpy_dtoh_async(to, from.address, self.0) }?)
    }

    /// Copies the same bytes of one array to another.
    pub fn copy(&self, to: &DeviceBytes, from: &DeviceBytes, bytes: Range<usize>) -> Result<()> {
        ensure!(bytes.end <= to.len.min(from.len), "a copy is outside its array");
        let start = bytes.start as u64;
        // SAFETY: the range is within both allocations.
        Ok(unsafe {
            driver::memcpy_dtod_async(to.address + start, from.address + start, bytes.len(), self.0)
        }?)
    }

    pub fn record(&self, event: &Event) -> Result<()> {
        // SAFETY: both are live.
        Ok(unsafe { driver::event::record(event.0, self.0) }?)
    }

    pub fn wait(&self, event: &Event) -> Result<()> {
        // SAFETY: both are live.
        Ok(unsafe { sys::cuStreamWaitEvent(self.0, event.0, 0) }.result()?)
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is live.
        Ok(unsafe { driver::stream::synchronize(self.0) }?)
    }
}

impl Event {
    pub fn new() -> Result<Self> {
        Ok(Self(driver::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)?))
    }
}

impl DeviceBytes {
    pub fn new(len: usize) -> Result<Self> {
        // SAFETY: the host never reads the memory but through a copy.
        Ok(Self { address: unsafe { driver::malloc_sync(len) }?, len })
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    /// It waits for no stream.
    pub fn read(&self, range: Range<usize>) -> Result<Vec<u8>> {
        ensure!(range.end <= self.len, "a read is outside its array");
        let mut bytes = vec![0; range.len()];
        // SAFETY: the range is within the allocation, and the copy is over when the call returns.
        unsafe { driver::memcpy_dtoh_sync(&mut bytes, self.address + range.start as u64) }?;
        Ok(bytes)
    }
}

impl PinnedBytes {
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        // SAFETY: the allocation is new, and as long as what is copied into it.
        unsafe {
            let start = driver::malloc_host(bytes.len(), 0)?.cast::<u8>();
            start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            Ok(Self(std::ptr::slice_from_raw_parts_mut(start, bytes.len())))
        }
    }
}

impl Deref for PinnedBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are set, and ours until the drop.
        unsafe { &*self.0 }
    }
}

impl DerefMut for PinnedBytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: the bytes are set, and ours until the drop.
        unsafe { &mut *self.0 }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and the driver lets its work finish.
        let _ = unsafe { driver::stream::destroy(self.0) };
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and the driver keeps what a stream still waits for.
        let _ = unsafe { driver::event::destroy(self.0) };
    }
}

impl Drop for DeviceBytes {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours, and freeing it waits for the device.
        let _ = unsafe { driver::free_sync(self.address) };
    }
}

impl Drop for PinnedBytes {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours, and freeing it waits for the device.
        let _ = unsafe { driver::free_host(self.0.cast()) };
    }
}
