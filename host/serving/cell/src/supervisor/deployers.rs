//! Tenants as the owners of the components that are compiled when they deploy.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use warpbox_compile::{Error, Owner, Result};

use crate::Tenant;

#[derive(Default)]
pub(super) struct Deployers {
    by_tenant: HashMap<String, Arc<Totals>>,
    next_id: u64,
}

/// What all of one tenant's deployments have in common.
struct Totals {
    id: u64,
    processor_time: Mutex<Duration>,
}

/// One deployment. It is held to `code-memory` by itself, so it fails if no cell could ever load its component.
struct Deployer {
    name: String,
    weight: u32,
    code_memory: u64,
    used: AtomicU64,
    totals: Arc<Totals>,
}

impl Deployers {
    pub fn owner(&mut self, tenant: &Tenant) -> Arc<dyn Owner> {
        let totals = self.by_tenant.entry(tenant.name.clone()).or_insert_with(|| {
            self.next_id += 1;
            Arc::new(Totals { id: self.next_id, processor_time: Mutex::default() })
        });
        Arc::new(Deployer {
            name: tenant.name.clone(),
            weight: tenant.weight,
            code_memory: tenant.code_memory,
            used: AtomicU64::new(0),
            totals: totals.clone(),
        })
    }

    pub fn processor_times(&self) -> impl Iterator<Item = (&str, Duration)> {
        self.by_tenant.iter().map(|(name, totals)| (name.as_str(), *totals.processor_time.lock()))
    }

    pub fn forget(&mut self, tenant: &str) {
        self.by_tenant.remove(tenant);
    }
}

impl Owner for Deployer {
    fn id(&self) -> u64 {
        self.totals.id
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn weight(&self) -> u32 {
        self.weight
    }

    fn charge_processor_time(&self, time: Duration) {
        *self.totals.processor_time.lock() += time;
    }

    fn take_memory(&self, bytes: u64) -> Result<()> {
        let grow = |used: u64| used.checked_add(bytes).filter(|sum| *sum <= self.code_memory);
        self.used
            .try_update(SeqCst, SeqCst, grow)
            .map(drop)
            .map_err(|_| Error::past_code_memory(self.code_memory))
    }

    fn give_back_memory(&self, bytes: u64) {
        self.used.fetch_sub(bytes, SeqCst);
    }
}
