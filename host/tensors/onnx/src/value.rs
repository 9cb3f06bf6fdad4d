//! What flows between a graph's nodes.

use std::sync::Arc;

use warpbox_tensor::Tensor;

use crate::error::{Result, invalid, too_large};

/// Each change to a sequence copies its list.
pub(crate) const MAX_SEQUENCE: usize = 1 << 14;
/// So many of a sequence's items take about as much memory as one operation.
const ITEMS_PER_COUNT: usize = 4;

#[derive(Clone)]
pub(crate) enum Value {
    Tensor(Tensor),
    Sequence(Arc<Sequence>),
    /// An optional input that is left out, or an optional value that has nothing.
    Absent,
}

pub(crate) struct Sequence {
    pub items: Vec<Tensor>,
    _counted: Vec<Arc<()>>,
}

impl Value {
    /// `census` counts the walk's operations by its clones.
    pub fn sequence(items: Vec<Tensor>, census: &Arc<()>) -> Result<Self> {
        if items.len() > MAX_SEQUENCE {
            return Err(too_large(format_args!("makes a sequence of more than {MAX_SEQUENCE} tensors")));
        }
        let counted = vec![census.clone(); items.len() / ITEMS_PER_COUNT];
        Ok(Self::Sequence(Arc::new(Sequence { items, _counted: counted })))
    }

    /// The tensors that it holds.
    pub fn tensors(&self) -> &[Tensor] {
        match self {
            Self::Tensor(tensor) => std::slice::from_ref(tensor),
            Self::Sequence(sequence) => &sequence.items,
            Self::Absent => &[],
        }
    }

    pub fn into_tensor(self) -> Result<Tensor> {
        match self {
            Self::Tensor(tensor) => Ok(tensor),
            Self::Sequence(_) | Self::Absent => Err(invalid("a value that must be a tensor is not one")),
        }
    }
}
