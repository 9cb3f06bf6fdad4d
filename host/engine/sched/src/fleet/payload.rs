//! What the fleet gives the scheduler to run: its owner's work, and the migrations that it adds.

use std::ops::Range;

use super::forecast::Expected;
use super::residency::{AllocationId, Location};
use crate::{BufferId, Claim, Demand, Steps, Work};

/// Work that the fleet adds. Ranges are in the buffer's own offsets.
#[derive(Clone, Debug)]
pub enum Migration {
    Move {
        buffer: BufferId,
        from: Location,
        to: Location,
        range: Range<u64>,
        purpose: Purpose,
    },
    /// Fills bytes that were never written, and so are in no allocation yet.
    Zero {
        buffer: BufferId,
        to: AllocationId,
        range: Range<u64>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To the device that needs the bytes.
    Fetch,
    /// To the host, on the way to a device that cannot reach this one.
    Relay,
    /// To the host, to make room.
    Evict,
}

/// What runs under an operation's number.
pub enum Payload<W> {
    /// What the owner submitted.
    Requested {
        work: W,
        cost: Option<Expected>,
        /// The entries that the migrations which were added for it count as.
        migration_entries: usize,
    },
    Migration(Migration),
    /// Holds back an allocation's users until there is room for it or, on the host, until its bytes have
    /// come.
    Gate(AllocationId),
}

impl<W: Work> Work for Payload<W> {
    type Error = W::Error;

    fn timed_out(&self) -> W::Error {
        self.requested().timed_out()
    }

    fn hung(&self) -> W::Error {
        self.requested().hung()
    }

    fn source(&self) -> Option<usize> {
        if let Self::Migration(Migration::Move { from, .. }) = self { from.place.device() } else { None }
    }

    fn claim(&self, part: u64) -> Option<Claim> {
        if let Self::Requested { work, .. } = self { work.claim(part) } else { None }
    }

    fn demand(&self) -> Option<Demand> {
        if let Self::Requested { work, .. } = self { work.demand() } else { None }
    }

    fn charge(&mut self, seconds: f64) {
        if let Self::Requested { work, .. } = self {
            work.charge(seconds);
        }
    }

    fn steps(&mut self) -> Option<&mut dyn Steps<W::Error>> {
        if let Self::Requested { work, .. } = self { work.steps() } else { None }
    }
}

impl<W> Payload<W> {
    fn requested(&self) -> &W {
        let Self::Requested { work, .. } = self else {
            unreachable!("migrations are never cancelled, and have no time limit")
        };
        work
    }
}
