//! Finds the sequences of launches that recur, and says which to hold back until one is complete.
//! It sees a launch only as a hash, and has no clock and no driver.
//!
//! Sequences are cut to [`LONGEST`], so that the GPU runs one while the next is still arriving.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::tallies::Tallies;

pub(super) const LONGEST: usize = 32;
/// Fewer launches than this gain nothing from a graph.
const SHORTEST: usize = 4;
/// As many as a set of them has bits.
pub(super) const MOST_KNOWN: usize = u64::BITS as usize;
/// A sequence is learned when it has been seen this often.
const SIGHTINGS: i32 = 3;
/// One that proved slower must be seen this many times more.
const DISGRACE: i32 = 1 << 12;
/// Each launch earns one credit, and learning or building costs this many for each launch in the
/// sequence. So however launches come, graphs that never pay take a small share of the time.
const PRICE: usize = 48;
const MOST_CREDIT: usize = 1 << 18;
const BASE: u64 = 0x9e37_79b9_7f4a_7c15;

/// What to do with the oldest launches that are held, or to a sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Launch this many one by one.
    Direct(usize),
    /// The next `len` are this sequence.
    Replay { sequence: usize, len: usize },
    /// Launches were held in vain for this sequence.
    Missed(usize),
    /// This number now stands for a new sequence.
    Learned(usize),
}

#[derive(Default)]
struct Known {
    /// Empty if the number is free.
    keys: Vec<u64>,
    last_used: u64,
}

pub(super) struct Sequences {
    known: Vec<Known>,
    /// The set of sequences that start with each key.
    starts: FxHashMap<u64, u64>,
    held: Vec<u64>,
    /// The set of sequences that start with all that is held.
    candidates: u64,
    /// The longest that is a prefix of what is held.
    complete: Option<usize>,
    is_paused: bool,
    /// The launches that have gone since the last boundary.
    run: Vec<u64>,
    /// The latest launches and their hash, by which a sequence is counted wherever it is cut.
    window: VecDeque<u64>,
    window_hash: u64,
    /// How often each launch, and each run or window of them, was seen.
    launches: Tallies,
    runs: Tallies,
    credit: usize,
    clock: u64,
}

fn extend(hash: u64, key: &u64) -> u64 {
    hash.wrapping_mul(BASE).wrapping_add(*key)
}

fn members(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let first = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(first)
    })
}

impl Sequences {
    pub fn new() -> Self {
        Self {
            known: std::iter::repeat_with(Known::default).take(MOST_KNOWN).collect(),
            starts: FxHashMap::default(),
            held: Vec::new(),
            candidates: 0,
            complete: None,
            is_paused: true,
            run: Vec::new(),
            window: VecDeque::new(),
            window_hash: 0,
            launches: Tallies::new(),
            runs: Tallies::new(),
            credit: MOST_CREDIT,
            clock: 0,
        }
    }

    /// Takes the next launch. Any that `steps` does not dispose of stay held.
    pub fn offer(&mut self, key: u64, steps: &mut Vec<Step>) {
        self.credit = (self.credit + 1).min(MOST_CREDIT);
        // The first after a pause is never held, so a guest that waits for each loses nothing.
        if std::mem::take(&mut self.is_paused) {
            return steps.push(Step::Direct(1));
        }
        let goes_on = |index: &usize| self.known[*index].keys.get(self.held.len()) == Some(&key);
        let mut candidates = members(self.candidates).filter(goes_on).fold(0, |set, index| set | 1 << index);
        if candidates == 0 {
            self.release(steps);
            candidates = self.starts.get(&key).copied().unwrap_or(0);
        }
        self.held.push(key);
        self.candidates = candidates;
        if let Some(index) =
            members(candidates).find(|index| self.known[*index].keys.len() == self.held.len())
        {
            self.complete = Some(index);
            self.candidates &= !(1 << index);
        }
        if self.candidates == 0 {
            self.release(steps);
        }
    }

