//! An array is a strided view of a *memory*, and a memory is a variable whose value is a node.
//!
//! An assignment gives the memory a new node, which all its views then show. Whatever was made from the old node keeps
//! that, so nothing need be computed in the order in which it was asked for.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use warpbox_tensor::{Element, Handle, Layout, Node, Tensor};

use crate::Arrays;

pub(crate) struct Memory {
    /// A program's later memories have greater ones.
    pub id: u64,
    value: Mutex<Handle>,
    /// Where the nanoseconds that go to reading it are added, if an offloaded call made it.
    read_time: Mutex<Option<Arc<AtomicU64>>>,
}

/// A clone is a view of the same memory.
#[derive(Clone)]
pub struct Array {
    pub(crate) memory: Arc<Memory>,
    pub(crate) layout: Layout,
    /// It has the size of the memory's own type.
    pub(crate) element: Element,
    pub(crate) is_writable: bool,
}

/// The WIT's `placement`.
pub struct Placement {
    pub memory: u64,
    pub offset: u64,
    pub strides: Vec<i64>,
    pub is_writable: bool,
}

impl Memory {
    pub fn node(&self) -> Arc<Node> {
        Arc::clone(&self.value.lock())
    }

    /// The node must have the type and the size of the old one.
    pub fn set(&self, node: Arc<Node>) {
        *self.value.lock() = Handle::new(node);
    }
}

impl Arrays {
    /// With a memory of its own.
    pub(crate) fn new_array(&self, tensor: &Tensor) -> Array {
        let dense = tensor.dense();
        let value = Mutex::new(Handle::new(dense.viewed().clone()));
        let memory =
            Memory { id: self.next_memory.fetch_add(1, Relaxed), value, read_time: Mutex::default() };
        Array {
            memory: Arc::new(memory),
            layout: dense.layout().clone(),
            element: dense.element(),
            is_writable: true,
        }
    }
}

impl Array {
    pub fn element(&self) -> Element {
        self.element
    }

    pub fn shape(&self) -> &[u64] {
        self.layout.shape()
    }

    pub fn placement(&self) -> Placement {
        Placement {
            memory: self.memory.id,
            offset: self.layout.offset(),
            strides: self.layout.strides().to_vec(),
            is_writable: self.is_writable,
        }
    }

    pub(crate) fn view(&self, layout: Layout) -> Self {
        Self { memory: self.memory.clone(), layout, element: self.element, is_writable: self.is_writable }
    }

    /// All of its memory, on one axis and in the memory's own type.
    pub(crate) fn whole(&self) -> Tensor {
        Tensor::of_node(self.memory.node())
    }

    pub(crate) fn charge_reads_to(&self, nanoseconds: Arc<AtomicU64>) {
        *self.memory.read_time.lock() = Some(nanoseconds);
    }

    /// Counts the time of a read towards the offloaded call that made this, if one did.
    pub fn charge(&self, time: Duration) {
        if let Some(nanoseconds) = &*self.memory.read_time.lock() {
            nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
        }
    }
}
