//! Measures several contenders in turn. One that fails drops out, and the others carry on.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use workloads::Round;

pub const ROUNDS: usize = 11;
/// Rounds that come first and are not counted.
const WARM_UP: usize = 2;
/// How long [`settle`] lasts: time for a few runs of the assembler, one after another.
const SETTLING: Duration = Duration::from_millis(1500);
/// Code is loaded only while no kernel runs, so [`settle`] leaves the GPU idle this long between rounds.
const PAUSE: Duration = Duration::from_millis(50);

static HAS_FAILED: AtomicBool = AtomicBool::new(false);

/// Prints an error and remembers it for the exit status.
pub fn reported<T>(label: &str, result: Result<T>) -> Option<T> {
    match result {
        Ok(value) => Some(value),
        Err(error) => {
            eprintln!("error: {label}: {error:#}");
            HAS_FAILED.store(true, Ordering::Relaxed);
            None
        }
    }
}

pub fn has_failed() -> bool {
    HAS_FAILED.load(Ordering::Relaxed)
}

pub trait Contender {
    /// Waits until it can start.
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    /// Runs a round, checks its result, and returns its seconds.
    fn round(&mut self, round: Round) -> Result<f64>;
}

/// The quartiles of a contender's seconds, unless it failed.
pub type Sample = Option<[f64; 3]>;

/// A contender, until it fails.
pub struct Entry {
    label: String,
    contender: Option<Box<dyn Contender>>,
}

impl Entry {
    pub fn new(label: String, contender: Result<impl Contender + 'static>) -> Self {
        let ready = contender.and_then(|mut contender| contender.prepare().map(|()| contender));
        Self { contender: reported(&label, ready).map(|contender| Box::new(contender) as _), label }
    }

    /// Runs these rounds, and returns the seconds of the last.
    fn turn(&mut self, rounds: &[Round]) -> Option<f64> {
        let contender = self.contender.as_mut()?;
        let seconds = reported(&self.label, rounds.iter().try_fold(0.0, |_, &round| contender.round(round)));
        if seconds.is_none() {
            self.contender = None;
        }
        seconds
    }
}

/// Runs guests with pauses, while their lean variants are compiled and loaded in the background. They share the
/// time. The first round is a whole one, and the others are of the kind given.
pub fn settle(guests: &mut [Entry], round: Round) {
    for guest in guests.iter_mut() {
        guest.turn(&[Round::Whole]);
    }
    let start = Instant::now();
    while start.elapsed() < SETTLING {
        for guest in guests.iter_mut() {
            guest.turn(&[round]);
        }
        std::thread::sleep(PAUSE);
    }
}

fn interleave<const N: usize>(entries: &mut [&mut Entry; N], turn: &[Round]) -> [Sample; N] {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..WARM_UP + ROUNDS {
        for (entry, times) in entries.iter_mut().zip(&mut times) {
            if let Some(seconds) = entry.turn(turn) {
                times.push(seconds);
            }
        }
    }
    times.map(|mut times| {
        let times = times.get_mut(WARM_UP..WARM_UP + ROUNDS)?;
        times.sort_by(f64::total_cmp);
        Some([1, 2, 3].map(|quarter| times[ROUNDS * quarter / 4]))
    })
}

/// From the first upload to the last read.
pub fn whole<const N: usize>(mut entries: [&mut Entry; N]) -> [Sample; N] {
    interleave(&mut entries, &[Round::Whole])
}

/// With the data resident. A turn is two rounds, and the first pays for the GPU's change of process.
/// A last round shows that the results are made anew.
pub fn resident<const N: usize>(mut entries: [&mut Entry; N]) -> [Sample; N] {
    for entry in &mut entries {
        entry.turn(&[Round::Whole]);
    }
    let samples = interleave(&mut entries, &[Round::Resident; 2]);
    std::array::from_fn(|index| entries[index].turn(&[Round::Scrubbed]).and(samples[index]))
}

#[cfg(test)]
mod tests {
    use anyhow::{Context, Result};

    use super::{Contender, Entry, Round, whole};

    impl Contender for std::vec::IntoIter<f64> {
        fn round(&mut self, _: Round) -> Result<f64> {
            self.next().context("out of rounds")
        }
    }

    #[test]
    fn warming_up_is_not_counted_and_a_failure_stops_only_its_contender() {
        let entry = |times: Vec<f64>| Entry::new("test".into(), Ok(times.into_iter()));
        let mut brief = entry(vec![1.0; 5]);
        let mut steady = entry((1..=13).rev().map(f64::from).collect());
        assert_eq!(whole([&mut brief, &mut steady]), [None, Some([3.0, 6.0, 9.0])]);
    }
}
