//! The scheduler: runs a sequential program's operations out of order, as a dataflow graph.
//!
//! An operation follows the last writer of each byte that it uses, and a writer follows the readers since
//! (see [`Hazards`]). As in an out-of-order processor, work *issues* early and *retires* in dependency order.
//!
//! # Invariant
//!
//! In whatever order devices finish their work, each operation has the outcome, and each unspoiled byte the
//! value, that running the program one operation at a time would give. For that, an operation depends only on
//! earlier ones, and retires only after all of them, with none of its parts left on a device.
//!
//! # Life cycle of an operation
//!
//! 1. **Submitted.** Its dependencies are found.
//! 2. **Issued**, part by part, once its device has all of its dependencies. It is told what to wait for,
//!    so a chain of launches makes no round trip through the host. A dependency on another device must retire
//!    first. On a shared device it may also wait for its tenant's turn, or for room in its tenant's window.
//! 3. **Started.** Its time limit runs from here.
//! 4. **Over.** Every part has finished. Or a failure, a cancellation or its time limit *stopped* it, and
//!    the parts in flight have ended. If they do not end within the grace period, the device is given up.
//! 5. **Retired.** Only now is it known what it spoils. Dependents may have run already, on garbage: they
//!    inherit its error, and are stopped if they still run. An operation with [steps] spoils
//!    step by step.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::fair_queue::FairQueue;
use crate::node::{MAX_PARTS_IN_FLIGHT, Node};
use crate::spoilage::Spoilage;
use crate::steps::{self, Ending};
use crate::windows::{Pass, Windows};
use crate::{BufferId, Event, Hazards, Op, OpId, Order, Outcome, Place, Ticket, Work};

#[derive(Default)]
struct Buffer {
    hazards: Hazards,
    /// Accesses by operations that have not retired.
    pending: usize,
    is_released: bool,
}

/// What submitting an operation returns.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    pub op: OpId,
    /// How many entries tracking it takes, as a measure of its memory. It is large only for an operation that
    /// overlaps many others.
    pub entries: usize,
}

/// Orders operations. Call [`Self::submit`] or [`Self::handle`], and then take every [`Order`].
pub struct Scheduler<W: Work> {
    // Boxed, so that the table stays small when the queue is deep.
    nodes: FxHashMap<OpId, Box<Node<W>>>,
    /// Only buffers with pending work, so idle ones cost nothing.
    buffers: FxHashMap<BufferId, Buffer>,
    spoilage: Spoilage<W::Error>,
    last_op: u64,
    orders: VecDeque<Order<W>>,
    /// Operations to look at again.
    changed: VecDeque<OpId>,
    deadlines: BTreeSet<(Duration, OpId)>,
    /// Running operations that were told to stop, and when they must have.
    stopping: BTreeSet<OpId>,
    give_up_at: Duration,
    grace: Duration,
    lost: FxHashMap<usize, W::Error>,
    /// By device.
    fair_queues: FxHashMap<usize, FairQueue>,
    /// When a tenant's turn may next come without any event.
    next_turn: Option<Duration>,
    windows: Windows,
}

impl<W: Work> Scheduler<W> {
    /// `grace` is how long a cancelled operation may go on before the device is given up.
    pub fn new(grace: Duration) -> Self {
        Self {
            nodes: FxHashMap::default(),
            buffers: FxHashMap::default(),
            spoilage: Spoilage::new(),
            last_op: 0,
            orders: VecDeque::new(),
            changed: VecDeque::new(),
            deadlines: BTreeSet::new(),
            stopping: BTreeSet::new(),
            give_up_at: Duration::ZERO,
            grace,
            lost: FxHashMap::default(),
            fair_queues: FxHashMap::default(),
            next_turn: None,
            windows: Windows::default(),
        }
    }

    /// Queues an operation after all those before.
    pub fn submit(&mut self, now: Duration, op: Op<W>) -> Receipt {
        self.last_op += 1;
        let id = OpId(self.last_op);
        let mut dependencies = SmallVec::<[OpId; 4]>::new();
        let mut entries = 0;
        for access in op.accesses.iter().filter(|access| !access.range.is_empty()) {
            let buffer = self.buffers.entry(access.buffer).or_default();
            buffer.pending += 1;
            let is_live = |other| self.nodes.contains_key(&other);
            entries +=
                buffer.hazards.record(id, access.range.clone(), access.mode, is_live, &mut dependencies);
        }
        dependencies.sort_unstable();
        dependencies.dedup();
        let mut unissued = 0;
        dependencies.retain(|other| {
            // Retired operations are not in the table, and neither is this one yet.
            let Some(node) = self.nodes.get_mut(other) else { return false };
            debug_assert!(*other < id, "an operation depends only on earlier ones");
            node.dependents.push(id);
            if !node.is_issued || node.place != op.place {
                unissued += 1;
            }
            true
        });
        entries += dependencies.len();
        let place = op.place;
        let loss = op.place.device().and_then(|device| self.lost.get(&device));
        let node = Node {
            op,
            place,
            entries,
            unretired: dependencies.len() as u32,
            dependencies,
            dependents: SmallVec::new(),
            unissued,
            next_part: 0,
            in_flight: SmallVec::new(),
            is_issued: false,
            awaits_turn: false,
            started: None,
            pass: None,
            outcome: loss.cloned().map_or(Outcome::Done, Outcome::Failed),
        };
        let is_unblocked = node.unretired == 0;
        self.nodes.insert(id, Box::new(node));
        if is_unblocked {
            self.inherit(now, id);
        }
        self.changed.push_back(id);
        self.settle(now);
        Receipt { op: id, entries }
    }

