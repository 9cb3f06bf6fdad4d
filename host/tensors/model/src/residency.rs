//! Which models' weights stay on the devices, among all tenants'.
//!
//! When memory is short, the runtime would copy a cold buffer to the host. A model's weights are in their files already, so
//! they are dropped before it comes to that.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::loaded::Loaded;

/// Models' weights leave one part in so many of the memory for everything else.
const SPARE_SHARE: u64 = 10;

pub struct Residency {
    most_bytes: u64,
    /// Those that have been loaded, and not unloaded from here since.
    models: Mutex<Vec<Weak<Loaded>>>,
}

impl Residency {
    /// For devices with this much memory together.
    pub fn new(memory_bytes: u64) -> Self {
        Self { most_bytes: memory_bytes - memory_bytes / SPARE_SHARE, models: Mutex::default() }
    }

    /// Unloads the least recently used until there is room for a model that is being loaded, or none is idle.
    pub(crate) fn make_room_for(&self, newcomer: &Arc<Loaded>) {
        let mut listed = self.models.lock();
        let mut others: Vec<Arc<Loaded>> =
            listed.iter().filter_map(Weak::upgrade).filter(|model| !Arc::ptr_eq(model, newcomer)).collect();
        others.sort_by_cached_key(|model| *model.last_use.lock());
        let mut bytes = others
            .iter()
            .chain([newcomer])
            .fold(0u64, |all, model| all.saturating_add(model.resident_bytes()));
        listed.clear();
        for model in others {
            let own = model.resident_bytes();
            if bytes > self.most_bytes && model.unload() {
                bytes = bytes.saturating_sub(own);
            } else if own > 0 {
                listed.push(Arc::downgrade(&model));
            }
        }
        listed.push(Arc::downgrade(newcomer));
    }
}
