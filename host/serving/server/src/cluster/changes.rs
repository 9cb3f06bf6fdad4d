//! Following the cluster's changes, and making them.
//!
//! A *pass* reads all that NATS has after the mirror's revision, and applies it in one transaction. One runs at a
//! time, and callers that asked before it began share its result.
//!
//! Changes use optimistic concurrency control. One is worked out against the mirror, and NATS takes it only if
//! nothing else has changed since. Otherwise the node catches up and works it out again.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use warpbox_cluster::{Error, ErrorKind, Position, Result, Share};

use super::Cluster;
use crate::error::{Failure, Outcome};
use crate::state::State;
use crate::tasks::{on_disk, to_the_end};

/// The least time between passes, since a stranger's request can ask for one.
const PASS_SPACING: Duration = Duration::from_millis(2);
/// How long a request that can do without waits for a pass.
const REFRESH_TIME: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(500);
/// The same for a node that has forked, whose every pass may read all the records.
const RETRY_FORKED: Duration = Duration::from_secs(10);
/// A node that follows looks at least so many times in each `cut-off-time`.
const PASSES_PER_CUT_OFF: u32 = 4;

#[derive(Default)]
pub struct Pass {
    began: Option<Instant>,
    failure: Option<Error>,
}

impl Cluster {
    /// Brings in every change that was made before this call. Callers share passes.
    async fn catch_up(self: &Arc<Self>) -> Result<()> {
        let asked = Instant::now();
        let mut last = self.pass.lock().await;
        if last.began.is_none_or(|began| began <= asked) {
            if let Some(due) =
                last.began.map(|began| began + PASS_SPACING).filter(|due| *due > Instant::now())
            {
                sleep_until(due).await;
            }
            let began = Instant::now();
            let failure = self.read_changes().await.err();
            match &failure {
                _ if failure == last.failure => {}
                Some(error) if error.kind == ErrorKind::Forked => tracing::error!("{error}"),
                Some(error) => tracing::warn!("{error}; this node serves what it holds, and refuses changes"),
                None => tracing::info!("this node follows the cluster again"),
            }
            self.is_following.store(failure.is_none(), Relaxed);
            let must_save = match &failure {
                None => self.state.note_contact(began.into_std()),
                Some(error) if error.kind == ErrorKind::Forked => {
                    self.state.note_fork();
                    true
                }
                Some(_) => false,
            };
            *last = Pass { began: Some(began), failure };
            let state = self.state.clone();
            if must_save && let Err(failure) = on_disk(move || state.save_contact()).await {
                tracing::warn!(cause = failure.cause(), "cannot note when this node was last up to date");
            }
        }
        match &last.failure {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }

    async fn read_changes(self: &Arc<Self>) -> Result<()> {
        let id = self.state.mirror().map_or("", |mirror| &mirror.cluster);
        let position = self.position();
        let changes = self.store.read_after(id, &position).await?;
        if changes.is_whole || changes.position != position {
            let cluster = self.clone();
            let apply = move || {
                let is_applied = cluster.state.apply(changes, &cluster.cells)?;
                cluster.arrivals.notify_one();
                Ok(is_applied)
            };
            if !on_disk(apply).await.map_err(|failure| ErrorKind::Other.because(failure.cause()))? {
                return Err(Error::forked());
            }
        }
        self.peers.reach(self.revision(), false);
        Ok(())
    }

    /// A new node must have the state before it serves. Any other only must not be in the wrong cluster, or
    /// of another history.
    pub(super) async fn first_pass(self: &Arc<Self>, is_new: bool) -> Result<()> {
        let patience = if is_new { self.limits.cluster_timeout } else { Duration::ZERO };
        let passed = self.link.persist(patience, || self.catch_up()).await;
        match passed {
            Err(error) if is_new || matches!(error.kind, ErrorKind::Foreign | ErrorKind::Forked) => {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn follow(self: Arc<Self>, mut news: watch::Receiver<()>) {
        loop {
            if self.is_following() {
                // News comes with announcements. After a while with none, it looks anyway.
                let patience = self.peers.patience().min(self.limits.cut_off_time / PASSES_PER_CUT_OFF);
                let _ = timeout(patience, news.changed()).await;
            } else if self.state.check_history().is_err() {
                sleep(RETRY_FORKED).await;
            } else {
                sleep(RETRY).await;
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
        share: Share,
        work: impl Fn(&State) -> Outcome<T> + Send + Sync + 'static,
    ) -> Outcome<T> {
        let work = Arc::new(work);
        let attempt = || {
            let work = work.clone();
            let state = self.state.clone();
            on_disk(move || work(&state))
        };
        self.in_turn(share, attempt).await
    }

    /// The same for a write to the store that stands for nothing in the mirror.
    pub(super) async fn exclusively<F: Future<Output = Result<()>>>(
        self: &Arc<Self>,
        write: impl Fn(Position) -> F,
    ) -> Outcome<()> {
        let attempt = || async { Ok(write(self.position()).await?) };
        self.in_turn(Share::default(), attempt).await?;
        self.prepare().await
    }

    /// Waits for the tenant's turn at this node, and then for this node's in the cluster.
    async fn in_turn<T, F: Future<Output = Outcome<T>>>(
        self: &Arc<Self>,
        share: Share,
        attempt: impl Fn() -> F,
    ) -> Outcome<T> {
        let deadline = Instant::now() + self.limits.cluster_timeout;
        self.prepare().await?;
        let _turn = timeout(self.limits.cluster_timeout, self.changes.take(share)).await.map_err(|_| {
            Failure::unavailable(
                "other changes took all of `cluster-timeout`, so nothing was changed; try again shortly",
            )
        })?;
        let mut losses = 0;
        let outcome = loop {
            let has_waited = self.peers.give_way(losses).await;
            if (has_waited || losses > 0)
                && let Err(failure) = self.prepare().await
            {
                break Err(failure);
            }
            let before = self.revision();
            match attempt().await {
                Err(failure) if failure.was_overtaken() && Instant::now() < deadline => {
                    losses += 1;
                    self.peers.claim_way(losses);
                }
                outcome => {
                    self.peers.reach(self.revision(), self.revision() > before);
                    break outcome;
                }
            }
        };
        if losses > 0 {
            self.peers.claim_way(0);
        }
        outcome
    }

    /// Makes one change, and then removes what it has left unused. It runs to its end even if the caller
    /// leaves.
    pub async fn change<T: Send + 'static>(
        self: &Arc<Self>,
        share: Share,
        work: impl Fn(&State) -> Outcome<T> + Send + Sync + 'static,
    ) -> Outcome<T> {
        let cluster = self.clone();
        to_the_end(async move {
            let outcome = cluster.write(share, work).await;
            cluster.tidy(share).await;
            outcome
        })
        .await
    }
}
