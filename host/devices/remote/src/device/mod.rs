//! A lender's devices as one [`Device`].
//!
//! Nothing here waits on the wire, once it is open. Addresses are made up on this side, and an operation
//! takes a lane of its owner in which it arrives after all that it depends on. Only operations of one owner
//! depend on each other, since no two tenants share a buffer.

mod code;
mod progress;
mod replies;
mod requests;
mod segments;
mod session;

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use warpbox_device::{
    Code, Device, Error, Event, Eventually, Info, Notify, Operation, Owner, Program, Programs, Result,
    Staging, Wire, WireTotals,
};
use warpbox_ptx::{Claims, Removed, Unguarded, Valid};

use self::code::{Catalogue, Kernel, NameCache};
use self::requests::Addresses;
use self::segments::KeptSegments;
use crate::key::Identity;
use crate::link::{End, Link, Mark, Route};
use crate::message::Request;
use crate::{Compression, Key};

#[derive(Clone)]
pub struct Options<'a> {
    pub key: &'a Key,
    pub compression: Compression,
    /// A link that is silent for this long is lost.
    pub silence: Duration,
    /// Caps what the lender offers.
    pub memory_bytes: Option<u64>,
    /// A private directory, for what lets a lender know this borrower again in a later run.
    pub directory: Option<&'a Path>,
    /// Whether long transfers are shown, if standard error is a terminal.
    pub progress: bool,
}

pub struct Remote(Arc<Shared>);

/// What the runtime's threads share with the one that receives.
struct Shared {
    info: Info,
    link: Arc<Link>,
    identity: Identity,
    name_cache: NameCache,
    round_trip: Duration,
    ledger: Mutex<Ledger>,
    /// Apart from the ledger, since waiters poll it.
    events: Mutex<Vec<Event>>,
    notify: Notify,
    epoch: Instant,
    /// Up and down, if they are shown.
    progress: OnceLock<Mutex<[progress::Direction; 2]>>,
}

/// What this side knows of the session: all that it has asked of the lender, and all that the lender holds for it.
#[derive(Default)]
struct Ledger {
    pending: FxHashMap<u64, Pending>,
    addresses: Addresses,
    catalogue: Catalogue,
    segments: KeptSegments,
    /// The fingerprints of what the lender keeps.
    kept: FxHashSet<[u8; 16]>,
    /// What the launches that finish next printed.
    printed: FxHashMap<u64, Vec<u8>>,
    loss: Option<Error>,
    /// Each wait that takes a round trip starts a new turn.
    round_trips: u64,
    /// How many of this turn's operations are pending.
    unawaited: usize,
    /// The bytes of reads: all that were asked for, and those still to come.
    read_bytes_asked: u64,
    read_bytes_left: u64,
}

impl Ledger {
    fn check_not_lost(&self) -> Result<()> {
        match &self.loss {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }
}

/// An operation that has been queued on the link, and has not finished.
struct Pending {
    owner: Owner,
    mark: Mark,
    turn: u64,
    /// When it was submitted, if it is to be timed.
    timed: Option<Duration>,
    expects: Expects,
}

enum Expects {
    Nothing,
    /// Nothing either, but the bytes that are still to be sent can be abandoned.
    Written,
    Bytes {
        staging: Staging,
        received: usize,
    },
    /// With all the checks that its kernel has.
    Launch(Removed),
    /// The same for all its launches together, and an error for each step that has failed.
    Segment {
        checks: Removed,
        failures: Vec<Option<Error>>,
    },
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.0.link.end(End::Here(None));
        self.0.update_progress(false);
        self.0.link.linger();
    }
}

impl Device for Remote {
    fn info(&self) -> &Info {
        &self.0.info
    }

    fn wire(&self) -> Option<&dyn Wire> {
        Some(self)
    }

    /// If the lender has no room, what uses the allocation fails.
    fn alloc(&self, size: u64) -> Result<Option<u64>> {
        let mut ledger = self.0.ledger.lock();
        let Some(allocation) = ledger.addresses.take() else { return Ok(None) };
        self.0.tell(&ledger, &Request::Allocate { allocation, size });
        Ok(Some(Addresses::start_of(allocation)))
    }

    fn free(&self, address: u64, _size: u64) {
        let mut ledger = self.0.ledger.lock();
        let allocation = Addresses::spot(address).allocation;
        ledger.addresses.give_back(allocation);
        self.0.tell(&ledger, &Request::Free(allocation));
    }

    fn stage(&self, size: usize) -> Result<Staging> {
        Ok(Box::new(vec![0; size]))
    }

    /// The kernel is sent with its first launch. If the lender cannot make it, its launches fail.
    fn prepare(&self, valid: Arc<Valid>) -> Result<Program> {
        let names = self.0.name_cache.names(&valid.kernel().source, &self.0.identity);
        let kernel = Kernel { valid, names };
        self.0.check_sendable(&self.0.ledger.lock(), &kernel)?;
        Ok(Program::Guarded(Arc::new(kernel)))
    }

    /// The lender takes no claims. It waits for the variant that its own proof allows.
    fn specialize<'a>(&'a self, program: &'a Program, _: &'a Claims) -> Eventually<'a, Program> {
        Box::pin(async { Ok(program.clone()) })
    }

    fn load_unguarded(&self, _: Arc<Unguarded>, _: u32) -> Result<Programs> {
        let message = format!("{} is a lender, which runs only guarded kernels", self.0.info.id);
        Err(Code::Unsupported.because(message))
    }

    fn submit(&self, batch: &mut Vec<Operation>) {
        let mut ledger = self.0.ledger.lock();
        for operation in batch.drain(..) {
            self.0.submit(&mut ledger, operation);
        }
    }

    fn cancel(&self, id: u64) {
        let link = &self.0.link;
        let ledger = self.0.ledger.lock();
        let Some(&Pending { owner, mark, ref expects, .. }) = ledger.pending.get(&id) else { return };
        match expects {
            Expects::Nothing => {}
            Expects::Written => {
                link.abandon(owner, id, &Request::Cancel(id));
            }
            Expects::Bytes { .. } | Expects::Launch(_) | Expects::Segment { .. } => {
                let route = link.route_after(Route { owner, lane: 0 }, [mark]);
                link.send(route, &Request::Cancel(id), Bytes::new());
            }
        }
    }

    fn poll(&self, events: &mut Vec<Event>) {
        events.append(&mut self.0.events.lock());
    }
}

impl Wire for Remote {
    fn round_trip(&self) -> Duration {
        self.0.round_trip
    }

    /// A wait for what an earlier one already covered is no further round trip.
    fn note_wait(&self) {
        let mut ledger = self.0.ledger.lock();
        if std::mem::take(&mut ledger.unawaited) > 0 {
            ledger.round_trips += 1;
            self.0.link.hurry();
        }
    }

    fn totals(&self) -> WireTotals {
        let traffic = self.0.link.traffic();
        WireTotals {
            sent: traffic.sent,
            received: traffic.received,
            round_trips: self.0.ledger.lock().round_trips,
        }
    }
}

impl Shared {
    fn tell(&self, ledger: &Ledger, request: &Request) {
        if ledger.loss.is_none() {
            self.link.send(Route::HOST, request, Bytes::new());
        }
    }
}
