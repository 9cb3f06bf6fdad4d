//! Following the cluster's changes, and making them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use warpbox_cluster::{ErrorKind, Result};

use super::Cluster;
use crate::error::Outcome;
use crate::state::State;
use crate::tasks::{on_disk, to_the_end};

/// The least time between passes, since a stranger's request can ask for one.
const SPACING: Duration = Duration::from_millis(2);
/// How long a request that can do without waits for a pass.
const REFRESH_TIME: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Pass {
    began: Option<Instant>,
    failure: Option<warpbox_cluster::Error>,
}

impl Cluster {
    /// Brings in every change that was made before this call. Callers share passes.
    async fn catch_up(self: &Arc<Self>) -> Result<()> {
        let asked = Instant::now();
        let mut last = self.pass.lock().await;
        if last.began.is_none_or(|began| began <= asked) {
            if let Some(due) = last.began.map(|began| began + SPACING).filter(|due| *due > Instant::now()) {
                sleep_until(due).await;
            }
            let began = Some(Instant::now());
            let failure = self.read_changes().await.err();
            match &failure {
                _ if failure == last.failure => {}
                Some(error) => tracing::warn!("{error}; this node serves what it holds, and refuses changes"),
                None => tracing::info!("this node follows the cluster again"),
            }
            self.is_following.store(failure.is_none(), Relaxed);
            *last = Pass { began, failure };
        }
        last.failure.clone().map_or(Ok(()), Err)
    }

    async fn read_changes(self: &Arc<Self>) -> Result<()> {
        let id = self.state.mirror().map_or("", |mirror| &mirror.cluster);
        let (entries, revision) = self.store.read_after(id, self.revision()).await?;
        if revision > self.revision() {
            let cluster = self.clone();
            let apply = move || {
                let fresh = cluster.state.apply(&entries, revision, &cluster.cells)?;
                fresh.into_iter().for_each(|version| drop(cluster.arrivals.send(version)));
                Ok(())
            };
            on_disk(apply).await.map_err(|failure| ErrorKind::Other.because(failure.cause()))?;
        }
        self.peers.reach(revision, false);
        Ok(())
    }

    /// A new node must have the state before it serves. Any other only must not be in the wrong cluster.
    pub(super) async fn first_pass(self: &Arc<Self>, is_new: bool) -> Result<()> {
        let patience = if is_new { self.limits.cluster_timeout } else { Duration::ZERO };
        let passed = self.link.persist(patience, || self.catch_up()).await;
        passed.or_else(|error| if is_new || error.kind == ErrorKind::Foreign { Err(error) } else { Ok(()) })
    }

    pub(super) async fn follow(self: Arc<Self>, mut news: watch::Receiver<()>) {
        loop {
            match self.is_following() {
                // News comes with announcements. After a while with none, it looks anyway.
                true => drop(timeout(self.peers.patience(), news.changed()).await),
                false => sleep(RETRY).await,
            }
            let _ = self.catch_up().await;
        }
    }

    pub fn is_following(&self) -> bool {
        self.link.is_up() && self.is_following.load(Relaxed)
    }

    /// Catches up if NATS is well, so that what was changed through another node shows here.
    pub async fn refresh(self: &Arc<Self>) {
        if self.is_following() {
            let _ = timeout(REFRESH_TIME, self.catch_up()).await;
        }
    }

    /// Catches up, or says why no change can be made.
    pub async fn prepare(self: &Arc<Self>) -> Outcome<()> {
        Ok(self.link.persist(self.limits.cluster_timeout, || self.catch_up()).await?)
    }

    /// Makes one change, working it out anew whenever another node's comes first.
    pub(super) async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Fn(&State) -> Outcome<T> + Send + Sync + 'static,
    ) -> Outcome<T> {
        let (work, deadline) = (Arc::new(work), Instant::now() + self.limits.cluster_timeout);
        loop {
            self.prepare().await?;
            let (work, state, before) = (work.clone(), self.state.clone(), self.revision());
            match on_disk(move || work(&state)).await {
                Err(failure) if failure.was_overtaken() && Instant::now() < deadline => {
                    sleep(Duration::from_millis(warpbox_cluster::random()? % 20)).await;
                }
                outcome => {
                    self.peers.reach(self.revision(), self.revision() > before);
                    return outcome;
                }
            }
        }
    }

    /// The same, and then it removes what the change has left unused. It runs to its end even if the
    /// caller leaves.
    pub async fn change<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Fn(&State) -> Outcome<T> + Send + Sync + 'static,
    ) -> Outcome<T> {
        let cluster = self.clone();
        to_the_end(async move {
            let outcome = cluster.write(work).await;
            cluster.tidy().await;
            outcome
        })
        .await
    }
}
