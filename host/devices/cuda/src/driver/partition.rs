//! Equal shares of a GPU's multiprocessors (green contexts). Only streams belong to one: memory, code
//! and events belong to the primary context, and serve them all.

use std::sync::Arc;

use cudarc::driver::sys::{self, CUdevResource, CUdevResourceType, CUresult};
use warpbox_device::{Code, Result};

use super::{Api, Context, Driver, GpuInfo};

/// The first to have `cuGreenCtxStreamCreate`.
const OLDEST_DRIVER: u32 = 12050;
/// Allows finer shares, at the price of clusters, which guarded kernels do not use.
const IGNORE_COSCHEDULING: u32 = 1;
const DOING: &str = "partition the GPU";

pub(crate) struct Partition {
    pub(super) raw: sys::CUgreenCtx,
    pub multiprocessors: u32,
    context: Arc<Context>,
}

// SAFETY: it is a handle, which only one worker at a time makes streams from.
unsafe impl Send for Partition {}
// SAFETY: as above; nothing changes it.
unsafe impl Sync for Partition {}

impl Driver {
    pub(crate) fn check_partitions(self) -> Result<()> {
        if self.version >= OLDEST_DRIVER {
            return Ok(());
        }
        let major = self.version / 1000;
        let minor = self.version % 1000 / 10;
        Err(Code::Unsupported.because(format!(
            "the NVIDIA driver is for CUDA {major}.{minor}, and partitions need 12.5 or later; \
             update it, or use the whole GPU"
        )))
    }
}

impl Partition {
    /// `count` of the largest equal partitions that the GPU allows. The count is not zero.
    pub fn split(context: &Arc<Context>, gpu: &GpuInfo, count: u32) -> Result<Vec<Self>> {
        let api = context.api;
        context.driver.check_partitions()?;
        context.bind()?;
        let kind = CUdevResourceType::CU_DEV_RESOURCE_TYPE_SM;
        // SAFETY: all zeros is a valid resource, and the driver has this function.
        let whole = api.get(DOING, |out: *mut CUdevResource| unsafe {
            out.write_bytes(0, 1);
            api.cuDeviceGetDevResource(gpu.handle, out, kind)
        })?;
        let sizes = (1..=gpu.multiprocessors / count).rev();
        let mut attempts = sizes.flat_map(|size| [(size, 0), (size, IGNORE_COSCHEDULING)]);
        let shares = attempts.find_map(|(size, flags)| divide(api, &whole, count, size, flags));
        let shares = shares.ok_or_else(|| {
            Code::InvalidArgument.because(format!(
                "the driver cannot divide the {} multiprocessors of {} into {count} equal partitions; \
                 ask for fewer, or use the whole GPU",
                gpu.multiprocessors, gpu.name
            ))
        })?;
        let open = |mut share: CUdevResource| {
            let flags = sys::CUgreenCtxCreate_flags::CU_GREEN_CTX_DEFAULT_STREAM as u32;
            // SAFETY: the driver has these functions, and made the resource and its description.
            let raw = unsafe {
                let description = api.get(DOING, |out| api.cuDevResourceGenerateDesc(out, &mut share, 1))?;
                api.get(DOING, |out| api.cuGreenCtxCreate(out, description, gpu.handle, flags))?
            };
            Ok(Self { raw, multiprocessors: size_of_share(&share), context: context.clone() })
        };
        shares.into_iter().map(open).collect()
    }

    /// Makes a call with the partition bound, and then binds the primary context again.
    pub(super) fn within(&self, call: impl FnOnce() -> Result<()>) -> Result<()> {
        let api = self.context.api;
        const DOING: &str = "bind a partition";
        // SAFETY: the handle is live, and so is the context that it stands for.
        unsafe {
            api.check(
                api.cuCtxSetCurrent(api.get(DOING, |out| api.cuCtxFromGreenCtx(out, self.raw))?),
                DOING,
            )?
        };
        call().and(self.context.bind())
    }
}

/// The driver rounds `size` up to what the hardware allows, and so may make too few.
fn divide(
    api: &dyn Api,
    whole: &CUdevResource,
    count: u32,
    size: u32,
    flags: u32,
) -> Option<Vec<CUdevResource>> {
    let mut shares = vec![*whole; count as usize];
    let mut made = count;
    let rest = std::ptr::null_mut();
    // SAFETY: the caller has checked the driver's version, and there is room for `made` results.
    let status =
        unsafe { api.cuDevSmResourceSplitByCount(shares.as_mut_ptr(), &mut made, whole, rest, flags, size) };
    let are_equal = shares.iter().all(|share| size_of_share(share) == size_of_share(&shares[0]));
    (status == CUresult::CUDA_SUCCESS && made == count && are_equal).then_some(shares)
}

fn size_of_share(share: &CUdevResource) -> u32 {
    // SAFETY: every resource here is one of multiprocessors.
    unsafe { share.__bindgen_anon_1.sm.smCount }
}

impl Drop for Partition {
    fn drop(&mut self) {
        let api = self.context.api;
        // SAFETY: the handle is ours, and each of its streams holds it alive.
        let _ = unsafe { api.cuGreenCtxDestroy(self.raw) };
    }
}
