//! Removing from NATS what nothing uses. What fails here is left to the next sweep.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use super::Cluster;
use crate::error::Outcome;
use crate::state::{self, Litter, NOBODY, Subject};
use crate::tasks::on_disk;

impl Cluster {
    pub(super) async fn tidy(self: &Arc<Self>) {
        let litter = self.state.mirror().map(|mirror| std::mem::take(&mut *mirror.litter.lock()));
        for litter in litter.unwrap_or_default() {
            if let Err(failure) = self.remove(litter).await {
                return tracing::warn!(cause = failure.cause(), "cannot remove what is no longer used");
            }
        }
    }

    async fn remove(self: &Arc<Self>, litter: Litter) -> Outcome<()> {
        let stored = match litter {
            Litter::Blob(tenant, digest) => {
                Vec::from_iter(self.write(move |state| state.release_blob(&tenant, digest)).await?)
            }
            Litter::Tenant(tenant) => {
                self.store.erase(&Subject::filter(Some(tenant.id))).await?;
                tenant.stored.lock().blobs.values().cloned().collect()
            }
        };
        for stored in stored {
            self.store.delete(&stored.file).await?;
        }
        Ok(())
    }

    /// Removes the uploads that no deployment came to use, and whatever failures have left. One node
    /// does it, though it does no harm if several do.
    pub async fn sweep(self: &Arc<Self>) -> Outcome<()> {
        if !(self.is_following() && self.peers.is_home(0, 1)) {
            return Ok(());
        }
        // A file is in NATS before its record is, by no more than a few attempts at a change.
        let (age, state) = (self.limits.upload_time, self.state.clone());
        let before =
            SystemTime::now().checked_sub(age + 4 * self.limits.cluster_timeout).unwrap_or(UNIX_EPOCH);
        self.prepare().await?;
        let (revision, tenants) = on_disk(move || {
            state.sweep(age);
            Ok(state.census())
        })
        .await?;
        self.tidy().await;

        let keys = self.store.keys(&Subject::filter(None)).await?;
        let mut gone: HashSet<_> = keys.iter().filter_map(|key| Subject::from_key(key)?.owner()).collect();
        let mut wanted = HashSet::new();
        for tenant in tenants {
            gone.remove(&tenant.id);
            wanted.extend(tenant.stored.lock().blobs.values().map(|stored| stored.file.clone()));
        }
        for id in gone.into_iter().filter(|id| *id != NOBODY && *id < state::tenant_id(revision)) {
            self.store.erase(&Subject::filter(Some(id))).await?;
        }
        Ok(self.store.sweep(&wanted, before).await?)
    }
}
