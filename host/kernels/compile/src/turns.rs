//! Decides which job compiles next. It has no threads and no clock.
//!
//! The algorithm is weighted fair queuing, by virtual time: an owner's *position* is the time for which its jobs
//! have run, over its weight, and the owner that is furthest behind goes first. One that arrives starts level
//! with that one, so idle time is not saved up.
//!
//! A compiler cannot be paused, and may run for minutes. So any jobs may fill the *shared* slots, but beyond
//! those an owner may always start one job if it has none running, up to a fixed total. However much one owner
//! has queued, another's first job starts at once.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

/// The most jobs that run at once. Each may have a process of `compile-memory`, so this bounds their total.
const MAX_RUNNING: usize = 8;
/// Jobs that nobody waits for leave the last slots to those that somebody does.
const MAX_RUNNING_FOR_UNASKED: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    Awaited,
    /// It only makes later launches faster.
    Unasked,
}

/// What the queue knows of a job.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub owner: u64,
    pub weight: u32,
    pub urgency: Urgency,
    /// Jobs are numbered in the order of their arrival.
    pub number: u64,
}

/// One owner's jobs of one urgency.
struct Line<T> {
    waiting: BTreeMap<u64, (Entry, T)>,
    running: usize,
}

impl<T> Line<T> {
    fn len(&self) -> usize {
        self.waiting.len() + self.running
    }
}

/// An owner that has jobs.
struct Lane<T> {
    weight: u32,
    position: f64,
    /// By urgency.
    lines: [Line<T>; 2],
}

impl<T> Lane<T> {
    fn running(&self) -> usize {
        self.lines.iter().map(|line| line.running).sum()
    }
}

/// The first waiting job of a line.
struct Candidate {
    entry: Entry,
    /// Whether its line has another running. First jobs go ahead, since they would else start beyond the shared slots.
    is_extra: bool,
    position: f64,
}

pub(crate) struct Turns<T> {
    shared_slots: usize,
    lanes: HashMap<u64, Lane<T>>,
    /// When the positions were last brought up to date.
    updated: Instant,
}

impl<T> Turns<T> {
    pub fn new(shared_slots: usize, now: Instant) -> Self {
        Self { shared_slots, lanes: HashMap::new(), updated: now }
    }

    /// Call it before each change.
    pub fn advance(&mut self, now: Instant) {
        let elapsed = now.saturating_duration_since(self.updated).as_secs_f64();
        self.updated = now;
        for lane in self.lanes.values_mut() {
            lane.position += elapsed * lane.running() as f64 / f64::from(lane.weight);
        }
    }

    /// How many jobs of this owner and urgency are waiting or running.
    pub fn count(&self, owner: u64, urgency: Urgency) -> usize {
        self.lanes.get(&owner).map_or(0, |lane| lane.lines[urgency as usize].len())
    }

    pub fn add(&mut self, entry: Entry, job: T) {
        let position = self.lanes.values().map(|lane| lane.position).reduce(f64::min).unwrap_or(0.0);
        let lane = self.lanes.entry(entry.owner).or_insert_with(|| Lane {
            weight: 1,
            position,
            lines: std::array::from_fn(|_| Line { waiting: BTreeMap::new(), running: 0 }),
        });
        lane.weight = entry.weight.max(1);
        lane.lines[entry.urgency as usize].waiting.insert(entry.number, (entry, job));
    }

    /// Takes a job out, if it is still waiting.
    pub fn withdraw(&mut self, entry: Entry) -> Option<T> {
        let (_, job) = self.line(entry)?.waiting.remove(&entry.number)?;
        self.forget_if_idle(entry.owner);
        Some(job)
    }

