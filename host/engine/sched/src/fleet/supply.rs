//! Gets an operation's bytes onto its device: finds or makes its allocations, evicts, and fetches what is
//! missing.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::residency::{Allocation, charge};
use super::{
    AllocationId, Command, Extent, Extents, Fleet, Location, Migration, Need, Payload, Purpose, footprint,
};
use crate::ranges::RangeSet;
use crate::{Access, BufferId, Event, Mode, Op, Place, Work};

/// The largest allocation on the host: the size of one staged transfer.
pub const HOST_CHUNK: u64 = 8 << 20;
/// A smaller write is not kept on the host, where each would be an allocation of its own.
const LEAST_PARKED: u64 = 64 << 10;
/// The most that waits on the host only because it is not known yet which device will want it.
const MAX_UNDECIDED: u64 = 2 << 30;
/// Scattered writes must not make the bookkeeping larger than the buffer. So an allocation whose bytes are in
/// this many segments gets the gaps too when it is next used, or gives up what others have.
const MAX_FRAGMENTS: usize = 256;

impl<W: Work> Fleet<W> {
    /// The device on which to write or fill a range, or `None` if it had better be [parked](Self::park).
    pub fn destination(&self, buffer: BufferId, range: Range<u64>) -> Option<usize> {
        let data = self.residency.buffer(buffer);
        let size = range.end - range.start;
        let at_hand = data.allocations.iter().filter(|allocation| {
            allocation.place != Place::Host && !allocation.is_lost && allocation.spans(&range)
        });
        if let Some(allocation) = at_hand.max_by_key(|allocation| allocation.last_use) {
            return allocation.place.device();
        }
        let home = self.first_home(buffer);
        let host = self.residency.memory(Place::Host);
        let memory = self.residency.memory(Place::Device(home));
        let is_undecided = self.device_count() > 1 && size <= host.free() && host.planned < MAX_UNDECIDED;
        let fits = charge(&(0..data.size)) <= memory.free() && !self.residency.is_oversubscribed();
        let is_small = size < LEAST_PARKED && 2 * charge(&range) <= memory.capacity / 4;
        (is_small || (fits && !is_undecided)).then_some(home)
    }

    /// For bytes that no launch has asked for yet: the roomiest device, but not a far one if a near one has
    /// room.
    pub fn first_home(&self, buffer: BufferId) -> usize {
        let size = charge(&(0..self.residency.buffer(buffer).size));
        let free = |device: &usize| self.residency.memory(Place::Device(*device)).free();
        let is_apt = |device: &usize| {
            self.lost[*device].is_none() && !self.forecast.is_far(*device) && size <= free(device)
        };
        (0..self.device_count()).rev().filter(is_apt).max_by_key(free).unwrap_or_else(|| self.roomiest())
    }

    /// The healthy device with the most free memory, if any is healthy.
    pub fn roomiest(&self) -> usize {
        let merit = |device: &usize| {
            (self.lost[*device].is_none(), self.residency.memory(Place::Device(*device)).free())
        };
        (0..self.device_count()).rev().max_by_key(merit).unwrap_or(0)
    }

