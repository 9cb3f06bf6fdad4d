//! The fake's device memory, and the host memory that it has pinned.

use std::collections::{BTreeMap, BTreeSet};

use super::{CUresult, Outcome};

/// Above every host address, so that the two are never confused.
const FIRST_ADDRESS: u64 = 1 << 52;

/// A plain allocation, or a mapping.
struct Region {
    gpu: usize,
    bytes: Vec<u8>,
    /// For a mapping, the GPUs that were granted access. Peer access decides that for a plain allocation.
    granted: Option<BTreeSet<usize>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PeerAccess {
    pub user: usize,
    pub owner: usize,
}

pub(super) struct Memory {
    bytes_per_gpu: u64,
    pub foreign_bytes: u64,
    next_address: u64,
    regions: BTreeMap<u64, Region>,
    pub peers: BTreeSet<PeerAccess>,
    /// By address. They are words for the sake of alignment.
    pinned: BTreeMap<usize, Vec<u64>>,
}

impl Memory {
    pub fn new(bytes_per_gpu: u64) -> Self {
        Self {
            bytes_per_gpu,
            foreign_bytes: 0,
            next_address: FIRST_ADDRESS,
            regions: BTreeMap::new(),
            peers: BTreeSet::new(),
            pinned: BTreeMap::new(),
        }
    }

    pub fn free_bytes(&self, gpu: usize) -> u64 {
        let regions = self.regions.values().filter(|region| region.gpu == gpu);
        let used: usize = regions.map(|region| region.bytes.len()).sum();
        self.bytes_per_gpu.saturating_sub(used as u64 + self.foreign_bytes)
    }

    pub fn check_room(&self, gpu: usize, size: u64) -> Outcome {
        if size > self.free_bytes(gpu) { Err(CUresult::CUDA_ERROR_OUT_OF_MEMORY) } else { Ok(()) }
    }

    /// Addresses are never used twice, so a stale one always shows.
    pub fn reserve(&mut self, size: usize, alignment: usize) -> u64 {
        let address = self.next_address.next_multiple_of(alignment as u64);
        self.next_address = address + size as u64;
        address
    }

    pub fn insert(&mut self, gpu: usize, address: u64, size: usize, is_mapping: bool) {
        let granted = is_mapping.then(BTreeSet::new);
        self.regions.insert(address, Region { gpu, bytes: vec![0; size], granted });
    }

    /// Returns whether a region started there.
    pub fn remove(&mut self, address: u64) -> bool {
        self.regions.remove(&address).is_some()
    }

    /// Plain allocations end with their context. Mappings do not.
    pub fn end_context(&mut self, gpu: usize) {
        self.regions.retain(|_, region| region.gpu != gpu || region.granted.is_some());
    }

    pub fn has_regions_in(&self, address: u64, size: usize) -> bool {
        self.regions.range(address..address + size as u64).next().is_some()
    }

    /// Returns whether a mapping starts there.
    pub fn grant(&mut self, address: u64, user: usize) -> bool {
        let Some(Region { granted: Some(granted), .. }) = self.regions.get_mut(&address) else {
            return false;
        };
        granted.insert(user);
        true
    }

    /// A byte of device memory, if this GPU may use it.
    fn byte(&mut self, user: usize, address: u64) -> Option<&mut u8> {
        let (start, region) = self.regions.range_mut(..=address).next_back()?;
        let may_use = match &region.granted {
            Some(granted) => granted.contains(&user),
            None => region.gpu == user || self.peers.contains(&PeerAccess { user, owner: region.gpu }),
        };
        region.bytes.get_mut((address - start) as usize).filter(|_| may_use)
    }

    pub fn read(&mut self, user: usize, address: u64, size: usize) -> Option<Vec<u8>> {
        (address..address + size as u64).map(|address| self.byte(user, address).copied()).collect()
    }

    pub fn write(&mut self, user: usize, address: u64, bytes: &[u8]) -> Option<()> {
        for (address, byte) in (address..).zip(bytes) {
            *self.byte(user, address)? = *byte;
        }
        Some(())
    }

    pub fn pin(&mut self, size: usize) -> usize {
        let mut words = vec![0u64; size.div_ceil(8)];
        let address = words.as_mut_ptr() as usize;
        self.pinned.insert(address, words);
        address
    }

    /// Returns whether pinned memory started there.
    pub fn unpin(&mut self, address: usize) -> bool {
        self.pinned.remove(&address).is_some()
    }

    pub fn is_pinned(&self, address: usize) -> bool {
        let before = self.pinned.range(..=address).next_back();
        before.is_some_and(|(start, words)| address < start + 8 * words.len())
    }

    pub fn pinned_bytes(&self) -> usize {
        self.pinned.values().map(|words| 8 * words.len()).sum()
    }

    pub fn leaks(&self) -> impl Iterator<Item = String> {
        let device = self.regions.values().map(|region| format!("leaked {} bytes", region.bytes.len()));
        device.chain(self.pinned.values().map(|words| format!("leaked {} pinned bytes", 8 * words.len())))
    }
}