    /// The next job that may start. It counts as running until [`Self::finish`].
    pub fn start_next(&mut self) -> Option<(Entry, T)> {
        let running: usize = self.lanes.values().map(Lane::running).sum();
        let mut candidates = Vec::new();
        for lane in self.lanes.values() {
            for line in &lane.lines {
                let Some((entry, _)) = line.waiting.values().next() else { continue };
                let most = match entry.urgency {
                    _ if line.running > 0 => self.shared_slots,
                    Urgency::Awaited => MAX_RUNNING,
                    Urgency::Unasked => MAX_RUNNING_FOR_UNASKED,
                };
                if running < most {
                    candidates.push(Candidate {
                        entry: *entry,
                        is_extra: line.running > 0,
                        position: lane.position,
                    });
                }
            }
        }
        let order = |a: &Candidate, b: &Candidate| {
            (a.entry.urgency, a.is_extra)
                .cmp(&(b.entry.urgency, b.is_extra))
                .then(a.position.total_cmp(&b.position))
                .then(a.entry.number.cmp(&b.entry.number))
        };
        let entry = candidates.into_iter().min_by(order)?.entry;
        debug_assert!(running < MAX_RUNNING, "there are no more shared slots than slots");
        let line = self.line(entry)?;
        line.running += 1;
        line.waiting.remove(&entry.number)
    }

    pub fn finish(&mut self, entry: Entry) {
        if let Some(line) = self.line(entry) {
            line.running -= 1;
        }
        self.forget_if_idle(entry.owner);
    }

    fn line(&mut self, entry: Entry) -> Option<&mut Line<T>> {
        Some(&mut self.lanes.get_mut(&entry.owner)?.lines[entry.urgency as usize])
    }

    fn forget_if_idle(&mut self, owner: u64) {
        if self.count(owner, Urgency::Awaited) + self.count(owner, Urgency::Unasked) == 0 {
            self.lanes.remove(&owner);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;
    use std::time::Duration;

    use super::*;

    fn entry(owner: u64, weight: u32, number: u64) -> Entry {
        Entry { owner, weight, urgency: Urgency::Awaited, number }
    }

    fn start_all(turns: &mut Turns<()>) -> Vec<u64> {
        std::iter::from_fn(|| turns.start_next()).map(|(entry, ())| entry.number).collect()
    }

    #[test]
    fn a_newcomer_passes_a_backlog_and_a_withdrawn_job_never_starts() {
        let mut turns = Turns::new(2, Instant::now());
        for number in 0..16 {
            turns.add(entry(0, 1, number), ());
        }
        assert_eq!(start_all(&mut turns), [0, 1]);
        turns.add(entry(1, 1, 16), ());
        assert_eq!(start_all(&mut turns), [16]);
        turns.finish(entry(1, 1, 16));
        assert!(turns.withdraw(entry(0, 1, 2)).is_some() && turns.withdraw(entry(0, 1, 1)).is_none());
        turns.finish(entry(0, 1, 0));
        assert_eq!(start_all(&mut turns), [3]);
    }

    #[test]
    fn unasked_jobs_leave_slots_for_awaited_ones_and_the_total_is_bounded() {
        let mut turns = Turns::new(2, Instant::now());
        for owner in 0..20 {
            turns.add(Entry { urgency: Urgency::Unasked, ..entry(owner, 1, owner) }, ());
        }
        assert_eq!(start_all(&mut turns).len(), MAX_RUNNING_FOR_UNASKED);
        for owner in 0..20 {
            turns.add(entry(owner, 1, 20 + owner), ());
        }
        assert_eq!(start_all(&mut turns), [20, 21]);
    }

    #[test]
    fn backlogs_are_served_by_weight() {
        let mut now = Instant::now();
        let mut turns = Turns::new(4, now);
        for number in 0..2000 {
            turns.add(entry(0, 1, 2 * number), ());
            turns.add(entry(1, 2, 2 * number + 1), ());
        }
        let mut running = VecDeque::<Entry>::new();
        let mut seconds = [0.0; 2];
        for _ in 0..900 {
            running.extend(std::iter::from_fn(|| turns.start_next()).map(|(entry, ())| entry));
            now += Duration::from_secs(1);
            turns.advance(now);
            for entry in &running {
                seconds[entry.owner as usize] += 1.0;
            }
            turns.finish(running.pop_front().unwrap());
        }
        assert!((1.95..2.05).contains(&(seconds[1] / seconds[0])), "{seconds:?}");
    }
}
