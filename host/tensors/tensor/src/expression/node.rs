//! One operation of a lazy expression, or the stored result of one.

use std::any::Any;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Bounds;
use crate::Element;
use crate::op::Op;

static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);

/// What a front end keeps a node's elements in.
pub trait Source: Any + Send + Sync {
    /// The memory that it keeps.
    fn bytes(&self) -> u64;

    /// A power of two that divides the address of the first element.
    fn alignment(&self) -> u64;

    /// Whether it may be written, and only its node would show that.
    fn is_private(&self) -> bool {
        false
    }

    /// Whether something else may write to it.
    fn may_change(&self) -> bool {
        false
    }
}

pub struct Node {
    element: Element,
    size: u64,
    /// Later nodes have greater ones.
    pub(crate) serial: u64,
    state: Mutex<State>,
    pub(super) bounds: Mutex<Option<Bounds>>,
    /// No less than the weight of the expression below it, and than the bytes which that keeps.
    pub(super) weight: AtomicU64,
    pub(super) kept_bytes: AtomicU64,
    /// Whether any source that it is made from may change.
    pub(super) is_volatile: AtomicBool,
    handles: AtomicUsize,
    /// How many programs have computed it without storing it.
    pub(crate) recomputations: AtomicU8,
    /// Clones of a token, by which a front end counts nodes and their operands.
    pub(super) census: OnceLock<SmallVec<[Arc<()>; 1]>>,
}

#[derive(Clone)]
pub(crate) enum State {
    Stored(Arc<dyn Source>),
    Pending(Arc<Pending>),
}

pub(crate) struct Pending {
    pub op: Op,
    pub operands: SmallVec<[Arc<Node>; 3]>,
    /// Those of a `Constant`.
    pub bits: u64,
}

/// An expression can be too deep to drop by recursion.
impl Drop for Pending {
    fn drop(&mut self) {
        while let Some(operand) = self.operands.pop() {
            if let Some(node) = Arc::into_inner(operand)
                && let State::Pending(mut pending) = node.state.into_inner()
                && let Some(pending) = Arc::get_mut(&mut pending)
            {
                self.operands.append(&mut pending.operands);
            }
        }
    }
}

impl Node {
    pub(super) fn new(element: Element, size: u64, state: State) -> Arc<Self> {
        let bounds = match &state {
            State::Pending(pending) => Bounds::of(pending, element, size),
            State::Stored(_) => None,
        };
        let node = Self {
            element,
            size,
            serial: NEXT_SERIAL.fetch_add(1, Relaxed),
            state: Mutex::new(state),
            bounds: Mutex::new(bounds),
            weight: AtomicU64::new(0),
            kept_bytes: AtomicU64::new(0),
            is_volatile: AtomicBool::new(false),
            handles: AtomicUsize::new(0),
            recomputations: AtomicU8::new(0),
            census: OnceLock::new(),
        };
        node.estimate();
        Arc::new(node)
    }

    pub(super) fn constant(element: Element, size: u64, bits: u64) -> Arc<Self> {
        let pending = Pending { op: Op::Constant, operands: SmallVec::new(), bits };
        Self::new(element, size, State::Pending(Arc::new(pending)))
    }

    pub(super) fn pending(
        op: Op,
        element: Element,
        size: u64,
        operands: SmallVec<[Arc<Self>; 3]>,
    ) -> Arc<Self> {
        // An empty result needs nothing, so no kernel ever meets one.
        if size == 0 {
            return Self::constant(element, 0, 0);
        }
        Self::new(element, size, State::Pending(Arc::new(Pending { op, operands, bits: 0 })))
    }

    pub fn element(&self) -> Element {
        self.element
    }

    /// The number of elements.
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn bytes(&self) -> u64 {
        self.size * self.element.bytes()
    }

    pub(crate) fn state(&self) -> State {
        self.state.lock().clone()
    }

    /// `None` until it has been computed.
    pub fn source(&self) -> Option<Arc<dyn Source>> {
        match &*self.state.lock() {
            State::Stored(source) => Some(source.clone()),
            State::Pending(_) => None,
        }
    }

    pub fn is_pending(&self) -> bool {
        matches!(*self.state.lock(), State::Pending(_))
    }

    /// There are none once it has been computed.
    pub fn operands(&self) -> SmallVec<[Arc<Self>; 3]> {
        match &*self.state.lock() {
            State::Stored(_) => SmallVec::new(),
            State::Pending(pending) => pending.operands.clone(),
        }
    }

    pub(super) fn constant_bits(&self) -> Option<u64> {
        match &*self.state.lock() {
            State::Pending(pending) if pending.op == Op::Constant => Some(pending.bits),
            _ => None,
        }
    }

    /// Lets go of its operands. `source` must have its value.
    pub fn store(&self, source: Arc<dyn Source>) {
        let old = std::mem::replace(&mut *self.state.lock(), State::Stored(source));
        drop(old);
        self.estimate();
    }

    /// Whether it is the value of one of the program's variables.
    pub fn has_handles(&self) -> bool {
        self.handles.load(Relaxed) > 0
    }
}

/// Marks a node as the value of a variable, and not only an operand of something that is still to be computed.
pub struct Handle(Arc<Node>);

impl Handle {
    pub fn new(node: Arc<Node>) -> Self {
        node.handles.fetch_add(1, Relaxed);
        Self(node)
    }
}

impl Deref for Handle {
    type Target = Arc<Node>;

    fn deref(&self) -> &Arc<Node> {
        &self.0
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.handles.fetch_sub(1, Relaxed);
    }
}
