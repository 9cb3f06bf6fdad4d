//! Code that waits to be loaded or unloaded. Each of those waits for every running kernel, so the
//! worker does them only when none runs.

use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::{Sender, bounded};
use warpbox_device::Result;

use crate::driver::{Context, Function};
use crate::worker::{Command, stopped};

/// An awaited load looks for a quiet moment for this long, and then holds new launches back to get one.
const PATIENCE_MS: u128 = 20;
/// One long kernel must not so stop everyone. The holds are short and rare, though they grow, so that a
/// GPU which is merely busy does drain.
const FIRST_HOLD_MS: u128 = 8;
const LONGEST_HOLD_MS: u128 = 64;
const CYCLE_PER_HOLD: u128 = 8;
/// One that nothing waits for holds them back only for the last milliseconds of each such period.
const PERIOD_MS: u128 = 200;
const HOLD_MS: u128 = 4;

/// It is given the context, and the shared memory that a block can have.
type Task = Box<dyn FnOnce(&Arc<Context>, u32) + Send>;

pub(crate) struct Load {
    task: Task,
    is_awaited: bool,
}

/// Blocks until the worker has done `load`, at a moment when no kernel runs.
pub(crate) fn while_quiet<T: Send + 'static>(
    worker: &Sender<Command>,
    is_awaited: bool,
    load: impl FnOnce(&Arc<Context>, u32) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (reply, loaded) = bounded(1);
    let task: Task = Box::new(move |context, most_shared| drop(reply.send(load(context, most_shared))));
    worker.send(Command::Load(Load { task, is_awaited })).map_err(|_| stopped())?;
    loaded.recv().map_err(|_| stopped())?
}

#[derive(Default)]
pub(crate) struct Loader {
    loads: Vec<(Instant, Load)>,
    pub unloads: Vec<Function>,
}

impl Loader {
    pub fn add(&mut self, load: Load) {
        self.loads.push((Instant::now(), load));
    }

    pub fn is_idle(&self) -> bool {
        self.loads.is_empty() && self.unloads.is_empty()
    }

    pub fn holds_launches(&self) -> bool {
        let is_due = |(since, _): &(Instant, Load)| is_in_hold(since.elapsed().as_millis());
        let has_turn =
            |(since, _): &(Instant, Load)| since.elapsed().as_millis() % PERIOD_MS >= PERIOD_MS - HOLD_MS;
        self.loads.iter().find(|(_, load)| load.is_awaited).is_some_and(is_due)
            || self.loads.first().is_some_and(has_turn)
    }

    /// No kernel may be running.
    pub fn work(&mut self, context: &Arc<Context>, max_shared_bytes: u32) {
        self.unloads.clear();
        for (_, load) in self.loads.drain(..) {
            (load.task)(context, max_shared_bytes);
        }
    }

    /// Those who wait hear that the device has stopped.
    pub fn give_up(&mut self) {
        self.loads.clear();
    }
}

/// Whether a load that has been awaited for so long holds launches back now.
fn is_in_hold(waited_ms: u128) -> bool {
    let Some(mut left) = waited_ms.checked_sub(PATIENCE_MS) else { return false };
    let mut hold = FIRST_HOLD_MS;
    while hold < LONGEST_HOLD_MS && left >= CYCLE_PER_HOLD * hold {
        (left, hold) = (left - CYCLE_PER_HOLD * hold, 2 * hold);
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
