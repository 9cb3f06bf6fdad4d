//! All that one tenant has stored.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use warpbox_array::Costs;
use warpbox_runtime::{Buffer, Result, Tenant};

use super::files::Stamp;

/// At this many, the eighth that was used longest ago is dropped.
const MAX_ENTRIES: usize = 16_384;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub scope: u64,
    pub name: Name,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Name {
    Key(String),
    File { path: String, offset: u64, size: Option<u64> },
}

/// Empty while a file is being loaded. Others that want it wait, and take over if the loader is stopped.
pub(super) type Slot = Arc<OnceCell<Buffer>>;

struct Entry {
    slot: Slot,
    stamp: Option<Stamp>,
    last_use: u64,
}

#[derive(Default)]
struct Entries {
    by_key: HashMap<Key, Entry>,
    uses: u64,
}

pub struct Shelf {
    /// Holds the buffers, so that they keep no finished invocation alive.
    keeper: Tenant,
    entries: Mutex<Entries>,
    /// What its functions' offloaded calls have cost.
    pub(crate) costs: Arc<Costs>,
}

impl Shelf {
    pub fn new(tenant: &Tenant) -> Self {
        Self { keeper: tenant.invocation(), entries: Mutex::default(), costs: Arc::default() }
    }

    /// Drops what one version of a function stored.
    pub fn clear(&self, scope: u64) {
        self.entries.lock().by_key.retain(|key, _| key.scope != scope);
    }

    pub fn clear_all(&self) {
        self.entries.lock().by_key = HashMap::new();
    }

    /// Waits until the bytes are final and good, so that no later cancellation can spoil them.
    pub(super) async fn settle(&self, buffer: Buffer) -> Result<Buffer> {
        buffer.wait().await?;
        self.keeper.adopt(&buffer.into_final())
    }

    /// The slot for a file, which is a new one if the file has changed.
    pub(super) fn slot(&self, key: Key, stamp: Option<Stamp>) -> Slot {
        let mut entries = self.entries.lock();
        let known = entries.touch(&key).filter(|entry| entry.stamp == stamp).map(|entry| entry.slot.clone());
        known.unwrap_or_else(|| entries.insert(key, None, stamp))
    }

    /// Forgets a slot whose load failed, unless another invocation is about to try.
    pub(super) fn abandon(&self, key: &Key, slot: &Slot) {
        let by_key = &mut self.entries.lock().by_key;
        if Arc::strong_count(slot) == 2 && by_key.get(key).is_some_and(|entry| Arc::ptr_eq(&entry.slot, slot))
        {
            by_key.remove(key);
        }
    }

    pub(super) fn insert(&self, key: Key, buffer: Buffer) {
        self.entries.lock().insert(key, Some(buffer), None);
    }

    pub(super) fn get(&self, key: &Key) -> Option<Buffer> {
        self.entries.lock().touch(key)?.slot.get().cloned()
    }

    pub(super) fn remove(&self, key: &Key) {
        self.entries.lock().by_key.remove(key);
    }

    /// Drops entries that no guest is using, oldest first, until `bytes` are free or none is left.
    /// Returns whether it dropped any.
    pub(super) fn give_up(&self, bytes: u64) -> bool {
        let by_key = &mut self.entries.lock().by_key;
        let unused = |entry: &Entry| {
            let buffer = entry.slot.get().filter(|buffer| !buffer.has_other_views())?;
            Some((entry.last_use, buffer.size()))
        };
        let mut candidates: Vec<_> = by_key.values().filter_map(unused).collect();
        candidates.sort_unstable();
        let mut freed = 0;
        let enough = candidates.iter().find(|(_, size)| {
            freed += size;
            freed >= bytes
        });
        let Some(&(newest, _)) = enough.or(candidates.last()) else { return false };
        by_key.retain(|_, entry| entry.last_use > newest || unused(entry).is_none());
        true
    }
}

impl Entries {
    fn touch(&mut self, key: &Key) -> Option<&Entry> {
        self.uses += 1;
        let entry = self.by_key.get_mut(key)?;
        entry.last_use = self.uses;
        Some(entry)
    }

    fn insert(&mut self, key: Key, buffer: Option<Buffer>, stamp: Option<Stamp>) -> Slot {
        if self.by_key.len() >= MAX_ENTRIES {
            let mut uses: Vec<_> = self.by_key.values().map(|entry| entry.last_use).collect();
            let oldest_kept = *uses.select_nth_unstable(MAX_ENTRIES / 8).1;
            self.by_key.retain(|_, entry| entry.last_use >= oldest_kept);
        }
        self.uses += 1;
        let slot = Arc::new(OnceCell::new_with(buffer));
        self.by_key.insert(key, Entry { slot: slot.clone(), stamp, last_use: self.uses });
        slot
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_number_of_entries_is_bounded_and_those_in_use_stay() {
        let key = |number: usize| Key { scope: 0, name: Name::Key(number.to_string()) };
        let mut entries = Entries::default();
        for number in 0..3 * MAX_ENTRIES {
            entries.insert(key(number), None, None);
            assert!(entries.touch(&key(0)).is_some() && entries.by_key.len() <= MAX_ENTRIES);
        }
        assert!(entries.touch(&key(1)).is_none());
    }
}
