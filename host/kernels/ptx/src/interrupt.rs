//! A way to stop long work on the host, such as a proof, that nobody wants any more.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

/// Deadlines count from here.
static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Work that cannot be stopped by dropping a future looks at this now and then. Clones share their state.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<State>);

#[derive(Debug, Default)]
struct State {
    is_raised: AtomicBool,
    /// In nanoseconds. Zero for none.
    deadline: AtomicU64,
}

/// It is never zero.
fn nanoseconds(time: Instant) -> u64 {
    time.saturating_duration_since(*EPOCH).as_nanos().clamp(1, u64::MAX.into()) as u64
}

impl Interrupt {
    /// It stays raised.
    pub fn raise(&self) {
        self.0.is_raised.store(true, Relaxed);
    }

    /// It counts as raised from `deadline` on, with no timer. That replaces any earlier deadline.
    pub fn set_deadline(&self, deadline: Instant) {
        self.0.deadline.store(nanoseconds(deadline), Relaxed);
    }

    pub fn is_raised(&self) -> bool {
        self.0.is_raised.load(Relaxed) || self.is_past_deadline()
    }

    pub fn is_past_deadline(&self) -> bool {
        let deadline = self.0.deadline.load(Relaxed);
        deadline != 0 && nanoseconds(Instant::now()) >= deadline
    }
}
