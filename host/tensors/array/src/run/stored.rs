//! What a node's elements are kept in.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use warpbox_runtime::{Buffer, Error, Result};
use warpbox_tensor::{ErrorKind, Node, Source};

use super::spares::Spares;

pub(crate) struct Stored {
    /// In row-major order.
    pub buffer: Buffer,
    may_change: bool,
    /// Whether the guest has been given a view that must keep showing these elements.
    is_lent: AtomicBool,
    spares: Arc<Spares>,
}

/// It stands for an argument of a function that is being compiled.
pub(crate) struct Placeholder;

impl Placeholder {
    /// What a compiled function expects of the buffers that take a placeholder's place.
    pub const ALIGNMENT: u64 = 16;

    fn refusal() -> Error {
        ErrorKind::Traced.because(
            "a function that is being compiled cannot look at the elements of its arguments or of older arrays, nor \
             have a shape that depends on them; use `where` in place of a branch or a mask, or do not compile it",
        )
    }
}

impl Stored {
    pub(super) fn new(buffer: Buffer, may_change: bool, spares: Arc<Spares>) -> Self {
        Self { buffer, may_change, is_lent: AtomicBool::new(false), spares }
    }

    /// Of a node that has been computed.
    pub fn of(node: &Node) -> Result<Arc<Self>> {
        Self::from_source(node.source().ok_or_else(Placeholder::refusal)?)
    }

    pub fn from_source(source: Arc<dyn Source>) -> Result<Arc<Self>> {
        let source: Arc<dyn Any + Send + Sync> = source;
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

    fn is_private(&self) -> bool {
        false
    }

    fn may_change(&self) -> bool {
        false
    }
}
