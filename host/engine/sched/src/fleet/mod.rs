//! The fleet: several devices and the host's memory, as one machine.
//!
//! A buffer's bytes lie in *allocations*: windows of it in a device's memory or the host's. The fleet gives
//! each operation a device and the allocations that it needs there, and adds the *migrations* that bring in
//! missing bytes and push out cold ones. This is demand paging with least-recently-used eviction, kept
//! coherent by write-invalidation: many allocations may have a byte, until one of them is written.
//!
//! The [`Scheduler`] below sees each allocation as a buffer of its own. So it starts a migration as soon as
//! its bytes are ready, and carries their spoilage along with them.
//!
//! # Invariant
//!
//! The *plan* (`residency`) says which allocations have which bytes once all that is queued has run, and a
//! written byte is always in at least one. The `ledger` says what memory is really taken now, and never
//! grants a device more than its capacity. Each need of an operation lies in one allocation on its device.
//!
//! # Life cycle of a buffer
//!
//! 1. [`Fleet::create`]: it is zeros, and takes no memory.
//! 2. [`Fleet::place`] picks a device for an operation on it. [`Fleet::submit`] finds or makes its allocation
//!    there, evicts others for room, and fetches what is missing.
//! 3. A write takes those bytes from every other allocation. One that has none left is freed.
//! 4. [`Fleet::release`]: its allocations are freed as their work retires, and [`Command::Forget`] follows.

mod forecast;
mod ledger;
mod orders;
mod payload;
mod placement;
mod policy;
mod pressure;
mod quote;
mod residency;
mod splitting;
mod supply;
mod trust;

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use smallvec::{SmallVec, smallvec};

pub use self::forecast::{Cost, Expected, Link, Model};
use self::forecast::{Forecast, LruMap, lru_map};
use self::ledger::Ledger;
pub use self::payload::{Migration, Payload, Purpose};
use self::placement::LastPlaced;
pub use self::policy::Policy;
pub use self::pressure::Growth;
use self::residency::Residency;
pub use self::residency::{AllocationId, Extent, Location, Need, footprint};
pub use self::splitting::Offer;
use self::splitting::{Concurrency, Regret};
pub use self::supply::HOST_CHUNK;
use self::trust::Transfer;
use crate::{Access, BufferId, Event, Mode, Op, OpId, Outcome, Place, Receipt, Scheduler, Ticket, Work};

/// Keeping a migration takes about as much memory as this many of the scheduler's entries.
const MIGRATION_ENTRIES: usize = 32;

/// How many kinds of launch the rules for splitting remember. It only bounds their memory.
const MAX_SPLIT_KINDS: usize = 1 << 12;

/// The extents that a range is cut into. There is usually one.
pub type Extents = SmallVec<[Extent; 2]>;

/// What the fleet tells its owner to do.
pub enum Command<W: Work> {
    /// The device has room for this, with each size rounded up as in [`footprint`].
    Allocate {
        allocation: AllocationId,
        device: usize,
        window: Range<u64>,
    },
    /// Frees an allocation, on a device or the host. One on the host had no `Allocate`: it is made by the
    /// transfer that fills it. If that failed, it may still be moved from: the bytes are spoiled, so any will
    /// do.
    Free(AllocationId),
    /// A released buffer has no allocation left.
    Forget(BufferId),
    /// Start a part once the tickets in `after` have finished. [`Fleet::payload`] says what it does.
    Run {
        device: usize,
        ticket: Ticket,
        part: u64,
        after: SmallVec<[Ticket; 4]>,
    },
    Cancel {
        device: usize,
        ticket: Ticket,
    },
    Resolve {
        op: OpId,
        work: W,
        entries: usize,
        outcome: Outcome<W::Error>,
    },
}

/// How an operation is to run. The bytes that it touches are given apart, as [`Need`]s.
pub struct Request {
    pub parts: u64,
    pub time_limit: Option<Duration>,
    pub cost: Option<Cost>,
    /// Whether it is one piece of something larger, and so is to hold only what it touches.
    pub is_piece: bool,
}

