//! A cell's instances: a slot for each, and the warm ones that wait for a request.
//!
//! An idle instance is a cache. It is dropped when its version goes, when it has waited for `idle-time`, when its
//! tenant's limits change or are reached, and when the cell needs its slot. Dropping one takes a while, so it is done
//! with no lock held.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use warpbox_wasm::function::Instance;

use super::version::Version;
use crate::Tenant;
use crate::helper::Component;

/// An instance, with all that it holds in the cell.
pub(super) struct Guest {
    pub instance: Instance,
    pub invocation: Arc<warpbox_runtime::Tenant>,
    pub version: Weak<Version>,
    /// As it was when the instance was made.
    pub policy: Arc<Tenant>,
    pub _component: Arc<Component>,
    /// Last, so that it is given back after the instance's memory.
    pub _slot: OwnedSemaphorePermit,
}

struct Idle {
    guest: Guest,
    since: Instant,
}

pub(super) struct Instances {
    slots: Arc<Semaphore>,
    /// The longest idle first.
    idle: Mutex<VecDeque<Idle>>,
}

impl Instances {
    pub fn new(slots: usize) -> Self {
        Self { slots: Arc::new(Semaphore::new(slots.min(Semaphore::MAX_PERMITS))), idle: Mutex::default() }
    }

    /// The instance of this version that ran last, if one is idle.
    pub fn take(&self, version: &Arc<Version>, policy: &Tenant) -> Option<Guest> {
        let suits = |Idle { guest, .. }: &Idle| {
            guest.version.as_ptr() == Arc::as_ptr(version) && *guest.policy == *policy
        };
        let mut idle = self.idle.lock();
        let place = idle.iter().rposition(suits)?;
        idle.remove(place).map(|idle| idle.guest)
    }

    pub fn put(&self, guest: Guest) {
        self.idle.lock().push_back(Idle { guest, since: Instant::now() });
    }

    /// Makes room for a new instance of a tenant that has so many requests, the new one's included. There are as many
    /// slots as the cell takes requests, so this waits only for an instance that is being dropped.
    pub async fn slot(&self, policy: &Tenant, requests: usize) -> OwnedSemaphorePermit {
        let is_own = |guest: &Guest| guest.policy.name == policy.name;
        drop(self.remove(|idle| is_own(&idle.guest) && *idle.guest.policy != *policy));
        let own = self.idle.lock().iter().filter(|idle| is_own(&idle.guest)).count();
        if own + requests > policy.instances {
            self.drop_oldest(is_own);
        }
        if let Ok(slot) = self.slots.clone().try_acquire_owned() {
            return slot;
        }
        self.drop_oldest(|_| true);
        self.slots.clone().acquire_owned().await.expect("it is never closed")
    }

    /// Returns whether there was an idle one of this kind.
    pub fn drop_oldest(&self, is_wanted: impl Fn(&Guest) -> bool) -> bool {
        let mut idle = self.idle.lock();
        let oldest = idle.iter().position(|idle| is_wanted(&idle.guest)).and_then(|place| idle.remove(place));
        drop(idle);
        oldest.is_some()
    }

    /// Takes out those that have waited too long, or whose version has gone.
    pub fn take_stale(&self, idle_time: Duration) -> Vec<Guest> {
        self.remove(|idle| idle.since.elapsed() > idle_time || idle.guest.version.strong_count() == 0)
    }

    pub fn take_tenants(&self, tenant: &str) -> Vec<Guest> {
        self.remove(|idle| idle.guest.policy.name == tenant)
    }

    fn remove(&self, is_wanted: impl Fn(&Idle) -> bool) -> Vec<Guest> {
        let mut idle = self.idle.lock();
        if !idle.iter().any(&is_wanted) {
            return Vec::new();
        }
        let (removed, kept) = idle.drain(..).partition(is_wanted);
        *idle = kept;
        removed.into_iter().map(|idle| idle.guest).collect()
    }
}
