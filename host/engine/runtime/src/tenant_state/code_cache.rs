//! Keeps the code that tenants have used lately, so that loading it again costs a hash.
//!
//! Each tenant has a [`CodeCache`] of its own, of modules, kernels and components. So all code in memory has
//! one owner, which is charged for it, and nothing that a tenant loads tells it of another's.
//!
//! Code is made once, in the compilers' queue, however many of the tenant's requests wait for it. It is *in
//! use* while anything but the cache holds it. Otherwise it is dropped, least recently used first, when:
//!
//! - its owner needs room within its `code-memory`;
//! - all tenants' code together is past the [`Library`]'s size, and its owner has more than its share by weight;
//! - its owner is dropped.

use std::any::Any;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use lru::LruCache;
use parking_lot::Mutex;
use warpbox_compile::{Key, Owner, Ticket};

use super::TenantState;
use super::code_owner::CodeOwner;

/// A runtime caches code in up to this part of the host's memory, so that eight cells take at most half.
const HOST_FRACTION: u64 = 16;
/// Enough for a few interpreters, as components, on the smallest host.
const MIN_BYTES: u64 = 256 << 20;

type Erased = dyn Any + Send + Sync;

/// All the tenants' caches together.
pub(crate) struct Library {
    max_bytes: u64,
    bytes: Arc<AtomicU64>,
    /// By the tenant's id.
    caches: Mutex<HashMap<u64, Weak<CodeCache>>>,
}

impl Default for Library {
    fn default() -> Self {
        let max_bytes = (warpbox_cpu::host_bytes() / HOST_FRACTION).max(MIN_BYTES);
        Self { max_bytes, bytes: Arc::default(), caches: Mutex::default() }
    }
}

impl Library {
    fn is_overfull(&self) -> bool {
        self.bytes.load(SeqCst) > self.max_bytes
    }

    /// Takes from those that have the most for their weight, and never from one within its share.
    fn trim(&self) {
        if !self.is_overfull() {
            return;
        }
        let mut caches: Vec<Arc<CodeCache>> = self.caches.lock().values().filter_map(Weak::upgrade).collect();
        caches.retain(|cache| cache.owner.used() > 0);
        let weight = |cache: &CodeCache| u64::from(cache.owner.weight());
        let total_weight: u64 = caches.iter().map(|cache| weight(cache)).sum();
        caches.sort_by_cached_key(|cache| std::cmp::Reverse(cache.owner.used() / weight(cache)));
        for cache in caches {
            let allowance = (self.max_bytes / total_weight).saturating_mul(weight(&cache));
            while self.is_overfull() && cache.owner.used() > allowance && cache.evict_oldest() {}
        }
    }
}

/// One tenant's code.
pub(crate) struct CodeCache {
    pub owner: Arc<CodeOwner>,
    library: Arc<Library>,
    entries: Mutex<LruCache<Key, Arc<Erased>>>,
    /// The ticket of each entry that is being made. Those who wait for it hold it.
    tickets: Mutex<HashMap<Key, Weak<Erased>>>,
}

impl Drop for CodeCache {
    fn drop(&mut self) {
        self.library.caches.lock().remove(&self.owner.id());
    }
}

impl CodeCache {
    /// An empty cache, which `library` may trim.
    pub(super) fn new(tenant: &Arc<TenantState>, library: &Arc<Library>) -> Arc<Self> {
        let cache = Arc::new(Self {
            owner: Arc::new(CodeOwner::new(tenant, library.bytes.clone())),
            library: library.clone(),
            entries: Mutex::new(LruCache::unbounded()),
            tickets: Mutex::default(),
        });
        library.caches.lock().insert(tenant.id, Arc::downgrade(&cache));
        cache
    }

    /// The code with this key. If it is neither here nor on its way, `make_job` gives the work that makes it.
    pub async fn get_or_make<T, E, W>(
        self: &Arc<Self>,
        key: Key,
        make_job: impl FnOnce() -> Result<W, E>,
    ) -> Result<Arc<T>, E>
    where
        T: Any + Send + Sync,
        E: From<warpbox_compile::Error> + Clone + Send + Sync + 'static,
        W: FnOnce() -> Result<T, E> + Send + 'static,
    {
        if let Some(code) = self.find(&key) {
            return Ok(code);
        }
        let pending = find_ticket(&self.tickets.lock(), &key);
        let ticket = match pending {
            Some(ticket) => ticket,
            None => self.start(key, make_job()?),
        };
        ticket.wait().await?
    }

