//! Keeps each graph small, by computing part of one that has grown. That bounds the size of a kernel,
//! the depth of every walk, and the memory that is kept only for work not yet done.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashSet;
use warpbox_runtime::Result;

use super::{Array, Link, Node, Op, State};
use crate::Arrays;

/// A plain operation weighs 1.
const MAX_WEIGHT: u64 = 320;
/// That of a long function, and of anything that may become a load.
const HEAVY: u64 = 4;
/// Arrays that the guest has dropped may take this share of its memory.
const DROPPED_SHARE: u64 = 8;
/// Storing this much is never worth avoiding.
const SMALL_BYTES: u64 = 1 << 20;

pub(crate) struct Survey {
    pub weight: u64,
    /// Those of arrays that only graphs keep.
    pub dropped_bytes: u64,
}

impl State {
    fn weight(&self) -> u64 {
        match self {
            Self::Pending(op) => match **op {
                Op::Apply(function, _) if !function.is_long() => 1,
                Op::Constant(_) => 1,
                Op::Assemble(_, ref parts) => HEAVY * parts.len() as u64,
                _ => HEAVY,
            },
            Self::Stored(_) => HEAVY,
        }
    }
}

impl Node {
    /// Counts an operand once for each way that leads to it.
    pub(super) fn estimate(&self) {
        let state = self.state();
        let (mut weight, mut bytes) = (state.weight(), 0u64);
        match &state {
            State::Stored(buffer) => bytes = buffer.size(),
            State::Pending(op) => op.operands().into_iter().for_each(|operand| {
                weight = weight.saturating_add(operand.weight.load(Relaxed));
                bytes = bytes.saturating_add(operand.held_bytes.load(Relaxed));
            }),
        }
        self.weight.store(weight, Relaxed);
        self.held_bytes.store(bytes, Relaxed);
    }

    /// Calls `visit` once for each node of its graph.
    fn walk(self: &Link, mut visit: impl FnMut(&Link, &State)) {
        let (mut seen, mut coming) = (FxHashSet::default(), vec![self.clone()]);
        while let Some(node) = coming.pop() {
            let state = node.state();
            visit(&node, &state);
            if let State::Pending(op) = state {
                coming.extend(op.operands().into_iter().filter(|own| seen.insert(Arc::as_ptr(own))).cloned());
            }
        }
    }

    /// Also makes the estimates exact.
    pub fn survey(self: &Link) -> Survey {
        let (mut weight, mut bytes, mut dropped_bytes) = (0, 0, 0);
        self.walk(|node, state| {
            weight += state.weight();
            if let State::Stored(buffer) = state {
                bytes += buffer.size();
                dropped_bytes += if node.handles.load(Relaxed) == 0 { buffer.size() } else { 0 };
            }
        });
        self.weight.store(weight, Relaxed);
        self.held_bytes.store(bytes, Relaxed);
        Survey { weight, dropped_bytes }
    }

    pub fn depends_on(self: &Link, other: &Link) -> bool {
        let mut is_found = false;
        self.walk(|node, _| is_found |= Arc::ptr_eq(node, other));
        is_found
    }

    /// Whether it is far larger than what it is computed from, as an outer product is.
    pub fn is_expansion(&self) -> bool {
        self.bytes() > self.held_bytes.load(Relaxed).saturating_mul(8).max(SMALL_BYTES)
    }

    /// The array that this is a view of, or itself.
    pub fn viewed(self: &Link) -> Link {
        let mut node = self.clone();
        while let Some(Op::View(source, _) | Op::Reshape(source)) = node.op().as_deref()
            && source.op().is_some()
        {
            node = source.clone();
        }
        node
    }
}

impl Arrays {
    fn is_overgrown(&self, node: &Link) -> bool {
        let spare = (self.memory_bytes / DROPPED_SHARE).max(node.bytes().saturating_mul(2));
        (node.weight.load(Relaxed) > MAX_WEIGHT || node.held_bytes.load(Relaxed) > spare)
            && (node.survey().dropped_bytes > spare || node.weight.load(Relaxed) > MAX_WEIGHT)
    }

    /// Every array that a guest gets comes through here.
    pub(super) async fn hand_out(&self, node: Link) -> Result<Array> {
        let array = Array::new(node);
        let due = self.summaries.watch(&array.0, self.memory_bytes / DROPPED_SHARE);
        if !due.is_empty() {
            Box::pin(self.detach(due)).await?;
        }
        let Some(op) = array.0.op().filter(|_| self.is_overgrown(&array.0)) else { return Ok(array) };
        // Operands are often variables of a loop, which the next operations use too.
        let is_grown = |operand: &Link| operand.weight.load(Relaxed) > 4 * HEAVY;
        self.compute(op.operands().into_iter().map(Node::viewed).filter(is_grown).collect()).await?;
        if self.is_overgrown(&array.0) {
            self.compute(vec![array.0.clone()]).await?;
        }
        Ok(array)
    }
}