    /// Nothing follows for now, or nothing that can be replayed. Leaves no launch held.
    pub fn pause(&mut self, steps: &mut Vec<Step>) {
        self.release(steps);
        self.end_run(steps);
        (self.is_paused, self.window_hash) = (true, 0);
        self.window.clear();
    }

    /// Pays for a graph of `len` launches, if there is credit.
    pub fn spend(&mut self, len: usize) -> bool {
        self.credit.checked_sub(PRICE * len).map(|left| self.credit = left).is_some()
    }

    /// Stops holding launches for a sequence that does not pay.
    pub fn reject(&mut self, sequence: usize) {
        let hash = self.known[sequence].keys.iter().fold(0, extend);
        *self.runs.of(hash) = -DISGRACE;
        self.forget(sequence);
    }

    pub fn forget(&mut self, sequence: usize) {
        if let Some(first) = std::mem::take(&mut self.known[sequence].keys).first() {
            let others = self.starts.remove(first).unwrap_or(0) & !(1 << sequence);
            self.starts.extend((others != 0).then_some((*first, others)));
        }
        self.candidates &= !(1 << sequence);
        self.complete.take_if(|index| *index == sequence);
    }

    fn release(&mut self, steps: &mut Vec<Step>) {
        let (mut held, candidates) = (std::mem::take(&mut self.held), std::mem::take(&mut self.candidates));
        let mut len = 0;
        if let Some(sequence) = self.complete.take() {
            self.clock += 1;
            self.known[sequence].last_used = self.clock;
            len = self.known[sequence].keys.len();
            steps.push(Step::Replay { sequence, len });
        } else {
            steps.extend(members(candidates).map(Step::Missed));
        }
        steps.extend((held.len() > len).then(|| Step::Direct(held.len() - len)));
        // A short sequence stays part of the run, so that a longer one can take its place.
        if len == LONGEST {
            self.end_run(steps);
            held.iter().for_each(|key| self.slide(*key));
        } else {
            held.iter().for_each(|key| self.observe(*key, steps));
        }
        held.clear();
        self.held = held;
    }

    fn observe(&mut self, key: u64, steps: &mut Vec<Step>) {
        self.slide(key);
        // A new launch is likely to differ again.
        if self.launches.count(key) == 1 {
            return self.end_run(steps);
        }
        self.run.push(key);
        if self.run.len() == LONGEST {
            self.end_run(steps);
        }
    }

    fn slide(&mut self, key: u64) {
        const OLDEST_WEIGHT: u64 = BASE.wrapping_pow(LONGEST as u32);
        self.window.push_back(key);
        self.window_hash = extend(self.window_hash, &key);
        if self.window.len() > LONGEST {
            let oldest = self.window.pop_front().unwrap_or(0);
            self.window_hash = self.window_hash.wrapping_sub(oldest.wrapping_mul(OLDEST_WEIGHT));
        }
        if self.window.len() == LONGEST {
            self.runs.count(self.window_hash);
        }
    }

    fn end_run(&mut self, steps: &mut Vec<Step>) {
        if self.run.len() >= SHORTEST {
            let hash = self.run.iter().fold(0, extend);
            let seen = if self.run.len() == LONGEST { *self.runs.of(hash) } else { self.runs.count(hash) };
            let rivals = self.starts.get(&self.run[0]).copied().unwrap_or(0);
            let is_new = members(rivals).all(|index| self.known[index].keys != self.run);
            if seen >= SIGHTINGS && is_new && self.spend(self.run.len()) {
                self.learn(steps);
            }
        }
        self.run.clear();
    }

    /// The run takes a free number, or that of the sequence that has gone unused the longest.
    fn learn(&mut self, steps: &mut Vec<Step>) {
        let worth = |index: &usize| (!self.known[*index].keys.is_empty(), self.known[*index].last_used);
        let index = (0..MOST_KNOWN).min_by_key(worth).unwrap_or(0);
        self.forget(index);
        self.clock += 1;
        self.known[index] = Known { keys: self.run.clone(), last_used: self.clock };
        *self.starts.entry(self.run[0]).or_default() |= 1 << index;
        steps.push(Step::Learned(index));
    }
}

#[cfg(test)]
mod tests;