    fn find<T: Any + Send + Sync>(&self, key: &Key) -> Option<Arc<T>> {
        let code = self.entries.lock().get(key).cloned()?;
        code.downcast().ok()
    }

    fn start<T, E>(
        self: &Arc<Self>,
        key: Key,
        work: impl FnOnce() -> Result<T, E> + Send + 'static,
    ) -> Arc<Ticket<Result<Arc<T>, E>>>
    where
        T: Any + Send + Sync,
        E: Send + Sync + 'static,
    {
        let mut tickets = self.tickets.lock();
        if let Some(ticket) = find_ticket(&tickets, &key) {
            return ticket;
        }
        let cache = self.clone();
        let make = move || -> Result<Arc<T>, E> {
            let code = Arc::new(work()?);
            let replaced = cache.entries.lock().put(key, code.clone());
            drop(replaced);
            cache.library.trim();
            Ok(code)
        };
        let ticket = Arc::new(warpbox_compile::submit(self.owner.clone(), make));
        let erased: Arc<Erased> = ticket.clone();
        tickets.retain(|_, ticket| ticket.strong_count() > 0);
        tickets.insert(key, Arc::downgrade(&erased));
        ticket
    }

    pub fn remove(&self, key: &Key) {
        let code = self.entries.lock().pop(key);
        // Freeing it can take a while, so the lock is released first.
        drop(code);
    }

    /// Drops the least recently used entry that is not in use. Returns whether there was one.
    pub fn evict_oldest(&self) -> bool {
        let mut entries = self.entries.lock();
        for _ in 0..entries.len() {
            let Some((key, code)) = entries.pop_lru() else { break };
            if Arc::strong_count(&code) == 1 {
                // Freeing it can take a while, and the tenant's requests need the lock.
                drop(entries);
                return true;
            }
            entries.put(key, code);
        }
        false
    }
}

fn find_ticket<T: Send + Sync + 'static>(
    tickets: &HashMap<Key, Weak<Erased>>,
    key: &Key,
) -> Option<Arc<Ticket<T>>> {
    tickets.get(key)?.upgrade()?.downcast().ok()
}

#[cfg(test)]
mod tests {
    use pollster::block_on;
    use warpbox_compile::{Charge, Job};

    use super::*;
    use crate::{Code, Config, Error, Limits, Runtime, Tenant};

    /// Returns the entry, and whether it had to be made. Nothing is really allocated.
    fn load(tenant: &Tenant, name: u8, bytes: u64) -> Result<(Arc<Charge>, bool), Error> {
        let (sender, made) = std::sync::mpsc::channel();
        let make = move || -> Result<Charge, Error> {
            sender.send(()).unwrap();
            Job::current().hold(bytes)?;
            Ok(Job::current().take_held())
        };
        let code = block_on(tenant.cached_code(Key::new(&[&[name]]), make))?;
        Ok((code, made.try_recv().is_ok()))
    }

    fn runtime() -> Runtime {
        let devices = vec!["cpu".parse().unwrap()];
        Runtime::new(&Config { devices, cache_directory: None, ..Config::default() }).unwrap()
    }

    fn tenant(runtime: &Runtime, code_memory: u64) -> Tenant {
        runtime.tenant(Limits { code_memory, ..Limits::default() })
    }

    #[test]
    fn code_in_use_stays_and_the_rest_makes_room() {
        let tenant = tenant(&runtime(), 100);
        let (_first, _) = load(&tenant, 0, 40).unwrap();
        let (second, _) = load(&tenant, 1, 40).unwrap();
        assert_eq!(load(&tenant, 2, 40).err().unwrap().code(), Code::QuotaExceeded);
        drop(second);
        assert!(load(&tenant, 2, 40).unwrap().1);
        assert!(!load(&tenant, 0, 40).unwrap().1);
        assert_eq!(tenant.context.code().owner.used(), 80);
    }

    #[test]
    fn a_tenant_that_overfills_the_library_loses_only_its_own_code() {
        let runtime = runtime();
        let good = tenant(&runtime, u64::MAX);
        let bad = tenant(&runtime, u64::MAX);
        let max_bytes = good.context.code().library.max_bytes;
        load(&good, 0, max_bytes / 4).unwrap();
        for name in 0..20 {
            load(&bad, name, max_bytes).unwrap();
        }
        assert!(!load(&good, 0, max_bytes / 4).unwrap().1);
        assert!(load(&bad, 0, max_bytes).unwrap().1);
    }
}
