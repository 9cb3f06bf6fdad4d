//! Several devices and the host's memory, as one machine.
//!
//! A buffer's bytes lie in *holders*: windows of it in a device's memory or the host's. As each
//! operation is submitted, the fleet gives it a device and the holders that it needs there, and adds the
//! *chores* that bring in missing bytes and push out cold ones. The [`Scheduler`] sees only holders, so
//! it starts each chore as soon as its bytes are ready, and carries spoilage along with them.

mod forecast;
mod ledger;
mod orders;
mod placement;
mod residency;
mod supply;
mod trust;

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::forecast::Forecast;
pub use self::forecast::{Cost, Expected, Link, Model};
use self::ledger::Ledger;
pub use self::placement::Policy;
use self::residency::Residency;
pub use self::residency::{Need, footprint};
pub use self::supply::{HOST_CHUNK, Piece};
use self::trust::Transfer;
use crate::{Access, BufferId, Claim, Event, Mode, Op, OpId, Outcome, Place, Scheduler, Ticket, Work};

/// Keeping a chore takes about as much memory as this many of the scheduler's entries.
const CHORE_WEIGHT: usize = 32;

/// The scheduler knows a holder as a buffer.
pub type HolderId = BufferId;

/// Work that the fleet adds. Ranges are in the buffer's own offsets.
#[derive(Clone, Debug)]
pub enum Chore {
    Move {
        buffer: BufferId,
        from: (HolderId, Place),
        to: (HolderId, Place),
        range: Range<u64>,
        purpose: Purpose,
    },
    /// Bytes that were never written come into being.
    Zero { to: HolderId, range: Range<u64> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Fetch,
    /// To the host, on the way to a device that cannot reach this one.
    Relay,
    Evict,
}

/// What runs under an operation's number.
pub enum Load<W> {
    Own {
        work: W,
        cost: Option<Expected>,
        /// What the chores that were added for it put on its weight.
        burden: usize,
    },
    Chore(Chore),
    /// Holds back a holder's users until there is room for it or, on the host, until its bytes have come.
    Gate(HolderId),
}

impl<W: Work> Work for Load<W> {
    type Error = W::Error;

    fn timed_out(&self) -> W::Error {
        self.own().timed_out()
    }

    fn hung(&self) -> W::Error {
        self.own().hung()
    }

    fn source(&self) -> Option<usize> {
        if let Self::Chore(Chore::Move { from, .. }) = self { from.1.device() } else { None }
    }

    fn claim(&self, part: u64) -> Option<Claim> {
        if let Self::Own { work, .. } = self { work.claim(part) } else { None }
    }

    fn charge(&mut self, seconds: f64) {
        if let Self::Own { work, .. } = self {
            work.charge(seconds);
        }
    }
}

impl<W> Load<W> {
    fn own(&self) -> &W {
        let Self::Own { work, .. } = self else {
            unreachable!("chores are never cancelled, and have no time limit")
        };
        work
    }
}

pub enum Command<W: Work> {
    /// The device has room for this, with each size rounded up as in [`footprint`].
    Allocate {
        holder: HolderId,
        device: usize,
        window: Range<u64>,
    },
    /// Of any holder. One on the host needs no allocating: it is made by what fills it. If that
    /// failed, it may still be moved from: the bytes are spoiled, so any will do.
    Free(HolderId),
    /// A released buffer has no holder left.
    Forget(BufferId),
    /// [`Fleet::load`] says what it is.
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
        weight: usize,
        outcome: Outcome<W::Error>,
    },
}

/// An operation, but for its memory.
pub struct Request {
    pub parts: u64,
    pub time_limit: Option<Duration>,
    pub cost: Option<Cost>,
    /// Whether it is one piece of something larger, and so is to hold only what it touches.
    pub is_piece: bool,
}

