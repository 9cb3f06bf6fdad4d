//! The time that work takes, so that it can be charged to a tenant.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// A total of time, to which any thread can add.
#[derive(Default)]
pub(crate) struct TimeCounter {
    nanoseconds: AtomicU64,
}

impl TimeCounter {
    pub fn add(&self, time: Duration) {
        self.nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    pub fn total(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.load(Relaxed))
    }
}
