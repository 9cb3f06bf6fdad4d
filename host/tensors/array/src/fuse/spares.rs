//! Keeps the buffers of a few dropped arrays for later results. A new buffer is cleared before a kernel first
//! writes to it, which for most expressions takes a third as long as the kernel.

use parking_lot::Mutex;
use warpbox_runtime::{Buffer, Result};

use crate::Arrays;

const MAX_BUFFERS: usize = 8;
/// With this many of one size still being written, the device has plenty to do while the oldest is waited for.
const FAR_AHEAD: usize = 6;
const LEAST_BYTES: u64 = 1 << 20;

pub(crate) struct Spares {
    /// The oldest first.
    buffers: Mutex<Vec<Buffer>>,
    most_bytes: u64,
}

impl Spares {
    pub fn new(most_bytes: u64) -> Self {
        Self { buffers: Mutex::default(), most_bytes }
    }

    pub fn offer(&self, buffer: &Buffer) {
        if (LEAST_BYTES..=self.most_bytes).contains(&buffer.size()) && buffer.is_private() {
            let mut buffers = self.buffers.lock();
            buffers.push(buffer.clone());
            while buffers.len() > MAX_BUFFERS
                || buffers.iter().map(Buffer::size).sum::<u64>() > self.most_bytes
            {
                buffers.remove(0);
            }
        }
    }

    /// The oldest of this size, and how many there were.
    fn take(&self, size: u64) -> Option<(Buffer, usize)> {
        let mut buffers = self.buffers.lock();
        let count = buffers.iter().filter(|buffer| buffer.size() == size).count();
        buffers.iter().position(|buffer| buffer.size() == size).map(|place| (buffers.remove(place), count))
    }
}

impl Arrays {
    /// For a launch that writes all of it. A launch mends no spoiled byte, so a spare must be known to have none.
    pub(super) async fn target(&self, size: u64) -> Result<Buffer> {
        if let Some((spare, count)) = self.spares.take(size).filter(|_| !self.tenant.has_failed()) {
            let writers = spare.pending().await;
            if count >= FAR_AHEAD {
                writers.over().await;
            }
            match writers.is_over() {
                true if !self.tenant.has_failed() => return Ok(spare),
                _ => self.spares.buffers.lock().insert(0, spare),
            }
        }
        self.tenant.zeroed(size).await
    }
}
