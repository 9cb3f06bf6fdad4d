//! Buffers that outlast an invocation: loaded files, and snapshots by key.

mod files;
mod shelf;

use std::sync::Arc;

use warpbox_runtime::{Buffer, Code, Result, Tenant};

pub use self::files::Directories;
pub use self::shelf::Shelf;
use self::shelf::{Key, Name};

/// For a key or a path, in bytes.
pub(crate) const MAX_NAME: usize = 1024;

/// One invocation, and its part of its tenant's shelf.
pub(crate) struct Store {
    pub tenant: Arc<Tenant>,
    pub shelf: Arc<Shelf>,
    /// Invocations share entries if they have the same.
    pub scope: u64,
    pub directories: Directories,
}

/// Whoever else holds the tenant does so only to wait for its work to stop.
impl Drop for Store {
    fn drop(&mut self) {
        self.tenant.cancel();
    }
}

impl Store {
    /// Calls `make` again, with less on the shelf, for as long as memory is short.
    pub async fn with_room<T, F: Future<Output = Result<T>>>(&self, make: impl Fn() -> F) -> Result<T> {
        loop {
            let error = match make().await {
                Err(error) if matches!(error.code(), Code::QuotaExceeded | Code::OutOfMemory) => error,
                made => return made,
            };
            let quota = self.tenant.limits().gpu_memory.unwrap_or(u64::MAX);
            let size = error.detail("size").and_then(|size| size.parse::<u64>().ok());
            let lack = |size: u64| {
                self.tenant.usage().memory.saturating_add(size).checked_sub(quota).unwrap_or(size)
            };
            if !size.is_some_and(|size| size <= quota && self.shelf.give_up(lack(size))) {
                return Err(error);
            }
        }
    }

    pub async fn zeroed(&self, size: u64) -> Result<Buffer> {
        self.with_room(|| self.tenant.zeroed(size)).await
    }

    pub async fn load_file(&self, path: &str, offset: u64, size: Option<u64>) -> Result<Buffer> {
        check_length("path", path)?;
        let file = self.directories.find(path)?;
        let key = Key { scope: self.scope, name: Name::File { path: file.name(), offset, size } };
        let slot = self.shelf.slot(key.clone(), file.stamp().await?);
        let loaded = slot.get_or_try_init(|| async {
            let part = file.open(offset, size).await?;
            let buffer = self.zeroed(part.size).await?;
            part.copy_to(&buffer).await?;
            self.shelf.settle(buffer).await
        });
        self.tenant.adopt(loaded.await.inspect_err(|_| self.shelf.abandon(&key, &slot))?)
    }

    /// Waits for the work that writes `value`. If that failed, the key is left with nothing.
    pub async fn put(&self, key: &str, value: &Buffer) -> Result<()> {
        let key = self.key(key)?;
        let snapshot = async {
            let copy = self.zeroed(value.size()).await?;
            copy.copy_from(value).await?;
            self.shelf.settle(copy).await
        };
        let snapshot = snapshot.await.inspect_err(|_| self.shelf.remove(&key))?;
        self.shelf.insert(key, snapshot);
        Ok(())
    }

    pub fn get(&self, key: &str) -> Result<Option<Buffer>> {
        self.shelf.get(&self.key(key)?).map(|kept| self.tenant.adopt(&kept)).transpose()
    }

    pub fn remove(&self, key: &str) -> Result<()> {
        self.key(key).map(|key| self.shelf.remove(&key))
    }

    fn key(&self, key: &str) -> Result<Key> {
        check_length("key", key).map(|()| Key { scope: self.scope, name: Name::Key(key.into()) })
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
