//! The kernels that an invocation has at hand.

use std::num::NonZero;

use futures_util::future::join_all;
use lru::LruCache;
use parking_lot::Mutex;
use warpbox_runtime::{Code, Kernel, Key, Result, Tenant};
use warpbox_tensor::ENTRY;

use crate::programs::CachedProgram;

/// Each is a module of the tenant's. One that is dropped is found again by its text, in the tenant's cache of code.
const MAX_KERNELS: NonZero<usize> = NonZero::new(64).unwrap();

pub(crate) struct Kernels(Mutex<LruCache<Key, Kernel>>);

impl Default for Kernels {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(MAX_KERNELS)))
    }
}

impl Kernels {
    /// Loads a program's first kernels on as many threads as the tenant may have. One that fails is tried again, and
    /// reported, by the step that needs it.
    pub async fn load_together(&self, tenant: &Tenant, program: &CachedProgram) {
        let kernels = program.kernel_keys.iter().zip(&program.kernels).take(MAX_KERNELS.get());
        join_all(kernels.map(|(key, text)| self.get(tenant, *key, text))).await;
    }

    /// `key` is the hash of `text`.
    pub async fn get(&self, tenant: &Tenant, key: Key, text: &str) -> Result<Kernel> {
        if let Some(kernel) = self.0.lock().get(&key) {
            return Ok(kernel.clone());
        }
        let load =
            || Box::pin(async { tenant.module_from_ptx("arrays.ptx", text).await?.kernel(ENTRY).await });
        let kernel = match load().await {
            // The kernels that are kept here count towards `modules` and `code-memory`.
            Err(error) if error.code() == Code::QuotaExceeded => {
                self.0.lock().clear();
                load().await?
            }
            kernel => kernel?,
        };
        self.0.lock().put(key, kernel.clone());
        Ok(kernel)
    }
}
