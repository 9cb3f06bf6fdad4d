//! Code that waits to be loaded or unloaded. Each of those waits for every running kernel, so the
//! worker does them only when none runs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Sender, bounded};
use warpbox_device::Result;

use crate::driver::{Context, Function};
use crate::worker::{Command, stopped};

/// How long an awaited load looks for a quiet moment before it holds new launches back to get one.
const PATIENCE: Duration = Duration::from_millis(50);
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
        let is_due = |(since, load): &(Instant, Load)| load.is_awaited && since.elapsed() > PATIENCE;
        let has_turn =
            |(since, _): &(Instant, Load)| since.elapsed().as_millis() % PERIOD_MS >= PERIOD_MS - HOLD_MS;
        self.loads.iter().any(is_due) || self.loads.first().is_some_and(has_turn)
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
