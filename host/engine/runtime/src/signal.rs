//! Wakes the engine's thread, unless someone is already looking at the devices.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub(crate) struct Signal {
    is_raised: Mutex<bool>,
    raised: Condvar,
    /// Whether a device has had an event since they were last polled. Spinners watch this, and leave the lock
    /// alone.
    pub has_news: AtomicBool,
    /// How many waiters poll the devices. The last to leave the count polls once more, so no event is missed.
    pub spinners: AtomicUsize,
    /// Whether the engine's thread will soon wake by itself, and callers poll as they submit meanwhile.
    pub is_dozing: AtomicBool,
    pub is_closed: AtomicBool,
    /// Held by the engine's thread while it holds the engine.
    pub awake: Mutex<()>,
}

impl Signal {
    pub fn raise(&self) {
        *self.is_raised.lock() = true;
        self.raised.notify_one();
    }

    pub fn raise_unless_watched(&self) {
        self.has_news.store(true, SeqCst);
        if self.spinners.load(SeqCst) == 0 && !self.is_dozing.load(SeqCst) {
            self.raise();
        }
    }

    pub fn wait(&self, until: Option<Instant>) {
        let mut is_raised = self.is_raised.lock();
        match until {
            Some(until) => drop(self.raised.wait_while_until(&mut is_raised, |is_raised| !*is_raised, until)),
            None => self.raised.wait_while(&mut is_raised, |is_raised| !*is_raised),
        }
        *is_raised = false;
    }
}
