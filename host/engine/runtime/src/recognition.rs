//! Finds the sequences of brief launches that a program repeats, and queues each as one segment.
//!
//! An invocation's brief launches fall into *windows*. One ends at any other call, or after [`WINDOW`] launches. The
//! tenant remembers a hash of each prefix of its windows, by kernel and shape. For as long as a window begins like a
//! known one, its launches are *held*: checked and proved, but not queued. So launches that never recur are not
//! delayed, and there is no timer.
//!
//! # Invariant
//!
//! No program can tell that a launch is held. Whatever could observe it first [ends the window](Context::end_window):
//! any other call of its invocation, the drop of a buffer that it uses, and another invocation's first use of one.
//! And a segment waits for all that any of its launches needs, so none is held while slow work is queued.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHasher};
use smallvec::SmallVec;
use warpbox_sched::BufferId;

use crate::checked::Label;
use crate::context::Context;
use crate::segment::{PlannedSegment, SegmentBuilder};
use crate::sequence::{KeepAlive, Sequence};
use crate::step::{ShortLaunch, Step};

/// The most launches in a window. The device runs one window while the program makes the next, so a longer one
/// would leave more to do after the last launch, and a shorter one would cost the host more for each.
const WINDOW: usize = 32;
/// Fewer launches than this gain too little as a segment.
const LEAST_LAUNCHES: usize = 4;

type Storages = SmallVec<[BufferId; 16]>;

fn launches(steps: &[Step]) -> impl Iterator<Item = &ShortLaunch> {
    steps.iter().filter_map(Step::as_launch)
}

impl Context {
    /// Queues a brief launch, now or with those that follow it. `may_hold` is asked under a lock that other
    /// invocations take before they first use one of its buffers. It adds those that must be kept alive.
    pub fn queue_brief(&self, step: Step, may_hold: impl FnOnce(&mut Vec<KeepAlive>) -> bool) {
        self.with_sequence(|sequence| {
            let launch = step.as_launch().expect("only a launch is brief");
            let may_hold =
                !sequence.is_closed && !self.invocation.has_slow_work() && may_hold(&mut sequence.kept_alive);
            let is_elsewhere = launches(&sequence.held)
                .next()
                .is_some_and(|first| first.piece.device != launch.piece.device);
            if !may_hold || is_elsewhere {
                self.finish_window(sequence);
                return self.queue_alone(step);
            }
            let earlier = sequence.prefixes.last();
            let prefix = FxBuildHasher.hash_one((earlier, launch.checked.kernel.kind, launch.checked.shape));
            let is_unbroken = sequence.held.len() == sequence.prefixes.len();
            sequence.prefixes.push(prefix);
            if is_unbroken && self.invocation.tenant.prefixes.lock().0.get(&prefix).is_some() {
                sequence.held.push(step);
            } else {
                self.release_held(sequence);
                self.queue_alone(step);
            }
            if sequence.prefixes.len() == WINDOW {
                self.finish_window(sequence);
            }
        });
    }

    /// Queues the launches that are held.
    pub fn end_window(&self) {
        self.with_sequence(|sequence| self.finish_window(sequence));
    }

    /// The same, if any of them uses this storage.
    pub fn end_window_on(&self, storage: BufferId) {
        self.with_sequence(|sequence| {
            if launches(&sequence.held).any(|launch| launch.checked.storages.contains(&storage)) {
                self.finish_window(sequence);
            }
        });
    }

    /// Lets go of every kernel, so that none counts as in use for the sake of a sequence.
    pub fn forget_sequences(&self) {
        self.with_sequence(|sequence| {
            self.finish_window(sequence);
            sequence.segments.clear();
        });
    }

    /// The invocation is over.
    pub fn stop_recognising(&self) {
        self.invocation.sequence.lock().is_closed = true;
        self.forget_sequences();
    }

    fn with_sequence(&self, work: impl FnOnce(&mut Sequence)) {
        let mut sequence = self.invocation.sequence.lock();
        work(&mut sequence);
        if sequence.held.is_empty() && !sequence.kept_alive.is_empty() {
            let unneeded = std::mem::take(&mut sequence.kept_alive);
            drop(sequence);
            drop(unneeded);
        }
    }

    fn finish_window(&self, sequence: &mut Sequence) {
        let is_new = sequence.held.len() < sequence.prefixes.len();
        if is_new && sequence.prefixes.len() >= LEAST_LAUNCHES {
            let known = &mut self.invocation.tenant.prefixes.lock().0;
            for prefix in &sequence.prefixes {
                known.put(*prefix, ());
            }
        }
        sequence.prefixes.clear();
        self.release_held(sequence);
    }

    fn release_held(&self, sequence: &mut Sequence) {
        if sequence.held.len() >= LEAST_LAUNCHES && self.queue_held_together(sequence) {
            sequence.held.clear();
        }
        for step in sequence.held.drain(..) {
            self.queue_alone(step);
        }
    }

    /// Returns whether they could go as one segment.
    fn queue_held_together(&self, Sequence { held, segments, .. }: &mut Sequence) -> bool {
        let mut storages = Storages::new();
        let mut hasher = FxHasher::default();
        for launch in launches(held) {
            (launch.checked.kernel.kind, &launch.checked.params[..]).hash(&mut hasher);
            for storage in &launch.checked.storages {
                let slot = storages.iter().position(|other| other == storage).unwrap_or(storages.len());
                if slot == storages.len() {
                    storages.push(*storage);
                }
                slot.hash(&mut hasher);
            }
        }
        let key = hasher.finish();
        let known = segments.get(&key).filter(|segment| does_the_same(segment, &storages, held)).cloned();
        let Some(segment) = known.or_else(|| self.plan_segment(held, &storages)) else { return false };
        segments.put(key, segment.clone());
        let labels: Arc<[Label]> = launches(held).map(|launch| launch.checked.label).collect();
        let device = launches(held).next().map(|first| first.piece.device);
        self.queue_segment(&segment, &storages, labels, device)
    }

    /// Its slots are the places in `storages`. `None` if the steps do not fit in one segment.
    fn plan_segment(&self, steps: &[Step], storages: &[BufferId]) -> Option<Arc<PlannedSegment>> {
        let slot_of = |storage| storages.iter().position(|other| *other == storage).expect("all are listed");
        let mut builder = SegmentBuilder::default();
        for mut step in steps.iter().cloned() {
            step.rename(|storage| BufferId(slot_of(storage) as u64));
            if !builder.try_add(&Arc::new(step), &self.engine.devices) {
                return None;
            }
        }
        Some(Arc::new(builder.finish(&self.engine.devices)))
    }
}

/// Whether a segment with these storages in its slots does just what the steps would.
fn does_the_same(segment: &PlannedSegment, storages: &[BufferId], steps: &[Step]) -> bool {
    let is_same = |(planned, step): (&Arc<Step>, &Step)| {
        planned.as_launch().zip(step.as_launch()).is_some_and(|(planned, launch)| {
            let in_slots = planned.checked.storages.iter().map(|slot| storages.get(slot.0 as usize));
            planned.checked.is_like(&launch.checked) && in_slots.eq(launch.checked.storages.iter().map(Some))
        })
    };
    segment.steps.len() == steps.len() && segment.steps.iter().zip(steps).all(is_same)
}
