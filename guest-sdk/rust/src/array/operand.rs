//! What an operation can take.

use super::elements::Element;
use super::value::{AnyArray, Array, RawOperand};
use crate::Result;
use crate::sys::tensors;

/// A `T`, an `Array<T>` or a reference to one.
pub trait Operand<T> {
    #[doc(hidden)]
    fn operand(&self) -> Result<tensors::Operand<'_>>;
}

impl<T: Element> Operand<T> for T {
    fn operand(&self) -> RawOperand<'_> {
        weak(*self)
    }
}

impl<T> Operand<T> for Array<T> {
    fn operand(&self) -> RawOperand<'_> {
        self.raw().map(tensors::Operand::Array)
    }
}

impl<T> Operand<T> for &Array<T> {
    fn operand(&self) -> RawOperand<'_> {
        self.raw().map(tensors::Operand::Array)
    }
}

/// A number of any type, which takes that of the array beside it.
pub(super) fn weak(number: impl Element) -> RawOperand<'static> {
    Ok(number.weak())
}

pub(super) fn text(text: &str) -> RawOperand<'static> {
    Ok(tensors::Operand::Text(text.into()))
}
