//! Keeps each expression small, by computing part of one that has grown. That bounds the time that a compilation takes,
//! and the memory that is kept only for work not yet done.

use std::sync::Arc;

use warpbox_runtime::{Code, Result};
use warpbox_tensor::{Node, Tensor};

use crate::{Array, Arrays};

/// The most nodes that one program's arrays may hold. That is about 100 MiB of the host's memory, and twice as much if
/// all are views of 16 axes.
const MAX_NODES: usize = 1 << 18;
/// An addition weighs 1.
const MAX_WEIGHT: u64 = 320;
/// A lighter operand is not worth a kernel of its own.
const LEAST_GROWN_WEIGHT: u64 = 17;
/// Arrays that the guest has dropped may take this share of its memory.
const DROPPED_SHARE: u64 = 8;

impl Arrays {
    /// Every new array that a guest gets comes through here, or through [`Self::hand_out_all`].
    pub(crate) async fn hand_out(&self, tensor: Tensor) -> Result<Array> {
        let array = self.admit(tensor)?;
        self.bound(&array.memory.node()).await?;
        Ok(array)
    }

    /// For results of which the guest may want only some. Each is as heavy as one operation makes it, so none is
    /// computed until it is used.
    pub(crate) async fn hand_out_all(&self, tensors: Vec<Tensor>) -> Result<Vec<Array>> {
        let arrays: Vec<Array> =
            tensors.into_iter().map(|tensor| self.admit(tensor)).collect::<Result<_>>()?;
        let nodes = arrays.iter().map(|array| array.memory.node());
        self.runner.compute(nodes.filter(|node| node.is_volatile()).collect()).await?;
        Ok(arrays)
    }

    fn admit(&self, tensor: Tensor) -> Result<Array> {
        let is_changing_source = tensor.viewed().is_volatile() && !tensor.viewed().is_pending();
        let array = self.new_array(&if is_changing_source { tensor.copied() } else { tensor });
        self.enrol(&array.memory.node())?;
        Ok(array)
    }

    /// Counts its new nodes.
    pub(crate) fn enrol(&self, node: &Arc<Node>) -> Result<()> {
        node.enrol(&self.census);
        if Arc::strong_count(&self.census) <= MAX_NODES {
            return Ok(());
        }
        let message = format!(
            "the guest's arrays hold {MAX_NODES} operations, which is the limit; evaluate or drop some arrays"
        );
        Err(Code::QuotaExceeded.because(message).with("limit", "array-operations"))
    }

    /// Computes a new value, or some of what it is made from, if that must not wait.
    pub(crate) async fn bound(&self, node: &Arc<Node>) -> Result<()> {
        if self.is_tracing() {
            return Ok(());
        }
        if node.is_volatile() {
            return self.runner.compute(vec![node.clone()]).await;
        }
        let due = self.summaries.watch(node, self.memory_bytes / DROPPED_SHARE);
        if !due.is_empty() {
            self.runner.compute(due).await?;
        }
        if self.is_overgrown(node) {
            self.runner.compute(grown_variables(node)).await?;
            if self.is_overgrown(node) {
                self.runner.compute(vec![node.clone()]).await?;
            }
        }
        Ok(())
    }

    fn is_overgrown(&self, node: &Arc<Node>) -> bool {
        let spare_bytes = (self.memory_bytes / DROPPED_SHARE).max(node.bytes().saturating_mul(2));
        if node.estimated_weight() <= MAX_WEIGHT && node.estimated_kept_bytes() <= spare_bytes {
            return false;
        }
        let survey = node.survey();
        survey.weight > MAX_WEIGHT || survey.dropped_bytes > spare_bytes
    }
}

/// The nearest variables that a node is made from. They are often those of a loop, which the next operations use too.
fn grown_variables(node: &Arc<Node>) -> Vec<Arc<Node>> {
    let mut variables = Vec::new();
    node.walk(|other| {
        let is_variable = other.has_handles() && !Arc::ptr_eq(other, node);
        if is_variable && other.estimated_weight() >= LEAST_GROWN_WEIGHT && !other.is_expansion() {
            variables.push(other.clone());
        }
        !is_variable
    });
    variables
}
