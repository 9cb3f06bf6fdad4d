//! Code that waits to be loaded or unloaded. Each of those waits for every running kernel, so the
//! worker does them only when none runs. On a busy GPU it holds new launches back for short spells, with
//! exponential backoff, until it finds such a moment.

use std::sync::Arc;
use std::time::Instant;

use crate::command::Load;
use crate::driver::{Context, Function};

/// An awaited load looks for a quiet moment for this long, and then holds new launches back to get one.
const PATIENCE_MS: u128 = 20;
/// A hold that lasted until the GPU was quiet would let one long kernel stop every tenant. So holds are short at
/// first, and double up to the longest, so that a GPU which is merely busy does drain.
const FIRST_HOLD_MS: u128 = 8;
const LONGEST_HOLD_MS: u128 = 64;
/// Launches are held back for one part in so many of the time.
const CYCLE_PER_HOLD: u128 = 8;
/// A load that nobody awaits holds launches back only for the last `HOLD_MS` of each `PERIOD_MS`: a fiftieth of
/// the time.
const PERIOD_MS: u128 = 200;
const HOLD_MS: u128 = 4;

struct Waiting {
    since: Instant,
    load: Load,
}

#[derive(Default)]
pub(crate) struct Loader {
    loads: Vec<Waiting>,
    pub unloads: Vec<Function>,
}

impl Loader {
    pub fn add(&mut self, load: Load) {
        self.loads.retain(|waiting| waiting.load.is_wanted());
        self.loads.push(Waiting { since: Instant::now(), load });
    }

    pub fn is_idle(&self) -> bool {
        self.loads.is_empty() && self.unloads.is_empty()
    }

    pub fn holds_launches(&self) -> bool {
        let is_due = |waiting: &Waiting| is_in_hold(waiting.since.elapsed().as_millis());
        let has_turn = |waiting: &Waiting| is_in_unasked_hold(waiting.since);
        let wanted = || self.loads.iter().filter(|waiting| waiting.load.is_wanted());
        wanted().find(|waiting| waiting.load.is_awaited).is_some_and(is_due)
            || wanted().next().is_some_and(has_turn)
    }

    /// No kernel may be running.
    pub fn work(&mut self, context: &Arc<Context>, max_shared_bytes: u32) {
        self.unloads.clear();
        for Waiting { load, .. } in self.loads.drain(..) {
            if load.is_wanted() {
                (load.task)(context, max_shared_bytes);
            }
        }
    }

    /// Those who wait hear that the device has stopped.
    pub fn give_up(&mut self) {
        self.loads.clear();
    }
}

/// Whether work that nobody awaits, and that has wanted the quiet since then, holds launches back now.
pub(super) fn is_in_unasked_hold(since: Instant) -> bool {
    since.elapsed().as_millis() % PERIOD_MS >= PERIOD_MS - HOLD_MS
}

/// Whether a load that has been awaited for so long holds launches back now.
fn is_in_hold(waited_ms: u128) -> bool {
    let Some(mut left) = waited_ms.checked_sub(PATIENCE_MS) else { return false };
    let mut hold = FIRST_HOLD_MS;
    while hold < LONGEST_HOLD_MS && left >= CYCLE_PER_HOLD * hold {
        left -= CYCLE_PER_HOLD * hold;
        hold *= 2;
    }
    left % (CYCLE_PER_HOLD * hold) < hold
}

#[test]
fn holds_grow_but_leave_most_of_the_time_to_launches() {
    let held: Vec<bool> = (0..30_000).map(is_in_hold).collect();
    let lengths: Vec<usize> =
        held.split(|is_held| !is_held).map(<[bool]>::len).filter(|len| *len > 0).collect();
    assert_eq!(lengths[..5], [8, 16, 32, 64, 64]);
    assert!(lengths.iter().sum::<usize>() < held.len() / 7);
}
