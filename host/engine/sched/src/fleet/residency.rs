//! Which allocations have which bytes, as it will be once all that is queued has run.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ranges::RangeSet;
use crate::{Access, BufferId, Mode, Place};

/// Windows start at multiples of this, so bytes keep their alignment, and count as multiples of it.
const UNIT: u64 = 512;

/// Names an allocation: a window of one buffer, in one device's memory or the host's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AllocationId(u64);

impl AllocationId {
    /// The scheduler tracks each allocation as a buffer of its own.
    pub fn as_buffer(self) -> BufferId {
        BufferId(self.0)
    }

    pub(super) fn from_buffer(BufferId(number): BufferId) -> Self {
        Self(number)
    }
}

/// An allocation, and the memory that it is in.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    pub allocation: AllocationId,
    pub place: Place,
}

/// A range of a buffer, and where to read it.
#[derive(Clone, Debug)]
pub struct Extent {
    pub range: Range<u64>,
    /// `None` if it is zeros that no allocation has.
    pub source: Option<Location>,
}

/// What an operation does to one buffer. All of it must lie in one allocation.
#[derive(Clone, Debug)]
pub struct Need {
    pub buffer: BufferId,
    /// At least one, and none is empty.
    pub uses: SmallVec<[(Range<u64>, Mode); 2]>,
}

impl Need {
    pub fn new(buffer: BufferId, range: Range<u64>, mode: Mode) -> Self {
        Self { buffer, uses: [(range, mode)].into_iter().collect() }
    }

    /// Its uses, as accesses to `buffer`.
    pub fn accesses(&self, buffer: BufferId) -> impl Iterator<Item = Access> {
        self.uses.iter().map(move |(range, mode)| Access { buffer, range: range.clone(), mode: *mode })
    }

    /// The least window that serves it.
    pub(super) fn window(&self) -> Range<u64> {
        let start = self.uses.iter().map(|(range, _)| range.start).min().unwrap_or(u64::MAX);
        let end = self.uses.iter().map(|(range, _)| range.end).max().unwrap_or(0);
        start / UNIT * UNIT..end
    }

    /// The ranges whose present bytes matter.
    pub(super) fn inputs(&self) -> impl Iterator<Item = Range<u64>> {
        self.uses.iter().filter(|(_, mode)| *mode != Mode::Replace).map(|(range, _)| range.clone())
    }
}

/// The memory that a window counts as.
pub(super) fn charge(window: &Range<u64>) -> u64 {
    (window.end - window.start).next_multiple_of(UNIT)
}

/// The least memory in which an operation can run: each need's span, in units of 512 bytes.
pub fn footprint(needs: &[Need]) -> u64 {
    needs.iter().map(|need| charge(&need.window())).sum()
}

pub(super) struct Allocation {
    pub id: AllocationId,
    pub place: Place,
    pub window: Range<u64>,
    /// The bytes that are the buffer's present ones.
    pub valid: RangeSet,
    pub is_lost: bool,
    /// Whether it has fetched from another device since it was last written.
    pub is_replica: bool,
    pub last_use: u64,
    /// When its bytes are expected to be there, in seconds.
    pub ready: f64,
}

impl Allocation {
    pub fn spans(&self, window: &Range<u64>) -> bool {
        self.window.start <= window.start && window.end <= self.window.end
    }
}

pub(super) struct Buffer {
    pub size: u64,
    pub allocations: SmallVec<[Allocation; 1]>,
}

impl Buffer {
    pub fn allocation(&self, id: AllocationId) -> Option<&Allocation> {
        self.allocations.iter().find(|allocation| allocation.id == id)
    }

    pub fn allocation_mut(&mut self, id: AllocationId) -> Option<&mut Allocation> {
        self.allocations.iter_mut().find(|allocation| allocation.id == id)
    }

    /// The bytes of an allocation's that no healthy other one has.
    pub fn only_in(&self, allocation: &Allocation) -> RangeSet {
        let mut only = allocation.valid.clone();
        for other in self.allocations.iter().filter(|other| other.id != allocation.id && !other.is_lost) {
            for range in other.valid.within(allocation.window.clone()) {
                only.remove(range);
            }
        }
        only
    }
}

pub(super) struct Memory {
    pub capacity: u64,
    pub planned: u64,
    /// The part of its capacity that the device cannot give now.
    pub withheld: u64,
    /// Its allocations, the coldest first. An entry may be older than its allocation's last use, or outlive
    /// it.
    by_age: BinaryHeap<Reverse<AgeEntry>>,
    allocations: usize,
}

/// Ordered by the last use, which no two share.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct AgeEntry {
    last_use: u64,
    buffer: u64,
    allocation: u64,
}

impl Memory {
    pub fn free(&self) -> u64 {
        self.capacity.saturating_sub(self.planned + self.withheld)
    }
}

pub(super) struct Residency {
    buffers: FxHashMap<BufferId, Buffer>,
    /// The devices', and then the host's.
    memories: Vec<Memory>,
    /// The bytes that more buffers may have.
    room: u64,
    /// Numbers buffers, allocations and uses.
    counter: u64,
}

