//! The tenants that a cell has: their quotas, what they have stored, and what they have used.
//!
//! A tenant becomes a resident with its first request here. It stays until the supervisor says that it is leaving,
//! and its last request has ended.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use warpbox_runtime::Runtime;
use warpbox_wasm::function::{Executor, Lane, Residency, TenantStore};

use super::instances::Instances;
use super::link::Link;
use crate::wire::FromCell;
use crate::{Tenant, Usage};

struct Resident {
    tenant: warpbox_runtime::Tenant,
    limits: warpbox_runtime::Limits,
    store: Arc<TenantStore>,
    lane: Lane,
    requests: usize,
    reported: warpbox_runtime::Usage,
    is_leaving: bool,
}

/// What a request gets of its tenant's.
pub(super) struct Admitted {
    /// How many it has now, with this one.
    pub requests: usize,
    pub store: Arc<TenantStore>,
    pub lane: Lane,
}

pub(super) struct Residents {
    runtime: Runtime,
    executor: Executor,
    /// What holds for every tenant.
    limits: warpbox_runtime::Limits,
    link: Link,
    instances: Weak<Instances>,
    residency: Arc<Residency>,
    by_name: HashMap<String, Resident>,
}

impl Residents {
    pub fn new(
        runtime: Runtime,
        executor: Executor,
        limits: warpbox_runtime::Limits,
        link: Link,
        instances: Weak<Instances>,
    ) -> Self {
        let residency = Arc::new(Residency::new(runtime.memory_bytes()));
        Self { runtime, executor, limits, link, instances, residency, by_name: HashMap::new() }
    }

    /// [`Self::end_request`] must follow.
    pub fn begin_request(&mut self, policy: &Tenant, quota: u64) -> Admitted {
        let mut limits = self.limits.clone();
        limits.gpu_memory = Some(quota);
        limits.weight = policy.weight;
        limits.kernel_timeout = policy.kernel_timeout;
        limits.code_memory = policy.code_memory;
        let resident = self.by_name.entry(policy.name.clone()).or_insert_with(|| {
            let tenant = self.runtime.named_tenant(&policy.name, limits.clone());
            let instances = self.instances.clone();
            let name = policy.name.clone();
            let reclaim = move || {
                instances.upgrade().is_some_and(|all| all.drop_oldest(|guest| guest.policy.name == name))
            };
            Resident {
                store: Arc::new(TenantStore::beside_instances(&tenant, self.residency.clone(), reclaim)),
                lane: self.executor.open_lane(),
                reported: tenant.usage(),
                tenant,
                limits: limits.clone(),
                requests: 0,
                is_leaving: false,
            }
        });
        resident.lane.set_weight(policy.weight);
        resident.tenant.set_limits(limits.clone());
        resident.limits = limits;
        resident.is_leaving = false;
        resident.requests += 1;
        Admitted { requests: resident.requests, store: resident.store.clone(), lane: resident.lane.clone() }
    }

    pub fn end_request(&mut self, name: &str) {
        let Some(resident) = self.by_name.get_mut(name) else { return };
        resident.requests -= 1;
        resident.report(name, &self.link);
        if resident.is_leaving && resident.requests == 0 {
            self.leave(name);
        }
    }

    pub fn set_quota(&mut self, name: &str, bytes: u64) {
        if let Some(resident) = self.by_name.get_mut(name) {
            resident.set_quota(bytes);
        }
    }

    /// Requests that are still running keep half the quota, or what they hold if that is more.
    pub fn leave(&mut self, name: &str) {
        let mut bytes = 0;
        if let Some(resident) = self.by_name.get_mut(name) {
            resident.store.clear_all();
            resident.is_leaving = true;
            resident.report(name, &self.link);
            if resident.requests == 0 {
                self.by_name.remove(name);
            } else {
                // Lowered first, so that nothing more is taken once the use has been read.
                let half = resident.limits.gpu_memory.unwrap_or(0) / 2;
                resident.set_quota(half);
                bytes = resident.tenant.usage().memory.max(half).max(1);
                resident.set_quota(bytes);
            }
        }
        self.link.send(&FromCell::Keeps { tenant: name.into(), bytes });
    }

    pub fn sweep_models(&self, idle_time: Duration) {
        for resident in self.by_name.values() {
            resident.store.sweep_models(idle_time);
        }
    }

    pub fn report_all(&mut self) {
        for (name, resident) in &mut self.by_name {
            resident.report(name, &self.link);
        }
    }
}

impl Resident {
    fn set_quota(&mut self, bytes: u64) {
        self.limits.gpu_memory = Some(bytes);
        self.tenant.set_limits(self.limits.clone());
    }

    /// Says nothing if nothing has changed.
    fn report(&mut self, name: &str, link: &Link) {
        let now = self.tenant.usage();
        let before = std::mem::replace(&mut self.reported, now);
        let added = Usage {
            gpu_time: now.gpu_time.saturating_sub(before.gpu_time),
            cpu_time: now.cpu_time.saturating_sub(before.cpu_time),
            gpu_memory: now.memory,
            bytes_uploaded: now.bytes_uploaded - before.bytes_uploaded,
            bytes_downloaded: now.bytes_downloaded - before.bytes_downloaded,
            launches: now.launches - before.launches,
        };
        let has_long_blocks = now.long_blocks > before.long_blocks;
        if has_long_blocks || added != (Usage { gpu_memory: before.memory, ..Usage::default() }) {
            link.send(&FromCell::Usage { tenant: name.into(), added, has_long_blocks });
        }
    }
}
