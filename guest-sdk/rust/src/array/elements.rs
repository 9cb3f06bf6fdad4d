//! The types that an array can hold, and their kinds.

use crate::Values;
use crate::element::element_code;
use crate::sys::tensors;

mod sealed {
    pub trait Sealed {}
}

/// `bool`, an integer of 8 to 64 bits, `f32` or `f64`; and with the feature `half`, `f16` or `bf16`.
#[diagnostic::on_unimplemented(
    message = "an array cannot hold `{Self}`",
    note = "it holds `bool`, integers of 8 to 64 bits, `f32`, `f64`, and with the feature `half`, `f16` and `bf16`",
    note = "complex numbers and FFTs are left out"
)]
pub trait Element: bytemuck::NoUninit + sealed::Sealed {
    /// What its sums and products are: `i64`, `u64` for an unsigned integer, and a real's own type.
    type Sum: Number;

    #[doc(hidden)]
    const IS_REAL: bool;

    #[doc(hidden)]
    fn code() -> tensors::Element {
        element_code::<Self>()
    }

    #[doc(hidden)]
    fn weak(self) -> tensors::Operand<'static>;

    #[doc(hidden)]
    fn decode(bytes: Vec<u8>) -> Vec<Self>;
}

/// Any [`Element`] but `bool`.
pub trait Number: Element + bytemuck::Pod {}

/// A floating-point type.
pub trait Real: Number {}

/// `f32` or `f64`.
pub trait Precise: Real {}

/// An integer or `bool`.
pub trait Bits: Element {}

/// A signed or unsigned integer.
pub trait Integer: Number + Bits + Into<i128> {
    #[doc(hidden)]
    const LEAST: Self;
    #[doc(hidden)]
    const MOST: Self;
}

macro_rules! number {
    ($ty:ty, sum: $sum:ty, operand: $case:ident, is_real: $is_real:literal) => {
        impl sealed::Sealed for $ty {}

        impl Element for $ty {
            type Sum = $sum;

            const IS_REAL: bool = $is_real;

            fn weak(self) -> tensors::Operand<'static> {
                tensors::Operand::$case(self.into())
            }

            fn decode(bytes: Vec<u8>) -> Vec<Self> {
                Values::new(bytes).into()
            }
        }

        impl Number for $ty {}
    };
}

macro_rules! integers {
    ($($ty:ty),*; sum: $sum:ty, operand: $case:ident) => {$(
        number!($ty, sum: $sum, operand: $case, is_real: false);

        impl Bits for $ty {}

        impl Integer for $ty {
            const LEAST: Self = Self::MIN;
            const MOST: Self = Self::MAX;
        }
    )*};
}

macro_rules! reals {
    ($($ty:ty),*) => {$(
        number!($ty, sum: $ty, operand: Real, is_real: true);

        impl Real for $ty {}
    )*};
}

integers!(i8, i16, i32, i64; sum: i64, operand: Integer);
integers!(u8, u16, u32, u64; sum: u64, operand: Natural);
reals!(f32, f64);
#[cfg(feature = "half")]
reals!(half::f16, half::bf16);

impl Precise for f32 {}
impl Precise for f64 {}

impl sealed::Sealed for bool {}
impl Bits for bool {}

impl Element for bool {
    type Sum = i64;

    const IS_REAL: bool = false;

    fn weak(self) -> tensors::Operand<'static> {
        tensors::Operand::Boolean(self)
    }

    fn decode(bytes: Vec<u8>) -> Vec<Self> {
        bytes.into_iter().map(|byte| byte != 0).collect()
    }
}
