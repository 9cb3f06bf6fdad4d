//! Device addresses, and the memory behind them, managed apart. Unlike freeing, unmapping does not
//! wait for running kernels.

use std::sync::Arc;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use warpbox_device::Result;

use super::Context;

/// A range of addresses with nothing behind them at first.
pub(crate) struct Addresses {
    pub start: u64,
    size: u64,
    context: Arc<Context>,
}

/// Memory that is mapped at one address.
pub(crate) struct Mapping {
    address: u64,
    size: usize,
    context: Arc<Context>,
}

fn location(context: &Context) -> sys::CUmemLocation {
    sys::CUmemLocation { type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, id: context.ordinal }
}

fn properties(context: &Context) -> sys::CUmemAllocationProp {
    sys::CUmemAllocationProp {
        type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        location: location(context),
        // SAFETY: zero is the default of each other field.
        ..unsafe { std::mem::zeroed() }
    }
}

impl Context {
    /// Whether memory can be mapped in pieces of this size. Some virtual GPUs map none.
    pub fn maps(&self, size: u64) -> bool {
        let api = self.api;
        let which = Attribute::CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED;
        let least = sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        // SAFETY: the device's handle is live, and the driver only reads the properties.
        unsafe {
            api.get("describe a GPU", |out| api.cuDeviceGetAttribute(out, which, self.device))
                .is_ok_and(|n| n != 0)
                && api
                    .get("describe a GPU", |out| {
                        api.cuMemGetAllocationGranularity(out, &properties(self), least)
                    })
                    .is_ok_and(|unit| size.is_multiple_of(unit as u64))
        }
    }
}

impl Addresses {
    pub fn reserve(context: &Arc<Context>, size: u64, alignment: u64) -> Result<Self> {
        let api = context.api;
        context.bind()?;
        // SAFETY: the context is bound.
        let start = api.get("reserve addresses", |out| unsafe {
            api.cuMemAddressReserve(out, size as usize, alignment as usize, 0, 0)
        })?;
        Ok(Self { start, size, context: context.clone() })
    }
}

impl Drop for Addresses {
    fn drop(&mut self) {
        let api = self.context.api;
        // SAFETY: the range is ours, and the driver refuses if some of it is still mapped.
        let _ = unsafe { api.cuMemAddressFree(self.start, self.size as usize) };
    }
}

impl Mapping {
    /// Puts new memory behind reserved addresses. Nothing can use it until it is granted.
    pub fn new(context: &Arc<Context>, address: u64, size: u64) -> Result<Self> {
        let api = context.api;
        const DOING: &str = "allocate memory";
        let size = size as usize;
        context.bind()?;
        // SAFETY: the driver checks the range. A mapping keeps its memory after the handle is released.
        unsafe {
            let memory = api.get(DOING, |out| api.cuMemCreate(out, size, &properties(context), 0))?;
            let status = api.cuMemMap(address, size, 0, memory, 0);
            let _ = api.cuMemRelease(memory);
            api.check(status, DOING)?;
        }
        Ok(Self { address, size, context: context.clone() })
    }

    /// Lets a GPU use it.
    pub fn grant(&self, user: &Context) -> Result<()> {
        let api = self.context.api;
        let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        let access = sys::CUmemAccessDesc { location: location(user), flags };
        self.context.bind()?;
        // SAFETY: the range is mapped, and the driver reads one description.
        api.check(unsafe { api.cuMemSetAccess(self.address, self.size, &access, 1) }, "give access to memory")
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let api = self.context.api;
        let _ = self.context.bind();
        // SAFETY: the mapping is ours, and no host reference points to device memory.
        let _ = unsafe { api.cuMemUnmap(self.address, self.size) };
    }
}
