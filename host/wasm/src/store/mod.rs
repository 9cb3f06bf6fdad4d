//! What outlasts an invocation: loaded files, and snapshots of buffers and plans by key.
//!
//! A tenant has one [`TenantStore`], and each invocation reaches its function's part of that through a [`Storage`].

mod files;
mod tenant_store;

use std::sync::Arc;

use warpbox_runtime::{Buffer, Code, Error, Plan, Result, Tenant};

pub use self::files::Directories;
pub use self::tenant_store::TenantStore;
use self::tenant_store::{Key, Name};

/// For a key or a path, in bytes.
pub(crate) const MAX_NAME: usize = 1024;

/// One invocation, and its part of its tenant's store.
pub(crate) struct Storage {
    pub tenant: Arc<Tenant>,
    pub tenant_store: Arc<TenantStore>,
    /// Invocations share entries if they have the same.
    pub scope: u64,
    pub directories: Directories,
}

/// The invocation is over, so its work is cancelled, even if the host still holds the tenant to wait for that.
impl Drop for Storage {
    fn drop(&mut self) {
        self.tenant.cancel();
    }
}

impl Storage {
    /// Calls `make` again, with less kept for the tenant's later requests, for as long as it lacks room.
    pub async fn with_room<T, F: Future<Output = Result<T>>>(&self, make: impl Fn() -> F) -> Result<T> {
        loop {
            match make().await {
                Err(error) if self.make_room_after(&error) => {}
                made => return made,
            }
        }
    }

    /// Returns whether it dropped something whose room may let the call succeed.
    fn make_room_after(&self, error: &Error) -> bool {
        // A plan that fails in one of its steps may have queued those before it.
        if !matches!(error.code(), Code::QuotaExceeded | Code::OutOfMemory) || error.detail("step").is_some()
        {
            return false;
        }
        if matches!(error.detail("limit"), Some("code-memory" | "modules")) {
            return self.tenant_store.evict_code_user();
        }
        let quota = self.tenant.limits().gpu_memory.unwrap_or(u64::MAX);
        let Some(size) = error.size().filter(|size| *size <= quota) else { return false };
        // Within the quota, it is the device that lacks room, by an unknown amount.
        let over_quota = self.tenant.usage().memory.saturating_add(size).checked_sub(quota);
        self.tenant_store.evict_buffers(over_quota.unwrap_or(size)) || self.tenant_store.evict_code_user()
    }

    pub async fn zeroed(&self, size: u64) -> Result<Buffer> {
        self.with_room(|| self.tenant.zeroed(size)).await
    }

    pub async fn load_file(&self, path: &str, offset: u64, size: Option<u64>) -> Result<Buffer> {
        check_length("path", path)?;
        let file = self.directories.find(path)?;
        let key = Key { scope: self.scope, name: Name::File { path: file.name(), offset, size } };
        let slot = self.tenant_store.slot(key.clone(), file.stamp().await?);
        let loaded = slot.get_or_try_init(|| async {
            let part = file.open(offset, size).await?;
            let buffer = self.zeroed(part.size).await?;
            part.copy_to(&buffer).await?;
            self.tenant_store.settle(buffer).await
        });
        self.tenant.adopt(loaded.await.inspect_err(|_| self.tenant_store.abandon(&key, &slot))?)
    }

    /// Waits for the work that writes `value`. If that failed, the key is left with nothing.
    pub async fn put(&self, key: &str, value: &Buffer) -> Result<()> {
        let key = self.key(key)?;
        let snapshot = async {
            let copy = self.zeroed(value.size()).await?;
            copy.copy_from(value).await?;
            self.tenant_store.settle(copy).await
        };
        let snapshot = snapshot.await.inspect_err(|_| self.tenant_store.remove(&key))?;
        self.tenant_store.insert(key, snapshot);
        Ok(())
    }

    pub fn get(&self, key: &str) -> Result<Option<Buffer>> {
        self.tenant_store.get(&self.key(key)?).map(|kept| self.tenant.adopt(&kept)).transpose()
    }

    /// As [`Self::put`].
    pub async fn put_plan(&self, key: &str, plan: &Plan) -> Result<()> {
        let key = self.key(key)?;
        self.tenant_store.remove_plan(&key);
        let snapshot = self.with_room(|| plan.snapshot()).await?;
        self.tenant_store.insert_plan(key, &snapshot)
    }

    pub fn get_plan(&self, key: &str) -> Result<Option<Plan>> {
        self.tenant_store.get_plan(&self.key(key)?).map(|kept| self.tenant.adopt_plan(&kept)).transpose()
    }

    /// Drops the buffer and the plan that have this key.
    pub fn remove(&self, key: &str) -> Result<()> {
        let key = self.key(key)?;
        self.tenant_store.remove(&key);
        self.tenant_store.remove_plan(&key);
        Ok(())
    }

    fn key(&self, key: &str) -> Result<Key> {
        check_length("key", key)?;
        Ok(Key { scope: self.scope, name: Name::Key(key.into()) })
    }
}

fn check_length(what: &str, name: &str) -> Result<()> {
    if name.len() <= MAX_NAME {
        return Ok(());
    }
    let message =
        format!("the {what} has {} bytes, and the most is {MAX_NAME}; use a shorter one", name.len());
    Err(Code::InvalidArgument.because(message))
}
