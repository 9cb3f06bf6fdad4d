//! Keeps the buffers of a few dropped arrays for later results. A new buffer is cleared before a kernel first
//! writes to it, which for most expressions takes a third as long as the kernel.

use parking_lot::Mutex;
use warpbox_runtime::{Buffer, Result, Tenant};

const MAX_BUFFERS: usize = 32;
/// With this many of one size still being written, the device has plenty to do while the oldest is waited for.
const FAR_AHEAD: usize = 6;
/// A smaller buffer is not worth keeping for another result.
pub(crate) const LEAST_SPARE_BYTES: u64 = 1 << 20;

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
        if (LEAST_SPARE_BYTES..=self.most_bytes).contains(&buffer.size()) && buffer.is_private() {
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

    /// For a launch that writes all of it. A launch mends no spoiled byte, so a spare must be known to have none.
    pub async fn target(&self, tenant: &Tenant, size: u64) -> Result<Buffer> {
        if size >= LEAST_SPARE_BYTES
            && let Some((spare, count)) = self.take(size).filter(|_| !tenant.has_failed())
        {
            let writers = spare.pending().await;
            if count >= FAR_AHEAD {
                writers.over().await;
            }
            if writers.is_over() && !tenant.has_failed() {
                return Ok(spare);
            }
            self.buffers.lock().insert(0, spare);
        }
        tenant.zeroed(size).await
    }
}
