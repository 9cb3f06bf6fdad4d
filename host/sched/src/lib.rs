//! Decides where and when work may run, and what its failure spoils. Internal to Warpbox: this API may change
//! in any release.
//!
//! The [`Scheduler`] has no threads, clock or I/O. Its owner tells it what happened, and carries out
//! its [`Order`]s. Work is handed to the device as soon as all that it depends on has been, with a
//! list of what to wait for, so a chain of launches never makes a round trip through the host.
//! Results *retire* in dependency order, and only then is it known what they spoil. Work that follows
//! another device's waits for that to retire. The [`fleet`] puts placement and paging on top.

pub mod fleet;
mod hazards;
mod node;
mod ranges;
mod scheduler;
mod shares;
mod spoilage;

use std::ops::Range;
use std::time::Duration;

pub use hazards::Hazards;
pub use scheduler::Scheduler;
pub use shares::Claim;
use smallvec::SmallVec;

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

/// One part of an operation, as a device knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(pub u64);

impl Ticket {
    /// Only a few parts of an operation are out at once, so the low bits of its index are enough.
    fn new(op: OpId, part: u64) -> Self {
        Self(op.0 << 12 | part & 0xfff)
    }

    pub fn op(self) -> OpId {
        OpId(self.0 >> 12)
    }
}

#[derive(Clone, Debug)]
pub struct Access {
    pub buffer: BufferId,
    pub range: Range<u64>,
    pub mode: Mode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

pub struct Op<W> {
    pub accesses: SmallVec<[Access; 3]>,
    /// How many pieces it runs in, one after another. With none, it only waits.
    pub parts: u64,
    /// Counted from when it starts to run.
    pub time_limit: Option<Duration>,
    pub place: Place,
    pub work: W,
}

/// What the owner keeps with each operation. The scheduler asks it only to word its own errors.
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

    /// A part with a claim has run for this many seconds.
    fn charge(&mut self, _seconds: f64) {}
}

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

pub enum Order<W: Work> {
    /// Start a part once the tickets in `after` have finished.
    Run { place: Place, ticket: Ticket, part: u64, after: SmallVec<[Ticket; 4]> },
    /// Ask a part to end early. It must still be reported as finished.
    Cancel(Place, Ticket),
    /// An operation has retired.
    Resolve { op: OpId, place: Place, work: W, weight: usize, outcome: Outcome<W::Error> },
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
