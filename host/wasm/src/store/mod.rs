//! What outlasts an invocation: loaded files and models, and snapshots of buffers and plans by key.
//!
//! A tenant has one [`TenantStore`], and each invocation reaches its function's part of that through a [`Storage`].

mod files;
mod model_files;
mod tenant_store;

use std::sync::Arc;
use std::time::Instant;

use warpbox_model::Model;
use warpbox_runtime::{Buffer, Code, Error, Plan, Result, Tenant};

pub use self::files::{Directories, FileHashes};
use self::model_files::ModelFiles;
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
        let start = Instant::now();
        loop {
            match make().await {
                Err(error) if self.make_room_after(&error, start) => {}
                made => return made,
            }
        }
    }

    /// Returns whether it dropped something whose room may let the call succeed, which was first made at `start`.
    fn make_room_after(&self, error: &Error, start: Instant) -> bool {
        // A plan that fails in one of its steps may have queued those before it.
        if !matches!(error.code(), Code::QuotaExceeded | Code::OutOfMemory) || error.detail("step").is_some()
        {
            return false;
        }
        if matches!(error.detail("limit"), Some("code-memory" | "modules")) {
            return self.tenant_store.evict_code_user(start);
        }
        let quota = self.tenant.limits().gpu_memory.unwrap_or(u64::MAX);
        let Some(size) = error.size().filter(|size| *size <= quota) else { return false };
        // Within the quota, it is the device that lacks room, by an unknown amount.
        let over_quota = self.tenant.usage().memory.saturating_add(size).checked_sub(quota);
        self.tenant_store.evict_buffers(over_quota.unwrap_or(size))
            || self.tenant_store.models.evict_weights(start)
            || self.tenant_store.evict_code_user(start)
    }

    pub async fn zeroed(&self, size: u64) -> Result<Buffer> {
        self.with_room(|| self.tenant.zeroed(size)).await
    }

    pub async fn load_file(&self, path: &str, offset: u64, size: Option<u64>) -> Result<Buffer> {
        check_length("path", path)?;
        let file = self.directories.find(path)?;
        let key = Key { scope: self.scope, name: Name::File { path: file.name(), offset, size } };
        let stamp = file.stamp().await?;
        let slot = self.tenant_store.slot(key.clone(), stamp);
        let loaded = slot.get_or_try_init(|| async {
            let buffer = self.zeroed(file.measure(offset, size).await?).await?;
            file.copy_to(&buffer, offset).await?;
            // Each piece opens the file anew, so they might be of different ones.
            if file.stamp().await? != stamp {
                return Err(Code::Other.because(format!("{path:?} changed while it was read; load it again")));
            }
            self.tenant_store.settle(buffer).await
        });
        self.tenant.adopt(loaded.await.inspect_err(|_| self.tenant_store.abandon(&key, &slot))?)
    }

    pub async fn has_file(&self, path: &str) -> bool {
        match check_length("path", path).and_then(|()| self.directories.find(path)) {
            Ok(file) => file.content_key().await.is_ok(),
            Err(_) => false,
        }
    }

    pub async fn open_model(&self, path: &str) -> Result<Model> {
        check_length("path", path)?;
        let files = Arc::new(ModelFiles::new(self.directories.clone(), path)?);
        self.with_room(|| self.tenant_store.models.open(&self.tenant, files.clone())).await
    }

    pub async fn model_of_bytes(&self, bytes: &[u8]) -> Result<Model> {
        self.with_room(|| self.tenant_store.models.of_bytes(&self.tenant, bytes)).await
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
