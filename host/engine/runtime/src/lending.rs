//! What a lender needs of a tenant beyond what a guest does: launches of parts of grids on windows of
//! buffers, and outcomes that come to it without a wait. Internal to Warpbox.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use warpbox_device::{Code, HostBytes, Result};
use warpbox_sched::Mode;

use crate::context::Context;
pub use crate::feed::Report;
use crate::job::{Job, Promise, Task};
pub use crate::launch::{Deferred, Launched, Loan, LoanedView, Window};
use crate::storage::Storage;
use crate::{Buffer, Kernel, Module, Tenant};

/// A tenant whose program runs on another host.
pub struct Borrower(Tenant);

impl Borrower {
    /// `feed` must not call the runtime.
    pub fn new(tenant: Tenant, feed: impl Fn(Report) + Send + Sync + 'static) -> Self {
        let _ = tenant.context.invocation.feed.set(Box::new(feed));
        Self(tenant)
    }

    pub fn tenant(&self) -> &Tenant {
        &self.0
    }

    /// Whether an operation that holds `bytes` can be queued without a wait.
    pub fn has_room(&self, bytes: u64) -> bool {
        self.0.context.has_room(bytes)
    }

    /// It will queue nothing for now.
    pub fn rest(&self) {
        self.0.context.engine.rouse();
    }

    /// Queues the brief launches that wait to be joined with the next. The borrower waits for their reports.
    pub fn flush(&self) {
        self.0.context.end_window();
    }

    /// An empty buffer, outside its quota.
    pub async fn nothing(&self) -> Result<Buffer> {
        Ok(Buffer::whole(&self.0.context, Storage::scratch(&self.0.context, 0).await?))
    }

    /// Code with no variables of its own. It shares nothing, not even cached results, with another realm's.
    pub async fn module(&self, name: &str, ptx: &str, realm: u128) -> Result<Module> {
        Module::in_realm(&self.0.context, name, ptx, realm).await
    }

    /// Each piece that is queued gets a [`Report`].
    pub async fn launch(&self, kernel: &Kernel, loan: Loan<'_>) -> Result<Launched> {
        kernel.launch_loan(loan).await
    }

    /// Stops the launches with these tags, but for brief ones that share an operation with others.
    pub fn cancel(&self, tags: &FxHashSet<u64>) {
        let Context { engine, invocation } = &self.0.context;
        let is_doomed = |job: &Job| {
            Arc::ptr_eq(&job.invocation, invocation)
                && matches!(&job.task, Task::Launch(piece) if tags.contains(&piece.label.tag))
        };
        engine.cancel_some(&Code::Cancelled.because("the borrower stopped this work"), is_doomed);
    }

    /// Queues a read that spoilage does not fail. The borrower knows which bytes are spoiled, and needs the
    /// good ones around them when it moves a buffer.
    pub fn read(&self, view: &Buffer) -> Reading {
        let Context { engine, invocation } = &self.0.context;
        self.0.context.end_window();
        let step = engine.devices.step();
        let piece = |offset| view.part(offset, step.min(view.size() - offset)).access(Mode::Source);
        let pieces =
            (0..view.size()).step_by(step as usize).map(|at| engine.read_anyway(invocation, piece(at)));
        Reading { verdict: engine.wait(invocation, view.access(Mode::Read)), pieces: pieces.collect() }
    }

    /// The bytes of a reading that is over, in pieces.
    pub fn collect(&self, Reading { pieces, verdict }: Reading) -> Result<Vec<HostBytes>> {
        let lost = || Code::Other.because("a read ended without its bytes");
        let take = |promise: Promise| promise.lock().take().ok_or_else(lost)?;
        if let Err(error) = take(verdict)
            && !self.0.context.engine.state().is_memory_sound()
        {
            return Err(error);
        }
        pieces.into_iter().map(|piece| take(piece)?.bytes.ok_or_else(lost)).collect()
    }
}

/// Of at most [`warpbox_device::MAX_STAGING_BYTES`].
pub struct Reading {
    pieces: Vec<Promise>,
    /// Whether any of the bytes is spoiled.
    verdict: Promise,
}

impl Reading {
    pub fn is_over(&self) -> bool {
        self.pieces.iter().chain([&self.verdict]).all(|promise| promise.lock().is_some())
    }
}
