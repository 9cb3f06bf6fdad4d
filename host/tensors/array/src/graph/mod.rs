//! Arrays as the operations that will compute them.

mod arithmetic;
mod growth;
mod indexing;
mod reductions;
mod shape;
mod sources;
mod summaries;

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use smallvec::SmallVec;
use warpbox_runtime::{Buffer, Code, Error, Result};

pub use self::arithmetic::Operand;
pub use self::indexing::Subscript;
pub(crate) use self::shape::{Axes, Shape, Text};
pub(crate) use self::summaries::Summaries;
use crate::fuse::Spares;
use crate::kinds::Function;
use crate::{Arrays, Element, Reduction};

/// The most nodes and parts that one program's arrays may hold. That is about 64 MiB of the host's memory, and
/// four times as much if all have 16 axes.
const MAX_NODES: usize = 1 << 18;

pub(crate) type Link = Arc<Node>;

pub(crate) struct Node {
    pub element: Element,
    pub shape: Shape,
    state: Mutex<State>,
    /// No less than the weight of the graph below it, and than the bytes which that keeps.
    weight: AtomicU64,
    held_bytes: AtomicU64,
    handles: AtomicUsize,
    /// How many kernels have computed it without storing it.
    pub fusions: AtomicU8,
    /// Where the nanoseconds that go to reading it are added, if an offloaded call made it.
    pub tab: Mutex<Option<Arc<AtomicU64>>>,
    spares: Arc<Spares>,
}

impl Drop for Node {
    fn drop(&mut self) {
        if let State::Stored(buffer) = self.state.get_mut() {
            self.spares.offer(buffer);
        }
    }
}

#[derive(Clone)]
pub(crate) enum State {
    /// In row-major order. Nothing writes to the buffer while anything else can reach this node.
    Stored(Buffer),
    Pending(Arc<Op>),
}

pub(crate) enum Op {
    /// Every element is this number, which its type holds exactly.
    Constant(f64),
    /// 0, 1, 2 and so on, as `Real64`.
    Count,
    /// Its operands are broadcast.
    Apply(Function, SmallVec<[Link; 3]>),
    View(Link, Window),
    Reshape(Link),
    Reduce(Reduction, Link, Axes),
    /// Each is a pair of a batch of matrices, and the same broadcast to the result's batch.
    Product([[Link; 2]; 2]),
    /// The first, or anything, with windows of it replaced by arrays of their shapes.
    Assemble(Option<Link>, Vec<Part>),
}

pub(crate) struct Part {
    pub window: Window,
    pub value: Link,
    _count: Arc<Spares>,
}

/// For each axis of a source, where an element of the window lies on it.
pub(crate) type Window = SmallVec<[Track; 2]>;

/// `start`, plus a step times the coordinate on one of the window's axes.
#[derive(Clone, Copy)]
pub(crate) struct Track {
    pub start: i64,
    pub along: Option<(usize, i64)>,
}

impl Op {
    pub fn operands(&self) -> SmallVec<[&Link; 4]> {
        match self {
            Self::Constant(_) | Self::Count => SmallVec::new(),
            Self::Apply(_, operands) => operands.iter().collect(),
            Self::View(source, _) | Self::Reshape(source) | Self::Reduce(_, source, _) => {
                [source].into_iter().collect()
            }
            Self::Product(sides) => sides.iter().map(|[_, broadcast]| broadcast).collect(),
            Self::Assemble(base, parts) => base.iter().chain(parts.iter().map(|part| &part.value)).collect(),
        }
    }
}

impl Node {
    pub fn len(&self) -> u64 {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> u64 {
        self.len() * self.element.bytes()
    }

    pub fn state(&self) -> State {
        self.state.lock().clone()
    }

    pub fn stored(&self) -> Option<Buffer> {
        match self.state() {
            State::Stored(buffer) => Some(buffer),
            State::Pending(_) => None,
        }
    }

    pub fn op(&self) -> Option<Arc<Op>> {
        match &*self.state.lock() {
            State::Stored(_) => None,
            State::Pending(op) => Some(op.clone()),
        }
    }

    /// Its buffer, if nothing else would see that change.
    pub fn spare(self: &Link) -> Option<Buffer> {
        match &*self.state.lock() {
            State::Stored(buffer) if Arc::strong_count(self) == 1 && buffer.is_private() => {
                Some(buffer.clone())
            }
            _ => None,
        }
    }

    /// Lets go of its operands.
    pub fn store(&self, buffer: Buffer) {
        *self.state.lock() = State::Stored(buffer);
        self.estimate();
    }
}

/// A value with a type and a shape, whose elements may not have been computed yet.
pub struct Array(pub(crate) Link);

impl Array {
    fn new(node: Link) -> Self {
        node.handles.fetch_add(1, Relaxed);
        Self(node)
    }

    pub fn element(&self) -> Element {
        self.0.element
    }

    pub fn shape(&self) -> &[u64] {
        &self.0.shape
    }
}

impl Clone for Array {
    fn clone(&self) -> Self {
        Self::new(self.0.clone())
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        self.0.handles.fetch_sub(1, Relaxed);
    }
}

impl Arrays {
    pub(crate) fn node(&self, element: Element, shape: &[u64], state: State) -> Result<Link> {
        shape::check(shape)?;
        if Arc::strong_count(&self.spares) > MAX_NODES {
            let message = format!(
                "the guest's arrays hold {MAX_NODES} operations, which is the limit; evaluate or drop some arrays"
            );
            return Err(Code::QuotaExceeded.because(message).with("limit", "array-operations"));
        }
        let (weight, held_bytes, handles, fusions, tab) = Default::default();
        let (state, spares) = (Mutex::new(state), self.spares.clone());
        let node =
            Node { element, shape: shape.into(), state, weight, held_bytes, handles, fusions, tab, spares };
        node.estimate();
        Ok(Arc::new(node))
    }

    fn part(&self, window: Window, value: Link) -> Part {
        Part { window, value, _count: self.spares.clone() }
    }

    fn pending(&self, element: Element, shape: &[u64], op: Op) -> Result<Link> {
        // An empty array needs nothing, so no kernel ever meets one.
        let op = if shape.contains(&0) { Op::Constant(0.0) } else { op };
        self.node(element, shape, State::Pending(Arc::new(op)))
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Code::InvalidArgument.because(message)
}
