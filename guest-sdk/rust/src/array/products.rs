//! Sums of products.

use super::elements::{Element, Number};
use super::operand::{Operand, text};
use super::value::Array;

/// Which results [`Array::convolve`] and [`Array::correlate`] give.
#[derive(Clone, Copy, Debug)]
pub enum Overlap {
    /// Wherever the vectors overlap at all.
    Full,
    /// The middle ones, as many as the longer vector has elements.
    Same,
    /// Only where they overlap wholly.
    Valid,
}

impl Overlap {
    fn name(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Same => "same",
            Self::Valid => "valid",
        }
    }
}

impl<T: Element> Array<T> {
    /// Vectors count as one row or column, and leading axes are broadcast as a batch.
    pub fn matmul(&self, other: &Self) -> Self {
        Self::apply("matmul", [self.operand(), other.operand()], &[])
    }
}

impl<T: Number> Array<T> {
    /// NumPy's `einsum`, as in `Array::einsum("ij,kj->ik", &[&a, &b])`.
    pub fn einsum(subscripts: &str, arrays: &[&Self]) -> Self {
        let arrays = arrays.iter().map(|array| array.operand());
        Self::apply("einsum", [text(subscripts)].into_iter().chain(arrays), &[])
    }

    /// Of two vectors.
    pub fn convolve(&self, other: &Self, overlap: Overlap) -> Self {
        Self::apply("convolve", [self.operand(), other.operand(), text(overlap.name())], &[])
    }

    /// Of two vectors.
    pub fn correlate(&self, other: &Self, overlap: Overlap) -> Self {
        Self::apply("correlate", [self.operand(), other.operand(), text(overlap.name())], &[])
    }
}