/// Places operations and pages their buffers. After each call, take every [`Command`].
pub struct Fleet<W: Work> {
    scheduler: Scheduler<Payload<W>>,
    residency: Residency,
    ledger: Ledger,
    forecast: Forecast,
    policy: Policy,
    /// The device that round-robin gave last.
    turn: usize,
    last_placed: LastPlaced,
    /// Both by kind of launch.
    regrets: LruMap<u64, Regret>,
    concurrency: LruMap<u64, Concurrency>,
    /// For each device, why it was lost, if it was.
    lost: Vec<Option<W::Error>>,
    /// The moves that have retired since one failed, until [`Self::reconsider`] takes them.
    suspects: Vec<Transfer>,
    commands: VecDeque<Command<W>>,
    now: Duration,
}

impl<W: Work> Fleet<W> {
    /// `host_bytes` is the room for data that the devices cannot hold. `grace` is as for the scheduler.
    pub fn new(models: Vec<Model>, policy: Policy, host_bytes: u64, grace: Duration) -> Self {
        let capacities: Vec<u64> = models.iter().map(|model| model.capacity).collect();
        Self {
            scheduler: Scheduler::new(grace),
            residency: Residency::new(&capacities, host_bytes),
            ledger: Ledger::new(&capacities),
            lost: vec![None; models.len()],
            forecast: Forecast::new(models),
            policy,
            turn: usize::MAX,
            last_placed: LastPlaced::default(),
            regrets: lru_map(MAX_SPLIT_KINDS),
            concurrency: lru_map(MAX_SPLIT_KINDS),
            suspects: Vec::new(),
            commands: VecDeque::new(),
            now: Duration::ZERO,
        }
    }

    /// A buffer of zeros, which takes no memory until it is used. If there is no room for it, the error is
    /// the bytes that are left.
    pub fn create(&mut self, size: u64) -> Result<BufferId, u64> {
        let buffer = self.residency.create(size)?;
        self.ledger.open(buffer);
        Ok(buffer)
    }

    /// No more operations will name this buffer.
    pub fn release(&mut self, now: Duration, buffer: BufferId) {
        self.now = now;
        for allocation in self.residency.remove(buffer) {
            self.tell(Event::Released(allocation.as_buffer()));
        }
        if self.ledger.close(buffer) {
            self.commands.push_back(Command::Forget(buffer));
        }
    }

    /// Queues an operation on a device that has room for its [`footprint`]. `make` gets each need's
    /// allocation. The receipt counts the entries of its migrations too.
    pub fn submit(
        &mut self,
        now: Duration,
        device: usize,
        needs: &[Need],
        request: Request,
        make: impl FnOnce(&[AllocationId]) -> W,
    ) -> Receipt {
        self.now = now;
        let before = self.scheduler.count();
        let allocations = self.supply(device, needs, request.is_piece);
        let migration_entries = MIGRATION_ENTRIES * (self.scheduler.count() - before) as usize;
        let mut accesses = SmallVec::new();
        for (need, allocation) in needs.iter().zip(&allocations) {
            debug_assert!(
                self.is_served(need, *allocation, device),
                "an operation's own allocations are not evicted for it"
            );
            accesses.extend(need.accesses(allocation.as_buffer()));
        }
        let cost =
            request.cost.filter(|_| self.device_count() > 1).map(|cost| self.forecast.expect(cost, device));
        let end = self.expect(device, needs, &allocations, cost.map_or(0.0, |expected| expected.seconds));
        let work = Payload::Requested { work: make(&allocations), cost, migration_entries };
        let receipt = self.queue(Op {
            accesses,
            parts: request.parts,
            time_limit: request.time_limit,
            place: Place::Device(device),
            work,
        });
        for (need, allocation) in needs.iter().zip(allocations) {
            for (range, _) in need.uses.iter().filter(|(_, mode)| mode.writes()) {
                self.overwrite(need.buffer, Some(allocation), range.clone(), end);
            }
        }
        self.relax();
        Receipt { entries: receipt.entries + migration_entries, ..receipt }
    }

    /// Writes a range without choosing a device: the caller keeps the bytes on the host, as the allocation
    /// that this returns. It is at most [`HOST_CHUNK`].
    pub fn park(&mut self, now: Duration, buffer: BufferId, range: Range<u64>) -> AllocationId {
        debug_assert!(range.end - range.start <= HOST_CHUNK);
        self.now = now;
        let allocation = self.allocate(buffer, Place::Host, range.clone());
        self.overwrite(buffer, Some(allocation), range, 0.0);
        allocation
    }

    /// The range becomes zeros, which no allocation has yet.
    pub fn clear(&mut self, now: Duration, buffer: BufferId, range: Range<u64>) {
        self.now = now;
        self.overwrite(buffer, None, range, 0.0);
    }

