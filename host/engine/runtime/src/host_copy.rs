//! Bytes of a buffer that lie in the host's memory: evicted, on their way between devices, or not yet placed.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use warpbox_device::{HostBytes, Staging};

/// An allocation on the host. It stays empty until its bytes arrive, and for ever if they do not.
#[derive(Clone, Default)]
pub(crate) struct HostCopy(Arc<OnceLock<Contents>>);

struct Contents {
    /// The offset in its buffer at which it starts.
    start: u64,
    memory: Arc<Staging>,
}

impl HostCopy {
    pub fn fill(&self, start: u64, bytes: Staging) {
        let _ = self.0.set(Contents { start, memory: Arc::new(bytes) });
    }

    /// `range` is in the buffer's own offsets.
    pub fn bytes(&self, range: &Range<u64>) -> Option<HostBytes> {
        let Contents { start, memory } = self.0.get()?;
        let range = (range.start - start) as usize..(range.end - start) as usize;
        Some(HostBytes { memory: memory.clone(), range })
    }

    pub fn size(&self) -> u64 {
        self.0.get().map_or(0, |contents| (**contents.memory).as_ref().len() as u64)
    }
}
