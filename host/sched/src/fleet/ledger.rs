//! The memory that holders really have. It lags behind the plan, in which an evicted holder is gone at once.
//!
//! Each device grants room in the order of the plan. What the first in line waits for is freed by
//! earlier operations, which have all their room, so nothing waits for ever.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::residency::charge;
use super::{Command, HolderId};
use crate::{BufferId, Place, Ticket, Work};

struct Lot {
    buffer: BufferId,
    place: Place,
    window: Range<u64>,
}

struct Memory {
    free: u64,
    /// Holders that wait for room, each with its gate.
    line: VecDeque<(HolderId, Ticket)>,
}

pub(super) struct Ledger {
    lots: FxHashMap<HolderId, Lot>,
    /// For each buffer, its holders that are not freed, and one more until it is released.
    claims: FxHashMap<BufferId, usize>,
    devices: Vec<Memory>,
    waiting: usize,
}

impl Ledger {
    pub fn new(capacities: &[u64]) -> Self {
        let devices = capacities.iter().map(|free| Memory { free: *free, line: VecDeque::new() }).collect();
        Self { lots: FxHashMap::default(), claims: FxHashMap::default(), devices, waiting: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.claims.is_empty()
    }

    pub fn open(&mut self, buffer: BufferId) {
        *self.claims.entry(buffer).or_default() += 1;
    }

    /// Returns whether nothing of the buffer is left.
    pub fn close(&mut self, buffer: BufferId) -> bool {
        let claims = self.claims.entry(buffer).or_insert(1);
        *claims -= 1;
        *claims == 0 && self.claims.remove(&buffer).is_some()
    }

    /// Returns whether the holder has its room. If not, it must [wait](Self::wait).
    pub fn add(&mut self, holder: HolderId, buffer: BufferId, place: Place, window: Range<u64>) -> bool {
        let size = charge(&window);
        self.open(buffer);
        self.lots.insert(holder, Lot { buffer, place, window });
        let Some(memory) = place.device().map(|device| &mut self.devices[device]) else { return true };
        let has_room = memory.line.is_empty() && memory.free >= size;
        memory.free -= if has_room { size } else { 0 };
        has_room
    }

    pub fn wait(&mut self, holder: HolderId, gate: Ticket) {
        if let Some(device) = self.lots[&holder].place.device() {
            self.devices[device].line.push_back((holder, gate));
            self.waiting += 1;
        }
    }

    /// A gate that may open, once its holder is allocated.
    pub fn next_granted<W: Work>(&mut self) -> Option<(Ticket, Command<W>)> {
        (self.waiting > 0).then_some(())?;
        let fits = |memory: &Memory| {
            memory.line.front().is_some_and(|(holder, _)| charge(&self.lots[holder].window) <= memory.free)
        };
        let device = self.devices.iter().position(fits)?;
        let (holder, gate) = self.devices[device].line.pop_front()?;
        let window = self.lots[&holder].window.clone();
        self.devices[device].free -= charge(&window);
        self.waiting -= 1;
        Some((gate, Command::Allocate { holder, device, window }))
    }

    /// Returns the holder's buffer, if nothing of that is left.
    pub fn free(&mut self, holder: HolderId) -> Option<BufferId> {
        let Lot { buffer, place, window } = self.lots.remove(&holder)?;
        place.device().into_iter().for_each(|device| self.devices[device].free += charge(&window));
        self.close(buffer).then_some(buffer)
    }
}