    /// Cuts a range into extents, in order, each with where it is best read from.
    pub fn locate(&self, buffer: BufferId, range: Range<u64>) -> Extents {
        let mut extents = self.sources(buffer, range, Place::Host);
        extents.sort_unstable_by_key(|extent| extent.range.start);
        extents
    }

    /// Queues an operation that reads an extent where [`Self::locate`] has just found it. One on the host
    /// does not run: its allocation has the bytes when it resolves.
    pub fn read(
        &mut self,
        now: Duration,
        Location { allocation, place }: Location,
        range: Range<u64>,
        work: W,
    ) -> Receipt {
        self.now = now;
        let accesses = smallvec![Access { buffer: allocation.as_buffer(), range, mode: Mode::Read }];
        self.queue(Op {
            accesses,
            parts: (place != Place::Host).into(),
            time_limit: None,
            place,
            work: Payload::Requested { work, cost: None, migration_entries: 0 },
        })
    }

    /// Queues an operation that only waits for a range, by [`Mode::Read`] or [`Mode::Watch`].
    pub fn wait(&mut self, now: Duration, awaited: Option<Access>, work: W) -> Receipt {
        self.now = now;
        let mut accesses = SmallVec::new();
        let mut place = Place::Host;
        if let Some(Access { buffer, range, mode }) = awaited {
            for Extent { range, source } in self.locate(buffer, range) {
                let Some(source) = source else { continue };
                accesses.push(Access { buffer: source.allocation.as_buffer(), range, mode });
                // On a lost device it fails, as a read of those bytes would.
                if mode == Mode::Read && self.loss_of(source.place).is_some() {
                    place = source.place;
                }
            }
        }
        self.queue(Op {
            accesses,
            parts: 0,
            time_limit: None,
            place,
            work: Payload::Requested { work, cost: None, migration_entries: 0 },
        })
    }

    pub fn handle(&mut self, now: Duration, event: Event<W::Error>) {
        self.now = now;
        let healthy_before = self.healthy_devices().count();
        self.tell(event);
        self.reconsider(self.healthy_devices().count() < healthy_before);
        self.relax();
    }

    /// How long an operation, or some of its parts, ran on a device.
    pub fn observe(&mut self, op: OpId, device: usize, duration: Duration) {
        if let Some(Payload::Requested { cost: Some(expected), .. }) = self.scheduler.work(op) {
            self.forecast.learn(*expected, device, duration.as_secs_f64());
        }
    }

    /// Whether it is worth measuring the next launch of a kind.
    pub fn should_measure(&mut self, kind: u64, device: usize) -> bool {
        self.device_count() > 1 && self.forecast.should_measure(kind, device)
    }

    /// Stops the operations that `doomed` picks. Migrations go on, since they may move another's data.
    pub fn cancel(&mut self, now: Duration, error: &W::Error, doomed: impl Fn(&W) -> bool) {
        self.now = now;
        self.scheduler.cancel(
            now,
            error,
            |payload| matches!(payload, Payload::Requested { work, .. } if doomed(work)),
        );
        self.drain();
        self.reconsider(false);
    }

    /// Take them all after each call, before the next.
    pub fn next_command(&mut self) -> Option<Command<W>> {
        self.commands.pop_front()
    }

    /// What an operation does, unless it has retired.
    pub fn payload(&mut self, op: OpId) -> Option<&mut Payload<W>> {
        self.scheduler.work(op)
    }

    /// When the next [`Event::Tick`] is due.
    pub fn deadline(&self) -> Option<Duration> {
        self.scheduler.deadline()
    }

    /// Whether it has no operation, buffer or allocation.
    pub fn is_empty(&self) -> bool {
        self.scheduler.is_idle() && self.ledger.is_empty() && self.residency.is_empty()
    }

    fn device_count(&self) -> usize {
        self.lost.len()
    }

    fn is_served(&self, need: &Need, id: AllocationId, device: usize) -> bool {
        let allocation = self.residency.buffer(need.buffer).allocation(id);
        allocation.is_some_and(|allocation| {
            allocation.place == Place::Device(device) && allocation.spans(&need.window())
        })
    }

    fn loss_of(&self, place: Place) -> Option<&W::Error> {
        place.device().and_then(|device| self.lost[device].as_ref())
    }
}
