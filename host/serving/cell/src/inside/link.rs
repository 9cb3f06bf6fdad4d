//! The way back to the supervisor.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::wire::{self, FromCell};

/// Past this many bytes, messages are written without waiting for a flush. It is a few pieces of a body.
const MAX_UNSENT: usize = 256 << 10;

/// Messages gather until [`Self::flush`], so that a brief request costs one write. The supervisor
/// always reads, so writing blocks only briefly. Messages that are sent during a write go together in the next, as in
/// a database's group commit. Clones share the socket.
#[derive(Clone)]
pub(super) struct Link(Arc<Outbox>);

struct Outbox {
    socket: File,
    /// Encoded messages.
    unsent: Mutex<Vec<u8>>,
    /// Those that are being written. Its lock is held for the write, and is taken before the other.
    in_flight: Mutex<Vec<u8>>,
}

impl Link {
    pub fn new(socket: File) -> Self {
        Self(Arc::new(Outbox { socket, unsent: Mutex::default(), in_flight: Mutex::default() }))
    }

    pub fn socket(&self) -> &File {
        &self.0.socket
    }

    pub fn send(&self, message: &FromCell) {
        let mut unsent = self.0.unsent.lock();
        wire::encode(message, &mut unsent).expect("a cell's messages are small, and hold no paths");
        let is_full = unsent.len() > MAX_UNSENT;
        drop(unsent);
        if is_full {
            self.write();
        }
    }

    pub fn flush(&self) {
        let has_unsent = !self.0.unsent.lock().is_empty();
        if has_unsent {
            self.write();
        }
    }

    /// Ends the process.
    pub fn give_up(&self, reason: String, culprit: Option<String>) -> ! {
        self.send(&FromCell::Lost { reason, culprit });
        self.write();
        std::process::exit(1)
    }

    /// Returns once all that was sent before has been written, by this thread or another.
    fn write(&self) {
        let mut in_flight = self.0.in_flight.lock();
        std::mem::swap(&mut *in_flight, &mut *self.0.unsent.lock());
        // If the supervisor is gone, the thread that reads from it ends the process.
        let _ = self.socket().write_all(&in_flight);
        in_flight.clear();
    }
}
