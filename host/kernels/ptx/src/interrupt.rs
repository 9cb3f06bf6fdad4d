//! A way to stop long work on the host, such as a proof, that nobody wants any more.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// Work that cannot be stopped by dropping a future looks at this now and then. Once raised, it stays
/// raised. Clones share their state.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<State>);

#[derive(Debug, Default)]
struct State {
    is_raised: AtomicBool,
    deadline: OnceLock<Instant>,
}

impl Interrupt {
    pub fn raise(&self) {
        self.0.is_raised.store(true, Relaxed);
    }

    /// It counts as raised from `deadline` on, with no timer. Only the first deadline holds.
    pub fn raise_at(&self, deadline: Instant) {
        self.0.deadline.get_or_init(|| deadline);
    }

    pub fn is_raised(&self) -> bool {
        self.0.is_raised.load(Relaxed) || self.is_past_deadline()
    }

    pub fn is_past_deadline(&self) -> bool {
        self.0.deadline.get().is_some_and(|deadline| Instant::now() >= *deadline)
    }
}
