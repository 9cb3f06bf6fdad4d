//! Device memory as one long range of addresses, with chunks of memory mapped where it is in use.
//! A gap between allocations then costs only the ends of two chunks, whatever its size.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use warpbox_device::Result;

use super::idle::Idle;
use super::ranges::{Ranges, rounded};
use crate::driver::{Addresses, Context, Mapping};

/// Larger chunks would need fewer calls to map, and waste more at the ends of each allocation.
pub(super) const CHUNK: u64 = 32 << 20;

struct Chunk {
    /// `None` until the allocation that first overlapped it has been [given memory](Arena::install).
    mapping: Option<Mapping>,
    /// How many allocations overlap it.
    users: usize,
}

pub(super) struct Arena {
    context: Arc<Context>,
    /// By address, in units of [`CHUNK`]. They are dropped before their addresses.
    chunks: FxHashMap<u64, Chunk>,
    /// Those without users, which stay mapped for a while, or until their memory is needed elsewhere.
    idle: Idle,
    ranges: Ranges<Addresses>,
    /// Past this many bytes, a new chunk takes the place of an idle one.
    share: u64,
    /// The other GPUs that may use it.
    peers: Vec<Arc<Context>>,
}

fn chunks_of(address: u64, size: u64) -> Range<u64> {
    address / CHUNK..(address + rounded(size)).div_ceil(CHUNK)
}

impl Arena {
    pub fn new(context: Arc<Context>, share: u64) -> Self {
        Self {
            context,
            chunks: FxHashMap::default(),
            idle: Idle::default(),
            ranges: Ranges::new(),
            share,
            peers: Vec::new(),
        }
    }

    /// Addresses for `size` bytes, which is at most the share. They may be [unmapped](Self::first_unmapped).
    pub fn take(&mut self, size: u64) -> Result<Option<u64>> {
        let address = match self.ranges.take(size) {
            Some(address) => address,
            None => {
                let length = (2 * self.share.max(1)).next_multiple_of(CHUNK);
                let addresses = Addresses::reserve(&self.context, length, CHUNK)?;
                self.ranges.add_slab(addresses.start, length, addresses);
                let Some(address) = self.ranges.take(size) else { return Ok(None) };
                address
            }
        };
        for index in chunks_of(address, size) {
            self.chunks.entry(index).or_insert(Chunk { mapping: None, users: 0 }).users += 1;
            self.idle.remove(index);
        }
        Ok(Some(address))
    }

    /// The address of the first chunk in an allocation that has no memory yet.
    pub fn first_unmapped(&self, address: u64, size: u64) -> Option<u64> {
        chunks_of(address, size).find(|index| self.chunks[index].mapping.is_none()).map(|index| index * CHUNK)
    }

    /// Makes way for a chunk that is about to be mapped.
    pub fn make_room(&mut self) {
        if self.chunks.len() as u64 * CHUNK > self.share {
            self.unmap_idle(Duration::ZERO);
        }
    }

    /// Gives the chunk at this address its memory, which its own GPU has been granted.
    pub fn install(&mut self, address: u64, mapping: Mapping) -> Result<()> {
        for peer in &self.peers {
            mapping.grant(peer)?;
        }
        self.chunks.get_mut(&(address / CHUNK)).expect("an allocation overlaps it").mapping = Some(mapping);
        Ok(())
    }

    /// Unmaps a chunk that has been idle for so long, and returns whether there was one.
    pub fn unmap_idle(&mut self, age: Duration) -> bool {
        let Some(index) = self.idle.pop(Instant::now(), age) else { return false };
        let chunk = self.chunks.remove(&index);
        debug_assert!(chunk.as_ref().is_some_and(|chunk| chunk.users == 0), "an idle chunk has no users");
        chunk.is_some()
    }

    pub fn idle_bytes(&self) -> u64 {
        self.idle.len() as u64 * CHUNK
    }

    pub fn free(&mut self, address: u64, size: u64) {
        self.ranges.give_back(address, size);
        for index in chunks_of(address, size) {
            let Some(chunk) = self.chunks.get_mut(&index) else { continue };
            chunk.users -= 1;
            if chunk.users > 0 {
                continue;
            }
            if chunk.mapping.is_some() {
                self.idle.insert(index, Instant::now());
            } else {
                self.chunks.remove(&index);
            }
        }
    }

    pub fn admit(&mut self, peer: &Arc<Context>) -> Result<()> {
        if !self.peers.iter().any(|known| known.ordinal == peer.ordinal) {
            for mapping in self.chunks.values().filter_map(|chunk| chunk.mapping.as_ref()) {
                mapping.grant(peer)?;
            }
            self.peers.push(peer.clone());
        }
        Ok(())
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // What was never freed goes with the process, since a kernel that would not stop may be using it.
        for (_, chunk) in self.chunks.extract_if(|_, chunk| chunk.users > 0) {
            std::mem::forget(chunk);
        }
    }
}
