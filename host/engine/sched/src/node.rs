//! What the scheduler knows of one operation.

use std::time::Duration;

use smallvec::SmallVec;

use crate::windows::Pass;
use crate::{Op, OpId, Outcome, Place, Ticket, Work};

/// How many parts of one operation the device holds at once: enough to keep it busy, and few enough
/// that stopping is quick.
pub(crate) const MAX_PARTS_IN_FLIGHT: usize = 3;

/// An operation that has not retired. The fields that other operations update come first, in a fixed layout,
/// so that in a deep queue such an update misses the cache only once.
#[repr(C)]
pub(crate) struct Node<W: Work> {
    /// The dependencies that keep it from its device: those with parts still to issue, and those that run
    /// elsewhere and have not retired.
    pub unissued: u32,
    /// The dependencies that have not retired.
    pub unretired: u32,
    /// Whether its dependents in the same place may go to the device.
    pub is_issued: bool,
    /// Whether its next part waits for its tenant's turn, or for room in its tenant's window.
    pub awaits_turn: bool,
    pub place: Place,
    pub dependents: SmallVec<[OpId; 4]>,
    pub in_flight: SmallVec<[Ticket; MAX_PARTS_IN_FLIGHT]>,
    pub next_part: u64,
    pub outcome: Outcome<W::Error>,
    pub started: Option<Duration>,
    pub entries: usize,
    /// Set once it has entered a window.
    pub pass: Option<Pass>,
    pub dependencies: SmallVec<[OpId; 4]>,
    pub op: Op<W>,
}

impl<W: Work> Node<W> {
    pub fn is_stopped(&self) -> bool {
        self.outcome.error().is_some()
    }

    /// Whether the device has nothing of it, and will get no more.
    pub fn is_over(&self) -> bool {
        self.in_flight.is_empty() && (self.next_part == self.op.parts || self.is_stopped())
    }

    pub fn deadline(&self) -> Option<Duration> {
        Some(self.started?.saturating_add(self.op.time_limit?))
    }
}
