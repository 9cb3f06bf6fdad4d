//! Blobs on their way into NATS, and from there to the nodes that need them.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, MissedTickBehavior};
use warpbox_runtime::Code;

use super::{Arrival, Cluster, route_key};
use crate::api::Digest;
use crate::error::{Failure, Outcome};
use crate::state::Upload;
use crate::tasks::{on_disk, to_the_end};
use crate::tenant::{Stored, Tenant, Version};

/// So many of a function's nodes fetch and compile it before any call comes.
const HOMES: usize = 3;
/// How often a node looks for functions that it has become a home of. The first time, it has only to
/// have heard of the other nodes.
const RESTOCK: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(15));
const DOWNLOADS: usize = 16;

pub struct Downloads {
    /// By tenant and blob. Whoever holds one is fetching that blob.
    turns: Mutex<HashMap<(i64, Digest), Weak<Turn>>>,
    places: Semaphore,
}

type Turn = tokio::sync::Mutex<()>;

impl Default for Downloads {
    fn default() -> Self {
        Self { turns: Mutex::default(), places: Semaphore::new(DOWNLOADS) }
    }
}

impl Downloads {
    fn turn(&self, tenant: &Tenant, digest: Digest) -> Arc<Turn> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(&(tenant.id, digest)).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert((tenant.id, digest), Arc::downgrade(&turn));
        turn
    }
}

fn unfetched(error: warpbox_cluster::Error) -> Failure {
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
                cluster.share(tenant.clone(), &upload).await?;
            }
            on_disk(move || cluster.state.cache(&tenant, upload)).await
        })
        .await
    }

    async fn share(self: &Arc<Self>, tenant: Arc<Tenant>, upload: &Upload) -> Outcome<()> {
        let digest = upload.digest;
        let file = self.store.upload(&format!("blobs/{}/{digest}", tenant.id), upload.path()).await?;
        let stored = Stored { size: upload.size(), file: file.clone(), uploaded: SystemTime::now() };
        let added = self.change(move |state| state.add_blob(&tenant, digest, stored.clone())).await;
        if added.as_ref().map_or_else(Failure::is_refusal, |is_new| !is_new) {
            // If this fails, a sweep does it.
            let _ = self.store.delete(&file).await;
        }
        added.map(drop)
    }

    /// Returns once the blob is on this node, and whether it had to be fetched.
    pub async fn fetch(&self, tenant: &Arc<Tenant>, digest: Digest) -> Outcome<bool> {
        let turn = self.downloads.turn(tenant, digest);
        let _turn = turn.lock().await;
        if tokio::fs::try_exists(self.state.blob(tenant, digest).path).await? {
            return Ok(false);
        }
        let _place = self.downloads.places.acquire().await.map_err(Failure::internal)?;
        let file = tenant.stored.lock().blobs.get(&digest).map(|stored| stored.file.clone());
        let removed = || unfetched(warpbox_cluster::ErrorKind::Other.because("one has just been removed"));
        let mut download = self.store.download(&file.ok_or_else(removed)?).await.map_err(unfetched)?;
        let mut copy = self.state.begin_copy(tenant, digest)?;
        while let Some(chunk) = download.chunk().await.map_err(unfetched)? {
            copy = on_disk(move || copy.write(&chunk).map(|()| copy)).await?;
        }
        let (state, tenant) = (self.state.clone(), tenant.clone());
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
        let (cluster, tenant, version) = (self.clone(), tenant.clone(), version.clone());
        to_the_end(async move {
            let mut has_fetched = false;
            for digest in version.deployment.blobs() {
                has_fetched |= cluster.fetch(&tenant, digest).await?;
            }
            version.is_held.store(true, Relaxed);
            Ok(has_fetched)
        })
        .await
    }

    /// Gets ready, one at a time, the functions that this node is a home of.
    pub(super) async fn stock(self: Arc<Self>, mut arrived: mpsc::UnboundedReceiver<Arrival>) {
        let mut ticks = tokio::time::interval_at(Instant::now() + RESTOCK.0, RESTOCK.1);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // What the first pass brought waits for the first tick, when the other nodes are known.
        while arrived.try_recv().is_ok() {}
        loop {
            let versions = tokio::select! {
                Some(arrival) = arrived.recv() => vec![arrival],
                _ = ticks.tick() => self.unheld(),
            };
            for (tenant, version) in versions {
                let function = &version.for_cells;
                let is_current =
                    tenant.function(&function.name).is_some_and(|now| Arc::ptr_eq(&now, &version));
                if !(is_current
                    && self.is_following()
                    && self.peers.is_home(route_key(&tenant, &function.name), HOMES))
                {
                    continue;
                }
                let stocked = match self.hold(&tenant, &version).await {
                    Ok(true) => self.cells.validate(function).await.map_err(Failure::from),
                    other => other.map(drop),
                };
                if let Err(failure) = stocked {
                    tracing::warn!(?function, cause = failure.cause(), "cannot get a function ready");
                }
            }
        }
    }

    fn unheld(&self) -> Vec<Arrival> {
        let of = |tenant: Arc<Tenant>| {
            let functions = tenant.functions.read();
            let unheld = functions.values().filter(|version| !version.is_held.load(Relaxed));
            unheld.map(|version| (tenant.clone(), version.clone())).collect::<Vec<_>>()
        };
        self.state.tenants().into_iter().flat_map(of).collect()
    }
}
