//! Whether a node takes a call that it is offered.
//!
//! This is consistent hashing with bounded loads: a node refuses calls while its load is past a multiple of the
//! cluster's mean, and they go further round the ring. A load is an exponentially weighted moving average of the
//! calls under way. Each call that is begun must be ended.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::Key;

/// The seconds over which a load is averaged.
const AVERAGING_SECONDS: f64 = 2.0;
/// Past this much of the mean load, a node turns away its heavy functions. Their calls are many, so a
/// second copy of their weights soon pays, and that leaves room for the rest.
const SHED_HEAVY: f64 = 1.08;
/// Past this much of the mean load, it turns away every function.
const SHED_ALL: f64 = 1.22;
/// A function is heavy if it makes this share of a node's load. One call alone never does.
const HEAVY: f64 = 0.03;
const HEAVY_CALLS: f64 = 2.0;
/// Up to this load for each cell, calls are not in one another's way.
const IDLE: f64 = 1.0;
/// The average is slow to see a burst, so a cell takes only this many calls more than twice the mean.
const BURST: f64 = 4.0;

pub struct Gate {
    cells: f64,
    all: Average,
    functions: FxHashMap<Key, Average>,
    /// How many functions there may be before the idle ones are dropped.
    room: usize,
}

#[derive(Clone, Copy, Default)]
struct Average {
    running: u32,
    load: f64,
    /// Those begun lately, each of which fades as the load does.
    calls: f64,
    at: Duration,
}

impl Average {
    fn begin(&mut self, now: Duration) {
        *self = self.at(now);
        self.running += 1;
        self.calls += 1.0;
    }

    fn end(&mut self, now: Duration) {
        *self = self.at(now);
        self.running = self.running.saturating_sub(1);
    }

    /// The same average, decayed until `now`.
    fn at(self, now: Duration) -> Self {
        let kept = (-now.saturating_sub(self.at).as_secs_f64() / AVERAGING_SECONDS).exp();
        let load = self.load * kept + f64::from(self.running) * (1.0 - kept);
        Self { load, calls: self.calls * kept, at: now.max(self.at), ..self }
    }
}

impl Gate {
    pub fn new(cells: u16) -> Self {
        Self {
            cells: f64::from(cells.max(1)),
            all: Average::default(),
            functions: FxHashMap::default(),
            room: 0,
        }
    }

    pub fn load(&self, now: Duration) -> f32 {
        self.all.at(now).load as f32
    }

    /// `mean` is the roster's.
    pub fn admits(&self, now: Duration, key: Key, mean: f64) -> bool {
        let all = self.all.at(now);
        let is_heavy = || {
            let function = self.functions.get(&key).map(|function| function.at(now));
            function.is_some_and(|function| {
                function.load > HEAVY * all.load && function.calls + f64::from(function.running) > HEAVY_CALLS
            })
        };
        let is_past = |share: f64| all.load / self.cells > (share * mean).max(IDLE);
        let is_bursting = f64::from(all.running) / self.cells >= 2.0 * mean + BURST;
        !(is_bursting || is_past(SHED_ALL) || (is_past(SHED_HEAVY) && is_heavy()))
    }

    pub fn begin(&mut self, now: Duration, key: Key) {
        if self.functions.len() >= self.room {
            self.functions.retain(|_, function| function.running > 0 || function.at(now).calls > 0.1);
            self.room = 2 * self.functions.len() + 64;
        }
        self.all.begin(now);
        self.functions.entry(key).or_default().begin(now);
    }

    pub fn end(&mut self, now: Duration, key: Key) {
        self.all.end(now);
        if let Some(average) = self.functions.get_mut(&key) {
            average.end(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heavy_functions_are_turned_away_first() {
        let mut gate = Gate::new(1);
        let later = Duration::from_secs(60);
        for _ in 0..10 {
            gate.begin(Duration::ZERO, 1);
        }
        let admitted = |mean| [1, 2].map(|key| gate.admits(later, key, mean));
        assert_eq!([10.0, 9.0, 8.0].map(admitted), [[true, true], [false, true], [false, false]]);
    }

    #[test]
    fn calls_in_turn_stay_at_home_and_a_burst_does_not() {
        let mut gate = Gate::new(1);
        for second in 0..100 {
            assert!(gate.admits(Duration::from_secs(second), 1, 0.0));
            gate.begin(Duration::from_secs(second), 1);
            gate.end(Duration::from_millis(second * 1000 + 999), 1);
        }
        let now = Duration::from_secs(200);
        let mut taken = 0;
        while taken < 100 && gate.admits(now, 1, 0.0) {
            gate.begin(now, 1);
            taken += 1;
        }
        assert_eq!(taken, 4);
    }
}
