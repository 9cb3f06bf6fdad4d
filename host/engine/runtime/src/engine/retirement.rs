//! Hands a finished operation's outcome and output to its invocation. This runs under the engine's lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use warpbox_device::{Error, Printed, Result};
use warpbox_ptx::Removed;
use warpbox_sched::{OpId, Outcome};

use crate::feed::{Feed, Report};
use crate::invocation::{Invocation, Origin};
use crate::job::{Job, OpResult, Task};
use crate::queued::{QueuedSegment, StepError};

/// `entries` is what the scheduler took to track it. Returns its invocation, whose waiters must be woken.
pub(super) fn retire(op: OpId, job: Box<Job>, entries: usize, outcome: Outcome<Error>) -> Arc<Invocation> {
    let load = job.load(entries);
    let Job { invocation, task, mut result, promise, .. } = *job;
    if matches!(outcome, Outcome::Inherited(_)) {
        // What ran on spoiled bytes must not show them.
        result.printed = Printed::default();
    }
    let feed = invocation.feed.get();
    match &task {
        Task::Launch(piece) if feed.is_none() && !result.printed.records.is_empty() => {
            let printed = std::mem::take(&mut result.printed);
            invocation.output.add(piece.kernel.clone(), piece.launch.data, printed);
        }
        Task::Segment(segment) => {
            for &StepError { step, ref outcome } in &segment.errors {
                note_outcome(&invocation, Origin { op, step }, outcome);
            }
        }
        Task::Collect { host_copy, range } => result.bytes = host_copy.bytes(range),
        _ => {}
    }
    note_outcome(&invocation, Origin { op, step: 0 }, &outcome);
    let mut unclaimed = None;
    match promise {
        Some(promise) => *promise.lock() = Some(result_of(&outcome).map(|()| result)),
        None => unclaimed = Some(result),
    }
    invocation.retired(load);
    if let Some(feed) = feed {
        report(feed, &task, unclaimed, &outcome);
    }
    invocation
}

fn result_of(outcome: &Outcome<Error>) -> Result<()> {
    outcome.error().map_or(Ok(()), |error| Err(error.clone()))
}

fn note_outcome(invocation: &Invocation, origin: Origin, outcome: &Outcome<Error>) {
    if outcome.error().is_some() {
        invocation.has_failed.store(true, SeqCst);
    }
    if let Outcome::Failed(error) = outcome
        && invocation.feed.get().is_none()
    {
        invocation.add_unreported(origin, error);
    }
}

/// Tells a borrower. `result` is `None` if it went to a promise.
fn report(feed: &Feed, task: &Task, result: Option<OpResult>, outcome: &Outcome<Error>) {
    match (task, result) {
        (_, None) => feed(Report::Read),
        (Task::Launch(piece), Some(OpResult { elapsed, removed, printed, .. })) => feed(Report::Launch {
            tag: piece.label.tag,
            step: piece.label.step,
            result: result_of(outcome),
            elapsed,
            removed,
            printed: Printed { data: Some(piece.launch.data), ..printed },
        }),
        (Task::Segment(segment), Some(result)) => report_steps(feed, segment, result.removed),
        _ => {}
    }
}

/// The device tells only the sum of the checks that were removed, so that is shared out in order.
fn report_steps(feed: &Feed, segment: &QueuedSegment, mut unshared: Removed) {
    let mut errors = segment.errors.iter().peekable();
    for (index, (step, label)) in segment.planned.steps.iter().zip(&*segment.labels).enumerate() {
        let error = errors.next_if(|error| error.step == index);
        let Some(launch) = step.as_launch() else { continue };
        let kernel = &launch.checked.kernel.valid;
        let removed = Removed {
            global: unshared.global.min(kernel.global_accesses()),
            private: unshared.private.min(kernel.private_accesses()),
        };
        unshared.global -= removed.global;
        unshared.private -= removed.private;
        feed(Report::Launch {
            tag: label.tag,
            step: label.step,
            result: error.map_or(Ok(()), |error| result_of(&error.outcome)),
            elapsed: Duration::ZERO,
            removed,
            printed: Printed::default(),
        });
    }
}
