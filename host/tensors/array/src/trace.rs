//! The state of a function that is being compiled, and how an array's value is found with it or without.
//!
//! In a trace, an older array's value is a placeholder too. So each call of the function sees what it has then.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use warpbox_runner::Placeholder;
use warpbox_runtime::Result;
use warpbox_tensor::{Checks, Node, Tensor};

use crate::{Array, Arrays};

pub(crate) struct Trace {
    /// A memory with a lesser id is older than the trace.
    first_memory: u64,
    /// A placeholder for each.
    pub arguments: Vec<Tensor>,
    /// The older memories that it has used, by id.
    pub captured: FxHashMap<u64, Captured>,
    pub checks: Checks,
    /// A single bool: whether some int64 may have wrapped.
    pub overflow: Option<Tensor>,
}

pub(crate) struct Captured {
    pub array: Array,
    pub placeholder: Arc<Node>,
}

impl Trace {
    pub fn new(arguments: Vec<Tensor>, first_memory: u64) -> Self {
        Self {
            first_memory,
            arguments,
            captured: FxHashMap::default(),
            checks: Checks::default(),
            overflow: None,
        }
    }

    pub fn is_older(&self, array: &Array) -> bool {
        array.memory.id < self.first_memory
    }

    fn capture(&mut self, array: &Array) -> Result<Arc<Node>> {
        if let Some(captured) = self.captured.get(&array.memory.id) {
            return Ok(captured.placeholder.clone());
        }
        let whole = array.whole();
        let placeholder = Placeholder::tensor(whole.element(), whole.shape())?.to_node();
        self.captured
            .insert(array.memory.id, Captured { array: array.clone(), placeholder: placeholder.clone() });
        Ok(placeholder)
    }
}

impl Arrays {
    pub(crate) fn is_tracing(&self) -> bool {
        self.trace.lock().is_some()
    }

    /// The elements that an array has now.
    pub(crate) fn value(&self, array: &Array) -> Result<Tensor> {
        let node = match &mut *self.trace.lock() {
            Some(trace) if trace.is_older(array) => {
                let placeholder = trace.capture(array)?;
                self.enrol(&placeholder)?;
                placeholder
            }
            _ => array.memory.node(),
        };
        Ok(Tensor::new(node, array.layout.clone()).through_view().reinterpret(array.element))
    }
}