pub struct Fleet<W: Work> {
    scheduler: Scheduler<Load<W>>,
    residency: Residency,
    ledger: Ledger,
    forecast: Forecast,
    policy: Policy,
    /// The device that round-robin gave last.
    turn: usize,
    /// The last launch's kind and device, and the time of the copies that splitting it might save.
    placed: (u64, usize, f64),
    /// For each kind of launch: its last device, and what splitting it would have saved since that changed.
    regrets: FxHashMap<u64, (usize, f64)>,
    /// For each kind of launch: how many have lately had others to keep the devices busy, and when the last could start.
    crowds: FxHashMap<u64, (usize, f64)>,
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
            placed: (0, 0, 0.0),
            regrets: FxHashMap::default(),
            crowds: FxHashMap::default(),
            suspects: Vec::new(),
            commands: VecDeque::new(),
            now: Duration::ZERO,
        }
    }

    /// A buffer of zeros, which takes no memory until it is used. Else the bytes that are left for buffers.
    pub fn create(&mut self, size: u64) -> Result<BufferId, u64> {
        let buffer = self.residency.create(size)?;
        self.ledger.open(buffer);
        Ok(buffer)
    }

    /// No more operations will name this buffer.
    pub fn release(&mut self, now: Duration, buffer: BufferId) {
        self.now = now;
        self.residency.remove(buffer).into_iter().for_each(|holder| self.tell(Event::Released(holder)));
        self.commands.extend(self.ledger.close(buffer).then_some(Command::Forget(buffer)));
    }

    /// Queues an operation on a device that has room for its [`footprint`]. `make` gets each need's holder.
    /// Returns its number and its weight, as the scheduler does.
    pub fn submit(
        &mut self,
        now: Duration,
        device: usize,
        needs: &[Need],
        request: Request,
        make: impl FnOnce(&[HolderId]) -> W,
    ) -> (OpId, usize) {
        self.now = now;
        let before = self.scheduler.count();
        let holders = self.supply(device, needs, request.is_piece);
        let burden = CHORE_WEIGHT * (self.scheduler.count() - before) as usize;
        let mut accesses = SmallVec::new();
        for (need, holder) in needs.iter().zip(&holders) {
            accesses.extend(need.uses.iter().map(|(range, mode)| Access {
                buffer: *holder,
                range: range.clone(),
                mode: *mode,
            }));
        }
        let cost =
            request.cost.filter(|_| self.lost.len() > 1).map(|cost| self.forecast.expect(cost, device));
        let end = self.expect(device, needs, &holders, cost.map_or(0.0, |expected| expected.seconds));
        let work = Load::Own { work: make(&holders), cost, burden };
        let (op, weight) = self.queue(Op {
            accesses,
            parts: request.parts,
            time_limit: request.time_limit,
            place: Place::Device(device),
            work,
        });
        for (need, holder) in needs.iter().zip(holders) {
            for (range, _) in need.uses.iter().filter(|(_, mode)| mode.writes()) {
                self.overwrite(need.buffer, Some(holder), range.clone(), end);
            }
        }
        (op, weight + burden)
    }

    /// Bytes that the caller holds on the host become this range. It is at most [`HOST_CHUNK`].
    pub fn park(&mut self, now: Duration, buffer: BufferId, range: Range<u64>) -> HolderId {
        self.now = now;
        let holder = self.hold(buffer, Place::Host, range.clone());
        self.overwrite(buffer, Some(holder), range, 0.0);
        holder
    }

    /// The range becomes zeros, which no holder has yet.
    pub fn clear(&mut self, now: Duration, buffer: BufferId, range: Range<u64>) {
        self.now = now;
        self.overwrite(buffer, None, range, 0.0);
    }

    /// Where to read each piece of a range, in order. One with no holder is zeros.
    pub fn locate(&self, buffer: BufferId, range: Range<u64>) -> Vec<Piece> {
        let mut pieces = self.sources(buffer, range, Place::Host);
        pieces.sort_unstable_by_key(|(range, _)| range.start);
        pieces
    }

    /// Queues an operation that reads a piece where [`Self::locate`] has just found it. One on the host
    /// does not run: its holder has the bytes when it resolves.
    pub fn read(
        &mut self,
        now: Duration,
        (holder, place): (HolderId, Place),
        range: Range<u64>,
        work: W,
    ) -> (OpId, usize) {
        self.now = now;
        let accesses = [Access { buffer: holder, range, mode: Mode::Read }].into_iter().collect();
        self.queue(Op {
            accesses,
            parts: (place != Place::Host).into(),
            time_limit: None,
            place,
            work: Load::Own { work, cost: None, burden: 0 },
        })
    }

    /// Queues an operation that only waits for a range, by [`Mode::Read`] or [`Mode::Watch`].
    pub fn wait(
        &mut self,
        now: Duration,
        awaited: Option<(BufferId, Range<u64>, Mode)>,
        work: W,
    ) -> (OpId, usize) {
        self.now = now;
        let (mut accesses, mut place) = (SmallVec::new(), Place::Host);
        for (buffer, range, mode) in awaited.into_iter() {
            for (range, (holder, home)) in
                self.locate(buffer, range).into_iter().filter_map(|(range, source)| Some((range, source?)))
            {
                accesses.push(Access { buffer: holder, range, mode });
                place = if self.loss_of(home).is_some() && mode == Mode::Read { home } else { place };
            }
        }
        self.queue(Op {
            accesses,
            parts: 0,
            time_limit: None,
            place,
            work: Load::Own { work, cost: None, burden: 0 },
        })
    }

    pub fn handle(&mut self, now: Duration, event: Event<W::Error>) {
        self.now = now;
        let sound = self.sound_devices().count();
        self.tell(event);
        self.reconsider(self.sound_devices().count() < sound);
    }

    /// How long an operation, or some of its parts, ran on a device.
    pub fn observe(&mut self, op: OpId, device: usize, duration: Duration) {
        if let Some(Load::Own { cost: Some(expected), .. }) = self.scheduler.work(op) {
            self.forecast.learn(*expected, device, duration.as_secs_f64());
        }
    }

    /// Whether it is worth measuring the next launch of a kind.
    pub fn is_curious(&mut self, kind: u64, device: usize) -> bool {
        self.lost.len() > 1 && self.forecast.is_curious(kind, device)
    }

    /// Stops the operations that `doomed` picks. Chores go on, since they may move another's data.
    pub fn cancel(&mut self, now: Duration, error: &W::Error, doomed: impl Fn(&W) -> bool) {
        self.now = now;
        self.scheduler.cancel(now, error, |load| matches!(load, Load::Own { work, .. } if doomed(work)));
        self.drain();
        self.reconsider(false);
    }

    /// Take them all after each call, before the next.
    pub fn next_command(&mut self) -> Option<Command<W>> {
        self.commands.pop_front()
    }

    /// Of an operation that has not retired.
    pub fn load(&mut self, op: OpId) -> Option<&mut Load<W>> {
        self.scheduler.work(op)
    }

    /// When the next [`Event::Tick`] is due.
    pub fn deadline(&self) -> Option<Duration> {
        self.scheduler.deadline()
    }

    /// Whether it has no operation, buffer or holder.
    pub fn is_empty(&self) -> bool {
        self.scheduler.is_idle() && self.ledger.is_empty() && self.residency.is_empty()
    }

    fn loss_of(&self, place: Place) -> Option<&W::Error> {
        place.device().and_then(|device| self.lost[device].as_ref())
    }
}
