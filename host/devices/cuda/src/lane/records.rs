//! A lane's part of the memory through which the GPU and the host talk. See [`warpbox_ptx::abi`].

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use warpbox_device::{MAX_STEPS, Records};
use warpbox_ptx::abi::{Report, control, mailbox};

use crate::driver::Pinned;

/// The most launches and transfers on a stream. The driver would block the worker at about a thousand.
pub(super) const DEPTH: usize = 256;

/// In host memory: the mailbox, the progress word, and from the next cache line on a ring of [`DEPTH`] reports.
const PROGRESS: usize = mailbox::BYTES;
const REPORTS: usize = 64;
pub(crate) const HOST_BYTES: usize = REPORTS + DEPTH * Report::BYTES;
/// On the device: a control record for each step of a segment. A lone launch uses the first.
pub(crate) const CONTROL_BYTES: usize = MAX_STEPS * control::BYTES;

pub(crate) struct LaneRecords {
    pub controls: u64,
    /// The host records of all the lanes, and where this one's start.
    pub host: Arc<Pinned>,
    pub offset: usize,
}

/// Reads a record's words by their index.
pub(super) fn reader(words: &[AtomicU64]) -> impl Fn(usize) -> u64 {
    |index| words[index].load(Ordering::Acquire)
}

fn report_offset(place: usize) -> usize {
    REPORTS + place % DEPTH * Report::BYTES
}

impl LaneRecords {
    fn word(&self, offset: usize) -> &AtomicU64 {
        &self.host.words()[(self.offset + offset) / 8]
    }

    fn address(&self, offset: usize) -> u64 {
        self.host.address + (self.offset + offset) as u64
    }

    /// For a step of the operation whose first report has this place.
    pub(super) fn of_launch(&self, place: usize, step: usize) -> Records {
        Records {
            control: self.controls + (step * control::BYTES) as u64,
            mailbox: self.address(0),
            report: self.address(report_offset(place + step)),
            printed: 0,
        }
    }

    pub(super) fn report(&self, place: usize) -> &[AtomicU64] {
        &self.host.words()[(self.offset + report_offset(place)) / 8..][..Report::WORDS]
    }

    pub(super) fn progress_address(&self) -> u64 {
        self.address(PROGRESS)
    }

    /// How many of the lane's operations have ever finished. It wraps round.
    pub(super) fn progress(&self) -> u32 {
        self.word(PROGRESS).load(Ordering::Acquire) as u32
    }

    /// The last operation that began to loop.
    pub(super) fn started(&self) -> u64 {
        self.word(mailbox::STARTED as usize).load(Ordering::Acquire)
    }

    pub(super) fn cancel(&self, id: u64) {
        self.word(mailbox::CANCEL as usize).store(id, Ordering::Release);
    }
}
