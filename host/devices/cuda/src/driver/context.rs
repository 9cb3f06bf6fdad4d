//! A GPU's primary context, and the one isolation that all of a process's contexts have.

use std::sync::Arc;

use cudarc::driver::sys::{self, CUresult};
use warpbox_device::{Code, Isolation, Result};

use super::{Api, ComputeMode, Driver, GpuInfo, Process};

/// A GPU's primary context. All that is made in it holds it alive.
pub(crate) struct Context {
    pub(super) api: &'static dyn Api,
    pub driver: Driver,
    pub(super) raw: sys::CUcontext,
    pub(super) device: sys::CUdevice,
    pub ordinal: i32,
    pub has_watchdog: bool,
    pub isolation: Arc<Isolation>,
}

/// Fails if the process has a context open in another isolation.
fn join(process: &Process, wanted: Isolation) -> Result<Arc<Isolation>> {
    let mut current = process.isolation.lock();
    let isolation = current.upgrade().unwrap_or_else(|| Arc::new(wanted));
    if *isolation != wanted {
        return Err(Code::Unsupported.because(format!(
            "this process has a GPU open in {isolation} isolation; use another process for {wanted} isolation"
        )));
    }
    *current = Arc::downgrade(&isolation);
    Ok(isolation)
}

// SAFETY: the driver lets any thread use a context, once it is bound there.
unsafe impl Send for Context {}
// SAFETY: the driver's calls are thread-safe.
unsafe impl Sync for Context {}

impl Context {
    pub fn open(driver: Driver, gpu: &GpuInfo, isolation: Isolation) -> Result<Arc<Self>> {
        let api = driver.api;
        let isolation = join(driver.process, isolation)?;
        let mut raw = std::ptr::null_mut();
        // SAFETY: a `GpuInfo` holds a handle from a driver that has started.
        let status = unsafe { api.cuDevicePrimaryCtxRetain(&mut raw, gpu.handle) };
        if status == CUresult::CUDA_ERROR_DEVICE_UNAVAILABLE && gpu.compute_mode == ComputeMode::Exclusive {
            return Err(Code::AccessDenied.because(format!(
                "cuda:{} is in the compute mode EXCLUSIVE_PROCESS, and another process has it; stop that \
                 process, or choose another device",
                gpu.ordinal
            )));
        }
        api.check(status, "open the GPU")?;
        let &GpuInfo { handle: device, ordinal, has_watchdog, .. } = gpu;
        Ok(Arc::new(Self { api, driver, raw, device, ordinal, has_watchdog, isolation }))
    }

    /// Each thread must do this before it calls the driver.
    pub fn bind(&self) -> Result<()> {
        let api = self.api;
        // SAFETY: the context is retained until `self` is dropped.
        api.check(unsafe { api.cuCtxSetCurrent(self.raw) }, "bind its context")
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let api = self.api;
        // SAFETY: this releases the one reference that `open` took.
        let _ = unsafe { api.cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}

#[test]
fn a_process_has_one_isolation_at_a_time() {
    let process = Process::new();
    let shared = [(); 2].map(|()| join(&process, Isolation::Shared).unwrap());
    assert!(join(&process, Isolation::Dedicated).unwrap_err().message().contains("another process"));
    drop(shared);
    let _dedicated = join(&process, Isolation::Dedicated).unwrap();
    assert!(join(&process, Isolation::Shared).is_err());
}
