//! Tells a borrower how its operations ended.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rustc_hash::FxHashSet;
use warpbox_device::{Owner, Printed};
use warpbox_remote::link::{Link, Route, payload};
use warpbox_remote::message::{Failure, MAX_PRINTED_BYTES, Ran, Reply};
use warpbox_runtime::lending::{Borrower, Reading, Report};
use warpbox_runtime::{Code, Error, Limits, Result};

use super::task::Ticket;

/// Large reads wait while this much is on its way back.
const BULK_BACKLOG: u64 = 48 << 20;
/// The read of a tenant that has nothing on its way need not wait for those of others to cross, until there is
/// this much. It leaves room for four more of the largest reads.
const NEWCOMER_BACKLOG: u64 = 80 << 20;
/// Past this, everything waits.
const BACKLOG: u64 = 96 << 20;
const MAX_READS: usize = 1024;
/// Cancelling looks at every tenant's work, so it is done this often at most.
const CANCEL_PAUSE: Duration = Duration::from_millis(10);

/// A launch or a segment.
struct Running {
    owner: Owner,
    /// Those that have not ended. A step that has not been queued counts as one.
    pieces: usize,
    /// As the borrower asked for it.
    time_limit: Duration,
    error: Option<Error>,
    ran: Ran,
}

/// A read that the runtime has, whose bytes are not on the link yet.
struct Read {
    op: u64,
    owner: Owner,
    size: u64,
    reading: Reading,
    is_cancelled: bool,
}

pub(super) fn cancelled() -> Error {
    Code::Cancelled.because("the borrower stopped this work")
}

fn finished(op: u64, error: Option<&Error>) -> Reply {
    Reply::Finished { op, failure: error.map(Failure::from), ran: None }
}

#[derive(Default)]
pub(super) struct Answers {
    launches: HashMap<u64, Running>,
    reads: Vec<Read>,
    read_bytes: u64,
    reads_may_be_over: bool,
    cancels: FxHashSet<u64>,
    last_cancel: Option<Instant>,
}

impl Answers {
    /// For an operation whose answer has so many bytes.
    pub fn has_room(&self, link: &Link, owner: Owner, bytes: u64) -> bool {
        let total = link.backlog() + self.read_bytes + bytes;
        let is_small = Route::for_size(owner, bytes as usize).lane == 0;
        let is_newcomer =
            || link.backlog_of(owner) == 0 && self.reads.iter().all(|read| read.owner.id != owner.id);
        let fits = total <= BULK_BACKLOG
            || (is_small && total <= BACKLOG)
            || (total <= NEWCOMER_BACKLOG && is_newcomer());
        fits && (bytes == 0 || self.reads.len() < MAX_READS)
    }

    /// Answers for a task that the runtime will not report.
    pub fn finish(&mut self, link: &Link, Ticket { owner, op, step }: Ticket, result: Result<()>) {
        match step {
            Some(step) => self.end_step(link, op, step, result),
            None => {
                _ = link.send(Route { owner, lane: 0 }, &finished(op, result.as_ref().err()), Bytes::new())
            }
        }
    }

    /// For one piece of a step.
    fn end_step(&mut self, link: &Link, op: u64, step: u32, result: Result<()>) {
        let Some(segment) = self.launches.get_mut(&op) else { return };
        let route = Route { owner: segment.owner, lane: 0 };
        if let Err(error) = result {
            link.send(route, &Reply::StepFailed { op, step, failure: Failure::from(&error) }, Bytes::new());
        }
        segment.pieces -= 1;
        if segment.pieces == 0 {
            link.send(route, &Reply::Finished { op, failure: None, ran: Some(segment.ran) }, Bytes::new());
            self.launches.remove(&op);
        }
    }

    pub fn expect_read(&mut self, owner: Owner, op: u64, size: u64, reading: Reading) {
        self.reads.push(Read { op, owner, size, reading, is_cancelled: false });
        self.read_bytes += size;
        self.reads_may_be_over = true;
    }

    pub fn expects_launch(&self, op: u64) -> bool {
        self.launches.contains_key(&op)
    }

