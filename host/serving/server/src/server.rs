//! Starting, running and stopping a server.
//!
//! [`Server::start`] binds the address, opens the state, starts the cells and joins any cluster, so all that can
//! fail does so before a request is taken. [`Server::run`] serves until it is told to stop. It then drains: it
//! takes no new connection, gives the requests under way `shutdown-grace`, and ends the cells.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use tokio::time::Instant;
use warpbox_cell::{Cells, Options};
use warpbox_runtime::{Code, Result};

use crate::cluster::Cluster;
use crate::config::Config;
use crate::front::{Admission, RequestIds};
use crate::http::Listener;
use crate::shared::Shared;
use crate::site::Site;
use crate::{dispatch, events, probe};

/// A server whose address is bound and whose cells are ready.
pub struct Server {
    shared: Arc<Shared>,
    listener: Listener,
}

impl Server {
    /// Cells run `program`: see [`Options::program`].
    pub async fn start(config: Config, program: PathBuf) -> Result<Self> {
        let Config { listen, tls, door, devices, limits, mode, cluster } = config;
        let listener = Listener::bind(listen, tls.as_ref(), &limits)?;
        let is_gateway = cluster.as_ref().is_some_and(|cluster| cluster.gateway);
        let (site, joined) = Site::open(mode, cluster, &limits).await?;
        let scratch_directory = site.scratch_directory();
        let mut options = Options { program, devices, scratch_directory, ..limits.cells.clone() };
        if is_gateway {
            // It only checks deployments, so it leaves any GPU alone.
            options.devices = vec!["cpu".into()];
            options.spares = 0;
        }
        // Admission frees a call's place a moment before its cell has finished stopping it, so cells get some slack.
        options.limits.cell_requests += (options.limits.cell_requests / 8).max(16);
        let failed = |error: warpbox_cell::Error| error.wit_code().because(error.message);
        let (cells, events) = Cells::start(options).await.map_err(failed)?;
        if let Site::App { function, .. } = &site {
            cells.validate(function).await.map_err(failed)?;
        }
        let admission = Admission::new(&limits, &site, cells.clone(), listener.capacity());
        let ids = RequestIds::new().map_err(|error| Code::Other.because(error.to_string()))?;
        let cluster = match joined {
            Some(joined) => Some(Cluster::new(joined, cells.clone(), &limits).await?),
            None => None,
        };
        let shared = Arc::new(Shared {
            cells,
            site,
            cluster,
            limits,
            door,
            admission,
            ids,
            cells_lost: AtomicU64::new(0),
            address: listener.address(),
            scheme: listener.scheme(),
        });
        tokio::spawn(events::follow(Arc::downgrade(&shared), events));
        if let Site::App { tenant, function, ready: Some(path), .. } = &shared.site
            && let Err(failure) = probe::check_ready(&shared, tenant, function.clone(), path).await
        {
            shared.cells.shutdown(Duration::ZERO).await;
            return Err(failure.error.code().because(failure.cause()));
        }
        if let Some(cluster) = &shared.cluster {
            cluster.start(&shared).await?;
        }
        Ok(Self { shared, listener })
    }

    pub fn url(&self) -> String {
        format!("{}://{}", self.shared.scheme, self.shared.address)
    }

    /// Serves until `stop`. It then takes no new connection, and lets the requests under way end.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Self { shared, listener } = self;
        let sweeper = tokio::spawn(sweep(shared.clone()));
        let server = shared.clone();
        let peers = shared.cluster.as_ref().map(|cluster| &cluster.peers);
        let stop = async {
            stop.await;
            if let Some(peers) = peers {
                tracing::info!("draining: calls that still come here go to other nodes");
                peers.leave();
                tokio::time::sleep(shared.limits.drain_time).await;
            }
        };
        let connections =
            listener.serve(move |peer, request| dispatch::answer(server.clone(), peer, request), stop).await;
        let deadline = Instant::now() + shared.limits.shutdown_grace;
        tracing::info!("stopping, once the requests under way have ended");
        let ended = async || {
            connections.closed().await;
            if let Some(peers) = peers {
                peers.idle().await;
            }
        };
        if tokio::time::timeout_at(deadline, ended()).await.is_err() {
            tracing::warn!("ending the requests that outlasted `shutdown-grace`");
        }
        sweeper.abort();
        shared.cells.shutdown(deadline.saturating_duration_since(Instant::now())).await;
        // Those requests' clients are told, if they are listening.
        let _ = tokio::time::timeout(Duration::from_millis(500), ended()).await;
        if let Some(peers) = peers {
            peers.part().await;
        }
    }
}

/// Collects the uploads that no deployment came to use.
async fn sweep(server: Arc<Shared>) {
    let age = server.limits.upload_time;
    loop {
        tokio::time::sleep((age / 4).max(Duration::from_millis(100))).await;
        if let Some(cluster) = &server.cluster {
            if let Err(failure) = cluster.sweep().await {
                tracing::warn!(cause = failure.cause(), "cannot remove what is no longer used");
            }
            continue;
        }
        let server = server.clone();
        let _ = tokio::task::spawn_blocking(move || server.site.state().map(|state| state.sweep(age))).await;
    }
}
