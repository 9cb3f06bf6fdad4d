//! The real memory behind the fleet's allocations: an address on a device, or a [`HostCopy`].

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rustc_hash::FxHashMap;
use warpbox_device::{Code, Error, Result, Staging};
use warpbox_sched::fleet::AllocationId;

use crate::devices::Devices;
use crate::host_copy::HostCopy;

struct DeviceMemory {
    device: usize,
    address: u64,
    window: Range<u64>,
}

#[derive(Default)]
pub(super) struct Backing {
    on_devices: FxHashMap<AllocationId, Result<DeviceMemory>>,
    on_host: FxHashMap<AllocationId, HostCopy>,
    /// The size of all the host copies.
    pub host_bytes: Arc<AtomicU64>,
}

impl Backing {
    /// If the device refuses, whatever uses the allocation fails.
    pub fn allocate(
        &mut self,
        devices: &Devices,
        allocation: AllocationId,
        device: usize,
        window: Range<u64>,
    ) {
        let size = window.end - window.start;
        let refused = || {
            let id = &devices[device].info().id;
            let message = format!(
                "{id} refused {size} bytes that it was thought to have room for; \
                 if other programs share it, leave them some with `--device DEVICE,memory=SIZE`"
            );
            Code::OutOfMemory.because(message).with_size(size)
        };
        let address = devices[device].alloc(size).and_then(|address| address.ok_or_else(refused));
        let replaced = self
            .on_devices
            .insert(allocation, address.map(|address| DeviceMemory { device, address, window }));
        debug_assert!(replaced.is_none(), "an allocation gets its memory once");
    }

    pub fn free(&mut self, devices: &Devices, allocation: AllocationId) {
        if let Some(Ok(DeviceMemory { device, address, window })) = self.on_devices.remove(&allocation) {
            devices[device].free(address, window.end - window.start);
        } else if let Some(host_copy) = self.on_host.remove(&allocation) {
            self.host_bytes.fetch_sub(host_copy.size(), SeqCst);
        }
    }

    /// Where an offset of the allocation's buffer is, or would be if the window reached that far.
    pub fn address(&self, allocation: AllocationId, offset: u64) -> Result<u64> {
        let unknown = || Code::Other.because("work was started before it had memory");
        let memory = self.on_devices.get(&allocation).ok_or_else(unknown)?.as_ref().map_err(Error::clone)?;
        Ok(memory.address.wrapping_add(offset).wrapping_sub(memory.window.start))
    }

    pub fn host_copy(&mut self, allocation: AllocationId) -> &HostCopy {
        self.on_host.entry(allocation).or_default()
    }

    /// The bytes of an allocation on the host have arrived. `start` is their offset in its buffer.
    pub fn deliver(&mut self, allocation: AllocationId, start: u64, bytes: Staging) {
        let host_copy = self.host_copy(allocation);
        host_copy.fill(start, bytes);
        let size = host_copy.size();
        self.host_bytes.fetch_add(size, SeqCst);
    }
}
