//! The supervisor's record of one cell.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{Notify, mpsc};

use super::request::Request;
use crate::wire::ToCell;
use crate::{CellKind, Function};

/// Dropping it closes `orders`, and the task that watches its process then kills that.
pub(super) struct Cell {
    /// An index into the devices.
    pub device: usize,
    pub kind: CellKind,
    /// Whose it is, if it is one tenant's.
    pub tenant: Option<String>,
    pub pid: Option<u32>,
    pub is_ready: bool,
    pub orders: mpsc::UnboundedSender<ToCell>,
    pub requests: HashMap<u64, Request>,
    /// Told when it gets a request while it has none.
    pub called: Arc<Notify>,
    pub last_use: Instant,
    /// What each tenant's buffers hold here.
    pub memory: HashMap<String, u64>,
    /// Those that it has been sent, by version.
    pub functions: HashMap<u64, Arc<Function>>,
}

impl Cell {
    /// The function, if it must go with its next request.
    pub fn introduce(&mut self, function: &Arc<Function>) -> Option<Arc<Function>> {
        let known = self.functions.insert(function.version, function.clone());
        known.is_none_or(|known| !Arc::ptr_eq(&known, function)).then(|| function.clone())
    }

    pub fn retire(&mut self, version: u64) {
        self.functions.remove(&version);
        self.send(ToCell::Retire { version });
    }

    pub fn dismiss(&mut self, tenant: &str) {
        self.functions.retain(|_, function| function.tenant != tenant);
        self.send(ToCell::Leave { tenant: tenant.into() });
    }

    pub fn send(&self, order: ToCell) {
        // If its process has ended, the supervisor is about to learn of the loss.
        let _ = self.orders.send(order);
    }
}
