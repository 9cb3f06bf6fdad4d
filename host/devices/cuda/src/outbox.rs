//! Events on their way from the worker to the device's owner.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use warpbox_device::Event;

#[derive(Default)]
pub(crate) struct Outbox {
    events: Mutex<Vec<Event>>,
    /// Lets an owner that spins look without taking the lock.
    has_events: AtomicBool,
}

impl Outbox {
    pub fn put(&self, events: &mut Vec<Event>) {
        self.events.lock().append(events);
        self.has_events.store(true, Ordering::SeqCst);
    }

    pub fn take(&self, events: &mut Vec<Event>) {
        if self.has_events.load(Ordering::SeqCst) {
            self.has_events.store(false, Ordering::SeqCst);
            events.append(&mut self.events.lock());
        }
    }
}
