//! Every call into the CUDA driver. cudarc's safe layer hands one caller's error to the next and
//! panics on a missing symbol, so this builds on its raw layer, after checking the version.
#![allow(unsafe_code)]

mod code;
mod cublas;
mod graph;
mod mapping;
mod memory;
mod partition;
mod queue;
mod unguarded;

use std::ffi::CStr;
use std::sync::{Arc, Weak};

pub(crate) use code::{Function, Image, Invocation};
pub use cublas::Cublas;
pub(crate) use cublas::Handle;
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
pub(crate) use graph::Graph;
pub(crate) use mapping::{Addresses, Mapping};
pub(crate) use memory::{Pinned, PinnedSlice};
use parking_lot::Mutex;
pub(crate) use partition::Partition;
pub(crate) use queue::{Marker, Queue};
pub(crate) use unguarded::{Entry, Licence, encode};
use warpbox_device::{Code, Isolation, Result};

const OLDEST_DRIVER: u32 = 12000;
const OLDEST_GPU: u32 = 70;

/// Turns a status into an error. Unless it is known to be harmless, the context counts as lost.
fn check(status: CUresult, doing: &str) -> Result<()> {
    use CUresult::*;
    let code = match status {
        CUDA_SUCCESS => return Ok(()),
        CUDA_ERROR_OUT_OF_MEMORY => Code::OutOfMemory,
        CUDA_ERROR_INVALID_VALUE | CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES | CUDA_ERROR_INVALID_CLUSTER_SIZE => {
            Code::InvalidArgument
        }
        CUDA_ERROR_INVALID_IMAGE
        | CUDA_ERROR_INVALID_SOURCE
        | CUDA_ERROR_NO_BINARY_FOR_GPU
        | CUDA_ERROR_NOT_FOUND => Code::CompileFailed,
        _ => Code::DeviceLost,
    };
    Err(code.because(format!("the CUDA driver failed to {doing}: {}", name_of(status))))
}

/// The driver's own name for a status, which may be newer than our list of them.
fn name_of(status: CUresult) -> String {
    let mut name = std::ptr::null();
    // SAFETY: on success the driver sets `name` to a static string.
    unsafe {
        let is_known = sys::cuGetErrorName(status, &mut name) == CUresult::CUDA_SUCCESS;
        if is_known {
            CStr::from_ptr(name).to_string_lossy().into_owned()
        } else {
            format!("error {}", status as u32)
        }
    }
}

/// Calls a driver function that gives its result through a pointer.
fn get<T>(doing: &str, call: impl FnOnce(*mut T) -> CUresult) -> Result<T> {
    let mut value = std::mem::MaybeUninit::uninit();
    check(call(value.as_mut_ptr()), doing)?;
    // SAFETY: each such function sets its result when it succeeds.
    Ok(unsafe { value.assume_init() })
}

/// Proof that a recent enough driver is loaded and started.
#[derive(Clone, Copy, Debug)]
pub struct Driver {
    /// Such as 13000 for CUDA 13.0.
    pub version: u32,
}

#[derive(Clone, Debug)]
pub struct GpuInfo {
    pub ordinal: i32,
    pub name: String,
    pub capability: u32,
    pub multiprocessors: u32,
    pub max_shared_bytes: u32,
    pub memory_bytes: u64,
    handle: sys::CUdevice,
}

impl GpuInfo {
    pub fn check_supported(&self) -> Result<()> {
        if self.capability >= OLDEST_GPU {
            return Ok(());
        }
        let (name, major, minor) = (&self.name, self.capability / 10, self.capability % 10);
        Err(Code::Unsupported.because(format!(
            "{name} has compute capability {major}.{minor}, and 7.0 is the oldest supported"
        )))
    }
}

impl Driver {
    pub fn load() -> Result<Self> {
        let unsupported = |message: &str| Code::Unsupported.because(message);
        // SAFETY: this only tries to load the driver's library.
        if !cfg!(target_os = "linux") || !unsafe { sys::is_culib_present() } {
            return Err(unsupported("no NVIDIA driver is installed (libcuda.so.1 was not found)"));
        }
        // SAFETY: the library is present, and every driver has these two functions.
        let (version, status) =
            unsafe { (get("give its version", |out| sys::cuDriverGetVersion(out)), sys::cuInit(0)) };
        if status != CUresult::CUDA_SUCCESS {
            return Err(unsupported(&format!("the NVIDIA driver did not start ({})", name_of(status))));
        }
        let version = version? as u32;
        if version < OLDEST_DRIVER {
            return Err(unsupported(&format!(
                "the NVIDIA driver is for CUDA {}, and 12 or later is needed; update it",
                version / 1000
            )));
        }
        Ok(Self { version })
    }

    pub fn gpus(self) -> Result<Vec<GpuInfo>> {
        // SAFETY: the driver has started.
        (0..get("count the GPUs", |out| unsafe { sys::cuDeviceGetCount(out) })?).map(describe).collect()
    }
}

fn describe(ordinal: i32) -> Result<GpuInfo> {
    const DOING: &str = "describe a GPU";
    let mut name = [0u8; 256];
    // SAFETY: the driver has started, and is told a length that leaves `name` terminated.
    unsafe {
        let handle = get(DOING, |out| sys::cuDeviceGet(out, ordinal))?;
        let attribute =
            |which| get(DOING, |out| sys::cuDeviceGetAttribute(out, which, handle)).map(|value| value as u32);
        check(sys::cuDeviceGetName(name.as_mut_ptr().cast(), 255, handle), DOING)?;
        Ok(GpuInfo {
            ordinal,
            name: CStr::from_ptr(name.as_ptr().cast()).to_string_lossy().into_owned(),
            capability: 10 * attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            max_shared_bytes: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            memory_bytes: get(DOING, |out| sys::cuDeviceTotalMem_v2(out, handle))? as u64,
            handle,
        })
    }
}

/// A GPU's primary context. All that is made in it holds it alive.
pub(crate) struct Context {
    raw: sys::CUcontext,
    device: sys::CUdevice,
    pub ordinal: i32,
    pub isolation: Arc<Isolation>,
}

/// That of all the open contexts. A fault in one breaks the others, and those of one GPU are the same.
static ISOLATION: Mutex<Weak<Isolation>> = Mutex::new(Weak::new());

fn join(wanted: Isolation) -> Result<Arc<Isolation>> {
    let mut current = ISOLATION.lock();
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
    pub fn open(gpu: &GpuInfo, isolation: Isolation) -> Result<Arc<Self>> {
        let isolation = join(isolation)?;
        // SAFETY: a `GpuInfo` holds a handle from a driver that has started.
        let raw = get("open the GPU", |out| unsafe { sys::cuDevicePrimaryCtxRetain(out, gpu.handle) })?;
        Ok(Arc::new(Self { raw, device: gpu.handle, ordinal: gpu.ordinal, isolation }))
    }

    /// Each thread must do this before it calls the driver.
    pub fn bind(&self) -> Result<()> {
        // SAFETY: the context is retained until `self` is dropped.
        check(unsafe { sys::cuCtxSetCurrent(self.raw) }, "bind its context")
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this releases the one reference that `open` took.
        let _ = unsafe { sys::cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_has_one_isolation_at_a_time() {
        let shared = [(); 2].map(|()| join(Isolation::Shared).unwrap());
        assert!(join(Isolation::Dedicated).unwrap_err().message().contains("another process"));
        drop(shared);
        let _dedicated = join(Isolation::Dedicated).unwrap();
        assert!(join(Isolation::Shared).is_err());
    }
}
