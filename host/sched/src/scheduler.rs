//! The life of an operation: submitted, handed over part by part, finished, retired.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::node::{Node, WINDOW};
use crate::shares::Shares;
use crate::spoilage::Spoilage;
use crate::{BufferId, Event, Hazards, Op, OpId, Order, Outcome, Place, Ticket, Work};

#[derive(Default)]
struct Buffer {
    hazards: Hazards,
    /// Accesses by operations that have not retired.
    pending: usize,
    is_released: bool,
}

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
    /// By device, and when a turn may next come unprompted.
    shares: FxHashMap<usize, Shares>,
    next_turn: Option<Duration>,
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
            shares: FxHashMap::default(),
            next_turn: None,
        }
    }

    /// Queues an operation after all those before. Returns its number and its *weight*: the entries
    /// that tracking it takes, which is large only for one that overlaps many others.
    pub fn submit(&mut self, now: Duration, op: Op<W>) -> (OpId, usize) {
        self.last_op += 1;
        let id = OpId(self.last_op);
        let (mut dependencies, mut weight) = (SmallVec::<[OpId; 4]>::new(), 0);
        for access in op.accesses.iter().filter(|access| !access.range.is_empty()) {
            let buffer = self.buffers.entry(access.buffer).or_default();
            buffer.pending += 1;
            let is_live = |other| self.nodes.contains_key(&other);
            weight +=
                buffer.hazards.record(id, access.range.clone(), access.mode, is_live, &mut dependencies);
        }
        dependencies.sort_unstable();
        dependencies.dedup();
        let mut unissued = 0;
        dependencies.retain(|other| {
            self.nodes.get_mut(other).is_some_and(|other| {
                other.dependents.push(id);
                unissued += u32::from(!other.is_issued || other.place != op.place);
                true
            })
        });
        weight += dependencies.len();
        let (place, loss) = (op.place, op.place.device().and_then(|device| self.lost.get(&device)));
        let node = Node {
            op,
            place,
            weight,
            unretired: dependencies.len() as u32,
            dependencies,
            dependents: SmallVec::new(),
            unissued,
            next_part: 0,
            in_flight: SmallVec::new(),
            is_issued: false,
            awaits_turn: false,
            started: None,
            outcome: loss.cloned().map_or(Outcome::Done, Outcome::Failed),
        };
        let is_unblocked = node.unretired == 0;
        self.nodes.insert(id, Box::new(node));
        if is_unblocked {
            self.inherit(now, id);
        }
        self.changed.push_back(id);
        self.settle(now);
        (id, weight)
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
        ids.into_iter().for_each(|id| self.stop(now, id, Outcome::Failed(error.clone())));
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
        self.deadlines
            .first()
            .map(|(deadline, _)| *deadline)
            .into_iter()
            .chain(give_up)
            .chain(self.next_turn)
            .min()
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
        } else {
            self.deadlines.extend(node.deadline().map(|deadline| (deadline, id)));
        }
    }

    fn finish(&mut self, now: Duration, ticket: Ticket, result: Result<(), W::Error>) {
        let id = ticket.op();
        let Some(node) = self.nodes.get_mut(&id).filter(|node| node.in_flight.contains(&ticket)) else {
            return;
        };
        node.in_flight.retain(|other| *other != ticket);
        let shares = node.place.device().and_then(|device| self.shares.get_mut(&device));
        if let Some(seconds) = shares.and_then(|shares| shares.end(now.as_secs_f64(), ticket)) {
            node.op.work.charge(seconds);
        }
        if node.is_over() {
            // It may yet wait long to retire, which is no reason to time out.
            node.deadline().map(|deadline| self.deadlines.remove(&(deadline, id)));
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
        match self.stopping.first().filter(|_| self.give_up_at <= now) {
            // Its last blocks may be waiting for room that another kernel holds, within its rights.
            Some(id)
                if self
                    .deadlines
                    .iter()
                    .any(|(_, other)| self.nodes[other].place == self.nodes[id].place) =>
            {
                self.give_up_at = now + self.grace;
            }
            Some(id) => self.lose(self.nodes[id].place, self.nodes[id].op.work.hung()),
            None => {}
        }
    }

    /// The first reason to stop stands, except that garbage in is the real cause of any other.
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
        node.deadline().map(|deadline| self.deadlines.remove(&(deadline, id)));
        if node.started.is_some() && !node.in_flight.is_empty() {
            self.expect_to_stop(now, id);
        }
        self.changed.push_back(id);
    }

    fn expect_to_stop(&mut self, now: Duration, id: OpId) {
        self.stopping.insert(id);
        self.give_up_at = now.saturating_add(self.grace);
    }

    /// All that an operation reads is final once its dependencies have retired.
    fn inherit(&mut self, now: Duration, id: OpId) {
        if self.spoilage.is_empty()
            || self.nodes[&id].place.device().is_some_and(|device| self.lost.contains_key(&device))
        {
            return;
        }
        if let Some(error) = self.spoilage.inherited(&self.nodes[&id].op.accesses) {
            self.stop(now, id, Outcome::Inherited(error));
        }
    }

    fn lose(&mut self, place: Place, error: W::Error) {
        let Some(device) = place.device().filter(|device| !self.lost.contains_key(device)) else { return };
        self.lost.insert(device, error.clone());
        self.shares.remove(&device);
        self.deadlines.retain(|(_, id)| self.nodes[id].place != place);
        self.stopping.retain(|id| self.nodes[id].place != place);
        for (id, node) in self.nodes.iter_mut().filter(|(_, node)| node.place == place) {
            node.in_flight.clear();
            node.outcome = Outcome::Failed(error.clone());
            self.changed.push_back(*id);
        }
        self.orders.push_back(Order::Lost(device, error));
    }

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
            let Some(id) = self.shares.values_mut().find_map(|shares| shares.next_turn(seconds)) else {
                break;
            };
            self.nodes.get_mut(&id).into_iter().for_each(|node| node.awaits_turn = false);
            self.issue(now, id, true);
        }
        let turns = self.shares.values().filter_map(|shares| shares.deadline(seconds));
        self.next_turn = turns.map(|at| Duration::from_secs_f64(at) + Duration::from_micros(1)).min();
    }

    /// Such an operation must not count as issued: its dependents would overtake its dependencies.
    fn lost_source(&self, id: OpId) -> Option<W::Error> {
        (!self.lost.is_empty()).then_some(())?;
        let node = self.nodes.get(&id).filter(|node| !node.is_issued)?;
        self.lost.get(&node.op.work.source()?).cloned()
    }

    /// `has_turn` lets one part go without asking.
    fn issue(&mut self, now: Duration, id: OpId, mut has_turn: bool) {
        let can_issue = |node: &Node<W>| {
            node.unissued == 0
                && !node.is_stopped()
                && !node.awaits_turn
                && node.next_part < node.op.parts
                && node.in_flight.len() < WINDOW
        };
        while let Some(node) = self.nodes.get(&id).filter(|node| can_issue(node)) {
            let last_of = |other: &OpId| self.nodes.get(other)?.in_flight.last().copied();
            let after = if node.next_part == 0 { &node.dependencies[..] } else { std::slice::from_ref(&id) }
                .iter()
                .filter_map(last_of)
                .collect();
            let node = self.nodes.get_mut(&id).expect("it was just found");
            let (ticket, part) = (Ticket::new(id, node.next_part), node.next_part);
            if let Some((claim, device)) = node.op.work.claim(part).zip(node.place.device()) {
                let (shares, now) = (self.shares.entry(device).or_default(), now.as_secs_f64());
                if !std::mem::take(&mut has_turn) && !shares.ask(now, id, claim) {
                    node.awaits_turn = true;
                    return;
                }
                shares.begin(now, ticket, claim);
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

    fn retire(&mut self, now: Duration, id: OpId) {
        let node = *self.nodes.remove(&id).expect("only a live operation retires");
        self.spoilage.retire(&node.op.accesses, node.outcome.error());
        for dependent in node.dependents {
            let other = self.nodes.get_mut(&dependent).expect("a dependent has not retired");
            other.unissued -= u32::from(!node.is_issued || other.place != node.place);
            other.unretired -= 1;
            let is_unblocked = other.unretired == 0;
            // One that the device has all of can only go on when that has finished.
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
            weight: node.weight,
            outcome: node.outcome,
        });
    }

    fn free(&mut self, buffer: BufferId) {
        self.spoilage.forget(buffer);
        self.orders.push_back(Order::Free(buffer));
    }
}
