//! The memory behind the scheduler's holders.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use warpbox_device::{Code, Error, HostBytes, Result, Staging};
use warpbox_sched::fleet::HolderId;

use crate::devices::Devices;

/// A holder on the host: the offset in its buffer at which it starts, and its bytes. It stays empty
/// until they arrive, and for ever if they do not.
#[derive(Clone, Default)]
pub(crate) struct Parcel(Arc<OnceLock<(u64, Arc<Staging>)>>);

impl Parcel {
    pub fn bytes(&self, range: &Range<u64>) -> Option<HostBytes> {
        let (start, memory) = self.0.get()?;
        let range = (range.start - start) as usize..(range.end - start) as usize;
        Some(HostBytes { memory: memory.clone(), range })
    }

    fn size(&self) -> u64 {
        self.0.get().map_or(0, |(_, memory)| (***memory).as_ref().len() as u64)
    }
}

struct Allocation {
    device: usize,
    address: u64,
    window: Range<u64>,
}

#[derive(Default)]
pub(super) struct Sites {
    on_devices: FxHashMap<HolderId, Result<Allocation>>,
    on_host: FxHashMap<HolderId, Parcel>,
    pub host_bytes: Arc<AtomicU64>,
}

impl Sites {
    /// If the device refuses, whatever uses the holder fails.
    pub fn allocate(&mut self, devices: &Devices, holder: HolderId, device: usize, window: Range<u64>) {
        let size = window.end - window.start;
        let refused = || {
            let id = &devices[device].info().id;
            let message = format!(
                "{id} refused {size} bytes that it was thought to have room for; \
                 if other programs share it, leave them some with `--device DEVICE,memory=SIZE`"
            );
            Code::OutOfMemory.because(message).with("size", size)
        };
        let address = devices[device].alloc(size).and_then(|address| address.ok_or_else(refused));
        self.on_devices.insert(holder, address.map(|address| Allocation { device, address, window }));
    }

    pub fn free(&mut self, devices: &Devices, holder: HolderId) {
        if let Some(Ok(Allocation { device, address, window })) = self.on_devices.remove(&holder) {
            devices[device].free(address, window.end - window.start);
        } else if let Some(parcel) = self.on_host.remove(&holder) {
            self.host_bytes.fetch_sub(parcel.size(), SeqCst);
        }
    }

    /// Where an offset of the holder's buffer is, or would be if the window reached that far.
    pub fn address(&self, holder: HolderId, offset: u64) -> Result<u64> {
        let unknown = || Code::Other.because("work was started before it had memory");
        let allocation = self.on_devices.get(&holder).ok_or_else(unknown)?.as_ref().map_err(Error::clone)?;
        Ok(allocation.address.wrapping_add(offset).wrapping_sub(allocation.window.start))
    }

    pub fn parcel(&mut self, holder: HolderId) -> &Parcel {
        self.on_host.entry(holder).or_default()
    }

    pub fn deliver(&mut self, holder: HolderId, start: u64, bytes: Staging) {
        let parcel = self.parcel(holder);
        let _ = parcel.0.set((start, Arc::new(bytes)));
        let size = parcel.size();
        self.host_bytes.fetch_add(size, SeqCst);
    }
}
