//! Which holders have which bytes, as it will be once all that is queued has run.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::HolderId;
use crate::ranges::RangeSet;
use crate::{BufferId, Mode, Place};

/// Windows start at multiples of this, so bytes keep their alignment, and count as multiples of it.
const UNIT: u64 = 512;

/// What an operation does to one buffer. All of it must lie in one holder.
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

    /// The least window that serves it.
    pub(super) fn window(&self) -> Range<u64> {
        let (start, end) = self
            .uses
            .iter()
            .fold((u64::MAX, 0), |(start, end), (range, _)| (start.min(range.start), end.max(range.end)));
        start / UNIT * UNIT..end
    }

    /// The ranges whose present bytes matter.
    pub(super) fn inputs(&self) -> impl Iterator<Item = Range<u64>> {
        self.uses.iter().filter(|(_, mode)| *mode != Mode::Replace).map(|(range, _)| range.clone())
    }
}

pub(super) fn charge(window: &Range<u64>) -> u64 {
    (window.end - window.start).next_multiple_of(UNIT)
}

/// The least memory in which an operation can run: each need's span, in units of 512 bytes.
pub fn footprint(needs: &[Need]) -> u64 {
    needs.iter().map(|need| charge(&need.window())).sum()
}

pub(super) struct Holder {
    pub id: HolderId,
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

impl Holder {
    pub fn spans(&self, window: &Range<u64>) -> bool {
        self.window.start <= window.start && window.end <= self.window.end
    }
}

pub(super) struct Buffer {
    pub size: u64,
    pub holders: SmallVec<[Holder; 1]>,
}

impl Buffer {
    pub fn holder(&mut self, id: HolderId) -> Option<&mut Holder> {
        self.holders.iter_mut().find(|holder| holder.id == id)
    }

    /// The bytes of a holder's that no sound other one has.
    pub fn only_in(&self, holder: &Holder) -> RangeSet {
        let mut only = holder.valid.clone();
        for other in self.holders.iter().filter(|other| other.id != holder.id && !other.is_lost) {
            other.valid.within(holder.window.clone()).for_each(|range| only.remove(range));
        }
        only
    }
}

pub(super) struct Memory {
    pub capacity: u64,
    pub planned: u64,
    /// Its holders, the coldest first. An entry may be older than its holder's last use, or outlive it.
    by_age: BinaryHeap<Reverse<(u64, u64, u64)>>,
    holders: usize,
}

impl Memory {
    pub fn free(&self) -> u64 {
        self.capacity.saturating_sub(self.planned)
    }
}

pub(super) struct Residency {
    buffers: FxHashMap<BufferId, Buffer>,
    /// The devices', and then the host's.
    memories: Vec<Memory>,
    /// The bytes that more buffers may have.
    room: u64,
    /// Numbers buffers, holders and uses.
    counter: u64,
}

impl Residency {
    pub fn new(capacities: &[u64], host_bytes: u64) -> Self {
        let memory = |capacity: &u64| Memory {
            capacity: capacity / UNIT * UNIT,
            planned: 0,
            by_age: BinaryHeap::new(),
            holders: 0,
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

    /// Whether the buffers are more than the devices can hold.
    pub fn is_crowded(&self) -> bool {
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
        self.buffers.insert(id, Buffer { size, holders: SmallVec::new() });
        Ok(id)
    }

    /// Returns its holders.
    pub fn remove(&mut self, id: BufferId) -> Vec<HolderId> {
        let Some(buffer) = self.buffers.remove(&id) else { return Vec::new() };
        self.room += buffer.size;
        buffer.holders.into_iter().map(|holder| self.uncount(holder)).collect()
    }

    pub fn add(&mut self, buffer: BufferId, place: Place, window: Range<u64>, is_lost: bool) -> HolderId {
        let (id, index) = (BufferId(self.tick()), self.index(place));
        let memory = &mut self.memories[index];
        (memory.planned, memory.holders) = (memory.planned + charge(&window), memory.holders + 1);
        if memory.by_age.len() > 2 * memory.holders + 64 {
            let is_there = |buffer: &Buffer, id: u64| buffer.holders.iter().any(|holder| holder.id.0 == id);
            memory.by_age.retain(|Reverse((_, buffer, id))| {
                self.buffers.get(&BufferId(*buffer)).is_some_and(|buffer| is_there(buffer, *id))
            });
        }
        memory.by_age.extend(place.device().map(|_| Reverse((id.0, buffer.0, id.0))));
        let holder = Holder {
            id,
            place,
            window,
            valid: RangeSet::default(),
            is_lost,
            is_replica: false,
            last_use: id.0,
            ready: 0.0,
        };
        self.buffer_mut(buffer).holders.push(holder);
        id
    }

    fn uncount(&mut self, holder: Holder) -> HolderId {
        let index = self.index(holder.place);
        self.memories[index].planned -= charge(&holder.window);
        self.memories[index].holders -= 1;
        holder.id
    }

    /// Takes away the holders that `is_gone` picks, and returns them.
    pub fn discard(
        &mut self,
        buffer: BufferId,
        is_gone: impl Fn(&Holder) -> bool,
    ) -> SmallVec<[HolderId; 2]> {
        let mut gone = SmallVec::new();
        while let Some(index) = self.buffer(buffer).holders.iter().position(&is_gone) {
            let holder = self.buffer_mut(buffer).holders.swap_remove(index);
            gone.push(self.uncount(holder));
        }
        gone
    }

    /// The holder on a device that was used longest ago. It must then be discarded.
    pub fn coldest(&mut self, device: usize) -> Option<(BufferId, HolderId)> {
        let by_age = &mut self.memories[device].by_age;
        loop {
            let Reverse((age, buffer, id)) = by_age.pop()?;
            match self.buffers.get_mut(&BufferId(buffer)).and_then(|buffer| buffer.holder(BufferId(id))) {
                Some(holder) if holder.last_use == age => return Some((BufferId(buffer), holder.id)),
                Some(holder) => by_age.push(Reverse((holder.last_use, buffer, id))),
                None => {}
            }
        }
    }

    pub fn lose(&mut self, device: usize) {
        let holders = self.buffers.values_mut().flat_map(|buffer| &mut buffer.holders);
        holders.for_each(|holder| holder.is_lost |= holder.place == Place::Device(device));
    }

    /// A holder gives up those of its `doubts` that a sound other one has without doubt.
    pub fn distrust(&mut self, buffer: BufferId, id: HolderId, doubts: &FxHashMap<HolderId, RangeSet>) {
        let Some(buffer) = self.buffers.get_mut(&buffer) else { return };
        let mut elsewhere = Vec::new();
        for other in buffer.holders.iter().filter(|other| !other.is_lost) {
            let mut trusted = other.valid.clone();
            doubts
                .get(&other.id)
                .into_iter()
                .flat_map(RangeSet::iter)
                .for_each(|range| trusted.remove(range));
            elsewhere.extend(doubts[&id].iter().flat_map(|range| trusted.within(range)));
        }
        if let Some(holder) = buffer.holder(id) {
            elsewhere.into_iter().for_each(|range| holder.valid.remove(range));
        }
    }
}
