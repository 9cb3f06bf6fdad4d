//! Remembers one kernel's proofs, by all that they depend on.

use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{ALIGNMENT, Proof, Question};
use crate::valid::Valid;

/// The proofs that are kept take about this much, unless there are only a few.
const BYTES: usize = 256 << 10;
const LEAST_KEPT: usize = 4;

pub struct Memo {
    valid: Arc<Valid>,
    /// The position and size of each parameter that an address or a branch depends on.
    scalars: Vec<(u32, u32)>,
    capacity: usize,
    proofs: Mutex<FxHashMap<Box<[u64]>, Arc<Proof>>>,
}

impl Memo {
    pub fn new(valid: Arc<Valid>) -> Self {
        let scalars = valid.slice.as_ref().map(|slice| slice.params()).unwrap_or_default();
        let each = 256 + valid.reaches.accesses.len() + 8 * scalars.len() + 96 * valid.effects().count();
        let capacity = (BYTES / (each + 5 * valid.work.loops.len())).max(LEAST_KEPT);
        Self { valid, scalars, capacity, proofs: Mutex::default() }
    }

    pub fn prove(&self, launch: &Question) -> Arc<Proof> {
        let mut key = SmallVec::<[u64; 32]>::new();
        let pair = |a: u32, b: u32| u64::from(a) << 32 | u64::from(b);
        for axis in 0..3 {
            key.push(pair(launch.grid[axis], launch.block[axis]));
            key.push(pair(launch.first_block[axis], launch.blocks[axis]));
        }
        let is_ordinary = launch.is_ordinary();
        key.push(pair(
            launch.shared_bytes,
            u32::from(is_ordinary) << 1 | u32::from(is_ordinary && launch.writes_alias()),
        ));
        for &(position, size) in &self.scalars {
            key.push(launch.param(position, size).map_or(0, |(bits, _)| bits));
        }
        for binding in launch.bindings {
            key.push(binding.size);
            key.push(pair(
                binding.position,
                ((binding.address % ALIGNMENT) as u32) << 1 | u32::from(binding.writable),
            ));
        }

        let proofs = || self.proofs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(proof) = proofs().get(&key[..]) {
            return proof.clone();
        }
        let proof = Arc::new(self.valid.prove(launch));
        let mut proofs = proofs();
        if proofs.len() >= self.capacity {
            proofs.clear();
        }
        proofs.insert(key[..].into(), proof.clone());
        proof
    }
}
