//! What the driver says of each GPU, and whether we can use it.

use std::ffi::CStr;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use warpbox_device::{Code, Result};

use super::Api;

/// Volta, as a compute capability.
const OLDEST_GPU: u32 = 70;

#[derive(Clone, Debug)]
pub struct GpuInfo {
    pub ordinal: i32,
    pub name: String,
    pub capability: u32,
    pub multiprocessors: u32,
    pub max_shared_bytes: u32,
    pub memory_bytes: u64,
    /// How many threads all its multiprocessors hold at once.
    pub resident_threads: u64,
    /// Whether the driver ends kernels that keep it for long, as it does where a display is attached.
    pub has_watchdog: bool,
    pub compute_mode: ComputeMode,
    pub(super) handle: sys::CUdevice,
}

/// How many processes the GPU's administrator lets use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ComputeMode {
    Shared,
    Exclusive,
    Prohibited,
}

impl ComputeMode {
    /// Under MPS, one server process has the GPU, and any number of clients share it.
    fn of(attribute: u32, has_mps: bool) -> Self {
        match attribute {
            mode if mode == sys::CUcomputemode::CU_COMPUTEMODE_PROHIBITED as u32 => Self::Prohibited,
            mode if mode == sys::CUcomputemode::CU_COMPUTEMODE_DEFAULT as u32 || has_mps => Self::Shared,
            _ => Self::Exclusive,
        }
    }
}

impl GpuInfo {
    pub fn check_supported(&self) -> Result<()> {
        self.check_capability()?;
        if self.compute_mode != ComputeMode::Prohibited {
            return Ok(());
        }
        Err(Code::AccessDenied.because(format!(
            "cuda:{} is in the compute mode PROHIBITED, which its administrator can change with \
             `nvidia-smi --compute-mode=DEFAULT`",
            self.ordinal
        )))
    }

    pub(crate) fn check_capability(&self) -> Result<()> {
        if self.capability >= OLDEST_GPU {
            return Ok(());
        }
        Err(Code::Unsupported.because(format!(
            "{} has compute capability {}.{}, and 7.0 is the oldest supported",
            self.name,
            self.capability / 10,
            self.capability % 10
        )))
    }

    #[cfg(test)]
    pub(crate) fn example(ordinal: i32, capability: u32, compute_mode: ComputeMode) -> Self {
        Self {
            ordinal,
            name: "card".into(),
            capability,
            multiprocessors: 1,
            max_shared_bytes: 48 << 10,
            memory_bytes: 1 << 30,
            resident_threads: 2048,
            has_watchdog: false,
            compute_mode,
            handle: ordinal,
        }
    }
}

pub(super) fn describe(api: &dyn Api, ordinal: i32) -> Result<GpuInfo> {
    const DOING: &str = "describe a GPU";
    let mut name = [0u8; 256];
    // SAFETY: the driver has started, and is told a length that leaves `name` terminated.
    unsafe {
        let handle = api.get(DOING, |out| api.cuDeviceGet(out, ordinal))?;
        let attribute = |which| {
            api.get(DOING, |out| api.cuDeviceGetAttribute(out, which, handle)).map(|value| value as u32)
        };
        api.check(api.cuDeviceGetName(name.as_mut_ptr().cast(), 255, handle), DOING)?;
        let multiprocessors = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let threads_each = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
        // Drivers before CUDA 12.3 do not know this attribute.
        let has_mps = attribute(Attribute::CU_DEVICE_ATTRIBUTE_MPS_ENABLED).is_ok_and(|value| value != 0);
        Ok(GpuInfo {
            ordinal,
            name: CStr::from_ptr(name.as_ptr().cast()).to_string_lossy().into_owned(),
            capability: 10 * attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            multiprocessors,
            resident_threads: u64::from(multiprocessors) * u64::from(threads_each),
            has_watchdog: attribute(Attribute::CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT)? != 0,
            compute_mode: ComputeMode::of(attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)?, has_mps),
            max_shared_bytes: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            memory_bytes: api.get(DOING, |out| api.cuDeviceTotalMem_v2(out, handle))? as u64,
            handle,
        })
    }
}

#[test]
fn an_exclusive_gpu_is_shared_only_through_mps() {
    use ComputeMode::*;
    assert_eq!([0, 2, 3].map(|mode| ComputeMode::of(mode, false)), [Shared, Prohibited, Exclusive]);
    assert_eq!([0, 2, 3].map(|mode| ComputeMode::of(mode, true)), [Shared, Prohibited, Shared]);
}
