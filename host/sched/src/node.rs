//! What the scheduler knows of one operation.

use std::time::Duration;

use smallvec::SmallVec;

use crate::{Op, OpId, Outcome, Place, Ticket, Work};

/// How many parts of one operation the device holds at once: enough to keep it busy, and few enough
/// that stopping is quick.
pub(crate) const WINDOW: usize = 3;

/// What other operations touch comes first, and together. They are far apart in a deep queue.
#[repr(C)]
pub(crate) struct Node<W: Work> {
    /// How many of its dependencies its own device does not wholly have yet, and how many have not retired.
    pub unissued: u32,
    pub unretired: u32,
    /// Whether its dependents in the same place may go to the device.
    pub is_issued: bool,
    /// Whether its next part waits for its tenant's turn.
    pub awaits_turn: bool,
    pub place: Place,
    pub dependents: SmallVec<[OpId; 4]>,
    pub in_flight: SmallVec<[Ticket; WINDOW]>,
    pub next_part: u64,
    pub outcome: Outcome<W::Error>,
    pub started: Option<Duration>,
    pub weight: usize,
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
