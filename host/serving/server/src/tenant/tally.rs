//! Totals of a tenant's requests, since the server started.

use std::collections::BTreeMap;
use std::time::Duration;

/// The upper bounds of the histogram of durations, in seconds.
pub const BUCKETS: [f64; 10] = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 60.0];

#[derive(Clone, Default)]
pub struct Tally {
    /// By the first digit of the status. A function chooses the rest, which could make a thousand series.
    pub classes: BTreeMap<u16, u64>,
    /// Requests that the server refused or ended, by the WIT's code.
    pub failures: BTreeMap<&'static str, u64>,
    /// How many took no longer than each of [`BUCKETS`].
    pub within: [u64; BUCKETS.len()],
    pub time: Duration,
}

impl Tally {
    pub fn count(&mut self, status: u16, failure: Option<&'static str>, time: Duration) {
        *self.classes.entry(status / 100).or_default() += 1;
        if let Some(code) = failure {
            *self.failures.entry(code).or_default() += 1;
        }
        for (count, bound) in self.within.iter_mut().zip(BUCKETS) {
            if time.as_secs_f64() <= bound {
                *count += 1;
            }
        }
        self.time = self.time.saturating_add(time);
    }

    pub fn requests(&self) -> u64 {
        self.classes.values().sum()
    }
}
