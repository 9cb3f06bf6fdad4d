//! The choice of side for calls of one function that are alike. It is told of times, and reads no clock.
//!
//! The side that has been faster runs. The other is tried again whenever the first has run for many times what the
//! trial is expected to lose, so trials take a small share of the time, and no measurement is believed for ever.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::{Call, Side};

const SAMPLES: usize = 7;
/// Trials lose about one part in this many.
const PATIENCE: f64 = 100.0;
/// However close the sides are, so many calls pass between trials.
const LEAST_GAP: f64 = 8.0;
/// A side's first calls may compile, load or allocate, so it is never judged by fewer than this.
const TRIAL_CALLS: u8 = 2;
/// A side is first tried once the other has taken this many nanoseconds.
const FIRST_TRIAL: f64 = 2e6;
/// With nothing to go by, a call of this size starts on the GPU.
const LARGE: u64 = 1 << 18;
/// A side that wins by this factor is taken to win at sizes that suit it better.
const CLEAR: f64 = 2.0;
/// What a side that never finishes counts as, over the other.
const FAILING: f64 = 4.0;
const MAX_UNFINISHED: u8 = 3;
/// Of so many calls on the GPU, two are waited for: one to empty the queue, and one to time.
const PERIOD: u64 = 32;
/// About the nanoseconds of calls on the CPU that one plan covers.
const LEASE: f64 = 1e6;
const MAX_REPEATS: u32 = 1024;

/// Where the arguments are, and the size to within half a doubling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Case {
    moves: [bool; 2],
    size: u32,
}

impl Case {
    pub fn of(call: Call) -> Self {
        let moves = [call.upload_bytes > 0, call.download_bytes > 0];
        Self { moves, size: (2.0 * (call.size.max(1) as f64).log2()) as u32 }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub side: Side,
    pub repeats: u32,
    /// Whether the call waits for its inputs and results, and whether its time then counts.
    pub waits: bool,
    counts: bool,
}

struct Sample {
    size: f64,
    nanoseconds: f64,
    /// The nanoseconds that have gone to reading its results since.
    tab: Arc<AtomicU64>,
}

pub(super) struct Record {
    /// The latest of each side.
    samples: [VecDeque<Sample>; 2],
    /// The side to start on, and how many times slower other sizes have shown the other to be.
    first: Side,
    lead: Option<f64>,
    /// The side on trial, with the calls that it has left.
    trial: Option<(Side, u8)>,
    /// Nanoseconds since the last trial.
    spent: f64,
    gpu_calls: u64,
    /// The calls that began before any had finished.
    unfinished: u8,
}

impl Side {
    fn other(self) -> Self {
        if self == Self::Cpu { Self::Gpu } else { Self::Cpu }
    }
}

impl Record {
    pub fn new(call: Call, known: &BTreeMap<Case, Self>, is_accelerated: bool) -> Self {
        let case = Case::of(call);
        let lead = |side: Side, (other, record): (&Case, &Self)| {
            let lead = record.cost(side.other()).zip(record.cost(side)).map(|(slow, fast)| slow / fast);
            let lead = lead.or(record.lead.filter(|_| record.first == side));
            lead.filter(|lead| other.moves == case.moves && *lead >= CLEAR).map(|lead| (side, lead))
        };
        let smaller = known.range(..case).next_back().and_then(|entry| lead(Side::Gpu, entry));
        let larger = known.range(case..).next().and_then(|entry| lead(Side::Cpu, entry));
        let suits_gpu = (is_accelerated && call.size >= LARGE) || call.download_bytes > call.upload_bytes;
        let (first, lead) = match smaller.xor(larger) {
            Some((side, lead)) => (side, Some(lead)),
            None => (if suits_gpu { Side::Gpu } else { Side::Cpu }, None),
        };
        Self {
            samples: Default::default(),
            first,
            lead,
            trial: None,
            spent: 0.0,
            gpu_calls: 0,
            unfinished: 0,
        }
    }

    /// Nanoseconds for each unit of size. Disturbances only add time, so it is one of the lowest.
    fn cost(&self, side: Side) -> Option<f64> {
        let each = |sample: &Sample| (sample.nanoseconds + sample.tab.load(Relaxed) as f64) / sample.size;
        let mut costs: smallvec::SmallVec<[f64; SAMPLES]> =
            self.samples[side as usize].iter().map(each).collect();
        costs.sort_by(f64::total_cmp);
        costs.get(costs.len().saturating_sub(1) / 3).copied()
    }

    pub fn choose(&mut self, size: u64) -> Choice {
        let costs = [Side::Cpu, Side::Gpu].map(|side| self.cost(side).map(|cost| cost * size.max(1) as f64));
        let best = match costs {
            [Some(cpu), Some(gpu)] => {
                if cpu <= gpu {
                    Side::Cpu
                } else {
                    Side::Gpu
                }
            }
            [Some(_), None] => Side::Cpu,
            [None, Some(_)] => Side::Gpu,
            [None, None] if self.unfinished < MAX_UNFINISHED => self.first,
            [None, None] => Side::Cpu,
        };
        self.unfinished = self.unfinished.saturating_add((costs == [None; 2]).into());
        let (own, other) = (costs[best as usize].unwrap_or(0.0), costs[best.other() as usize]);
        let due = match other.or(self.lead.map(|lead| lead * own)) {
            Some(other) => (PATIENCE * f64::from(TRIAL_CALLS) * (other - own)).max(LEAST_GAP * own),
            None => FIRST_TRIAL,
        };
        let is_judged = self.samples[best as usize].len() >= TRIAL_CALLS.into();
        if self.trial.is_none() && is_judged && self.spent >= due {
            (self.trial, self.spent) = (Some((best.other(), TRIAL_CALLS)), 0.0);
            self.lead.get_or_insert(FAILING);
        }
        if let Some((side, left)) = self.trial {
            self.trial = (left > 1).then_some((side, left - 1));
            self.gpu_calls = 0;
            return Choice { side, repeats: 0, waits: true, counts: true };
        }
        let mut choice = Choice { side: best, repeats: 0, waits: true, counts: true };
        match best {
            Side::Cpu if is_judged => choice.repeats = ((LEASE / own) as u32).min(MAX_REPEATS),
            Side::Cpu => {}
            Side::Gpu => {
                // A new winner is timed until it has all its samples.
                if let Some(turn) = self.gpu_calls.checked_sub(SAMPLES as u64).map(|calls| calls % PERIOD) {
                    (choice.waits, choice.counts) = (turn >= PERIOD - 2, turn == PERIOD - 1);
                }
                self.gpu_calls += 1;
            }
        }
        self.spent += own * f64::from(1 + choice.repeats);
        choice
    }

    pub fn observe(&mut self, choice: Choice, size: u64, time: Duration, tab: Arc<AtomicU64>) {
        let samples = &mut self.samples[choice.side as usize];
        if choice.counts {
            samples.truncate(SAMPLES - 1);
            samples.push_front(Sample {
                size: size.max(1) as f64,
                nanoseconds: (time.as_nanos() as f64).max(1.0),
                tab,
            });
        }
    }
}

#[cfg(test)]
mod tests;
