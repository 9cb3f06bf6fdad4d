//! Blobs on their way into NATS, and from there to the nodes that need them.
//!
//! They travel chunk by chunk, in their tenants' turns.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use warpbox_runtime::Code;

use super::Cluster;
use crate::api::Digest;
use crate::error::{Failure, Outcome};
use crate::state::Upload;
use crate::tasks::{on_disk, to_the_end};
use crate::tenant::{Stored, Tenant, Version};

/// How many files of one tenant a node fetches at once.
const DOWNLOADS: usize = 4;

/// Something that only so many tasks may be fetching at once.
#[derive(PartialEq, Eq, Hash)]
enum Fetched {
    Version(u64),
    Blob(i64, Digest),
    FilesOf(i64),
}

#[derive(Default)]
pub struct Downloads(Mutex<HashMap<Fetched, Weak<Semaphore>>>);

impl Downloads {
    async fn place(&self, fetched: Fetched) -> Outcome<OwnedSemaphorePermit> {
        let at_once = if matches!(fetched, Fetched::FilesOf(_)) { DOWNLOADS } else { 1 };
        let places = {
            let mut all = self.0.lock();
            all.retain(|_, places| places.strong_count() > 0);
            let known = all.get(&fetched).and_then(Weak::upgrade);
            let places = known.unwrap_or_else(|| Arc::new(Semaphore::new(at_once)));
            all.insert(fetched, Arc::downgrade(&places));
            places
        };
        places.acquire_owned().await.map_err(Failure::internal)
    }
}

fn cannot_fetch(error: warpbox_cluster::Error) -> Failure {
    let message =
        format!("this node lacks the function's files, and cannot fetch them: {error}; try again shortly");
    Failure::new(StatusCode::SERVICE_UNAVAILABLE, Code::Other, message)
}

impl Cluster {
    /// Ends an upload. NATS has the blob when this returns. It goes on if the caller leaves, since no
    /// quota would count what it left there.
    pub async fn keep(self: &Arc<Self>, tenant: Arc<Tenant>, upload: Upload) -> Outcome<()> {
        let cluster = self.clone();
        to_the_end(async move {
            let upload = on_disk(move || upload.verify().map(|()| upload)).await?;
            if !cluster.state.has_blob(&tenant, upload.digest) {
                cluster.publish(tenant.clone(), &upload).await?;
            }
            on_disk(move || cluster.state.cache(&tenant, upload)).await
        })
        .await
    }

    /// Puts an upload into NATS, and then records it.
    async fn publish(self: &Arc<Self>, tenant: Arc<Tenant>, upload: &Upload) -> Outcome<()> {
        let digest = upload.digest;
        let store = self.store.on_behalf_of(tenant.share());
        let file = store.upload(&format!("blobs/{}/{digest}", tenant.id), upload.path()).await?;
        let stored = Stored { size: upload.size(), file: file.clone(), uploaded: SystemTime::now() };
        let added =
            self.change(tenant.share(), move |state| state.add_blob(&tenant, digest, stored.clone())).await;
        let is_unused = match &added {
            Ok(is_new) => !is_new,
            Err(failure) => failure.is_refusal(),
        };
        if is_unused {
            // If this fails, a sweep does it.
            let _ = self.store.delete(&file).await;
        }
        added.map(drop)
    }

    /// Returns once the blob is on this node, and whether it had to be fetched.
    pub async fn fetch(&self, tenant: &Arc<Tenant>, digest: Digest) -> Outcome<bool> {
        let _blob = self.downloads.place(Fetched::Blob(tenant.id, digest)).await?;
        if tokio::fs::try_exists(self.state.blob(tenant, digest).path).await? {
            return Ok(false);
        }
        let _place = self.downloads.place(Fetched::FilesOf(tenant.id)).await?;
        let file = tenant.stored.lock().blobs.get(&digest).map(|stored| stored.file.clone());
        let removed = || cannot_fetch(warpbox_cluster::ErrorKind::Other.because("one has just been removed"));
        let store = self.store.on_behalf_of(tenant.share());
        let mut download = store.download(&file.ok_or_else(removed)?).await.map_err(cannot_fetch)?;
        let mut copy = self.state.begin_copy(tenant, digest)?;
        while let Some(chunk) = download.chunk().await.map_err(cannot_fetch)? {
            copy = on_disk(move || copy.write(&chunk).map(|()| copy)).await?;
        }
        let state = self.state.clone();
        let tenant = tenant.clone();
        on_disk(move || {
            let damaged = |failure: Failure| {
                Failure::internal(format!("cannot copy a file from NATS: {}", failure.cause()))
            };
            copy.verify().map_err(damaged)?;
            state.cache(&tenant, copy).map(|()| true)
        })
        .await
    }

    /// The same for all of a version's. It goes on if the caller leaves, so the next finds them.
    pub(super) async fn hold(
        self: &Arc<Self>,
        tenant: &Arc<Tenant>,
        version: &Arc<Version>,
    ) -> Outcome<bool> {
        if version.is_held.load(Relaxed) {
            return Ok(false);
        }
        // Callers wait here, so that those who leave leave no task behind.
        let place = self.downloads.place(Fetched::Version(version.for_cells.version)).await?;
        if version.is_held.load(Relaxed) {
            return Ok(false);
        }
        let cluster = self.clone();
        let tenant = tenant.clone();
        let version = version.clone();
        to_the_end(async move {
            let _place = place;
            let mut has_fetched = false;
            for digest in version.deployment.blobs() {
                has_fetched |= cluster.fetch(&tenant, digest).await?;
            }
            version.is_held.store(true, Relaxed);
            Ok(has_fetched)
        })
        .await
    }
}