    /// Finds or makes each need's allocation on the device, and queues the migrations that bring what it
    /// reads.
    pub(super) fn supply(
        &mut self,
        device: usize,
        needs: &[Need],
        is_piece: bool,
    ) -> SmallVec<[AllocationId; 4]> {
        let place = Place::Device(device);
        let least = footprint(needs);
        self.leave_room_for(device, least);
        let memory = self.residency.memory(place);
        // What the operation's allocations may take beyond the least that it needs.
        let mut spare = (memory.capacity - memory.withheld).saturating_sub(least);
        let mut afford = |window: &Range<u64>, least: &Range<u64>| {
            let extra = charge(window) - charge(least);
            let is_affordable = extra <= spare;
            if is_affordable {
                spare -= extra;
            }
            is_affordable
        };
        // Those that exist become the warmest, so that making room for the rest spares them.
        let mut found = SmallVec::<[Option<AllocationId>; 4]>::new();
        for need in needs {
            let least = need.window();
            let now = self.residency.tick();
            let suitable = self
                .residency
                .buffer_mut(need.buffer)
                .allocations
                .iter_mut()
                .filter(|allocation| allocation.place == place && allocation.spans(&least));
            let best = suitable
                .max_by_key(|allocation| charge(&allocation.window))
                .filter(|allocation| afford(&allocation.window, &least));
            match best {
                Some(allocation) => {
                    allocation.last_use = now;
                    found.push(Some(allocation.id));
                }
                None => found.push(None),
            }
        }
        let mut allocations = SmallVec::new();
        for (need, found) in needs.iter().zip(found) {
            if let Some(allocation) = found {
                allocations.push(allocation);
                continue;
            }
            let least = need.window();
            let generous = self.generous(need.buffer, &least, place, is_piece);
            let window = if afford(&generous, &least) { generous } else { least };
            self.make_room(device, charge(&window));
            allocations.push(self.allocate(need.buffer, place, window));
        }
        for (need, &allocation) in needs.iter().zip(&allocations) {
            let to = Location { allocation, place };
            if let Some(target) = self.residency.buffer(need.buffer).allocation(allocation)
                && target.valid.len() >= MAX_FRAGMENTS
            {
                self.fetch(need.buffer, to, target.window.clone());
            }
            for range in need.inputs() {
                self.fetch(need.buffer, to, range);
            }
        }
        allocations
    }

    /// A window that is likely to serve later operations too.
    pub(super) fn generous(
        &self,
        buffer: BufferId,
        least: &Range<u64>,
        place: Place,
        is_piece: bool,
    ) -> Range<u64> {
        let size = self.residency.buffer(buffer).size;
        let memory = self.residency.memory(place);
        let is_roomy = charge(&(0..size)) <= memory.free() && !self.residency.is_oversubscribed();
        if is_piece {
            return least.clone();
        }
        if is_roomy || size <= memory.capacity / 16 {
            return 0..size;
        }
        // Round outwards, by little enough that a device holds many such windows.
        let grain = charge(&(0..(memory.capacity / 256).clamp(1, HOST_CHUNK)));
        least.start / grain * grain..least.end.next_multiple_of(grain).min(size)
    }

    /// A new allocation, for which the plan has room.
    pub(super) fn allocate(&mut self, buffer: BufferId, place: Place, window: Range<u64>) -> AllocationId {
        let allocation = self.residency.add(buffer, place, window.clone(), self.loss_of(place).is_some());
        if self.ledger.add(allocation, buffer, place, window.clone()) {
            if let Place::Device(device) = place {
                self.commands.push_back(Command::Allocate { allocation, device, window });
            }
        } else {
            let accesses =
                smallvec![Access { buffer: allocation.as_buffer(), range: window, mode: Mode::Replace }];
            self.queue(Op {
                accesses,
                parts: 1,
                time_limit: None,
                place: Place::Host,
                work: Payload::Gate(allocation),
            });
        }
        allocation
    }

    /// Evicts the least recently used allocations until the plan has `size` bytes free. Bytes that no other
    /// allocation has go to the host.
    fn make_room(&mut self, device: usize, size: u64) {
        let place = Place::Device(device);
        while self.residency.memory(place).free() < size {
            let Some((buffer, victim)) = self.residency.coldest(device) else { return };
            let data = self.residency.buffer(buffer);
            let unsaved =
                data.allocation(victim).map(|allocation| data.only_in(allocation)).unwrap_or_default();
            for range in unsaved.iter() {
                self.send_to_host(buffer, Location { allocation: victim, place }, range, Purpose::Evict);
            }
            self.drop_allocations(buffer, |allocation| allocation.id == victim);
        }
    }