impl Residency {
    pub fn new(capacities: &[u64], host_bytes: u64) -> Self {
        let memory = |capacity: &u64| Memory {
            capacity: capacity / UNIT * UNIT,
            planned: 0,
            withheld: 0,
            by_age: BinaryHeap::new(),
            allocations: 0,
        };
        let memories: Vec<Memory> = capacities.iter().chain([&host_bytes]).map(memory).collect();
        let room = memories.iter().fold(0u64, |all, memory| all.saturating_add(memory.capacity));
        Self { buffers: FxHashMap::default(), memories, room, counter: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.buffers.is_empty() && self.memories.iter().all(|memory| memory.planned == 0)
    }

    pub fn tick(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    fn index(&self, place: Place) -> usize {
        place.device().unwrap_or(self.memories.len() - 1)
    }

    pub fn memory(&self, place: Place) -> &Memory {
        &self.memories[self.index(place)]
    }

    /// Returns what was withheld before.
    pub fn withhold(&mut self, device: usize, bytes: u64) -> u64 {
        debug_assert!(bytes <= self.memories[device].capacity);
        std::mem::replace(&mut self.memories[device].withheld, bytes)
    }

    /// Whether the buffers are more than the devices can hold.
    pub fn is_oversubscribed(&self) -> bool {
        self.room < self.memory(Place::Host).capacity
    }

    pub fn buffer(&self, id: BufferId) -> &Buffer {
        &self.buffers[&id]
    }

    pub fn buffer_mut(&mut self, id: BufferId) -> &mut Buffer {
        self.buffers.get_mut(&id).expect("only a buffer that is not released is used")
    }

    pub fn create(&mut self, size: u64) -> Result<BufferId, u64> {
        self.room = self.room.checked_sub(size).ok_or(self.room)?;
        let id = BufferId(self.tick());
        self.buffers.insert(id, Buffer { size, allocations: SmallVec::new() });
        Ok(id)
    }

    /// Returns its allocations.
    pub fn remove(&mut self, id: BufferId) -> Vec<AllocationId> {
        let Some(buffer) = self.buffers.remove(&id) else { return Vec::new() };
        self.room += buffer.size;
        buffer.allocations.into_iter().map(|allocation| self.uncount(allocation)).collect()
    }

    pub fn add(&mut self, buffer: BufferId, place: Place, window: Range<u64>, is_lost: bool) -> AllocationId {
        let id = AllocationId(self.tick());
        let index = self.index(place);
        let memory = &mut self.memories[index];
        memory.planned += charge(&window);
        memory.allocations += 1;
        if memory.by_age.len() > 2 * memory.allocations + 64 {
            // Most entries are of allocations that are gone.
            memory.by_age.retain(|Reverse(entry)| {
                let buffer = self.buffers.get(&BufferId(entry.buffer));
                buffer.is_some_and(|buffer| buffer.allocation(AllocationId(entry.allocation)).is_some())
            });
        }
        if place != Place::Host {
            memory.by_age.push(Reverse(AgeEntry { last_use: id.0, buffer: buffer.0, allocation: id.0 }));
        }
        let allocation = Allocation {
            id,
            place,
            window,
            valid: RangeSet::default(),
            is_lost,
            is_replica: false,
            last_use: id.0,
            ready: 0.0,
        };
        self.buffer_mut(buffer).allocations.push(allocation);
        id
    }

    fn uncount(&mut self, allocation: Allocation) -> AllocationId {
        let index = self.index(allocation.place);
        self.memories[index].planned -= charge(&allocation.window);
        self.memories[index].allocations -= 1;
        allocation.id
    }

    /// Takes away the allocations that `is_gone` picks, and returns them.
    pub fn discard(
        &mut self,
        buffer: BufferId,
        is_gone: impl Fn(&Allocation) -> bool,
    ) -> SmallVec<[AllocationId; 2]> {
        let mut gone = SmallVec::new();
        while let Some(index) = self.buffer(buffer).allocations.iter().position(&is_gone) {
            let allocation = self.buffer_mut(buffer).allocations.swap_remove(index);
            gone.push(self.uncount(allocation));
        }
        gone
    }

    /// The allocation on a device that was used longest ago. It must then be discarded.
    pub fn coldest(&mut self, device: usize) -> Option<(BufferId, AllocationId)> {
        let by_age = &mut self.memories[device].by_age;
        loop {
            let Reverse(entry) = by_age.pop()?;
            let buffer = BufferId(entry.buffer);
            let allocation =
                self.buffers.get(&buffer).and_then(|data| data.allocation(AllocationId(entry.allocation)));
            let Some(allocation) = allocation else { continue };
            if allocation.last_use == entry.last_use {
                return Some((buffer, allocation.id));
            }
            // It has been used since the entry was made.
            by_age.push(Reverse(AgeEntry { last_use: allocation.last_use, ..entry }));
        }
    }

    pub fn lose(&mut self, device: usize) {
        let allocations = self.buffers.values_mut().flat_map(|buffer| &mut buffer.allocations);
        for allocation in allocations.filter(|allocation| allocation.place == Place::Device(device)) {
            allocation.is_lost = true;
        }
    }

    /// `doubts` has, for each allocation, the bytes that may not have arrived. Takes from allocation `id`
    /// those of its doubtful bytes that a healthy one has for certain.
    pub fn distrust(
        &mut self,
        buffer: BufferId,
        id: AllocationId,
        doubts: &FxHashMap<AllocationId, RangeSet>,
    ) {
        let Some(buffer) = self.buffers.get_mut(&buffer) else { return };
        let mut elsewhere = Vec::new();
        for other in buffer.allocations.iter().filter(|other| !other.is_lost) {
            let mut trusted = other.valid.clone();
            if let Some(doubtful) = doubts.get(&other.id) {
                for range in doubtful.iter() {
                    trusted.remove(range);
                }
            }
            elsewhere.extend(doubts[&id].iter().flat_map(|range| trusted.within(range)));
        }
        if let Some(allocation) = buffer.allocation_mut(id) {
            for range in elsewhere {
                allocation.valid.remove(range);
            }
        }
    }
}
