//! Which models' weights stay on the devices, among all tenants'.
//!
//! When memory is short, the runtime would copy a cold buffer to the host. A model's weights are in their files already, so
//! they are dropped before it comes to that.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::loaded::Loaded;

/// Models' weights leave one part in so many of the memory for everything else.
const SPARE_SHARE: u64 = 10;
/// Banks that are being loaded cannot give way, so together they take at most one part in so many of the rest.
const LOADING_SHARE: u64 = 4;
/// That part is counted in so many permits.
const LOADING_PERMITS: u32 = 1024;

pub struct Residency {
    most_bytes: u64,
    loading: Semaphore,
    /// Those that keep some of the device's memory, or did when they were last looked at.
    models: Mutex<Vec<Weak<Loaded>>>,
}

impl Residency {
    /// For devices with this much memory together.
    pub fn new(memory_bytes: u64) -> Self {
        Self {
            most_bytes: memory_bytes - memory_bytes / SPARE_SHARE,
            loading: Semaphore::new(LOADING_PERMITS as usize),
            models: Mutex::default(),
        }
    }

    /// Waits in line until a bank may be loaded, which it may while the result lives. A burst of calls to cold models would
    /// else overfill the device, and the copies to the host that follow would slow every load.
    pub(crate) async fn turn_to_load(&self, bank_bytes: u64) -> SemaphorePermit<'_> {
        let permit_bytes = (self.most_bytes / LOADING_SHARE / u64::from(LOADING_PERMITS)).max(1);
        // Even the largest leaves room for others beside it.
        let permits = (bank_bytes / permit_bytes).min(u64::from(LOADING_PERMITS / 2));
        self.loading.acquire_many(permits as u32).await.expect("it is never closed")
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
            let mut own = model.resident_bytes();
            if bytes > self.most_bytes && model.unload() {
                // Its plans may keep a little.
                let kept = model.resident_bytes();
                bytes = bytes.saturating_sub(own).saturating_add(kept);
                own = kept;
            }
            if own > 0 {
                listed.push(Arc::downgrade(&model));
            }
        }
        listed.push(Arc::downgrade(newcomer));
    }
}
