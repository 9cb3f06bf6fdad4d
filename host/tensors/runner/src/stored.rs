//! What a node's elements are kept in.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use warpbox_runtime::{Buffer, Error, Result};
use warpbox_tensor::{Element, ErrorKind, Node, Source, Tensor};

use crate::spares::Spares;

pub struct Stored {
    /// In row-major order.
    pub buffer: Buffer,
    may_change: bool,
    /// Whether the guest has been given a view that must keep showing these elements.
    is_lent: AtomicBool,
    spares: Arc<Spares>,
}

/// It stands for an argument of a function that is being compiled.
pub struct Placeholder;

/// It stands for some bytes of a *bank*: one buffer that has many tensors, as a model's weights are kept. A
/// [`Recipe`](crate::Recipe) is given its bank at each run, and so outlasts it.
#[derive(Clone, Copy)]
pub struct BankPart {
    pub offset: u64,
    pub bytes: u64,
}

impl BankPart {
    /// What each offset must be a multiple of.
    pub const ALIGNMENT: u64 = 256;

    pub(crate) fn of(node: &Node) -> Option<Self> {
        let source: Arc<dyn Any + Send + Sync> = node.source()?;
        source.downcast_ref().copied()
    }
}

impl Placeholder {
    /// What a compiled function expects of the buffers that take a placeholder's place.
    pub(crate) const ALIGNMENT: u64 = 16;

    pub fn tensor(element: Element, shape: &[u64]) -> Result<Tensor> {
        Tensor::of_source(element, shape, Arc::new(Self))
    }

    fn refusal() -> Error {
        ErrorKind::Traced.because(
            "a function that is being compiled cannot look at the elements of its arguments or of older arrays, nor \
             have a shape that depends on them; use `where` in place of a branch or a mask, or do not compile it",
        )
    }
}

impl Stored {
    pub(crate) fn new(buffer: Buffer, may_change: bool, spares: Arc<Spares>) -> Self {
        Self { buffer, may_change, is_lent: AtomicBool::new(false), spares }
    }

    /// Of a node that has been computed.
    pub fn of(node: &Node) -> Result<Arc<Self>> {
        let source: Arc<dyn Any + Send + Sync> = node.source().ok_or_else(Placeholder::refusal)?;
        source.downcast().map_err(|_| Placeholder::refusal())
    }

    /// A read-only view for the guest.
    pub fn lend(&self) -> Buffer {
        self.is_lent.store(true, Relaxed);
        self.buffer.array_view()
    }

    /// Whether a kernel may write to it, if only one array's memory has its node. Other views of it can only be those of
    /// other kernels' outputs.
    pub fn may_be_written(&self) -> bool {
        self.buffer.is_writable() && !(self.is_lent.load(Relaxed) && self.buffer.has_other_views())
    }
}

impl Drop for Stored {
    fn drop(&mut self) {
        self.spares.offer(&self.buffer);
    }
}

impl Source for Stored {
    fn bytes(&self) -> u64 {
        self.buffer.size()
    }

    fn alignment(&self) -> u64 {
        self.buffer.alignment()
    }

    fn is_private(&self) -> bool {
        self.buffer.is_private()
    }

    fn may_change(&self) -> bool {
        self.may_change
    }
}

impl Source for Placeholder {
    fn bytes(&self) -> u64 {
        0
    }

    fn alignment(&self) -> u64 {
        Self::ALIGNMENT
    }
}

impl Source for BankPart {
    fn bytes(&self) -> u64 {
        self.bytes
    }

    fn alignment(&self) -> u64 {
        Self::ALIGNMENT
    }
}
