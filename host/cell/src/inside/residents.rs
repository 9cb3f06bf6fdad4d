//! The tenants that a cell has: their quotas, what they have stored, and what they have used.

use std::collections::HashMap;
use std::sync::Arc;

use warpbox_runtime::Runtime;
use warpbox_wasm::function::Shelf;

use super::link::Link;
use crate::wire::FromCell;
use crate::{Limits, Tenant, Usage};

struct Resident {
    tenant: warpbox_runtime::Tenant,
    limits: warpbox_runtime::Limits,
    shelf: Arc<Shelf>,
    requests: usize,
    reported: warpbox_runtime::Usage,
    is_leaving: bool,
}

pub(super) struct Residents {
    runtime: Runtime,
    limits: Limits,
    link: Link,
    by_name: HashMap<String, Resident>,
}

impl Residents {
    pub fn new(runtime: Runtime, limits: Limits, link: Link) -> Self {
        Self { runtime, limits, link, by_name: HashMap::new() }
    }

    /// An invocation for one request, which [`Self::end_request`] must follow.
    pub fn begin_request(&mut self, policy: &Tenant, quota: u64) -> (warpbox_runtime::Tenant, Arc<Shelf>) {
        let (mut limits, all) = (warpbox_runtime::Limits::default(), &self.limits);
        (limits.gpu_memory, limits.weight, limits.kernel_timeout) =
            (Some(quota), policy.weight, policy.kernel_timeout);
        (limits.queued_operations, limits.queued_bytes) = (all.queued_operations, all.queued_bytes);
        (limits.modules, limits.ptx_size, limits.cuda_size) = (all.modules, all.ptx_size, all.cuda_size);
        (limits.local_memory, limits.printf_output) = (all.local_memory, all.request_output);
        let resident = self.by_name.entry(policy.name.clone()).or_insert_with(|| {
            let tenant = self.runtime.named_tenant(&policy.name, limits.clone());
            let (shelf, reported) = (Arc::new(Shelf::new(&tenant)), tenant.usage());
            Resident { tenant, limits: limits.clone(), shelf, requests: 0, reported, is_leaving: false }
        });
        resident.tenant.set_limits(limits.clone());
        (resident.limits, resident.is_leaving) = (limits, false);
        resident.requests += 1;
        (resident.tenant.invocation(), resident.shelf.clone())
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
        self.by_name.get_mut(name).into_iter().for_each(|resident| resident.set_quota(bytes));
    }

    /// Requests that are still running keep half the quota, or what they hold if that is more.
    pub fn leave(&mut self, name: &str) {
        let mut bytes = 0;
        if let Some(resident) = self.by_name.get_mut(name) {
            resident.shelf.clear_all();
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

    pub fn report_all(&mut self) {
        self.by_name.iter_mut().for_each(|(name, resident)| resident.report(name, &self.link));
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
