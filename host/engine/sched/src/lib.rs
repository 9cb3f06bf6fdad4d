//! Decides where and when work may run, and what its failure spoils. Internal to Warpbox: this API may change
//! in any release.
//!
//! The crate has no threads, clock or I/O. Its owner says what happened and what time it is, and carries out
//! what it is told in return, so tests and the simulator can run it in any order of events. It has two
//! levels:
//!
//! - The [`Scheduler`] orders *operations* by the bytes that they touch, and hands each to its device in
//!   *parts*.
//! - The [`fleet`] puts placement and paging on top: where an operation runs, and how its bytes get there.

mod fair_queue;
pub mod fleet;
mod hazards;
mod node;
mod ranges;
mod scheduler;
mod spoilage;
mod steps;
mod windows;

use std::ops::Range;
use std::time::Duration;

pub use fair_queue::Claim;
pub use hazards::Hazards;
pub use scheduler::{Receipt, Scheduler};
use smallvec::SmallVec;
pub use steps::Steps;
pub use windows::Demand;

/// Names a range of bytes that operations can access. The scheduler never sees the bytes themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId(pub u64);

/// Where an operation runs, or where bytes lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Device(usize),
    Host,
}

impl Place {
    pub fn device(self) -> Option<usize> {
        if let Self::Device(device) = self { Some(device) } else { None }
    }
}

/// Numbered from 1, in program order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OpId(pub u64);

/// Names one part of an operation, to its device and back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(pub u64);

/// The low bits of a ticket hold the low bits of its part's index. Only a few parts of an operation are in
/// flight at once, so that tells them apart.
const PART_BITS: u32 = 12;

impl Ticket {
    fn new(op: OpId, part: u64) -> Self {
        Self((op.0 << PART_BITS) | (part % (1 << PART_BITS)))
    }

    pub fn op(self) -> OpId {
        OpId(self.0 >> PART_BITS)
    }
}

/// Bytes that an operation touches.
#[derive(Clone, Debug)]
pub struct Access {
    pub buffer: BufferId,
    pub range: Range<u64>,
    pub mode: Mode,
}

/// What an operation does to the bytes of an [`Access`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// Reads the bytes, and so fails if any is spoiled.
    Read,
    /// May write any of them, without reading them. Spoiled bytes stay so.
    Write,
    /// May read and write them.
    Update,
    /// Writes all of them, which makes them good again.
    Replace,
    /// Is copied to the `Replace` that follows it, each byte with its own spoilage.
    Source,
    /// Waits for their writers, and holds up nothing.
    Watch,
}

impl Mode {
    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Update | Self::Replace)
    }
}

/// An operation, as it is submitted.
pub struct Op<W> {
    pub accesses: SmallVec<[Access; 3]>,
    /// How many parts it runs in, one after another. With none, it only waits.
    pub parts: u64,
    /// Counted from when it starts to run.
    pub time_limit: Option<Duration>,
    pub place: Place,
    pub work: W,
}

/// What the owner keeps with each operation. The scheduler asks it to word errors, and what the operation
/// takes of a shared device.
pub trait Work {
    type Error: Clone;

    fn timed_out(&self) -> Self::Error;

    /// It was cancelled and did not stop, so the device is given up.
    fn hung(&self) -> Self::Error;

    /// A device whose memory it reads. If that is lost before it is handed over, it fails instead.
    fn source(&self) -> Option<usize> {
        None
    }

    /// What a part asks of its device, if it is to take turns with other tenants' work.
    fn claim(&self, _part: u64) -> Option<Claim> {
        None
    }

    /// What it takes of its tenant's window on its device, if it makes no claims and yet must leave room for
    /// others.
    fn demand(&self) -> Option<Demand> {
        None
    }

    /// A part with a claim has run for this many seconds.
    fn charge(&mut self, _seconds: f64) {}

    /// Set if it has steps that fail one by one. Its own outcome is then an error only if it was stopped as a whole.
    fn steps(&mut self) -> Option<&mut dyn Steps<Self::Error>> {
        None
    }
}

/// What the owner tells the scheduler.
pub enum Event<E> {
    Started(Ticket),
    Finished(Ticket, Result<(), E>),
    /// No more operations will name this buffer.
    Released(BufferId),
    /// Nothing on the device will finish. All its work fails, now and later.
    DeviceLost(usize, E),
    /// Time has passed. Needed by [`Scheduler::deadline`] at the latest.
    Tick,
}

/// What the scheduler tells its owner to do.
pub enum Order<W: Work> {
    /// Start a part once the tickets in `after` have finished.
    Run { place: Place, ticket: Ticket, part: u64, after: SmallVec<[Ticket; 4]> },
    /// Ask a part to end early. It must still be reported as finished.
    Cancel(Place, Ticket),
    /// An operation has retired. `entries` is that of its [`Receipt`].
    Resolve { op: OpId, place: Place, work: W, entries: usize, outcome: Outcome<W::Error> },
    /// A released buffer's memory is not in use any more.
    Free(BufferId),
    /// A device was reported lost, or was given up.
    Lost(usize, W::Error),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome<E> {
    Done,
    Failed(E),
    /// It read bytes that this earlier failure had spoiled.
    Inherited(E),
}

impl<E> Outcome<E> {
    pub fn error(&self) -> Option<&E> {
        match self {
            Self::Done => None,
            Self::Failed(error) | Self::Inherited(error) => Some(error),
        }
    }
}
