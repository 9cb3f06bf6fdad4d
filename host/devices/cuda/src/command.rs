//! What other threads ask of a device's worker.

use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender, bounded};
use warpbox_compile::Job;
use warpbox_device::{Code, Error, Operation, Result};

use crate::driver::{Context, Function};

/// How often a job that waits for a load looks whether it has been abandoned.
const ABANDON_CHECK: Duration = Duration::from_millis(20);

pub(crate) enum Command {
    Run(Operation),
    Cancel(u64),
    /// Only keeps the worker awake for a while.
    Wake,
    Load(Load),
    Unload(Vec<Function>),
    Close,
}

pub(crate) fn stopped() -> Error {
    Code::DeviceLost.because("the GPU has failed or was closed; run the program again")
}

/// It is given the context, and the shared memory that a block can have.
type Task = Box<dyn FnOnce(&Arc<Context>, u32) + Send>;

/// Work that the worker does once no kernel runs, such as loading code.
pub(crate) struct Load {
    pub task: Task,
    /// Whether a guest waits for it. A lean variant that is made unasked has nobody waiting.
    pub is_awaited: bool,
    /// Held by whoever asked for it. Once that is gone, it is not done, and holds no launch back.
    asker: Weak<()>,
}

impl Load {
    pub fn is_wanted(&self) -> bool {
        self.asker.strong_count() > 0
    }
}

/// Blocks until the worker has done `load`, at a moment when no kernel runs, or until the current job is
/// abandoned.
pub(crate) fn while_quiet<T: Send + 'static>(
    worker: &Sender<Command>,
    is_awaited: bool,
    load: impl FnOnce(&Arc<Context>, u32) -> Result<T> + Send + 'static,
) -> Result<T> {
    let job = Job::current();
    // Give up our turn in the compilers' queue, or one long kernel would keep everyone's compilers waiting. Jobs that
    // nobody awaits keep theirs, since that is what bounds their number.
    if is_awaited {
        job.step_aside();
    }
    let (reply, loaded) = bounded(1);
    let asker = Arc::new(());
    let task: Task = Box::new(move |context, most_shared| drop(reply.send(load(context, most_shared))));
    worker
        .send(Command::Load(Load { task, is_awaited, asker: Arc::downgrade(&asker) }))
        .map_err(|_| stopped())?;
    loop {
        match loaded.recv_timeout(ABANDON_CHECK) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) => job.check()?,
            Err(RecvTimeoutError::Disconnected) => return Err(stopped()),
        }
    }
}
