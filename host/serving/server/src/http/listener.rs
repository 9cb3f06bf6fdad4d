//! Accepts a bounded number of connections.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::uri::Scheme;
use http::{Request, Response};
use hyper::body::Incoming;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use warpbox_cell::Body;
use warpbox_runtime::{Code, Result};

use super::connection::{self, ConnectionOptions};
use super::idle::IdleConnections;
use crate::config::{Limits, Tls};
use crate::tls;

/// File descriptors that are left for cells, the database and uploads.
const RESERVED_FILES: u64 = 256;
/// Linux's default for `somaxconn`, above which it would be cut anyway.
const BACKLOG: u32 = 4096;
/// How long an evicted connection gets to close before another is evicted.
const RETRY: Duration = Duration::from_millis(20);

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    options: Arc<ConnectionOptions>,
    capacity: usize,
    places: Arc<Semaphore>,
    idle: Arc<IdleConnections>,
}

/// The connections that are still open, and have been told to finish.
pub struct Draining {
    /// Each connection has a receiver.
    stopping: watch::Sender<bool>,
}

impl Draining {
    pub async fn closed(&self) {
        self.stopping.closed().await;
    }
}

impl Listener {
    pub fn bind(address: SocketAddr, tls: Option<&Tls>, limits: &Limits) -> Result<Self> {
        let options = ConnectionOptions::new(tls.map(tls::acceptor).transpose()?, limits);
        let (socket, address) = listen(address).map_err(|error| {
            let code = if error.kind() == io::ErrorKind::PermissionDenied {
                Code::AccessDenied
            } else {
                Code::Other
            };
            code.because(format!(
                "cannot listen on {address}: {error}; choose another address or port with `--listen`"
            ))
        })?;
        if tls.is_none() && !address.ip().is_loopback() {
            tracing::warn!("without TLS, whoever is on the network can read keys and requests");
        }
        let capacity = affordable(limits.connections);
        let places = Arc::new(Semaphore::new(capacity));
        Ok(Self { socket, address, options: Arc::new(options), capacity, places, idle: Arc::default() })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// How many connections it keeps open at most.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn scheme(&self) -> Scheme {
        if self.options.tls.is_some() { Scheme::HTTPS } else { Scheme::HTTP }
    }

    pub async fn serve<F: Future<Output = Response<Body>> + Send + 'static>(
        self,
        answer: impl Fn(SocketAddr, Request<Incoming>) -> F + Clone + Send + 'static,
        stop: impl Future<Output = ()>,
    ) -> Draining {
        let stopping = watch::Sender::new(false);
        let mut stop = pin!(stop);
        loop {
            let (stream, peer, place) = tokio::select! {
                accepted = self.accept() => accepted,
                () = &mut stop => break,
            };
            let answer = answer.clone();
            let options = self.options.clone();
            let client = self.idle.add();
            let stopping = stopping.subscribe();
            tokio::spawn(async move {
                connection::serve(stream, &options, &client, stopping, move |request| answer(peer, request))
                    .await;
                drop(place);
            });
        }
        stopping.send_replace(true);
        Draining { stopping }
    }

    async fn accept(&self) -> (TcpStream, SocketAddr, OwnedSemaphorePermit) {
        let (stream, peer) = loop {
            match self.socket.accept().await {
                Ok(accepted) => break accepted,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    self.idle.evict_oldest();
                    tokio::time::sleep(5 * RETRY).await;
                }
            }
        };
        loop {
            if self.places.available_permits() == 0 {
                self.idle.evict_oldest();
            }
            if let Ok(Ok(place)) = tokio::time::timeout(RETRY, self.places.clone().acquire_owned()).await {
                return (stream, peer, place);
            }
        }
    }
}

fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    let bound = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, bound))
}

/// Raises the limit on open files as far as it must and may, and says how many connections fit.
fn affordable(connections: usize) -> usize {
    let wanted = connections as u64 + RESERVED_FILES;
    let limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < wanted) {
        let current = Some(limit.maximum.unwrap_or(wanted).min(wanted));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
    let Some(files) = getrlimit(Resource::Nofile).current.filter(|files| *files < wanted) else {
        return connections;
    };
    let fit = (files.saturating_sub(RESERVED_FILES).max(files / 2) as usize).min(connections);
    tracing::warn!("taking only {fit} connections at once, since `ulimit -n` is {files}");
    fit
}
