//! A tenant's blobs, as a cluster knows them.

use std::collections::HashMap;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Tenant;
use crate::api::Digest;

/// What a blob counts as towards `disk`. Even an empty one takes about a block of the file system.
pub fn charged_size(size: u64) -> u64 {
    size.max(4096)
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub size: u64,
    /// Its name in NATS.
    pub file: String,
    pub uploaded: SystemTime,
}

#[derive(Default)]
pub struct Holdings {
    pub blobs: HashMap<Digest, Stored>,
    /// What they count as.
    pub bytes: u64,
}

impl Tenant {
    pub fn store(&self, digest: Digest, stored: Stored) {
        let mut holdings = self.stored.lock();
        let bytes = charged_size(stored.size);
        if holdings.blobs.insert(digest, stored).is_none() {
            holdings.bytes = holdings.bytes.saturating_add(bytes);
            self.disk.add(bytes);
        }
    }

    pub fn unstore(&self, digest: Digest) -> Option<Stored> {
        let mut holdings = self.stored.lock();
        let stored = holdings.blobs.remove(&digest)?;
        holdings.bytes = holdings.bytes.saturating_sub(charged_size(stored.size));
        self.disk.subtract(charged_size(stored.size));
        Some(stored)
    }
}
