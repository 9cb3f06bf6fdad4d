//! Device memory as one long range of addresses, with chunks of memory mapped where it is in use.
//! A gap between allocations then costs only the ends of two chunks, whatever its size.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use warpbox_device::{Code, Result};

use super::idle::Idle;
use super::ranges::{Ranges, rounded};
use crate::driver::{Addresses, Context, Mapping};

/// Larger chunks would need fewer calls to map, and waste more at the ends of each allocation.
pub(super) const CHUNK: u64 = 32 << 20;

struct Chunk {
    mapping: Mapping,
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

    /// `size` is at most the share.
    pub fn alloc(&mut self, size: u64) -> Result<Option<u64>> {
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
        let mut missing = Vec::new();
        for index in chunks_of(address, size) {
            match self.chunks.get_mut(&index) {
                Some(chunk) => {
                    chunk.users += 1;
                    self.idle.remove(index);
                }
                None => missing.push(index),
            }
        }
        for index in missing {
            if let Err(error) = self.map(index) {
                self.free(address, size);
                return Err(error);
            }
        }
        Ok(Some(address))
    }

    fn map(&mut self, index: u64) -> Result<()> {
        if self.chunks.len() as u64 * CHUNK >= self.share {
            self.unmap_idle(Duration::ZERO);
        }
        let mapping = loop {
            match Mapping::new(&self.context, index * CHUNK, CHUNK) {
                Err(error) if error.code() == Code::OutOfMemory && self.unmap_idle(Duration::ZERO) => {}
                other => break other?,
            }
        };
        mapping.grant(&self.context)?;
        for peer in &self.peers {
            mapping.grant(peer)?;
        }
        self.chunks.insert(index, Chunk { mapping, users: 1 });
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
            if chunk.users == 0 {
                self.idle.insert(index, Instant::now());
            }
        }
    }

    pub fn admit(&mut self, peer: &Arc<Context>) -> Result<()> {
        if !self.peers.iter().any(|known| known.ordinal == peer.ordinal) {
            for chunk in self.chunks.values() {
                chunk.mapping.grant(peer)?;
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
