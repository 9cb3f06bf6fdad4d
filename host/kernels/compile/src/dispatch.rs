//! The process's one [`Turns`], with the lock and the clock that it lacks itself.
//!
//! Every change goes through [`change`], which then starts whatever may start. So no job waits while there is a
//! slot for it. A running job holds a [`Turn`], and frees its slot by dropping that.

use std::sync::LazyLock;
use std::time::Instant;

use parking_lot::Mutex;

use crate::turns::{Entry, Turns, Urgency};

/// There is a shared slot for each core, within these bounds. With one, a tenant's quick job would wait for its
/// own slow one, and more would leave too few of the total for other tenants' first jobs.
const MIN_SHARED_SLOTS: usize = 2;
const MAX_SHARED_SLOTS: usize = 4;

/// Called when a job's turn has come. It must not block.
pub(crate) type Start = Box<dyn FnOnce(Turn) + Send>;

static TURNS: LazyLock<Mutex<Turns<Start>>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Mutex::new(Turns::new(cores.clamp(MIN_SHARED_SLOTS, MAX_SHARED_SLOTS), Instant::now()))
});

/// How many jobs of this owner and urgency are waiting or running.
pub(crate) fn count(owner: u64, urgency: Urgency) -> usize {
    TURNS.lock().count(owner, urgency)
}

/// Makes a change to the queue, and then starts whatever may start. No job is started or dropped under the lock.
pub(crate) fn change<T>(action: impl FnOnce(&mut Turns<Start>) -> T) -> T {
    let mut turns = TURNS.lock();
    turns.advance(Instant::now());
    let result = action(&mut turns);
    let ready: Vec<(Entry, Start)> = std::iter::from_fn(|| turns.start_next()).collect();
    drop(turns);
    for (entry, start) in ready {
        start(Turn(entry));
    }
    result
}

/// A slot among the jobs that run.
pub(crate) struct Turn(Entry);

impl Turn {
    /// Blocks a job that has stepped aside until it may go on. `None` if it was withdrawn meanwhile.
    pub fn wait(entry: Entry) -> Option<Self> {
        let (sender, receiver) = std::sync::mpsc::channel();
        change(|turns| turns.add(entry, Box::new(move |turn| drop(sender.send(turn)))));
        receiver.recv().ok()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        change(|turns| turns.finish(self.0));
    }
}