    pub fn expect_launch(&mut self, Ticket { owner, op, step }: Ticket, pieces: usize, time_limit: Duration) {
        if step.is_none() {
            self.launches.insert(op, Running { owner, pieces, time_limit, error: None, ran: Ran::default() });
        } else if let Some(segment) = self.launches.get_mut(&op) {
            segment.pieces += pieces - 1;
        }
    }

    pub fn expect_steps(&mut self, segment: Ticket, steps: usize) {
        self.expect_launch(segment, steps, Duration::MAX);
    }

    /// Stops a launch, a segment or a read, unless its whole answer has been sent.
    pub fn cancel(&mut self, link: &Link, owner: Owner, op: u64) {
        if self.expects_launch(op) {
            self.cancels.insert(op);
        } else if let Some(read) = self.reads.iter_mut().find(|read| read.op == op) {
            read.is_cancelled = true;
        } else {
            link.abandon(owner, op, &finished(op, Some(&cancelled())));
        }
    }

    pub fn has_cancels(&self) -> bool {
        !self.cancels.is_empty()
    }

    pub fn note(&mut self, report: Report, link: &Link, limits: &Limits) {
        let Report::Launch { tag: op, step, result, elapsed, removed, printed } = report else {
            self.reads_may_be_over = true;
            return;
        };
        let Some(launch) = self.launches.get_mut(&op) else { return };
        launch.ran.nanoseconds = launch.ran.nanoseconds.saturating_add(elapsed.as_nanos() as u64);
        if let Some(step) = step {
            let [global, private] = &mut launch.ran.removed;
            *global = global.saturating_add(removed.global as u32);
            *private = private.saturating_add(removed.private as u32);
            return self.end_step(link, op, step, result);
        }
        let Some(mut launch) = self.launches.remove(&op) else { return };
        launch.ran.removed = [removed.global as u32, removed.private as u32];
        launch.pieces -= 1;
        launch.error = launch.error.or(result.err());
        if launch.pieces > 0 {
            self.launches.insert(op, launch);
            return;
        }
        let mut failure = launch.error.as_ref().map(Failure::from);
        if let Some(failure) = &mut failure
            && failure.code == Code::TimedOut.name()
            && launch.time_limit > limits.kernel_timeout
        {
            failure.message += " on the lender";
        }
        let Printed { records, is_cut, data } = printed;
        let bytes: Vec<u8> =
            records.iter().take(MAX_PRINTED_BYTES / 8).flat_map(|word| word.to_le_bytes()).collect();
        let route = Route::for_size(launch.owner, bytes.len());
        if !bytes.is_empty() {
            launch.ran.data = data.unwrap_or(0);
            launch.ran.is_cut = is_cut || bytes.len() < 8 * records.len();
            link.stream(route, None, &Reply::More(op), bytes.into());
        }
        link.send(route, &Reply::Finished { op, failure, ran: Some(launch.ran) }, Bytes::new());
    }

    pub fn deliver(&mut self, link: &Link, borrower: &Borrower) {
        if self.has_cancels() && self.last_cancel.is_none_or(|last| last.elapsed() >= CANCEL_PAUSE) {
            borrower.cancel(&std::mem::take(&mut self.cancels));
            self.last_cancel = Some(Instant::now());
        }
        if !std::mem::take(&mut self.reads_may_be_over) {
            return;
        }
        for read in self.reads.extract_if(.., |read| read.reading.is_over()) {
            let Read { op, owner, size, reading, is_cancelled } = read;
            let pieces = if is_cancelled { Err(cancelled()) } else { borrower.collect(reading) };
            match pieces {
                Ok(pieces) => {
                    let route = Route::for_size(owner, size as usize);
                    for bytes in pieces {
                        link.stream(route, Some(op), &Reply::More(op), payload(bytes));
                    }
                    // The end is part of the transfer, so that abandoning it leaves one answer.
                    link.stream(route, Some(op), &finished(op, None), Bytes::new());
                }
                Err(error) => {
                    link.send(Route { owner, lane: 0 }, &finished(op, Some(&error)), Bytes::new());
                }
            }
            link.hurry();
            self.read_bytes -= size;
        }
    }
}
