//! One kernel's recent proofs, so that a repeated launch pays for a look-up and not for a walk.
//!
//! It is an LRU cache. The invariant is that the [key](Memo::key) holds all that a proof depends on: two launches
//! with one key have the same proof. Buffers' addresses are left out, apart from their alignment, and so are
//! scalars that no address or branch depends on. A memo lives as long as its kernel.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::{ALIGNMENT, LaunchParams, Proof};
use crate::Interrupt;
use crate::analysis::slice::ParamRead;
use crate::valid::Valid;

/// About what one kernel's proofs may take. That is several hundred proofs of a small kernel.
const MAX_BYTES: usize = 256 << 10;
/// A kernel whose proofs are huge still keeps this many.
const MIN_CAPACITY: NonZeroUsize = NonZeroUsize::new(4).unwrap();

type Proofs = LruCache<Box<[u64]>, Arc<Proof>, FxBuildHasher>;

pub struct Memo {
    valid: Arc<Valid>,
    /// The parameters that an address or a branch depends on.
    scalars: Vec<ParamRead>,
    proofs: Mutex<Proofs>,
}

/// About the size of one proof with its key: a fixed part, and then each access's claims, each scalar in the key,
/// each target's ranges and its binding in the key, and each loop's claim and work.
fn entry_bytes(valid: &Valid, scalars: usize) -> usize {
    256 + valid.reaches.accesses.len()
        + 8 * scalars
        + 96 * valid.effects().count()
        + 5 * valid.work.loops.len()
}

impl Memo {
    pub fn new(valid: Arc<Valid>) -> Self {
        let scalars = valid.slice.as_ref().map(|slice| slice.params()).unwrap_or_default();
        let fitting = NonZeroUsize::new(MAX_BYTES / entry_bytes(&valid, scalars.len()));
        // `with_hasher` would allocate the whole table now, and most kernels see only a few different launches.
        let mut proofs = Proofs::unbounded_with_hasher(FxBuildHasher);
        proofs.resize(fitting.unwrap_or(MIN_CAPACITY).max(MIN_CAPACITY));
        Self { valid, scalars, proofs: Mutex::new(proofs) }
    }

    /// About the most that a memo for this kernel comes to hold.
    pub fn most_bytes(valid: &Valid) -> usize {
        let scalars = valid.slice.as_ref().map_or(0, |slice| slice.params().len());
        MAX_BYTES.max(MIN_CAPACITY.get() * entry_bytes(valid, scalars))
    }

    pub fn prove(&self, launch: &LaunchParams) -> Arc<Proof> {
        self.prove_until(launch, None)
    }

    /// An interrupted proof is sound, but keeps more checks than it need, and so is not remembered.
    pub fn prove_until(&self, launch: &LaunchParams, interrupt: Option<&Interrupt>) -> Arc<Proof> {
        let key = self.key(launch);
        if let Some(proof) = self.proofs().get(&key[..]) {
            return proof.clone();
        }
        let is_interrupted = || interrupt.is_some_and(Interrupt::is_raised);
        if is_interrupted() {
            return Arc::new(Proof::checked(&self.valid, launch));
        }
        let (proof, _) = self.valid.prove_by_cases(launch, interrupt);
        let proof = Arc::new(proof);
        if !is_interrupted() {
            self.proofs().put(key[..].into(), proof.clone());
        }
        proof
    }

    /// Whether proving this launch would take no time.
    pub fn knows(&self, launch: &LaunchParams) -> bool {
        self.proofs().contains(&self.key(launch)[..])
    }

    fn proofs(&self) -> MutexGuard<'_, Proofs> {
        self.proofs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// All that the launch's proof depends on.
    fn key(&self, launch: &LaunchParams) -> SmallVec<[u64; 32]> {
        let mut key = SmallVec::new();
        let pair = |a: u32, b: u32| u64::from(a) << 32 | u64::from(b);
        for axis in 0..3 {
            key.push(pair(launch.grid[axis], launch.block[axis]));
            key.push(pair(launch.first_block[axis], launch.blocks[axis]));
        }
        let is_ordinary = launch.has_ordinary_addresses();
        key.push(pair(
            launch.shared_bytes,
            u32::from(is_ordinary) << 1 | u32::from(is_ordinary && launch.writes_alias()),
        ));
        for &ParamRead { position, size } in &self.scalars {
            key.push(launch.param(position, size).map_or(0, |value| value.bits));
        }
        for binding in launch.bindings {
            key.push(binding.size);
            key.push(pair(
                binding.position,
                ((binding.address % ALIGNMENT) as u32) << 1 | u32::from(binding.writable),
            ));
        }
        key
    }
}
