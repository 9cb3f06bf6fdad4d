//! Removing from NATS what nothing uses. What fails here is left to the next sweep.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use warpbox_cluster::Share;

use super::Cluster;
use crate::error::Outcome;
use crate::state::{Garbage, NOBODY, Subject};
use crate::tasks::on_disk;

impl Cluster {
    /// A tenant removes its own garbage alone, so that it never waits for another's.
    pub(super) async fn tidy(self: &Arc<Self>, share: Share) {
        let Some(mirror) = self.state.mirror() else { return };
        let is_own = |garbage: &mut Garbage| share.tenant == NOBODY || garbage.owner().id == share.tenant;
        let own: Vec<_> = mirror.garbage.lock().extract_if(.., is_own).collect();
        for garbage in own {
            if let Err(failure) = self.remove(garbage).await {
                return tracing::warn!(cause = failure.cause(), "cannot remove what is no longer used");
            }
        }
    }

    async fn remove(self: &Arc<Self>, garbage: Garbage) -> Outcome<()> {
        let stored = match garbage {
            Garbage::Blob(tenant, digest) => {
                match self.write(tenant.share(), move |state| state.release_blob(&tenant, digest)).await? {
                    Some(stored) => vec![stored],
                    None => Vec::new(),
                }
            }
            Garbage::Tenant(tenant) => {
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
        let age = self.limits.upload_time;
        let state = self.state.clone();
        let before =
            SystemTime::now().checked_sub(age + 4 * self.limits.cluster_timeout).unwrap_or(UNIX_EPOCH);
        self.prepare().await?;
        let tenants = on_disk(move || {
            state.sweep(age);
            Ok(state.settled_tenants())
        })
        .await?;
        self.tidy(Share::default()).await;
        self.erase_orphans().await?;

        let mut wanted = HashSet::new();
        for tenant in tenants {
            wanted.extend(tenant.stored.lock().blobs.values().map(|stored| stored.file.clone()));
        }
        Ok(self.store.sweep(&wanted, before).await?)
    }

    /// Erases the records of tenants that have been removed.
    pub(super) async fn erase_orphans(self: &Arc<Self>) -> Outcome<()> {
        let keys = self.store.keys(&Subject::filter(None)).await?;
        let mut gone: HashSet<_> = keys.iter().filter_map(|key| Subject::from_key(key)?.owner()).collect();
        gone.remove(&NOBODY);
        // A tenant is made before anything that it owns, so the mirror now has all of those that are left.
        self.prepare().await?;
        let state = self.state.clone();
        for tenant in on_disk(move || Ok(state.settled_tenants())).await? {
            gone.remove(&tenant.id);
        }
        for id in gone {
            self.store.erase(&Subject::filter(Some(id))).await?;
        }
        Ok(())
    }
}
