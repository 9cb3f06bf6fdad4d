//! Device memory as one long range of addresses, with chunks of memory mapped where it is in use.
//! A gap between allocations then costs only the ends of two chunks, whatever its size.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use warpbox_device::{Code, Result};

use super::ranges::{Ranges, rounded};
use crate::driver::{Addresses, Context, Mapping};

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
    /// Those without users, which stay mapped until their memory is needed elsewhere.
    idle: BTreeSet<u64>,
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
        let (chunks, idle, peers) = Default::default();
        Self { context, chunks, idle, ranges: Ranges::new(), share, peers }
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
                    self.idle.remove(&index);
                }
                None => missing.push(index),
            }
        }
        let mapped = missing.into_iter().try_for_each(|index| self.map(index));
        mapped.inspect_err(|_| self.free(address, size)).map(|()| Some(address))
    }

    fn map(&mut self, index: u64) -> Result<()> {
        if self.chunks.len() as u64 * CHUNK >= self.share {
            self.unmap_idle();
        }
        let mapping = loop {
            match Mapping::new(&self.context, index * CHUNK, CHUNK) {
                Err(error) if error.code() == Code::OutOfMemory && self.unmap_idle() => {}
                other => break other?,
            }
        };
        [&self.context].into_iter().chain(&self.peers).try_for_each(|user| mapping.grant(user))?;
        self.chunks.insert(index, Chunk { mapping, users: 1 });
        Ok(())
    }

    /// Returns whether there was an idle chunk.
    fn unmap_idle(&mut self) -> bool {
        self.idle.pop_last().and_then(|index| self.chunks.remove(&index)).is_some()
    }

    pub fn free(&mut self, address: u64, size: u64) {
        self.ranges.give_back(address, size);
        for index in chunks_of(address, size) {
            let Some(chunk) = self.chunks.get_mut(&index) else { continue };
            chunk.users -= 1;
            if chunk.users == 0 {
                self.idle.insert(index);
            }
        }
    }

    pub fn admit(&mut self, peer: &Arc<Context>) -> Result<()> {
        if !self.peers.iter().any(|known| known.ordinal == peer.ordinal) {
            self.chunks.values().try_for_each(|chunk| chunk.mapping.grant(peer))?;
            self.peers.push(peer.clone());
        }
        Ok(())
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // What was never freed goes with the process, since a kernel that would not stop may be using it.
        self.chunks.extract_if(|_, chunk| chunk.users > 0).for_each(std::mem::forget);
    }
}
