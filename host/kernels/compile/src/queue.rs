//! The one queue of this process for all work on code: compiling, assembling, parsing, validating and guarding.
//!
//! A piece of work waits in its owner's lane until [`turns`](crate::turns) starts it, on a thread of its own, as the
//! current [`Job`]. Its owner is charged for that thread's processor time.
//!
//! The invariant is that work goes on only while someone holds its [`Ticket`]. When that is dropped, a waiting job
//! leaves the queue, and a running one is told to stop, which kills its compiler. To wait together, share the ticket.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use tokio::sync::watch;

use crate::dispatch::{self, Turn, change};
use crate::turns::{Entry, Urgency};
use crate::{Error, Job, Owner, Result, with_processor_time};

/// The most jobs that an owner has, waiting or running, that nobody waits for. One kernel's lean variants fit.
const MAX_UNASKED: usize = 4;

static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);

/// Stands for queued work. Dropping it abandons the work.
#[must_use]
pub struct Ticket<T> {
    job: Job,
    entry: Entry,
    result: Arc<OnceLock<T>>,
    /// Nothing is sent on this. It closes when the work is over, however that comes about.
    running: watch::Receiver<()>,
}

impl<T: Clone> Ticket<T> {
    /// Any number may wait at once.
    pub async fn wait(&self) -> Result<T> {
        let mut running = self.running.clone();
        let _ = running.changed().await;
        self.result.get().cloned().ok_or(Error::Crashed)
    }
}

impl<T> Ticket<T> {
    pub fn is_over(&self) -> bool {
        self.running.has_changed().is_err()
    }
}

impl<T> Drop for Ticket<T> {
    fn drop(&mut self) {
        self.job.stop(Error::Abandoned);
        drop(change(|turns| turns.withdraw(self.entry)));
    }
}

/// Queues work that somebody waits for.
pub fn submit<T: Send + Sync + 'static>(
    owner: Arc<dyn Owner>,
    work: impl FnOnce() -> T + Send + 'static,
) -> Ticket<T> {
    enqueue(owner, Urgency::Awaited, work)
}

/// Queues work that can be done without, behind the rest. `None` if the owner has enough of that already.
pub fn submit_unasked(owner: Arc<dyn Owner>, work: impl FnOnce() + Send + 'static) -> Option<Ticket<()>> {
    let has_room = dispatch::count(owner.id(), Urgency::Unasked) < MAX_UNASKED;
    has_room.then(|| enqueue(owner, Urgency::Unasked, work))
}

fn enqueue<T: Send + Sync + 'static>(
    owner: Arc<dyn Owner>,
    urgency: Urgency,
    work: impl FnOnce() -> T + Send + 'static,
) -> Ticket<T> {
    let number = NEXT_NUMBER.fetch_add(1, Relaxed);
    let entry = Entry { owner: owner.id(), weight: owner.weight(), urgency, number };
    let (sender, running) = watch::channel(());
    let result = Arc::new(OnceLock::new());
    let ticket = Ticket { job: Job::new(owner, Some(entry)), entry, result: result.clone(), running };
    let job = ticket.job.clone();
    let run = move |turn: Turn| {
        let ((), time) = with_processor_time(|| {
            result.get_or_init(|| job.run(turn, work));
            // Once the waiters wake, only they hold the result, so its memory is free as soon as they drop it.
            drop(result);
        });
        job.owner().charge_processor_time(time);
        drop(sender);
    };
    // A thread is kept for a while after its job, since making one takes as long as parsing a small module.
    let start = move |turn: Turn| blocking::unblock(move || run(turn)).detach();
    change(|turns| turns.add(entry, Box::new(start)));
    ticket
}
