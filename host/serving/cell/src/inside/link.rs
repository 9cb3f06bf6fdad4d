//! The way back to the supervisor.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::wire::{self, FromCell};

/// Past this many bytes, messages are written without waiting for a flush. It is a few pieces of a body.
const MAX_UNSENT: usize = 256 << 10;

/// Messages gather until [`Self::flush`], so that a brief request costs one write. The supervisor
/// always reads, so writing blocks only briefly. Clones share the socket.
#[derive(Clone)]
pub(super) struct Link(Arc<Outbox>);

struct Outbox {
    socket: File,
    /// Encoded messages.
    unsent: Mutex<Vec<u8>>,
}

impl Link {
    pub fn new(socket: File) -> Self {
        Self(Arc::new(Outbox { socket, unsent: Mutex::default() }))
    }

    pub fn socket(&self) -> &File {
        &self.0.socket
    }

    pub fn send(&self, message: &FromCell) {
        let mut unsent = self.0.unsent.lock();
        wire::encode(message, &mut unsent).expect("a cell's messages are small, and hold no paths");
        if unsent.len() > MAX_UNSENT {
            self.write(&mut unsent);
        }
    }

    pub fn flush(&self) {
        self.write(&mut self.0.unsent.lock());
    }

    /// Ends the process.
    pub fn give_up(&self, reason: String, culprit: Option<String>) -> ! {
        self.send(&FromCell::Lost { reason, culprit });
        self.flush();
        std::process::exit(1)
    }

    fn write(&self, unsent: &mut Vec<u8>) {
        // If the supervisor is gone, the thread that reads from it ends the process.
        let _ = self.socket().write_all(unsent);
        unsent.clear();
    }
}
