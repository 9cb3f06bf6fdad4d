//! A copy on the host of bytes that will never change, so that only their first read crosses a link.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use warpbox_device::{HostBytes, Staging};

use crate::quota::LEAST_CHARGE;
use crate::tenant_state::TenantState;

/// For all of a tenant's copies together.
const BUDGET: u64 = 1 << 20;

pub(crate) struct Mirror {
    tenant: Arc<TenantState>,
    size: u64,
    copy: OnceLock<HostBytes>,
}

impl Mirror {
    /// Of the first `size` bytes of a storage. It is empty until they have been read.
    pub fn new(tenant: Arc<TenantState>, size: u64) -> Self {
        Self { tenant, size, copy: OnceLock::new() }
    }

    pub fn get(&self, range: Range<u64>) -> Option<HostBytes> {
        let memory = self.copy.get()?.memory.clone();
        Some(HostBytes { memory, range: range.start as usize..range.end as usize })
    }

    /// Keeps what a read gave, if that is all the bytes and there is room for them.
    pub fn offer(&self, range: Range<u64>, bytes: impl FnOnce() -> Vec<u8>) {
        let grow = |used: u64| used.checked_add(self.charge()).filter(|total| *total <= BUDGET);
        if range == (0..self.size)
            && self.tenant.mirrored.try_update(SeqCst, SeqCst, grow).is_ok()
            && self.copy.set(HostBytes::from(Box::new(bytes()) as Staging)).is_err()
        {
            self.tenant.mirrored.fetch_sub(self.charge(), SeqCst);
        }
    }

    fn charge(&self) -> u64 {
        self.size.max(LEAST_CHARGE)
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        if self.copy.get().is_some() {
            self.tenant.mirrored.fetch_sub(self.charge(), SeqCst);
        }
    }
}
