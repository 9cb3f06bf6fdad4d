//! The types that an array can hold, and what can be an operand.

use super::{AnyArray, Array};
use crate::sys::arrays::{self, BinaryOperation, ElementType};
use crate::{Result, Values};

mod sealed {
    pub trait Sealed {}
}

/// `f32`, `f64`, `i32` or `bool`.
pub trait Element: bytemuck::NoUninit + Operand<Self> + sealed::Sealed {
    #[doc(hidden)]
    const TYPE: ElementType;

    #[doc(hidden)]
    fn decode(bytes: Vec<u8>) -> Vec<Self>;
}

/// `f32`, `f64` or `i32`.
pub trait Number: Element + bytemuck::Pod {}

/// `f32` or `f64`.
pub trait Real: Number {}

/// `i32` or `bool`.
pub trait Bits: Element {}

/// A `T`, an `Array<T>` or a reference to one.
pub trait Operand<T> {
    #[doc(hidden)]
    fn operand(&self) -> Result<arrays::Operand<'_>>;
}

impl<T> Operand<T> for Array<T> {
    fn operand(&self) -> Result<arrays::Operand<'_>> {
        self.raw().map(arrays::Operand::Array)
    }
}

impl<T> Operand<T> for &Array<T> {
    fn operand(&self) -> Result<arrays::Operand<'_>> {
        (**self).operand()
    }
}

macro_rules! elements {
    ($($ty:ty: $element:ident, $operand:ident, $decode:expr, $($kind:ident)*;)*) => {$(
        impl sealed::Sealed for $ty {}

        impl Element for $ty {
            const TYPE: ElementType = ElementType::$element;

            fn decode(bytes: Vec<u8>) -> Vec<Self> {
                $decode(bytes)
            }
        }

        impl Operand<$ty> for $ty {
            fn operand(&self) -> Result<arrays::Operand<'_>> {
                Ok(arrays::Operand::$operand((*self).into()))
            }
        }

        $(impl $kind for $ty {})*
    )*};
}

elements! {
    f32: Real32, Real, numbers, Number Real;
    f64: Real64, Real, numbers, Number Real;
    i32: Int32, Integer, numbers, Number Bits;
    bool: Boolean, Boolean, flags, Bits;
}

fn numbers<T: Number>(bytes: Vec<u8>) -> Vec<T> {
    Values::new(bytes).into()
}

fn flags(bytes: Vec<u8>) -> Vec<bool> {
    bytes.into_iter().map(|byte| byte != 0).collect()
}

impl<T: Element> Array<T> {
    /// The host gives NumPy's type, which for a quotient of integers is not Rust's.
    pub(super) fn binary<S>(operation: BinaryOperation, a: impl Operand<S>, b: impl Operand<S>) -> Self {
        Self::make(|| {
            let result = arrays::binary(operation, &a.operand()?, &b.operand()?)?;
            let is_wider = operation == BinaryOperation::Divide && T::TYPE == ElementType::Int32;
            Ok(if is_wider { result.cast(T::TYPE) } else { Ok(result) })
        })
    }
}
