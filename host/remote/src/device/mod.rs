//! A lender's devices as one [`Device`].
//!
//! Nothing here waits on the wire, once it is open. Addresses are made up on this side, and an operation
//! takes a lane in which it arrives after all that it depends on.

mod code;
mod progress;
mod replies;
mod requests;
mod session;

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use warpbox_device::{
    Code, Device, Error, Event, Info, Notify, Operation, Program, Programs, Result, Staging, Wire, WireTotals,
};
use warpbox_ptx::{Claims, Removed, Unguarded, Valid};

use self::code::{Catalogue, Kernel};
use self::requests::Addresses;
use crate::key::Identity;
use crate::link::{End, Link, Mark};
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

struct Shared {
    info: Info,
    link: Arc<Link>,
    identity: Identity,
    round_trip: Duration,
    ledger: Mutex<Ledger>,
    /// Apart from the ledger, since waiters poll it.
    events: Mutex<Vec<Event>>,
    notify: Notify,
    epoch: Instant,
    /// Up and down, if they are shown.
    progress: OnceLock<Mutex<[progress::Direction; 2]>>,
}

#[derive(Default)]
struct Ledger {
    pending: FxHashMap<u64, Pending>,
    addresses: Addresses,
    catalogue: Catalogue,
    /// The fingerprints of what the lender keeps.
    kept: FxHashSet<[u8; 16]>,
    /// What the launch that finishes next printed.
    printed: FxHashMap<u64, Vec<u8>>,
    loss: Option<Error>,
    /// Each wait that takes a round trip starts a new turn.
    round_trips: u64,
    /// How many of this turn's operations are pending.
    unawaited: usize,
    /// The bytes of reads: all that were asked for, and those still to come.
    asked: u64,
    coming: u64,
}

struct Pending {
    mark: Mark,
    turn: u64,
    /// When it was submitted, if it is to be timed.
    timed: Option<Duration>,
    expects: Expects,
}

enum Expects {
    Nothing,
    /// With how many of them have come.
    Bytes(Staging, usize),
    /// With all the checks that its kernel has.
    Launch(Removed),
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
        let (mut ledger, allocation) = (self.0.ledger.lock(), Addresses::spot(address).allocation);
        ledger.addresses.give_back(allocation);
        self.0.tell(&ledger, &Request::Free(allocation));
    }

    fn stage(&self, size: usize) -> Result<Staging> {
        Ok(Box::new(vec![0; size]))
    }

    /// If the lender cannot make the kernel, its launches fail.
    fn prepare(&self, valid: Arc<Valid>, done: Box<dyn FnOnce(Result<Program>) + Send>) {
        let kernel = Kernel::new(valid, &self.0.identity);
        let defined = self.0.define(&mut self.0.ledger.lock(), &kernel);
        done(defined.map(|_| Arc::new(kernel) as Program));
    }

    /// The lender takes no claims. It waits for the variant that its own proof allows.
    fn specialize(&self, program: &Program, _: &Claims, done: Box<dyn FnOnce(Result<Program>) + Send>) {
        done(Ok(program.clone()));
    }

    fn load_unguarded(&self, _: Arc<Unguarded>, _: u32, done: Box<dyn FnOnce(Result<Programs>) + Send>) {
        let message = format!("{} is a lender, which runs only guarded kernels", self.0.info.id);
        done(Err(Code::Unsupported.because(message)));
    }

    fn submit(&self, batch: &mut Vec<Operation>) {
        let mut ledger = self.0.ledger.lock();
        batch.drain(..).for_each(|operation| self.0.submit(&mut ledger, operation));
    }

    fn cancel(&self, id: u64) {
        if let Some(Pending { mark, expects: Expects::Launch(_), .. }) = self.0.ledger.lock().pending.get(&id)
        {
            let link = &self.0.link;
            link.send(link.lane_after(0, [*mark].into_iter()), &Request::Cancel(id), Bytes::new());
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
            self.link.send(0, request, Bytes::new());
        }
    }
}
