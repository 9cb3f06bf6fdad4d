//! One sequential program's queue, and the failures that it has not heard of.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::Notify;
use warpbox_device::Error;
use warpbox_sched::{OpId, Outcome};

use crate::Limits;
use crate::job::{Job, Task};
use crate::lending::{self, Feed};
use crate::output::Output;
use crate::share::Share;

/// Later failures still spoil what they wrote; they are only left out of `synchronize`.
const MAX_UNREPORTED: usize = 1024;
/// An operation that takes this many entries to track counts as one more in the queue.
const WEIGHT_PER_PLACE: usize = 128;

pub(crate) struct Account {
    pub share: Arc<Share>,
    /// The tenant's, as they were when it began.
    pub limits: Limits,
    queued_places: AtomicUsize,
    queued_bytes: AtomicU64,
    unreported: Mutex<BTreeMap<OpId, Error>>,
    /// Whether any operation has ended with an error, its own or inherited.
    pub has_failed: AtomicBool,
    pub output: Output,
    /// Told whenever an operation retires.
    pub progress: Notify,
    /// Set for a borrower.
    pub feed: OnceLock<Feed>,
}

fn places(weight: usize) -> usize {
    1 + weight / WEIGHT_PER_PLACE
}

impl Account {
    pub fn new(share: Arc<Share>) -> Self {
        let (queued_places, queued_bytes, unreported, has_failed, progress, feed) = Default::default();
        let limits = share.limits.lock().clone();
        let output = Output::new(limits.printf_output);
        Self { share, limits, queued_places, queued_bytes, unreported, has_failed, output, progress, feed }
    }

    pub fn is_idle(&self) -> bool {
        self.queued_places.load(SeqCst) == 0
    }

    /// For an operation that holds `bytes`.
    pub fn has_room(&self, bytes: u64) -> bool {
        let held = self.queued_bytes.load(SeqCst);
        self.queued_places.load(SeqCst) < self.limits.queued_operations
            && (held == 0 || held + bytes <= self.limits.queued_bytes)
    }

    pub fn queued(&self, weight: usize, bytes: u64) {
        self.queued_places.fetch_add(places(weight), SeqCst);
        self.queued_bytes.fetch_add(bytes, SeqCst);
    }

    pub fn retired(&self, op: OpId, mut job: Job, weight: usize, outcome: Outcome<Error>) {
        let report = self.feed.get().and_then(|_| lending::report(&mut job, &outcome));
        match &job.task {
            // What ran on spoiled bytes must not show them.
            Task::Launch(piece)
                if !job.fruit.printed.records.is_empty() && !matches!(outcome, Outcome::Inherited(_)) =>
            {
                self.output.add(
                    piece.kernel.clone(),
                    piece.launch.data,
                    std::mem::take(&mut job.fruit.printed),
                )
            }
            Task::Collect { parcel, range } => job.fruit.bytes = parcel.bytes(range),
            _ => {}
        }
        if outcome.error().is_some() {
            self.has_failed.store(true, SeqCst);
        }
        if let (Outcome::Failed(error), None) = (&outcome, self.feed.get()) {
            let mut unreported = self.unreported.lock();
            // A lost device fails much with one error, which is reported once.
            if unreported.len() < MAX_UNREPORTED && !unreported.values().any(|other| other == error) {
                unreported.insert(op, error.clone());
            }
        }
        if let Some(promise) = job.promise {
            *promise.lock() = Some(outcome.error().map_or(Ok(job.fruit), |error| Err(error.clone())));
        }
        self.queued_bytes.fetch_sub(job.held_bytes, SeqCst);
        self.queued_places.fetch_sub(places(weight), SeqCst);
        self.progress.notify_waiters();
        self.feed.get().zip(report).into_iter().for_each(|(feed, report)| feed(report));
    }

    pub fn next_unreported(&self) -> Option<Error> {
        self.unreported.lock().pop_first().map(|(_, error)| error)
    }

    pub fn reported(&self, error: &Error) {
        self.unreported.lock().retain(|_, other| other != error);
    }
}
