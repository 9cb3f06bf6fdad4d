//! What [recognition](crate::recognition) remembers.

use std::any::Any;
use std::num::NonZero;
use std::sync::Arc;

use lru::LruCache;
use rustc_hash::FxBuildHasher;

use crate::segment::PlannedSegment;
use crate::step::Step;

/// How many prefixes a tenant's windows are known by. That is 32 whole windows, in about 50 KB.
const MAX_PREFIXES: NonZero<usize> = NonZero::new(1024).unwrap();
/// How many segments an invocation keeps ready.
const MAX_SEGMENTS: NonZero<usize> = NonZero::new(16).unwrap();

/// A cache that takes memory only as it fills.
fn sparse_cache<V>(capacity: NonZero<usize>) -> LruCache<u64, V, FxBuildHasher> {
    let mut cache = LruCache::unbounded_with_hasher(FxBuildHasher);
    cache.resize(capacity);
    cache
}

/// The hash of each prefix of the windows that a tenant's programs have launched.
pub(crate) struct KnownPrefixes(pub LruCache<u64, (), FxBuildHasher>);

impl Default for KnownPrefixes {
    fn default() -> Self {
        Self(sparse_cache(MAX_PREFIXES))
    }
}

/// Keeps a storage that other invocations may drop from being released.
pub(crate) type KeepAlive = Arc<dyn Any + Send + Sync>;

/// One invocation's present window of brief launches.
pub(crate) struct Sequence {
    /// One for each launch in the window.
    pub prefixes: Vec<u64>,
    /// Its launches, unless they have been queued. All are for one device.
    pub held: Vec<Step>,
    /// Dropping one may lock this sequence, so take them out first.
    pub kept_alive: Vec<KeepAlive>,
    /// By a hash of their launches.
    pub segments: LruCache<u64, Arc<PlannedSegment>, FxBuildHasher>,
    /// Set when the invocation ends. Nothing would queue a launch that was held after that.
    pub is_closed: bool,
}

impl Default for Sequence {
    fn default() -> Self {
        Self {
            prefixes: Vec::new(),
            held: Vec::new(),
            kept_alive: Vec::new(),
            segments: sparse_cache(MAX_SEGMENTS),
            is_closed: false,
        }
    }
}
