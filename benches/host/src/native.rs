//! The baseline: the same kernels, unguarded, through the driver API. Nothing is freed before exit.
#![allow(unsafe_code)]

use std::ffi::{CString, c_void};

use anyhow::Result;
use cudarc::driver::result::{self as driver, stream::StreamKind};
use cudarc::driver::sys;

pub struct Native(sys::CUmodule);

#[derive(Clone, Copy)]
pub struct Stream(sys::CUstream);

#[derive(Clone, Copy)]
pub struct Function(sys::CUfunction);

impl Native {
    pub fn open() -> Result<Self> {
        let ptx = CString::new(crate::KERNELS)?;
        // SAFETY: the driver has started, and the text is terminated.
        unsafe {
            driver::ctx::set_current(driver::primary_ctx::retain(driver::device::get(0)?)?)?;
            Ok(Self(driver::module::load_data(ptx.as_ptr().cast())?))
        }
    }

    pub fn function(&self, name: &str) -> Result<Function> {
        // SAFETY: the module is never unloaded.
        Ok(Function(unsafe { driver::module::get_function(self.0, CString::new(name)?) }?))
    }

    pub fn stream(&self) -> Result<Stream> {
        Ok(Stream(driver::stream::create(StreamKind::NonBlocking)?))
    }

    pub fn words(&self, count: u32) -> Result<u64> {
        // SAFETY: the host never reads the memory but through a copy.
        Ok(unsafe { driver::malloc_sync(count as usize * 4) }?)
    }

    /// From pageable memory, until the device has it all.
    pub fn upload(&self, to: u64, from: &[u32]) -> Result<()> {
        // SAFETY: the driver checks the device's range.
        unsafe { driver::memcpy_htod_sync(to, from) }?;
        Ok(driver::ctx::synchronize()?)
    }

    pub fn download(&self, to: &mut [u32], from: u64) -> Result<()> {
        // SAFETY: the driver checks the device's range.
        Ok(unsafe { driver::memcpy_dtoh_sync(to, from) }?)
    }

    /// One word of pinned memory.
    pub fn pinned_word(&self) -> Result<&'static mut u32> {
        // SAFETY: the allocation is never freed, and is set before it is shared.
        unsafe {
            let word = driver::malloc_host(4, 0)?.cast::<u32>();
            word.write(0);
            Ok(&mut *word)
        }
    }
}

impl Stream {
    /// Each argument is in the low bytes of its word.
    pub fn launch<const N: usize>(
        self,
        function: Function,
        blocks: u32,
        threads: u32,
        mut args: [u64; N],
    ) -> Result<()> {
        let mut pointers = args.each_mut().map(|arg| std::ptr::from_mut(arg).cast::<c_void>());
        // SAFETY: these are the benchmarks' own kernels, given buffers of the sizes that they use.
        Ok(unsafe {
            driver::launch_kernel(function.0, (blocks, 1, 1), (threads, 1, 1), 0, self.0, &mut pointers)
        }?)
    }

    pub fn fill(self, to: u64, count: u32, word: u32) -> Result<()> {
        // SAFETY: the driver checks the range.
        Ok(unsafe { sys::cuMemsetD32Async(to, word, count as usize, self.0) }.result()?)
    }

    pub fn synchronize(self) -> Result<()> {
        // SAFETY: the stream is never destroyed.
        Ok(unsafe { driver::stream::synchronize(self.0) }?)
    }

    pub fn fetch(self, to: &mut u32, from: u64) -> Result<u32> {
        // SAFETY: the copy is over before `to` is used again.
        unsafe { driver::memcpy_dtoh_async(std::slice::from_mut(to), from, self.0) }?;
        self.synchronize().map(|()| *to)
    }

    /// The seconds that the device takes over what `work` queues.
    pub fn time(self, work: impl FnOnce() -> Result<()>) -> Result<f64> {
        let [start, end] = [(); 2].map(|()| driver::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT));
        let (start, end) = (start?, end?);
        // SAFETY: the events and the stream are live.
        unsafe {
            driver::event::record(start, self.0)?;
            work()?;
            driver::event::record(end, self.0)?;
            self.synchronize()?;
            Ok(f64::from(driver::event::elapsed(start, end)?) / 1e3)
        }
    }
}
