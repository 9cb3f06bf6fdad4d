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

use super::connection::{self, Rules};
use super::lobby::Lobby;
use crate::config::{Limits, Tls};
use crate::tls;

/// File descriptors that are left for cells, the database and uploads.
const RESERVED_FILES: u64 = 256;
const BACKLOG: u32 = 4096;
const RETRY: Duration = Duration::from_millis(20);

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    rules: Arc<Rules>,
    places: Arc<Semaphore>,
    lobby: Arc<Lobby>,
}

/// The connections that are still open, and have been told to finish.
pub struct Connections(watch::Sender<bool>);

impl Connections {
    pub async fn closed(&self) {
        self.0.closed().await;
    }
}

impl Listener {
    pub fn bind(address: SocketAddr, tls: Option<&Tls>, limits: &Limits) -> Result<Self> {
        let rules = Rules::new(tls.map(tls::acceptor).transpose()?, limits);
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
        let places = Arc::new(Semaphore::new(affordable(limits.connections)));
        Ok(Self { socket, address, rules: Arc::new(rules), places, lobby: Arc::default() })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn scheme(&self) -> Scheme {
        if self.rules.tls.is_some() { Scheme::HTTPS } else { Scheme::HTTP }
    }

    pub async fn serve<F: Future<Output = Response<Body>> + Send + 'static>(
        self,
        answer: impl Fn(SocketAddr, Request<Incoming>) -> F + Clone + Send + 'static,
        stop: impl Future<Output = ()>,
    ) -> Connections {
        let (stopping, mut stop) = (watch::Sender::new(false), pin!(stop));
        loop {
            let (stream, peer, place) = tokio::select! {
                accepted = self.accept() => accepted,
                () = &mut stop => break,
            };
            let (answer, rules, visitor, stopping) =
                (answer.clone(), self.rules.clone(), self.lobby.enter(), stopping.subscribe());
            tokio::spawn(async move {
                connection::serve(stream, &rules, &visitor, stopping, move |request| answer(peer, request))
                    .await;
                drop(place);
            });
        }
        stopping.send_replace(true);
        Connections(stopping)
    }

    async fn accept(&self) -> (TcpStream, SocketAddr, OwnedSemaphorePermit) {
        let (stream, peer) = loop {
            match self.socket.accept().await {
                Ok(accepted) => break accepted,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    self.lobby.dismiss_one();
                    tokio::time::sleep(5 * RETRY).await;
                }
            }
        };
        loop {
            if self.places.available_permits() == 0 {
                self.lobby.dismiss_one();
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
    let (wanted, limit) = (connections as u64 + RESERVED_FILES, getrlimit(Resource::Nofile));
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
