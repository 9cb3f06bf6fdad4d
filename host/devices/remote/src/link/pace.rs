//! Measures a link from the acknowledgements, and says how much may be on its way.
//!
//! The rate is sampled over intervals of at least a round trip. As in BBR, a sample taken while the sender lacked work
//! can raise the estimate but not lower it. The window is twice the bandwidth-delay product, plus [`SLACK`].

use std::time::{Duration, Instant};

/// What is assumed until the link is measured: 100 Mbit/s, in bytes a second.
const GUESSED_RATE: f64 = 12.5e6;
const FIRST_WINDOW: u64 = 256 << 10;
const LEAST_WINDOW: u64 = 96 << 10;
const MOST_WINDOW: u64 = 24 << 20;
/// Rides out the pauses of threads at both ends. Urgent messages wait behind this much.
const SLACK: Duration = Duration::from_millis(20);
const LEAST_INTERVAL: Duration = Duration::from_millis(4);
const LEAST_INTERVAL_BYTES: u64 = 16 << 10;
/// For this long after the link was last full, its rate is known, and not only a lower bound.
const CERTAINTY: Duration = Duration::from_secs(10);

pub(super) struct Pace {
    pub round_trip: Duration,
    rate: Option<f64>,
    last_full: Option<Instant>,
    /// How many times faster than measured the link may be, since compressing has kept it waiting.
    optimism: f64,
    /// The interval that is being measured: its start, its bytes, and whether the link lacked work in it.
    start: Instant,
    delivered: u64,
    was_short: bool,
    is_short: bool,
    /// The bytes that were on their way when it began.
    queued: u64,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        Self {
            round_trip: Duration::ZERO,
            rate: None,
            last_full: None,
            optimism: 1.0,
            start: now,
            delivered: 0,
            was_short: true,
            is_short: true,
            queued: 0,
        }
    }

    pub fn is_measured(&self) -> bool {
        self.rate.is_some()
    }

    /// In bytes a second.
    pub fn rate(&self) -> f64 {
        self.rate.unwrap_or(GUESSED_RATE) * self.optimism
    }

    /// The bytes that may be unacknowledged. While this holds the link back, it doubles each round trip.
    pub fn window(&self) -> u64 {
        let least = if self.last_full.is_some() { LEAST_WINDOW } else { FIRST_WINDOW };
        let bytes = self.rate.unwrap_or(0.0) * (2 * self.round_trip + SLACK).as_secs_f64();
        (bytes as u64).clamp(least, MOST_WINDOW)
    }

    /// The sender has room, and nothing to send.
    pub fn run_short(&mut self) {
        self.is_short = true;
        self.was_short = true;
    }

    pub fn send(&mut self, now: Instant, in_flight: u64) {
        if std::mem::take(&mut self.is_short) && in_flight < LEAST_INTERVAL_BYTES {
            self.start = now;
            self.delivered = 0;
            self.queued = 0;
        }
    }

    /// The sender has had to wait for a whole chunk to be compressed.
    pub fn starve(&mut self, now: Instant, in_flight: u64) {
        let is_drained = |rate: f64| {
            in_flight < LEAST_INTERVAL_BYTES + (rate * self.round_trip.as_secs_f64() / 2.0) as u64
        };
        if self.rate.is_some_and(is_drained) && self.last_full.is_none_or(|full| now - full > CERTAINTY) {
            self.optimism = (1.5 * self.optimism).min(64.0);
        }
    }

    pub fn acknowledge(&mut self, now: Instant, bytes: u64, in_flight: u64) {
        self.delivered += bytes;
        let interval = now - self.start;
        if interval < self.round_trip.max(LEAST_INTERVAL) || self.delivered < LEAST_INTERVAL_BYTES {
            return;
        }
        let seen = self.delivered as f64 / interval.as_secs_f64();
        let known = self.rate.unwrap_or(0.0);
        // A sender that has handed over all its bytes is short of work, but the link is not, until it has caught up.
        let was_full = !self.was_short || self.queued >= self.delivered + LEAST_INTERVAL_BYTES;
        self.rate = Some(seen.max(if was_full { 0.75 * known + 0.25 * seen } else { known }));
        if was_full {
            self.last_full = Some(now);
            self.optimism = 1.0;
        }
        self.start = now;
        self.delivered = 0;
        self.was_short = self.is_short;
        self.queued = in_flight;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_full_link_lowers_the_rate() {
        let mut now = Instant::now();
        let mut pace = Pace::new(now);
        let mut deliver = |pace: &mut Pace, bytes, is_short, in_flight| {
            for _ in 0..40 {
                pace.send(now, 1 << 20);
                if is_short {
                    pace.run_short();
                }
                now += Duration::from_millis(100);
                pace.acknowledge(now, bytes, in_flight);
            }
            (pace.rate() / 1e6).round()
        };
        assert_eq!(deliver(&mut pace, 10_000_000, false, 0), 100.0);
        assert!(pace.window().abs_diff(2_000_000) < 10);
        assert_eq!(deliver(&mut pace, 100_000, true, 100_000), 100.0);
        assert_eq!(deliver(&mut pace, 1_000_000, true, 5_000_000), 10.0);
        assert_eq!(deliver(&mut pace, 100_000, false, 0), 1.0);
        assert_eq!(pace.window(), LEAST_WINDOW);
    }
}
