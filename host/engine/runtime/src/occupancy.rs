//! How much of a device a launch's blocks take.

use warpbox_device::{Info, Shape};
use warpbox_ptx::Valid;

/// What a multiprocessor holds at most, and the threads that keep it busy.
const RESIDENT_THREADS: u64 = 2048;
const RESIDENT_BLOCKS: u64 = 32;
const BUSY_THREADS: f64 = 128.0;

#[derive(Clone, Copy)]
pub(crate) struct Occupancy {
    /// The blocks that the device runs at once, at most.
    pub wave: u64,
    /// The share of the device that one block uses.
    pub fill: f64,
}

impl Occupancy {
    pub fn of(valid: &Valid, shape: Shape, device: &Info) -> Self {
        let threads = shape.threads().next_multiple_of(32);
        let shared_bytes = valid.kernel().shared_bytes + shape.shared_bytes;
        let by_memory = u64::from(device.max_shared_bytes / shared_bytes.max(1));
        let resident = if device.accelerated { (RESIDENT_THREADS / threads).min(by_memory) } else { 1 };
        let busy = if device.accelerated { (threads as f64 / BUSY_THREADS).min(1.0) } else { 1.0 };
        Self {
            wave: u64::from(device.multiprocessors) * resident.clamp(1, RESIDENT_BLOCKS),
            fill: busy / f64::from(device.multiprocessors),
        }
    }
}