    /// Returns the new allocations, each with its range.
    fn send_to_host(
        &mut self,
        buffer: BufferId,
        from: Location,
        range: Range<u64>,
        purpose: Purpose,
    ) -> Vec<(AllocationId, Range<u64>)> {
        let chunks =
            range.clone().step_by(HOST_CHUNK as usize).map(|start| start..range.end.min(start + HOST_CHUNK));
        let send = |chunk: Range<u64>| {
            let to = self.allocate(buffer, Place::Host, chunk.clone());
            self.queue_move(
                buffer,
                from,
                Location { allocation: to, place: Place::Host },
                chunk.clone(),
                purpose,
            );
            // Even the device that sends the bytes cannot be told to fetch them before the host has them.
            let accesses =
                smallvec![Access { buffer: to.as_buffer(), range: chunk.clone(), mode: Mode::Write }];
            self.queue(Op {
                accesses,
                parts: 0,
                time_limit: None,
                place: Place::Host,
                work: Payload::Gate(to),
            });
            (to, chunk)
        };
        chunks.map(send).collect()
    }

    /// Cuts a range into extents, each with the allocation from which it would reach `to` first.
    pub(super) fn sources(&self, buffer: BufferId, range: Range<u64>, to: Place) -> Extents {
        // Most buffers lie whole in one place, which leaves no choice to make.
        if let [only] = &self.residency.buffer(buffer).allocations[..]
            && !range.is_empty()
            && only.valid.holds(&range)
        {
            return smallvec![Extent {
                range,
                source: Some(Location { allocation: only.id, place: only.place })
            }];
        }
        let arrival = |allocation: &Allocation| {
            if allocation.is_lost {
                return f64::MAX;
            }
            let transit = self.forecast.transit(allocation.place, to, range.end - range.start);
            self.forecast.ready(allocation).max(self.now.as_secs_f64()) + transit
        };
        let allocations = self.residency.buffer(buffer).allocations.iter();
        let mut by_arrival: SmallVec<[(f64, &Allocation); 4]> = allocations
            .filter(|allocation| allocation.valid.within(range.clone()).next().is_some())
            .map(|allocation| (arrival(allocation), allocation))
            .collect();
        by_arrival.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        let mut left = RangeSet::from(range.clone());
        let mut extents = Extents::new();
        for (_, allocation) in by_arrival {
            let source = Some(Location { allocation: allocation.id, place: allocation.place });
            let first = extents.len();
            let available = allocation.valid.within(range.clone()).flat_map(|valid| left.within(valid));
            extents.extend(available.map(|range| Extent { range, source }));
            for extent in &extents[first..] {
                left.remove(extent.range.clone());
            }
        }
        extents.extend(left.within(range).map(|range| Extent { range, source: None }));
        extents
    }

    /// Queues the migrations that give an allocation what it lacks of a range.
    fn fetch(&mut self, buffer: BufferId, to: Location, mut range: Range<u64>) {
        let Location { allocation, place } = to;
        let data = self.residency.buffer(buffer);
        let is_alone = data.allocations.len() == 1 && self.device_count() == 1;
        let Some(target) = data.allocation(allocation).filter(|target| !target.valid.holds(&range)) else {
            return;
        };
        // One fill for all of a new buffer saves one for each launch that touches more of it.
        if is_alone && target.valid.is_empty() {
            range = target.window.clone();
        }
        let mut missing = RangeSet::from(range.clone());
        for valid in target.valid.within(range.clone()) {
            missing.remove(valid);
        }
        let extents: Vec<Extent> =
            missing.within(range).flat_map(|gap| self.sources(buffer, gap, place)).collect();
        if let Some(target) = self.residency.buffer_mut(buffer).allocation_mut(allocation) {
            target.is_replica |=
                extents.iter().any(|extent| extent.source.is_some_and(|source| source.place != Place::Host));
        }
        for Extent { range, source } in extents {
            match source {
                None => {
                    let accesses = smallvec![Access {
                        buffer: allocation.as_buffer(),
                        range: range.clone(),
                        mode: Mode::Replace
                    }];
                    self.queue(Op {
                        accesses,
                        parts: 1,
                        time_limit: None,
                        place,
                        work: Payload::Migration(Migration::Zero {
                            buffer,
                            to: allocation,
                            range: range.clone(),
                        }),
                    });
                    self.mark_valid(buffer, allocation, range, 0.0);
                }
                Some(from) if self.forecast.link(from.place, place).is_some() => {
                    self.queue_move(buffer, from, to, range, Purpose::Fetch)
                }
                Some(from) => {
                    for (relay, chunk) in self.send_to_host(buffer, from, range, Purpose::Relay) {
                        self.queue_move(
                            buffer,
                            Location { allocation: relay, place: Place::Host },
                            to,
                            chunk,
                            Purpose::Fetch,
                        );
                    }
                }
            }
        }
        // A copy on the host saves evicting these bytes again, which happens only while the devices are
        // oversubscribed.
        if !self.residency.is_oversubscribed() || self.residency.memory(Place::Host).free() == 0 {
            let data = self.residency.buffer(buffer);
            let Some(target) =
                data.allocations.iter().find(|target| target.id == allocation && !target.is_lost)
            else {
                return;
            };
            let is_spare = |other: &&Allocation| {
                other.place == Place::Host && other.valid.iter().all(|range| target.valid.holds(&range))
            };
            let spares: Vec<AllocationId> =
                data.allocations.iter().filter(is_spare).map(|other| other.id).collect();
            self.drop_allocations(buffer, |other| spares.contains(&other.id));
        }
    }

