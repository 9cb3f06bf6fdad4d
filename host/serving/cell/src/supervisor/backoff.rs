//! How long to wait before starting another process, when earlier ones have failed: capped exponential back-off.

use std::time::{Duration, Instant};

/// So many failures in a row cause no wait, so that a lone crash is mended at once.
const FREE: u32 = 2;
/// The first wait. Each failure doubles it, up to the longest.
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
        let wait = match self.failures.checked_sub(FREE + 1) {
            Some(doublings) => LONGEST.min(FIRST * (1 << doublings.min(16))),
            None => Duration::ZERO,
        };
        self.until = Some(now + wait);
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
        let mut backoff = Backoff::default();
        let mut now = Instant::now();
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
