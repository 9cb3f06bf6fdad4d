//! Whoever code is compiled and kept for, and what it is charged.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use crate::Result;

/// A tenant, as the compilers see it.
pub trait Owner: Send + Sync {
    /// Owners with the same id share their turns in the queue.
    fn id(&self) -> u64;

    /// What the cache on disk knows it by, from one run to the next. It is empty if there is no such name.
    fn name(&self) -> &str;

    fn weight(&self) -> u32;

    fn charge_processor_time(&self, time: Duration);

    /// Fails with [`Error::QuotaExceeded`](crate::Error::QuotaExceeded) if it may not have that much more.
    fn take_memory(&self, bytes: u64) -> Result<()>;

    fn give_back_memory(&self, bytes: u64);
}

/// The owner of the host's own code, which has no limit.
pub fn host_owner() -> Arc<dyn Owner> {
    static HOST: LazyLock<Arc<Host>> = LazyLock::new(|| Arc::new(Host));
    HOST.clone()
}

struct Host;

impl Owner for Host {
    fn id(&self) -> u64 {
        u64::MAX
    }

    fn name(&self) -> &str {
        ""
    }

    fn weight(&self) -> u32 {
        1
    }

    fn charge_processor_time(&self, _time: Duration) {}

    fn take_memory(&self, _bytes: u64) -> Result<()> {
        Ok(())
    }

    fn give_back_memory(&self, _bytes: u64) {}
}

/// Host memory that counts towards an owner's `code-memory` until this is dropped.
pub struct Charge {
    owner: Arc<dyn Owner>,
    bytes: u64,
}

impl Charge {
    pub fn new(owner: Arc<dyn Owner>) -> Self {
        Self { owner, bytes: 0 }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn add(&mut self, bytes: u64) -> Result<()> {
        self.owner.take_memory(bytes)?;
        self.bytes += bytes;
        Ok(())
    }

    /// Takes or gives back the difference.
    pub fn resize(&mut self, bytes: u64) -> Result<()> {
        if bytes > self.bytes {
            return self.add(bytes - self.bytes);
        }
        self.owner.give_back_memory(self.bytes - bytes);
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.owner.give_back_memory(self.bytes);
    }
}
