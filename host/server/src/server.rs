//! Starting, running and stopping.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;
use warpbox_cell::{CellKind, Cells, Options};
use warpbox_runtime::{Code, Result};

use crate::cluster::Cluster;
use crate::config::{Config, Limits};
use crate::front::{Admission, RequestIds};
use crate::http::Listener;
use crate::site::Site;
use crate::{events, front};

/// How many deployments are compiled at once. Each tenant has one of them at most.
const COMPILERS: usize = 4;

/// What every request needs.
pub struct Shared {
    pub cells: Cells,
    pub site: Site,
    pub cluster: Option<Arc<Cluster>>,
    pub limits: Limits,
    pub admission: Admission,
    pub ids: RequestIds,
    pub cells_lost: AtomicU64,
    /// For the deployments that are being compiled.
    pub compilers: Semaphore,
    /// Where it listens, for a request that names no host.
    pub address: SocketAddr,
    pub scheme: http::uri::Scheme,
}

/// A server whose address is bound and whose cells are ready.
pub struct Server {
    shared: Arc<Shared>,
    listener: Listener,
}

impl Server {
    /// Cells run `program`: see [`Options::program`].
    pub async fn start(config: Config, program: PathBuf) -> Result<Self> {
        let Config { listen, tls, devices, limits, mode, cluster } = config;
        let listener = Listener::bind(listen, tls.as_ref(), &limits)?;
        let is_gateway = cluster.as_ref().is_some_and(|cluster| cluster.gateway);
        let (site, joined) = Site::open(mode, cluster, &limits).await?;
        let scratch_directory = site.scratch_directory();
        let mut options = Options { program, devices, scratch_directory, ..limits.cells.clone() };
        if is_gateway {
            // It only checks deployments, so it leaves any GPU alone.
            (options.devices, options.spares) = (vec!["cpu".into()], 0);
        }
        // A call gives up its place at the door a moment before its cell has finished stopping it.
        options.limits.cell_requests += (options.limits.cell_requests / 8).max(16);
        let failed = |error: warpbox_cell::Error| Code::named(error.code()).because(error.message);
        let (cells, events) = Cells::start(options).await.map_err(failed)?;
        if let Site::App { function, .. } = &site {
            cells.validate(function).await.map_err(failed)?;
        }
        let shared_cells = cells.status().iter().filter(|cell| cell.kind == CellKind::Shared).count();
        let admission = Admission::new(&limits, shared_cells);
        let ids = RequestIds::new().map_err(|error| Code::Other.because(error.to_string()))?;
        let (address, scheme) = (listener.address(), listener.scheme());
        let (cells_lost, compilers) = (AtomicU64::new(0), Semaphore::new(COMPILERS));
        let cluster = match joined {
            Some(joined) => Some(Cluster::new(joined, cells.clone(), &limits).await?),
            None => None,
        };
        let shared = Arc::new(Shared {
            cells,
            site,
            cluster,
            limits,
            admission,
            ids,
            cells_lost,
            compilers,
            address,
            scheme,
        });
        tokio::spawn(events::follow(Arc::downgrade(&shared), events));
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
        let (server, peers) = (shared.clone(), shared.cluster.as_ref().map(|cluster| &cluster.peers));
        let stop = async {
            stop.await;
            if let Some(peers) = peers {
                tracing::info!("draining: calls that still come here go to other nodes");
                peers.leave();
                tokio::time::sleep(shared.limits.drain_time).await;
            }
        };
        let connections =
            listener.serve(move |peer, request| front::answer(server.clone(), peer, request), stop).await;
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
