//! A tenant as the owner of code: its `code-memory`, its weight among the compilers and its processor time.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use warpbox_compile::{Error, Owner, Result};

use super::TenantState;

/// Charges keep this alive, and the tenant keeps charges in its cache, so it holds the tenant only weakly.
pub(crate) struct CodeOwner {
    tenant: Weak<TenantState>,
    id: u64,
    name: OnceLock<String>,
    used: AtomicU64,
    /// The sum of `used` over all the tenants of the runtime.
    total: Arc<AtomicU64>,
}

impl CodeOwner {
    pub fn new(tenant: &Arc<TenantState>, total: Arc<AtomicU64>) -> Self {
        let name = if tenant.name.is_empty() { OnceLock::new() } else { OnceLock::from(tenant.name.clone()) };
        Self { tenant: Arc::downgrade(tenant), id: tenant.id, name, used: AtomicU64::new(0), total }
    }

    /// A borrower has no name, and goes by the realm of its first module.
    pub fn name_after(&self, realm: u128) {
        self.name.get_or_init(|| format!("{realm:032x}"));
    }

    pub fn used(&self) -> u64 {
        self.used.load(SeqCst)
    }
}

impl Owner for CodeOwner {
    fn id(&self) -> u64 {
        self.id
    }

    fn name(&self) -> &str {
        self.name.get().map_or("", String::as_str)
    }

    fn weight(&self) -> u32 {
        self.tenant.upgrade().map_or(1, |tenant| tenant.weight.load(SeqCst).max(1))
    }

    fn charge_processor_time(&self, time: Duration) {
        if let Some(tenant) = self.tenant.upgrade() {
            tenant.charge_processor_time(time);
        }
    }

    /// It makes room by dropping the tenant's own cached code.
    fn take_memory(&self, bytes: u64) -> Result<()> {
        let tenant = self.tenant.upgrade().ok_or(Error::Abandoned)?;
        let limit = tenant.limits.lock().code_memory;
        let grow = |used: u64| used.checked_add(bytes).filter(|sum| *sum <= limit);
        while self.used.try_update(SeqCst, SeqCst, grow).is_err() {
            let has_made_room = bytes <= limit && tenant.code.get().is_some_and(|cache| cache.evict_oldest());
            if !has_made_room {
                return Err(Error::past_code_memory(limit));
            }
        }
        self.total.fetch_add(bytes, SeqCst);
        Ok(())
    }

    fn give_back_memory(&self, bytes: u64) {
        self.used.fetch_sub(bytes, SeqCst);
        self.total.fetch_sub(bytes, SeqCst);
    }
}
