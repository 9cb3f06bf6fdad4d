//! Tells a borrower how its operations ended.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rustc_hash::FxHashSet;
use warpbox_device::Printed;
use warpbox_remote::link::{Link, lane_for, payload};
use warpbox_remote::message::{Failure, MAX_PRINTED_BYTES, Ran, Reply};
use warpbox_runtime::lending::{Borrower, Reading, Report};
use warpbox_runtime::{Code, Error, Limits, Result};

/// Large reads wait while this much is on its way back, and all else once there is a little more.
const BULK_BACKLOG: u64 = 48 << 20;
const BACKLOG: u64 = 64 << 20;
const MAX_READS: usize = 1024;
/// Cancelling looks at every tenant's work, so it is done this often at most.
const CANCEL_PAUSE: Duration = Duration::from_millis(10);

struct Running {
    pieces: usize,
    /// As the borrower asked for it.
    time_limit: Duration,
    error: Option<Error>,
    ran: Ran,
}

#[derive(Default)]
pub(super) struct Answers {
    launches: HashMap<u64, Running>,
    /// Each with its number and size.
    reads: Vec<(u64, u64, Reading)>,
    read_bytes: u64,
    has_read_news: bool,
    cancels: FxHashSet<u64>,
    last_cancel: Option<Instant>,
}

impl Answers {
    /// For an operation whose answer has so many bytes.
    pub fn has_room(&self, link: &Link, bytes: u64) -> bool {
        let most = if lane_for(bytes as usize) == 0 { BACKLOG } else { BULK_BACKLOG };
        link.backlog() + self.read_bytes + bytes <= most && (bytes == 0 || self.reads.len() < MAX_READS)
    }

    pub fn finish(&self, link: &Link, op: u64, result: Result<()>) {
        let failure = result.as_ref().err().map(Failure::from);
        link.send(0, &Reply::Finished { op, failure, ran: None }, Bytes::new());
    }

    pub fn expect_read(&mut self, op: u64, size: u64, reading: Reading) {
        self.reads.push((op, size, reading));
        (self.read_bytes, self.has_read_news) = (self.read_bytes + size, true);
    }

    pub fn expects_launch(&self, op: u64) -> bool {
        self.launches.contains_key(&op)
    }

    pub fn expect_launch(&mut self, op: u64, pieces: usize, time_limit: Duration) {
        self.launches.insert(op, Running { pieces, time_limit, error: None, ran: Ran::default() });
    }

    pub fn cancel(&mut self, op: u64) {
        self.cancels.extend(self.expects_launch(op).then_some(op));
    }

    pub fn has_cancels(&self) -> bool {
        !self.cancels.is_empty()
    }

    pub fn note(&mut self, report: Report, link: &Link, limits: &Limits) {
        let Report::Launch { tag: op, result, elapsed, removed, printed } = report else {
            self.has_read_news = true;
            return;
        };
        let Some(mut launch) = self.launches.remove(&op) else { return };
        launch.ran.nanoseconds = launch.ran.nanoseconds.saturating_add(elapsed.as_nanos() as u64);
        launch.ran.removed = [removed.global as u32, removed.private as u32];
        (launch.pieces, launch.error) = (launch.pieces - 1, launch.error.or(result.err()));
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
        let lane = lane_for(bytes.len());
        if !bytes.is_empty() {
            (launch.ran.data, launch.ran.is_cut) =
                (data.unwrap_or(0), is_cut || bytes.len() < 8 * records.len());
            link.stream(lane, &Reply::More(op), bytes.into());
        }
        link.send(lane, &Reply::Finished { op, failure, ran: Some(launch.ran) }, Bytes::new());
    }

    pub fn deliver(&mut self, link: &Link, borrower: &Borrower) {
        if self.has_cancels() && self.last_cancel.is_none_or(|last| last.elapsed() >= CANCEL_PAUSE) {
            borrower.cancel(&std::mem::take(&mut self.cancels));
            self.last_cancel = Some(Instant::now());
        }
        if !std::mem::take(&mut self.has_read_news) {
            return;
        }
        for (op, size, reading) in self.reads.extract_if(.., |(_, _, reading)| reading.is_over()) {
            let (lane, pieces) = (lane_for(size as usize), borrower.collect(reading));
            let failure = pieces.as_ref().err().map(Failure::from);
            for bytes in pieces.unwrap_or_default() {
                link.stream(lane, &Reply::More(op), payload(bytes));
            }
            link.send(lane, &Reply::Finished { op, failure, ran: None }, Bytes::new());
            link.hurry();
            self.read_bytes -= size;
        }
    }
}
