//! Hands a finished operation's outcome and output to its invocation. This runs under the engine's lock.

use std::sync::atomic::Ordering::SeqCst;

use warpbox_device::{Error, Printed};
use warpbox_sched::{OpId, Outcome};

use crate::feed::Report;
use crate::job::{Job, Task};

/// `entries` is what the scheduler took to track it.
pub(super) fn retire(op: OpId, mut job: Job, entries: usize, outcome: Outcome<Error>) {
    if matches!(outcome, Outcome::Inherited(_)) {
        // What ran on spoiled bytes must not show them.
        job.result.printed = Printed::default();
    }
    let is_borrowed = job.invocation.feed.get().is_some();
    let report = if is_borrowed { take_report(&mut job, &outcome) } else { None };
    let Job { invocation, task, mut result, promise, held_bytes, .. } = job;
    match &task {
        Task::Launch(piece) if !result.printed.records.is_empty() => {
            let printed = std::mem::take(&mut result.printed);
            invocation.output.add(piece.kernel.clone(), piece.launch.data, printed);
        }
        Task::Collect { host_copy, range } => result.bytes = host_copy.bytes(range),
        _ => {}
    }
    if outcome.error().is_some() {
        invocation.has_failed.store(true, SeqCst);
    }
    if let Outcome::Failed(error) = &outcome
        && !is_borrowed
    {
        invocation.add_unreported(op, error);
    }
    if let Some(promise) = promise {
        let result = match outcome.error() {
            Some(error) => Err(error.clone()),
            None => Ok(result),
        };
        *promise.lock() = Some(result);
    }
    invocation.retired(entries, held_bytes);
    if let Some(feed) = invocation.feed.get()
        && let Some(report) = report
    {
        feed(report);
    }
}

/// What a borrower is told, if anything. A launch's result goes into the report.
fn take_report(job: &mut Job, outcome: &Outcome<Error>) -> Option<Report> {
    let Task::Launch(piece) = &job.task else { return job.promise.is_some().then_some(Report::Read) };
    let result = std::mem::take(&mut job.result);
    Some(Report::Launch {
        tag: piece.tag,
        result: match outcome.error() {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        },
        elapsed: result.elapsed,
        removed: result.removed,
        printed: Printed { data: Some(piece.launch.data), ..result.printed },
    })
}