    pub fn handle(&mut self, now: Duration, event: Event<W::Error>) {
        match event {
            Event::Started(ticket) => self.start(now, ticket.op()),
            Event::Finished(ticket, result) => self.finish(now, ticket, result),
            Event::Released(buffer) => match self.buffers.get_mut(&buffer) {
                Some(buffer) => buffer.is_released = true,
                None => self.free(buffer),
            },
            Event::DeviceLost(device, error) => self.lose(Place::Device(device), error),
            Event::Tick => self.tick(now),
        }
        self.settle(now);
    }

    /// Stops every operation that `doomed` picks, with this error.
    pub fn cancel(&mut self, now: Duration, error: &W::Error, doomed: impl Fn(&W) -> bool) {
        let mut ids: Vec<OpId> =
            self.nodes.iter().filter(|(_, node)| doomed(&node.op.work)).map(|(id, _)| *id).collect();
        ids.sort_unstable();
        for id in ids {
            self.stop(now, id, Outcome::Failed(error.clone()));
        }
        self.settle(now);
    }

    /// Take them all after each call, before the next.
    pub fn next_order(&mut self) -> Option<Order<W>> {
        self.orders.pop_front()
    }

    /// How many operations it has been given.
    pub(crate) fn count(&self) -> u64 {
        self.last_op
    }

    /// What was submitted with an operation that has not retired.
    pub fn work(&mut self, op: OpId) -> Option<&mut W> {
        self.nodes.get_mut(&op).map(|node| &mut node.op.work)
    }

    /// The operations that have not retired, in no order.
    pub(crate) fn live(&self) -> impl Iterator<Item = (OpId, &W)> {
        self.nodes.iter().map(|(id, node)| (*id, &node.op.work))
    }

    /// When the next [`Event::Tick`] is due.
    pub fn deadline(&self) -> Option<Duration> {
        let give_up = (!self.stopping.is_empty()).then_some(self.give_up_at);
        let time_limit = self.deadlines.first().map(|(deadline, _)| *deadline);
        [time_limit, give_up, self.next_turn].into_iter().flatten().min()
    }

    /// Whether it holds no operation, and so nothing of any buffer but its spoilage.
    pub fn is_idle(&self) -> bool {
        self.nodes.is_empty() && self.buffers.is_empty() && self.deadline().is_none()
    }

    fn start(&mut self, now: Duration, id: OpId) {
        let Some(node) = self.nodes.get_mut(&id).filter(|node| node.started.is_none() && !node.is_over())
        else {
            return;
        };
        node.started = Some(now);
        if node.is_stopped() {
            self.expect_to_stop(now, id);
        } else if let Some(deadline) = node.deadline() {
            self.deadlines.insert((deadline, id));
        }
    }

    fn finish(&mut self, now: Duration, ticket: Ticket, result: Result<(), W::Error>) {
        let id = ticket.op();
        let Some(node) = self.nodes.get_mut(&id).filter(|node| node.in_flight.contains(&ticket)) else {
            return;
        };
        node.in_flight.retain(|other| *other != ticket);
        let queue = node.place.device().and_then(|device| self.fair_queues.get_mut(&device));
        if let Some(seconds) = queue.and_then(|queue| queue.end(now.as_secs_f64(), ticket)) {
            node.op.work.charge(seconds);
        }
        if node.is_over() {
            // It may yet wait long to retire, which is no reason to time out.
            if let Some(deadline) = node.deadline() {
                self.deadlines.remove(&(deadline, id));
            }
            self.stopping.remove(&id);
        } else {
            self.start(now, id);
        }
        if let Err(error) = result {
            self.stop(now, id, Outcome::Failed(error));
        }
        self.changed.push_back(id);
    }

