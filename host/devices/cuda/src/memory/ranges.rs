//! Hands out ranges of large slabs, since the driver is slow to allocate and stalls to free.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use warpbox_device::ALIGNMENT;

use super::idle::Idle;

struct Slab<T> {
    size: u64,
    value: T,
}

/// Best fit, with neighbours merged. Each slab carries a `T`.
pub(crate) struct Ranges<T> {
    /// By address.
    slabs: BTreeMap<u64, Slab<T>>,
    /// From address to size. No free range spans two slabs.
    free: BTreeMap<u64, u64>,
    /// The same ranges, as size and address.
    by_size: BTreeSet<(u64, u64)>,
    /// The slabs that are wholly free.
    idle: Idle,
    /// The bytes of all the slabs.
    pub total: u64,
}

/// What a request for `size` bytes takes.
pub(crate) fn rounded(size: u64) -> u64 {
    size.max(1).checked_next_multiple_of(ALIGNMENT).unwrap_or(u64::MAX)
}

impl<T> Ranges<T> {
    pub fn new() -> Self {
        Self {
            slabs: BTreeMap::new(),
            free: BTreeMap::new(),
            by_size: BTreeSet::new(),
            idle: Idle::default(),
            total: 0,
        }
    }

    pub fn add_slab(&mut self, address: u64, size: u64, slab: T) {
        self.slabs.insert(address, Slab { size, value: slab });
        self.total += size;
        self.idle.insert(address, Instant::now());
        self.insert(address, size);
    }

    /// The slab that holds an address, and the offset there.
    pub fn slab(&self, address: u64) -> Option<(&T, u64)> {
        self.slabs.range(..=address).next_back().map(|(start, slab)| (&slab.value, address - start))
    }

    pub fn take(&mut self, size: u64) -> Option<u64> {
        let size = rounded(size);
        let &(room, address) = self.by_size.range((size, 0)..).next()?;
        self.remove(address);
        self.idle.remove(address);
        if room > size {
            self.insert(address + size, room - size);
        }
        Some(address)
    }

    pub fn give_back(&mut self, mut address: u64, size: u64) {
        let mut size = rounded(size);
        if !self.slabs.contains_key(&(address + size)) {
            size += self.remove(address + size);
        }
        let before =
            self.free.range(..address).next_back().filter(|(start, length)| *start + *length == address);
        if let Some((&start, _)) = before.filter(|_| !self.slabs.contains_key(&address)) {
            size += self.remove(start);
            address = start;
        }
        self.insert(address, size);
        if self.slabs.get(&address).is_some_and(|slab| slab.size == size) {
            self.idle.insert(address, Instant::now());
        }
    }

    /// Whether some slab has been wholly free for at least this long.
    pub fn can_shed(&self, age: Duration) -> bool {
        self.idle.oldest(Instant::now(), age).is_some()
    }

    /// Removes such a slab, and returns it with its address.
    pub fn shed(&mut self, age: Duration) -> Option<(u64, T)> {
        let address = self.idle.pop(Instant::now(), age)?;
        self.total -= self.remove(address);
        self.slabs.remove(&address).map(|slab| (address, slab.value))
    }

    fn insert(&mut self, address: u64, size: u64) {
        self.free.insert(address, size);
        self.by_size.insert((size, address));
    }

    /// Returns the size of the free range that starts here, or zero.
    fn remove(&mut self, address: u64) -> u64 {
        let size = self.free.remove(&address).unwrap_or(0);
        self.by_size.remove(&(size, address));
        size
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SLAB: u64 = 8192;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn ranges_never_overlap_or_span_slabs_and_all_come_back(steps in prop::collection::vec((0..3000u64, any::<prop::sample::Index>(), any::<bool>()), 0..200)) {
            let mut ranges = Ranges::new();
            for index in 1..=4 {
                ranges.add_slab(index * SLAB, SLAB, ());
            }
            let mut live: Vec<(u64, u64)> = Vec::new();
            for (size, which, takes) in steps {
                if !takes && !live.is_empty() {
                    let (address, size) = live.swap_remove(which.index(live.len()));
                    ranges.give_back(address, size);
                } else if let Some(address) = ranges.take(size) {
                    let end = address + rounded(size);
                    prop_assert!(address % ALIGNMENT == 0 && address / SLAB == (end - 1) / SLAB);
                    prop_assert!(live.iter().all(|(other, length)| end <= *other || other + rounded(*length) <= address));
                    live.push((address, size));
                }
            }
            prop_assert!(!ranges.can_shed(Duration::from_secs(3600)));
            let mut shed = 0;
            while let Some((slab, ())) = ranges.shed(Duration::ZERO) {
                prop_assert!(live.iter().all(|(address, _)| address / SLAB != slab / SLAB));
                shed += 1;
            }
            for (address, size) in live {
                ranges.give_back(address, size);
            }
            shed += std::iter::from_fn(|| ranges.shed(Duration::ZERO)).count();
            prop_assert_eq!((shed, ranges.total), (4, 0));
        }
    }
}
