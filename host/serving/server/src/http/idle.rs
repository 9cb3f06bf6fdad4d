//! The connections that have no request under way. At the limit of `connections`, the one that has been idle
//! longest is closed, so clients that only hold connections open cannot keep others out.
//!
//! A [`Connection`] starts idle, is busy while it has a [`BusyGuard`], and then goes to the back of the queue.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub struct IdleConnections {
    /// How to tell each to close, by position, so the one that has been idle longest is first.
    queue: Mutex<BTreeMap<u64, Arc<Notify>>>,
    next_position: AtomicU64,
}

impl IdleConnections {
    pub fn add(self: &Arc<Self>) -> Arc<Connection> {
        let connection = Connection {
            idle: self.clone(),
            position: AtomicU64::new(0),
            is_busy: AtomicBool::new(false),
            close: Arc::default(),
        };
        connection.join_queue();
        Arc::new(connection)
    }

    pub fn evict_oldest(&self) {
        if let Some((_, close)) = self.queue.lock().pop_first() {
            close.notify_one();
        }
    }
}

pub struct Connection {
    idle: Arc<IdleConnections>,
    /// In the queue, as of when it last became idle.
    position: AtomicU64,
    is_busy: AtomicBool,
    close: Arc<Notify>,
}

impl Connection {
    fn join_queue(&self) {
        let position = self.idle.next_position.fetch_add(1, SeqCst);
        self.position.store(position, SeqCst);
        self.idle.queue.lock().insert(position, self.close.clone());
    }

    fn leave_queue(&self) {
        self.idle.queue.lock().remove(&self.position.load(SeqCst));
    }

    pub fn begin_request(self: &Arc<Self>) -> BusyGuard {
        self.leave_queue();
        self.is_busy.store(true, SeqCst);
        BusyGuard { connection: self.clone() }
    }

    pub fn is_busy(&self) -> bool {
        self.is_busy.load(SeqCst)
    }

    /// Waits until it must close to make room.
    pub async fn evicted(&self) {
        self.close.notified().await;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.leave_queue();
    }
}

/// Held until a response's body has ended.
pub struct BusyGuard {
    connection: Arc<Connection>,
}

impl Drop for BusyGuard {
    fn drop(&mut self) {
        self.connection.is_busy.store(false, SeqCst);
        self.connection.join_queue();
    }
}
