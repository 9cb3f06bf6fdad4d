//! The state behind one [`Tenant`](crate::Tenant) handle: one sequential program's queue, its output, and the
//! failures that it has not heard of. What its tenant's invocations share is the [`TenantState`].

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use warpbox_device::{Code, Error, Result};
use warpbox_ptx::Interrupt;
use warpbox_sched::OpId;

use crate::Limits;
use crate::clock::TimeCounter;
use crate::feed::Feed;
use crate::output::Output;
use crate::tenant_state::TenantState;

/// Later failures still spoil what they wrote; they are only left out of `synchronize`.
const MAX_UNREPORTED: usize = 1024;
/// An operation that takes this many entries to track counts as one more in the queue, so that
/// `queued-operations` bounds the scheduler's memory too.
const ENTRIES_PER_OPERATION: usize = 128;

pub(crate) struct Invocation {
    pub tenant: Arc<TenantState>,
    /// The tenant's, as they were when it began.
    pub limits: Limits,
    /// What it has in the queue, against [`Limits::queued_operations`] and [`Limits::queued_bytes`].
    queued_operations: AtomicUsize,
    queued_bytes: AtomicU64,
    unreported: Mutex<BTreeMap<OpId, Error>>,
    /// Whether any operation has ended with an error, its own or inherited.
    pub has_failed: AtomicBool,
    pub output: Output,
    /// Told whenever an operation retires.
    pub progress: Notify,
    /// Set for a borrower.
    pub feed: OnceLock<Feed>,
    /// Raised when the program's caller has left, or its time is up.
    pub interrupt: Interrupt,
    /// This program's part of the tenant's totals.
    pub gpu_time: TimeCounter,
    pub cpu_time: TimeCounter,
}

fn queue_units(entries: usize) -> usize {
    1 + entries / ENTRIES_PER_OPERATION
}

impl Invocation {
    pub fn new(tenant: Arc<TenantState>) -> Self {
        let limits = tenant.limits.lock().clone();
        Self {
            output: Output::new(limits.printf_output),
            tenant,
            limits,
            queued_operations: AtomicUsize::new(0),
            queued_bytes: AtomicU64::new(0),
            unreported: Mutex::default(),
            has_failed: AtomicBool::new(false),
            progress: Notify::new(),
            feed: OnceLock::new(),
            interrupt: Interrupt::default(),
            gpu_time: TimeCounter::default(),
            cpu_time: TimeCounter::default(),
        }
    }

    pub fn charge_gpu_time(&self, time: Duration) {
        self.gpu_time.add(time);
        self.tenant.gpu_time.add(time);
    }

    pub fn charge_processor_time(&self, time: Duration) {
        self.cpu_time.add(time);
        self.tenant.charge_processor_time(time);
    }

    /// Call it after work that the interrupt may have cut short, before using the result.
    pub fn check_interrupt(&self) -> Result<()> {
        if self.interrupt.is_raised() {
            return Err(Code::Cancelled.because("the host stopped this work"));
        }
        Ok(())
    }

    pub fn is_idle(&self) -> bool {
        self.queued_operations.load(SeqCst) == 0
    }

    /// Whether its queue has room for an operation that holds `bytes`.
    pub fn has_room(&self, bytes: u64) -> bool {
        let held = self.queued_bytes.load(SeqCst);
        self.queued_operations.load(SeqCst) < self.limits.queued_operations
            && (held == 0 || held + bytes <= self.limits.queued_bytes)
    }

    pub fn queued(&self, entries: usize, bytes: u64) {
        self.queued_operations.fetch_add(queue_units(entries), SeqCst);
        self.queued_bytes.fetch_add(bytes, SeqCst);
    }

    /// Takes back what [`Self::queued`] counted, and wakes those who wait.
    pub fn retired(&self, entries: usize, bytes: u64) {
        self.queued_bytes.fetch_sub(bytes, SeqCst);
        let queued = self.queued_operations.fetch_sub(queue_units(entries), SeqCst);
        debug_assert!(queued >= queue_units(entries), "an operation is counted before it retires");
        self.progress.notify_waiters();
    }

    /// Keeps a failure until some call returns it.
    pub fn add_unreported(&self, op: OpId, error: &Error) {
        let mut unreported = self.unreported.lock();
        // A lost device fails much with one error, which is reported once.
        if unreported.len() < MAX_UNREPORTED && !unreported.values().any(|other| other == error) {
            unreported.insert(op, error.clone());
        }
    }

    pub fn next_unreported(&self) -> Option<Error> {
        self.unreported.lock().pop_first().map(|(_, error)| error)
    }

    pub fn reported(&self, error: &Error) {
        self.unreported.lock().retain(|_, other| other != error);
    }
}
