//! How fast each of a tenant's kernels has run, against the first guess from its instruction count.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use lru::LruCache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

/// How many kernels a tenant's paces are kept for, the least recently used going first. It only bounds
/// memory.
const MAX_PACES: NonZero<usize> = NonZero::new(1024).unwrap();
/// The weight of a new measure in the moving average. Waiting for the device makes a kernel seem slower than
/// it is, so a fall is believed more than a rise.
const FALL_WEIGHT: f64 = 0.5;
const RISE_WEIGHT: f64 = 0.25;

/// An exponential moving average of how many times slower than the first guess a kernel is.
#[derive(Default)]
pub(crate) struct Pace {
    /// The bits of a float, which is zero until the kernel has run.
    slowness: AtomicU64,
}

impl Pace {
    /// `None` until the kernel has run.
    pub fn slowness(&self) -> Option<f64> {
        Some(f64::from_bits(self.slowness.load(Relaxed))).filter(|slowness| *slowness > 0.0)
    }

    pub fn learn(&self, seen: f64) {
        let average = match self.slowness() {
            None => seen,
            Some(known) if seen < known => known + FALL_WEIGHT * (seen - known),
            Some(known) => known + RISE_WEIGHT * (seen - known),
        };
        self.slowness.store(average.to_bits(), Relaxed);
    }
}

/// By kind of kernel.
pub(crate) struct Paces(Mutex<LruCache<u64, Arc<Pace>, FxBuildHasher>>);

impl Default for Paces {
    fn default() -> Self {
        // Unlike one made with its capacity, this takes memory only as it fills.
        let mut cache = LruCache::unbounded_with_hasher(FxBuildHasher);
        cache.resize(MAX_PACES);
        Self(Mutex::new(cache))
    }
}

impl Paces {
    pub fn get(&self, kind: u64) -> Arc<Pace> {
        self.0.lock().get_or_insert(kind, Arc::default).clone()
    }
}
