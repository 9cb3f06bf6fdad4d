//! What running work knows of the queue: whom to charge, and whether to go on.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::dispatch::Turn;
use crate::turns::Entry;
use crate::{Charge, Error, Owner, Result, host_owner};

thread_local! {
    static CURRENT: RefCell<Option<Job>> = const { RefCell::new(None) };
}

/// A job has a thread to itself, so code at any depth finds it with [`Job::current`].
#[derive(Clone)]
pub struct Job(Arc<State>);

struct State {
    owner: Arc<dyn Owner>,
    /// `None` for work outside the queue.
    entry: Option<Entry>,
    /// `None` before and after it runs, and while it has stepped aside.
    turn: Mutex<Option<Turn>>,
    held: Mutex<Charge>,
    /// Why it must stop: it was abandoned, or refused memory.
    stopped: OnceLock<Error>,
}

/// Gives back what a job has, however it ends.
struct Running<'a>(&'a Job);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        CURRENT.take();
        drop(self.0.take_held());
        self.0.step_aside();
    }
}

impl Job {
    pub(crate) fn new(owner: Arc<dyn Owner>, entry: Option<Entry>) -> Self {
        let held = Mutex::new(Charge::new(owner.clone()));
        Self(Arc::new(State { owner, entry, turn: Mutex::new(None), held, stopped: OnceLock::new() }))
    }

    /// On a thread that the queue did not start, work is the host's own: it has no limit, and is never stopped.
    pub fn current() -> Self {
        CURRENT.with_borrow(Clone::clone).unwrap_or_else(|| Self::new(host_owner(), None))
    }

    pub(crate) fn run<T>(&self, turn: Turn, work: impl FnOnce() -> T) -> T {
        *self.0.turn.lock() = Some(turn);
        CURRENT.set(Some(self.clone()));
        let _running = Running(self);
        work()
    }

    pub fn owner(&self) -> &Arc<dyn Owner> {
        &self.0.owner
    }

    /// Only the first reason is kept.
    pub(crate) fn stop(&self, reason: Error) {
        self.0.stopped.get_or_init(|| reason);
    }

    /// Fails if it must stop.
    pub fn check(&self) -> Result<()> {
        match self.0.stopped.get() {
            Some(reason) => Err(reason.clone()),
            None => Ok(()),
        }
    }

    /// Adds to a charge. A refusal stops the job.
    pub(crate) fn add_to(&self, charge: &mut Charge, bytes: u64) -> Result<()> {
        self.check()?;
        charge.add(bytes).inspect_err(|refusal| self.stop(refusal.clone()))
    }

    /// Charges for memory that it is about to use, until it ends. A refusal stops the job.
    pub fn hold(&self, bytes: u64) -> Result<()> {
        self.add_to(&mut self.0.held.lock(), bytes)
    }

    /// The charge for all that it has held so far, for a result that keeps that much.
    pub fn take_held(&self) -> Charge {
        std::mem::replace(&mut *self.0.held.lock(), Charge::new(self.0.owner.clone()))
    }

    /// Lets another job run, while this one waits for something that is not the processor.
    pub fn step_aside(&self) {
        let turn = self.0.turn.lock().take();
        drop(turn);
    }

    /// Call it before heavy work. If the job has stepped aside, this blocks until its turn comes again.
    pub(crate) fn take_turn(&self) -> Result<()> {
        self.check()?;
        let has_turn = self.0.turn.lock().is_some();
        if !has_turn && let Some(entry) = self.0.entry {
            let turn = Turn::wait(entry);
            *self.0.turn.lock() = turn;
        }
        self.check()
    }
}
