//! The connections that have no request under way. When all places are taken, the one that has waited
//! longest makes room, so clients that only hold connections open cannot keep others out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub struct Lobby {
    /// By ticket.
    waiting: Mutex<BTreeMap<u64, Arc<Notify>>>,
    tickets: AtomicU64,
}

impl Lobby {
    pub fn enter(self: &Arc<Self>) -> Arc<Visitor> {
        let visitor = Visitor {
            lobby: self.clone(),
            ticket: AtomicU64::new(0),
            is_busy: AtomicBool::new(false),
            leave: Arc::default(),
        };
        visitor.wait();
        Arc::new(visitor)
    }

    pub fn dismiss_one(&self) {
        if let Some((_, leave)) = self.waiting.lock().pop_first() {
            leave.notify_one();
        }
    }
}

/// One connection.
pub struct Visitor {
    lobby: Arc<Lobby>,
    ticket: AtomicU64,
    is_busy: AtomicBool,
    leave: Arc<Notify>,
}

impl Visitor {
    fn wait(&self) {
        let ticket = self.lobby.tickets.fetch_add(1, SeqCst);
        self.ticket.store(ticket, SeqCst);
        self.lobby.waiting.lock().insert(ticket, self.leave.clone());
    }

    fn stop_waiting(&self) {
        self.lobby.waiting.lock().remove(&self.ticket.load(SeqCst));
    }

    pub fn begin_request(self: &Arc<Self>) -> Busy {
        self.stop_waiting();
        self.is_busy.store(true, SeqCst);
        Busy(self.clone())
    }

    pub fn is_busy(&self) -> bool {
        self.is_busy.load(SeqCst)
    }

    pub async fn dismissed(&self) {
        self.leave.notified().await;
    }
}

impl Drop for Visitor {
    fn drop(&mut self) {
        self.stop_waiting();
    }
}

/// Held until a response's body has ended.
pub struct Busy(Arc<Visitor>);

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.is_busy.store(false, SeqCst);
        self.0.wait();
    }
}
