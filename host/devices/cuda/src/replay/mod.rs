//! Sends recurring sequences of brief launches to the driver as graphs, for as long as that is faster.
//!
//! A launch that may be part of a known sequence takes its place on a stream, but is held back from
//! the driver. When the sequence is complete, one graph runs them all. When something else comes, or
//! nothing, they go one by one. A graph runs its launches in order, so it needs no dependencies.

mod library;
mod recording;
mod sequences;
mod tallies;

use std::hash::{BuildHasher, Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use library::Library;
pub(crate) use recording::{Call, Recording};
use rustc_hash::FxBuildHasher;
use sequences::{LONGEST, MOST_KNOWN, Sequences, Step};
use smallvec::SmallVec;
use tallies::Tallies;
use warpbox_device::{Operation, Result, Shape, Work};

use crate::activity::Activity;
use crate::driver::{Context, Stream};
use crate::lane::{DEPTH, Lane};
use crate::program::variants;

/// How long launches are held for the next to come.
const GAP: Duration = Duration::from_micros(12);
/// The same, while the worker has commands that it has not looked at.
const BUSY_GAP: Duration = Duration::from_micros(100);
/// What a new sequence may lose before it is rejected, and the most of its gains that count for it.
const STAKE: Duration = Duration::from_micros(300);
const MOST_SAVED: Duration = Duration::from_millis(2);
/// Arguments that a sequence has had this often get a recording of their own.
const STEADY: i32 = 4;

pub(crate) struct Replayer {
    sequences: Sequences,
    library: Library,
    arguments: Tallies,
    /// Of the launches that are not brief, which recording must not wait for.
    lengthy: Arc<Activity>,
    /// The time that each sequence has saved, with its stake.
    savings: [Duration; MOST_KNOWN],
    /// A running mean of what the driver takes for one launch.
    launch_time: Duration,
    /// The stream that the latest launch went on, and when, unless a pause has followed.
    latest: Option<(usize, Instant)>,
    /// When the oldest launch that is held came.
    held_since: Instant,
    steps: Vec<Step>,
    params: Vec<u8>,
    replayed: Arc<AtomicU64>,
}

/// Launches are alike if they differ only in their arguments.
fn key(Call { loaded, launch, part }: Call) -> u64 {
    let Shape { grid, block, shared_bytes } = launch.shape;
    FxBuildHasher.hash_one((Arc::as_ptr(loaded), grid, block, shared_bytes, part.first, part.blocks))
}

fn arguments(calls: &[Call]) -> u64 {
    let mut hasher = FxBuildHasher.build_hasher();
    calls.iter().for_each(|call| call.launch.params[..].hash(&mut hasher));
    hasher.finish()
}

impl Replayer {
    /// `replayed` counts the launches that run in graphs.
    pub fn new(context: &Arc<Context>, lengthy: Arc<Activity>, replayed: Arc<AtomicU64>) -> Result<Self> {
        Ok(Self {
            sequences: Sequences::new(),
            library: Library::new(context)?,
            arguments: Tallies::new(),
            lengthy,
            savings: [STAKE; MOST_KNOWN],
            launch_time: Duration::ZERO,
            latest: None,
            held_since: Instant::now(),
            steps: Vec::new(),
            params: Vec::new(),
            replayed,
        })
    }

    /// Puts any operation on a stream.
    pub fn push(
        &mut self,
        lanes: &mut [Lane],
        index: usize,
        operation: Operation,
        is_cancelled: bool,
    ) -> Result<()> {
        let chosen = match &operation.work {
            Work::Launch(launch, part) if launch.is_brief && !operation.timed && !is_cancelled => {
                let loaded = variants(&launch.program).ok().map(|all| all.choose(launch));
                let loaded = loaded.filter(|loaded| !loaded.rewritten.prints());
                loaded.map(|loaded| (key(Call { loaded: &loaded, launch, part: *part }), loaded))
            }
            _ => None,
        };
        let is_same_stream = self.latest.is_some_and(|(lane, _)| lane == index);
        let Some((key, loaded)) = chosen else {
            if is_same_stream {
                self.pause(lanes);
            }
            return lanes[index].push(operation, is_cancelled);
        };
        if !is_same_stream || lanes[index].len() == 0 {
            self.pause(lanes);
        }
        let lane = &mut lanes[index];
        if lane.held() == 0 {
            self.held_since = Instant::now();
        }
        lane.hold(operation, loaded);
        self.sequences.offer(key, &mut self.steps);
        self.follow(lane);
        self.latest = Some((index, Instant::now()));
        Ok(())
    }

    /// Lets the held launches go if no more have come for a while. More cannot come to a full stream.
    pub fn tend(&mut self, lanes: &mut [Lane], has_commands: bool) -> Result<()> {
        let Some((index, since)) = self.latest else { return Ok(()) };
        if lanes[index].len() == DEPTH {
            self.latest = Some((index, Instant::now()));
        } else if since.elapsed() > if has_commands { BUSY_GAP } else { GAP } {
            self.pause(lanes);
            lanes[index].seal()?;
        }
        Ok(())
    }

    /// Call this before kernels are unloaded, while none runs.
    pub fn forget_unloaded(&mut self) {
        self.library.discard_orphans().for_each(|sequence| self.sequences.forget(sequence));
    }

    /// Sends all that is held.
    pub fn pause(&mut self, lanes: &mut [Lane]) {
        if let Some((index, _)) = self.latest.take() {
            self.sequences.pause(&mut self.steps);
            self.follow(&mut lanes[index]);
        }
    }

    fn follow(&mut self, lane: &mut Lane) {
        let mut steps = std::mem::take(&mut self.steps);
        for step in steps.drain(..) {
            match step {
                Step::Direct(count) => self.release(lane, count),
                Step::Replay { sequence, len } => match self.replay(lane, sequence, len) {
                    Ok(true) => _ = self.replayed.fetch_add(len as u64, Ordering::Relaxed),
                    Ok(false) => {
                        self.settle(sequence, Duration::ZERO, GAP);
                        self.release(lane, len);
                    }
                    Err(error) => {
                        tracing::debug!("a sequence is not replayed: {}", error.message());
                        self.reject(sequence);
                        self.release(lane, len);
                    }
                },
                Step::Missed(sequence) => self.settle(sequence, Duration::ZERO, GAP),
                Step::Learned(sequence) => {
                    self.library.discard(sequence);
                    self.savings[sequence] = STAKE;
                }
            }
        }
        self.steps = steps;
    }

    /// Launches the oldest that are held one by one, and learns how long that takes.
    fn release(&mut self, lane: &mut Lane, count: usize) {
        let start = Instant::now();
        lane.release(count);
        self.held_since = Instant::now();
        let each = (self.held_since - start) / count as u32;
        self.launch_time = (self.launch_time * 15 + each.min(4 * self.launch_time + GAP)) / 16;
    }

    /// Returns whether the oldest `len` held launches went as a graph.
    fn replay(&mut self, lane: &mut Lane, sequence: usize, len: usize) -> Result<bool> {
        let calls: SmallVec<[Call; LONGEST]> = lane.held_calls().take(len).map_while(|call| call).collect();
        if calls.len() < len {
            return Ok(false);
        }
        let Some((recording, is_new)) = self.recording(sequence, lane.stream(), &calls)? else {
            return Ok(false);
        };
        recording.adapt(&calls, &mut self.params)?;
        drop(calls);
        recording.start(lane.stream())?;
        lane.note_replay(&recording, len);
        let now = Instant::now();
        let taken = now - std::mem::replace(&mut self.held_since, now);
        if !is_new {
            // The time spent waiting for the launches counts too. One stall must not outweigh many gains.
            let direct = self.launch_time * len as u32;
            self.settle(sequence, direct, taken.min(2 * direct));
        }
        Ok(true)
    }

    /// The best recording for these calls that can be had now, and whether it had to be made.
    fn recording(
        &mut self,
        sequence: usize,
        stream: &Stream,
        calls: &[Call],
    ) -> Result<Option<(Rc<Recording>, bool)>> {
        let arguments = Some(arguments(calls)).filter(|hash| self.arguments.count(*hash) >= STEADY);
        if let Some(known) = self.library.find(sequence, |kept_for| kept_for == arguments) {
            return Ok(Some((known, false)));
        }
        let record = || {
            self.sequences.spend(calls.len()).then(|| self.library.record(sequence, arguments, stream, calls))
        };
        if let Some(new) = self.lengthy.while_quiet(record).flatten().transpose()?.flatten() {
            return Ok(Some((new, true)));
        }
        let other = self.library.find(sequence, |kept_for| kept_for.is_none());
        Ok(other.or_else(|| self.library.find(sequence, |_| true)).map(|other| (other, false)))
    }

    fn settle(&mut self, sequence: usize, gain: Duration, loss: Duration) {
        match (self.savings[sequence] + gain).checked_sub(loss) {
            Some(saved) => self.savings[sequence] = saved.min(MOST_SAVED),
            None => self.reject(sequence),
        }
    }

    fn reject(&mut self, sequence: usize) {
        self.sequences.reject(sequence);
        self.library.discard(sequence);
    }
}
