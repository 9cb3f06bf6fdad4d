//! The memory that allocations really have. It lags behind the plan, in which an evicted allocation is gone
//! at once.
//!
//! Each device grants room in the order of the plan. What the first in the queue waits for is freed by
//! earlier operations, which have all their room, so nothing waits for ever.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::residency::charge;
use super::{AllocationId, Command};
use crate::{BufferId, Place, Ticket, Work};

/// An allocation that has not been freed.
struct Record {
    buffer: BufferId,
    place: Place,
    window: Range<u64>,
}

struct Memory {
    free: u64,
    /// Allocations that wait for room, each with its gate.
    queue: VecDeque<(AllocationId, Ticket)>,
}

pub(super) struct Ledger {
    records: FxHashMap<AllocationId, Record>,
    /// For each buffer, its allocations that are not freed, and one more until it is released.
    references: FxHashMap<BufferId, usize>,
    devices: Vec<Memory>,
    waiting: usize,
}

impl Ledger {
    pub fn new(capacities: &[u64]) -> Self {
        let devices = capacities.iter().map(|free| Memory { free: *free, queue: VecDeque::new() }).collect();
        Self { records: FxHashMap::default(), references: FxHashMap::default(), devices, waiting: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.references.is_empty()
    }

    pub fn open(&mut self, buffer: BufferId) {
        *self.references.entry(buffer).or_default() += 1;
    }

    /// Returns whether nothing of the buffer is left.
    pub fn close(&mut self, buffer: BufferId) -> bool {
        let references = self.references.entry(buffer).or_insert(1);
        *references -= 1;
        *references == 0 && self.references.remove(&buffer).is_some()
    }

    /// Returns whether the allocation has its room. If not, it must [wait](Self::wait).
    pub fn add(
        &mut self,
        allocation: AllocationId,
        buffer: BufferId,
        place: Place,
        window: Range<u64>,
    ) -> bool {
        let size = charge(&window);
        self.open(buffer);
        self.records.insert(allocation, Record { buffer, place, window });
        let Some(memory) = place.device().map(|device| &mut self.devices[device]) else { return true };
        let has_room = memory.queue.is_empty() && memory.free >= size;
        if has_room {
            memory.free -= size;
        }
        has_room
    }

    pub fn wait(&mut self, allocation: AllocationId, gate: Ticket) {
        if let Some(device) = self.records[&allocation].place.device() {
            self.devices[device].queue.push_back((allocation, gate));
            self.waiting += 1;
        }
    }

    /// The bytes that it would grant on a device, unless some allocation waits there.
    pub fn room(&self, device: usize) -> Option<u64> {
        let memory = &self.devices[device];
        memory.queue.is_empty().then_some(memory.free)
    }

    /// What is withheld of a device's room changes. It grows by no more than the room that is left.
    pub fn withhold(&mut self, device: usize, before: u64, now: u64) {
        let memory = &mut self.devices[device];
        debug_assert!(now <= memory.free + before, "only free room can be withheld");
        memory.free = memory.free + before - now;
    }

    /// A gate that may open, once its allocation is allocated.
    pub fn next_granted<W: Work>(&mut self) -> Option<(Ticket, Command<W>)> {
        debug_assert_eq!(self.devices.iter().map(|memory| memory.queue.len()).sum::<usize>(), self.waiting);
        if self.waiting == 0 {
            return None;
        }
        let fits = |memory: &Memory| {
            memory
                .queue
                .front()
                .is_some_and(|(allocation, _)| charge(&self.records[allocation].window) <= memory.free)
        };
        let device = self.devices.iter().position(fits)?;
        let (allocation, gate) = self.devices[device].queue.pop_front()?;
        let window = self.records[&allocation].window.clone();
        self.devices[device].free -= charge(&window);
        self.waiting -= 1;
        Some((gate, Command::Allocate { allocation, device, window }))
    }

    /// Returns the allocation's buffer, if nothing of that is left.
    pub fn free(&mut self, allocation: AllocationId) -> Option<BufferId> {
        let Record { buffer, place, window } = self.records.remove(&allocation)?;
        if let Some(device) = place.device() {
            self.devices[device].free += charge(&window);
        }
        self.close(buffer).then_some(buffer)
    }
}
