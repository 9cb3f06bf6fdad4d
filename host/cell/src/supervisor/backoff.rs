//! How long to wait before starting another process, when earlier ones have failed.

use std::time::{Duration, Instant};

/// So many failures in a row are answered at once.
const FREE: u32 = 2;
const FIRST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(10);
/// A failure this long after the last wait ended starts the count again.
const CALM: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Backoff {
    failures: u32,
    until: Option<Instant>,
    /// For the last failure.
    pub reason: Option<String>,
}

impl Backoff {
    pub fn note_failure(&mut self, now: Instant, reason: &str) {
        let is_calm = self.until.is_none_or(|until| now > until + CALM);
        self.failures = if is_calm { 1 } else { self.failures.saturating_add(1) };
        let doublings = self.failures.checked_sub(FREE + 1);
        self.until =
            Some(now + doublings.map_or(Duration::ZERO, |count| LONGEST.min(FIRST * (1 << count.min(16)))));
        self.reason = Some(reason.into());
    }

    pub fn left(&self, now: Instant) -> Duration {
        self.until.map_or(Duration::ZERO, |until| until.saturating_duration_since(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_a_bound_and_end_after_a_calm() {
        let (mut backoff, mut now) = (Backoff::default(), Instant::now());
        let mut fail_after = |time| {
            now += backoff.left(now) + time;
            backoff.note_failure(now, "");
            backoff.left(now).as_millis()
        };
        let waits: Vec<_> = (0..100).map(|_| fail_after(Duration::from_secs(1))).collect();
        assert_eq!((&waits[..5], waits[99]), (&[0, 0, 100, 200, 400][..], 10_000));
        assert_eq!(fail_after(2 * CALM), 0);
    }
}
