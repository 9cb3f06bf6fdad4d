//! Bounds how much of one tenant's work a device has at once, where that work takes no timed turns: copies,
//! fills, and everything that goes to another host.
//!
//! A device does such work in the order in which it gets it. So this is window flow control: each tenant has
//! a window of operations and bytes, in proportion to its weight, and what does not fit waits here. Another
//! tenant's operation then finds at most a window of each ahead of it. No tenant ever waits here for another.
//!
//! An operation enters a window when its first part is handed over, and leaves it when it retires. All that
//! it follows has been handed over by then, so it retires without anything else entering, and no window is
//! full for ever.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::OpId;

/// The window of the heaviest tenant: four of the largest transfers. That keeps a GPU's link busy, and a
/// network's up to a gigabit a second with a round trip of a quarter of a second.
const WINDOW_BYTES: u64 = 32 << 20;
/// An operation up to this size does not wait for its tenant's larger ones.
const SMALL_BYTES: u64 = 16 << 10;
/// Operations that could run now. So many tiny ones take a GPU about a millisecond.
const READY_OPERATIONS: usize = 256;
/// Operations that are handed over while they still wait for others: a quarter of what a lender queues.
const AHEAD_OPERATIONS: usize = 4096;

/// What an operation takes of its tenant's window.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub tenant: u64,
    pub weight: u32,
    /// The bytes that cross to or from the device, or as many as would take as long.
    pub bytes: u64,
}

/// A tenant has a window for each, so that work which could run never waits for work which cannot.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Class {
    /// It still waits for other operations.
    Ahead,
    /// It could run now, and has at most [`SMALL_BYTES`].
    Small,
    Large,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    device: usize,
    class: Class,
    tenant: u64,
}

/// An operation's place in a window.
#[derive(Clone, Copy)]
pub(crate) struct Pass {
    key: Key,
    demand: Demand,
}

impl Pass {
    /// `is_ready` says whether all that the operation follows has retired.
    pub fn new(device: usize, demand: Demand, is_ready: bool) -> Self {
        let class = if !is_ready {
            Class::Ahead
        } else if demand.bytes <= SMALL_BYTES {
            Class::Small
        } else {
            Class::Large
        };
        Self { key: Key { device, class, tenant: demand.tenant }, demand }
    }
}

#[derive(Default)]
struct Window {
    weight: u32,
    operations: usize,
    bytes: u64,
    waiting: VecDeque<(OpId, Pass)>,
}

#[derive(Default)]
pub(crate) struct Windows(FxHashMap<Key, Window>);

impl Windows {
    /// Returns whether the operation may go now. If not, one that is ready is queued for [`Self::next`]. One
    /// that is not ready should ask again when it is.
    pub fn enter(&mut self, op: OpId, pass: Pass) -> bool {
        let is_first = self.0.get(&pass.key).is_none_or(|window| window.waiting.is_empty());
        if is_first && self.has_room(pass) {
            self.admit(pass);
            return true;
        }
        if pass.key.class != Class::Ahead {
            self.0.entry(pass.key).or_default().waiting.push_back((op, pass));
        }
        false
    }

    /// Follow this with [`Self::next`], until that gives nothing.
    pub fn leave(&mut self, pass: Pass) {
        let window = self.0.get_mut(&pass.key).expect("it had entered");
        window.operations -= 1;
        window.bytes -= pass.demand.bytes;
        if window.operations == 0 && window.waiting.is_empty() {
            self.0.remove(&pass.key);
        }
    }

    /// Lets in the next operation that waits for the window which `left` was in, if it has room now.
    pub fn next(&mut self, left: Pass) -> Option<(OpId, Pass)> {
        let (op, pass) = *self.0.get(&left.key)?.waiting.front()?;
        if !self.has_room(pass) {
            return None;
        }
        self.0.get_mut(&left.key)?.waiting.pop_front();
        self.admit(pass);
        Some((op, pass))
    }

    fn admit(&mut self, Pass { key, demand }: Pass) {
        let window = self.0.entry(key).or_default();
        window.weight = demand.weight;
        window.operations += 1;
        window.bytes += demand.bytes;
    }

    /// An empty window has room for an operation of any size.
    fn has_room(&self, Pass { key, demand }: Pass) -> bool {
        let Some(window) = self.0.get(&key).filter(|window| window.operations > 0) else { return true };
        let most_operations = if key.class == Class::Ahead { AHEAD_OPERATIONS } else { READY_OPERATIONS };
        let mut most_bytes = WINDOW_BYTES;
        if key.class == Class::Large {
            let rivals =
                self.0.iter().filter(|(other, _)| other.device == key.device && other.class == key.class);
            let heaviest = rivals.map(|(_, rival)| rival.weight).fold(demand.weight.max(1), u32::max);
            most_bytes = WINDOW_BYTES * u64::from(demand.weight) / u64::from(heaviest);
        }
        window.operations < most_operations
            && (demand.bytes == 0 || window.bytes + demand.bytes <= most_bytes)
    }
}
