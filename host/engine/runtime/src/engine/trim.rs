//! Returns the host memory that transfers and buffers have freed to the system, also when no more work comes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use warpbox_device::{Code, Result};

/// Rare enough that a busy runtime loses nothing by getting the pages again.
const PERIOD: Duration = Duration::from_secs(4);

/// Its thread ends within a period of its being dropped.
pub(super) struct HeapTrimmer {
    has_freed: Arc<AtomicBool>,
}

impl HeapTrimmer {
    pub fn start() -> Result<Self> {
        let has_freed = Arc::<AtomicBool>::default();
        let watched = Arc::downgrade(&has_freed);
        let serve = move || {
            while let Some(has_freed) = watched.upgrade().map(|flag| flag.swap(false, Relaxed)) {
                if has_freed {
                    warpbox_cpu::release_freed_memory();
                }
                std::thread::sleep(PERIOD);
            }
        };
        let spawned = std::thread::Builder::new().name("warpbox-heap".into()).spawn(serve);
        spawned.map_err(|error| Code::Other.because(format!("cannot start a thread: {error}")))?;
        Ok(Self { has_freed })
    }

    pub fn note_freed(&self) {
        self.has_freed.store(true, Relaxed);
    }
}