    /// Queues a move. The receiving device makes the copy, or the sending one if the bytes go to the host.
    fn queue_move(
        &mut self,
        buffer: BufferId,
        from: Location,
        to: Location,
        range: Range<u64>,
        purpose: Purpose,
    ) {
        let ready = self.ready_time(buffer, from.allocation);
        let end = self.forecast.book_transfer(
            from.place,
            to.place,
            range.end - range.start,
            ready.max(self.now.as_secs_f64()),
        );
        let accesses = smallvec![
            Access { buffer: from.allocation.as_buffer(), range: range.clone(), mode: Mode::Source },
            Access { buffer: to.allocation.as_buffer(), range: range.clone(), mode: Mode::Replace }
        ];
        let place = if to.place == Place::Host { from.place } else { to.place };
        let work = Payload::Migration(Migration::Move { buffer, from, to, range: range.clone(), purpose });
        self.queue(Op { accesses, parts: 1, time_limit: None, place, work });
        self.mark_valid(buffer, to.allocation, range, end);
    }

    fn mark_valid(&mut self, buffer: BufferId, allocation: AllocationId, range: Range<u64>, ready: f64) {
        if let Some(allocation) = self.residency.buffer_mut(buffer).allocation_mut(allocation) {
            allocation.valid.insert(range);
            allocation.ready = allocation.ready.max(ready);
        }
    }

    /// From now on only `writer` has this range; with none, it is zeros. Allocations that are left empty are
    /// freed.
    pub(super) fn overwrite(
        &mut self,
        buffer: BufferId,
        writer: Option<AllocationId>,
        range: Range<u64>,
        ready: f64,
    ) {
        let mut has_emptied = false;
        let mut fragmented = None;
        for allocation in &mut self.residency.buffer_mut(buffer).allocations {
            if Some(allocation.id) == writer {
                allocation.valid.insert(range.clone());
                allocation.is_replica = false;
                allocation.ready = allocation.ready.max(ready);
            } else {
                let before = allocation.valid.len();
                allocation.valid.remove(range.clone());
                has_emptied |= allocation.valid.is_empty();
                if allocation.valid.len() > before && before.is_multiple_of(MAX_FRAGMENTS) {
                    fragmented = Some(allocation.id);
                }
            }
        }
        if let Some(id) = fragmented {
            let data = self.residency.buffer_mut(buffer);
            let only = data.allocation(id).map(|allocation| data.only_in(allocation));
            if let Some(only) = only
                && let Some(allocation) = data.allocation_mut(id)
            {
                allocation.valid = only;
            }
            has_emptied = true;
        }
        if has_emptied {
            self.drop_allocations(buffer, |allocation| allocation.valid.is_empty());
        }
    }

    fn drop_allocations(&mut self, buffer: BufferId, is_gone: impl Fn(&Allocation) -> bool) {
        for allocation in self.residency.discard(buffer, is_gone) {
            self.tell(Event::Released(allocation.as_buffer()));
        }
    }
}
