//! An amount in use, against a limit that may change.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

#[derive(Default)]
pub struct Gauge(Arc<AtomicU64>);

/// Gives its amount back when it is dropped.
pub struct Reservation {
    gauge: Gauge,
    amount: u64,
}

impl Gauge {
    pub fn get(&self) -> u64 {
        self.0.load(SeqCst)
    }

    /// None if the total would pass `limit`.
    pub fn take(&self, amount: u64, limit: u64) -> Option<Reservation> {
        let more = |used: u64| used.checked_add(amount).filter(|total| *total <= limit);
        self.0.fetch_update(SeqCst, SeqCst, more).ok()?;
        Some(Reservation { gauge: Self(self.0.clone()), amount })
    }

    /// Counts what is there already, whatever the limit.
    pub fn add(&self, amount: u64) {
        let _ = self.0.fetch_update(SeqCst, SeqCst, |used| Some(used.saturating_add(amount)));
    }

    pub fn subtract(&self, amount: u64) {
        let _ = self.0.fetch_update(SeqCst, SeqCst, |used| Some(used.saturating_sub(amount)));
    }
}

impl Reservation {
    /// Leaves the amount in use, for [`Gauge::subtract`] to give back.
    pub fn keep(mut self) {
        self.amount = 0;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.gauge.subtract(self.amount);
    }
}