    fn tick(&mut self, now: Duration) {
        while let Some(&(_, id)) = self.deadlines.first().filter(|(deadline, _)| *deadline <= now) {
            let error = self.nodes[&id].op.work.timed_out();
            self.stop(now, id, Outcome::Failed(error));
        }
        let Some(overdue) = self.stopping.first() else { return };
        if now < self.give_up_at {
            return;
        }
        let overdue = &self.nodes[overdue];
        let is_device_busy = self.deadlines.iter().any(|(_, other)| self.nodes[other].place == overdue.place);
        if is_device_busy {
            // Its last blocks may be waiting for room that another kernel holds, within that kernel's time
            // limit.
            self.give_up_at = now + self.grace;
        } else {
            self.lose(overdue.place, overdue.op.work.hung());
        }
    }

    /// Cancels an operation's parts in flight, and issues no more. It keeps its first error, except that an
    /// inherited one replaces that: spoiled input is the real cause of whatever else went wrong.
    fn stop(&mut self, now: Duration, id: OpId, outcome: Outcome<W::Error>) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        let was_stopped = node.is_stopped();
        if !was_stopped || matches!(outcome, Outcome::Inherited(_)) {
            node.outcome = outcome;
        }
        if was_stopped {
            return;
        }
        self.orders.extend(node.in_flight.iter().map(|ticket| Order::Cancel(node.place, *ticket)));
        if let Some(deadline) = node.deadline() {
            self.deadlines.remove(&(deadline, id));
        }
        if node.started.is_some() && !node.in_flight.is_empty() {
            self.expect_to_stop(now, id);
        }
        self.changed.push_back(id);
    }

    fn expect_to_stop(&mut self, now: Duration, id: OpId) {
        self.stopping.insert(id);
        self.give_up_at = now.saturating_add(self.grace);
    }

    /// Stops an operation that reads spoiled bytes. Call it once its dependencies have retired, when all that
    /// it reads is final.
    fn inherit(&mut self, now: Duration, id: OpId) {
        if self.spoilage.is_empty() {
            return;
        }
        let node = self.nodes.get_mut(&id).expect("it has not retired");
        let is_lost = node.place.device().is_some_and(|device| self.lost.contains_key(&device));
        // Some of an operation's steps may not need the spoiled bytes, so it runs.
        if is_lost || node.op.work.steps().is_some() {
            return;
        }
        if let Some(error) = self.spoilage.inherited(&node.op.accesses) {
            self.stop(now, id, Outcome::Inherited(error));
        }
    }

    fn lose(&mut self, place: Place, error: W::Error) {
        let Some(device) = place.device().filter(|device| !self.lost.contains_key(device)) else { return };
        self.lost.insert(device, error.clone());
        self.fair_queues.remove(&device);
        self.deadlines.retain(|(_, id)| self.nodes[id].place != place);
        self.stopping.retain(|id| self.nodes[id].place != place);
        for (id, node) in self.nodes.iter_mut().filter(|(_, node)| node.place == place) {
            node.in_flight.clear();
            node.outcome = Outcome::Failed(error.clone());
            self.changed.push_back(*id);
        }
        self.orders.push_back(Order::Lost(device, error));
    }

    /// Issues and retires operations until nothing more can happen without an event.
    fn settle(&mut self, now: Duration) {
        let seconds = now.as_secs_f64();
        loop {
            while let Some(id) = self.changed.pop_front() {
                if let Some(error) = self.lost_source(id) {
                    self.stop(now, id, Outcome::Failed(error));
                }
                self.issue(now, id, false);
                if self.nodes.get(&id).is_some_and(|node| node.unretired == 0 && node.is_over()) {
                    self.retire(now, id);
                }
            }
            let Some(id) = self.fair_queues.values_mut().find_map(|queue| queue.next_turn(seconds)) else {
                break;
            };
            if let Some(node) = self.nodes.get_mut(&id) {
                node.awaits_turn = false;
            }
            self.issue(now, id, true);
        }
        let turns = self.fair_queues.values().filter_map(|queue| queue.deadline(seconds));
        // A microsecond more, so that rounding cannot make the tick come just before the turn.
        self.next_turn = turns.map(|at| Duration::from_secs_f64(at) + Duration::from_micros(1)).min();
    }

    /// The error of a lost device whose memory an unissued operation would read. The operation fails without
    /// being issued, or its dependents would overtake its dependencies.
    fn lost_source(&self, id: OpId) -> Option<W::Error> {
        if self.lost.is_empty() {
            return None;
        }
        let node = self.nodes.get(&id).filter(|node| !node.is_issued)?;
        self.lost.get(&node.op.work.source()?).cloned()
    }

    /// Hands the device as many of an operation's parts as may go now. `has_turn` lets the first pass the
    /// fair queue, which has just chosen it.
    fn issue(&mut self, now: Duration, id: OpId, mut has_turn: bool) {
        let can_issue = |node: &Node<W>| {
            node.unissued == 0
                && !node.is_stopped()
                && !node.awaits_turn
                && node.next_part < node.op.parts
                && node.in_flight.len() < MAX_PARTS_IN_FLIGHT
        };
        while let Some(node) = self.nodes.get(&id).filter(|node| can_issue(node)) {
            let last_of = |other: &OpId| self.nodes.get(other)?.in_flight.last().copied();
            // The first part follows the dependencies, and each later one the part before it.
            let predecessors =
                if node.next_part == 0 { &node.dependencies[..] } else { std::slice::from_ref(&id) };
            let after = predecessors.iter().filter_map(last_of).collect();
            let node = self.nodes.get_mut(&id).expect("it was just found");
            let ticket = Ticket::new(id, node.next_part);
            let part = node.next_part;
            if node.pass.is_none()
                && let Some((demand, device)) = node.op.work.demand().zip(node.place.device())
            {
                let is_ready = node.unretired == 0;
                let pass = Pass::new(device, demand, is_ready);
                if !self.windows.enter(id, pass) {
                    node.awaits_turn = is_ready;
                    return;
                }
                node.pass = Some(pass);
            }
            if let Some((claim, device)) = node.op.work.claim(part).zip(node.place.device()) {
                let queue = self.fair_queues.entry(device).or_default();
                let now = now.as_secs_f64();
                if !std::mem::take(&mut has_turn) && !queue.ask(now, id, claim) {
                    node.awaits_turn = true;
                    return;
                }
                queue.begin(now, ticket, claim);
            }
            node.in_flight.push(ticket);
            node.next_part += 1;
            let place = node.place;
            self.orders.push_back(Order::Run { place, ticket, part, after });
            if node.next_part == node.op.parts {
                node.is_issued = true;
                for dependent in node.dependents.clone() {
                    let other = self.nodes.get_mut(&dependent).expect("a dependent has not retired");
                    other.unissued -= u32::from(other.place == place);
                    self.changed.push_back(dependent);
                }
            }
        }
    }

    /// Gives an operation's room in its window to those that wait for it.
    fn leave_window(&mut self, left: Pass) {
        self.windows.leave(left);
        while let Some((id, pass)) = self.windows.next(left) {
            // One that was stopped while it waited has retired already.
            let Some(node) = self.nodes.get_mut(&id) else {
                self.windows.leave(pass);
                continue;
            };
            node.pass = Some(pass);
            node.awaits_turn = false;
            self.changed.push_back(id);
        }
    }

    fn retire(&mut self, now: Duration, id: OpId) {
        let mut node = *self.nodes.remove(&id).expect("only a live operation retires");
        debug_assert!(
            node.unretired == 0 && node.unissued == 0,
            "an operation retires after its dependencies"
        );
        debug_assert!(
            node.in_flight.is_empty() && !self.stopping.contains(&id),
            "no part outlives its operation"
        );
        if let Some(pass) = node.pass {
            self.leave_window(pass);
        }
        self.spoil(&mut node);
        for dependent in node.dependents {
            let other = self.nodes.get_mut(&dependent).expect("a dependent has not retired");
            other.unissued -= u32::from(!node.is_issued || other.place != node.place);
            other.unretired -= 1;
            debug_assert!(other.unissued <= other.unretired, "a retired dependency holds nothing back");
            let is_unblocked = other.unretired == 0;
            // A dependent that is wholly in flight is looked at again when its parts finish.
            if !other.is_issued || other.in_flight.is_empty() {
                self.changed.push_back(dependent);
            }
            if is_unblocked {
                self.inherit(now, dependent);
            }
        }
        // Memory comes back before the owner hears that the work is done.
        for access in node.op.accesses.iter().filter(|access| !access.range.is_empty()) {
            let buffer = self.buffers.get_mut(&access.buffer).expect("it has pending work");
            buffer.pending -= 1;
            if buffer.pending == 0
                && self.buffers.remove(&access.buffer).is_some_and(|buffer| buffer.is_released)
            {
                self.free(access.buffer);
            }
        }
        self.orders.push_back(Order::Resolve {
            op: id,
            place: node.place,
            work: node.op.work,
            entries: node.entries,
            outcome: node.outcome,
        });
    }

    /// Takes in what a retiring operation spoils, or makes good again.
    fn spoil(&mut self, node: &mut Node<W>) {
        let Some(steps) = node.op.work.steps() else {
            return self.spoilage.retire(&node.op.accesses, node.outcome.error());
        };
        let is_lost = node.place.device().is_some_and(|device| self.lost.contains_key(&device));
        let ending = match node.outcome.error() {
            Some(error) if is_lost => Ending::DeviceLost(error),
            Some(error) => Ending::Stopped(error),
            None => Ending::Ran,
        };
        steps::retire(steps, &node.op.accesses, ending, &mut self.spoilage);
    }

    fn free(&mut self, buffer: BufferId) {
        self.spoilage.forget(buffer);
        self.orders.push_back(Order::Free(buffer));
    }
}
