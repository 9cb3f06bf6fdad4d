//! The parts of a running server.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use warpbox_cell::Cells;

use crate::cluster::Cluster;
use crate::config::{Door, Limits};
use crate::front::{Admission, RequestIds};
use crate::site::Site;

/// What every request needs.
pub struct Shared {
    pub cells: Cells,
    pub site: Site,
    pub cluster: Option<Arc<Cluster>>,
    pub limits: Limits,
    pub door: Door,
    pub admission: Admission,
    pub ids: RequestIds,
    pub cells_lost: AtomicU64,
    /// Where it listens, for a request that names no host.
    pub address: SocketAddr,
    pub scheme: http::uri::Scheme,
}
