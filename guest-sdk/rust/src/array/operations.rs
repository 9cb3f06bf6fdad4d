//! Methods and operators have Rust's names and meanings, except that integers wrap, and that `minimum`,
//! `maximum`, `min` and `max` pass NaN on.

use std::ops;

use super::{AnyArray, Array, Axes, Bits, Element, Number, Operand, Real, Subscripts};
use crate::sys::arrays::{self, BinaryOperation, Reduction, UnaryOperation};

macro_rules! unary {
    ($result:ty: $($name:ident $operation:ident),*) => {$(
        pub fn $name(&self) -> Array<$result> {
            Array::make(|| Ok(arrays::unary(UnaryOperation::$operation, &self.operand()?)))
        }
    )*};
}

macro_rules! binary {
    ($result:ty: $($name:ident $operation:ident),*) => {$(
        pub fn $name(&self, other: impl Operand<T>) -> Array<$result> {
            Array::binary(BinaryOperation::$operation, self, other)
        }
    )*};
}

macro_rules! reductions {
    ($result:ty: $($name:ident $operation:ident),*) => {$(
        pub fn $name(&self, axes: impl Axes) -> Array<$result> {
            Array::make(|| Ok(self.raw()?.reduce(Reduction::$operation, axes.axes(), false)))
        }
    )*};
}

impl<T: Element> Array<T> {
    binary!(bool: eq Equal, ne NotEqual, lt Less, le LessEqual, gt Greater, ge GreaterEqual);
    binary!(T: minimum Minimum, maximum Maximum);
    reductions!(T: min Min, max Max);
    reductions!(i32: argmin Argmin, argmax Argmax);

    /// A real is cut towards zero; one that `i32` cannot hold, or NaN, becomes `i32::MIN`.
    pub fn cast<U: Element>(&self) -> Array<U> {
        Array::make(|| Ok(self.raw()?.cast(U::TYPE)))
    }

    /// NumPy's `a[...]`, such as `a.slice((1.., NewAxis, -1))`.
    pub fn slice(&self, subscripts: impl Subscripts) -> Self {
        Self::make(|| Ok(self.raw()?.index(&subscripts.subscripts())))
    }

    /// The array as NumPy's `a[...] = value` would leave it.
    pub fn with_slice(&self, subscripts: impl Subscripts, value: impl Operand<T>) -> Self {
        Self::make(|| Ok(self.raw()?.with_slice(&subscripts.subscripts(), &value.operand()?)))
    }

    /// One length may be -1, for what the others leave.
    pub fn reshape(&self, shape: &[i64]) -> Self {
        Self::make(|| Ok(self.raw()?.reshape(shape)))
    }

    /// Reverses the axes.
    pub fn transpose(&self) -> Self {
        Self::make(|| Ok(self.raw()?.transpose(None)))
    }

    pub fn permute(&self, axes: &[i32]) -> Self {
        Self::make(|| Ok(self.raw()?.transpose(Some(axes))))
    }

    /// Vectors count as one row or column, and leading axes are broadcast as a batch.
    pub fn matmul(&self, other: &Self) -> Self {
        Self::make(|| Ok(arrays::matmul(self.raw()?, other.raw()?)))
    }

    pub fn concatenate(parts: &[&Self], axis: i32) -> Self {
        let parts = parts.iter().map(|part| part.raw());
        Self::make(|| Ok(arrays::concatenate(&parts.collect::<crate::Result<Vec<_>>>()?, axis)))
    }
}

impl<T: Number> Array<T> {
    unary!(T: abs Absolute, square Square, sign Sign);
    binary!(T: pow Power, div_floor FloorDivide, rem_floor Remainder);
    reductions!(T: sum Sum, product Prod);
}

impl<T: Real> Array<T> {
    unary!(T: floor Floor, ceil Ceil, trunc Trunc, round_ties_even Round, recip Reciprocal, sqrt Sqrt, cbrt Cbrt);
    unary!(T: exp Exp, exp2 Exp2, exp_m1 Expm1, ln Log, log2 Log2, log10 Log10, ln_1p Log1p, erf Erf, erfc Erfc);
    unary!(T: sin Sin, cos Cos, tan Tan, asin Arcsin, acos Arccos, atan Arctan, sinh Sinh, cosh Cosh, tanh Tanh);
    unary!(bool: is_nan Isnan, is_infinite Isinf, is_finite Isfinite, is_sign_negative Signbit);
    binary!(T: atan2 Arctan2, hypot Hypot, copysign Copysign);
    reductions!(T: mean Mean);
}

impl Array<bool> {
    reductions!(bool: any Any, all All);
    reductions!(i32: count Sum);

    /// NumPy's `where`.
    pub fn select<U: Element>(&self, if_true: impl Operand<U>, if_false: impl Operand<U>) -> Array<U> {
        Array::make(|| {
            Ok(arrays::select(&self.operand()?, &if_true.operand()?, &if_false.operand()?)?.cast(U::TYPE))
        })
    }
}

macro_rules! operators {
    ($kind:ident $numbers:tt: $($name:ident $method:ident $operation:ident),*) => {$(
        operators!(@array $kind $name $method $operation Array<T>, &Array<T>);
        operators!(@number $name $method $operation $numbers);
    )*};
    (@array $kind:ident $name:ident $method:ident $operation:ident $($left:ty),*) => {$(
        impl<T: $kind, R: Operand<T>> ops::$name<R> for $left {
            type Output = Array<T>;

            fn $method(self, other: R) -> Array<T> {
                Array::binary(BinaryOperation::$operation, self, other)
            }
        }
    )*};
    (@number $name:ident $method:ident $operation:ident [$($number:ty),*]) => {$(
        operators!(@pair $name $method $operation $number: Array<$number>, &Array<$number>);
    )*};
    (@pair $name:ident $method:ident $operation:ident $number:ty: $($right:ty),*) => {$(
        impl ops::$name<$right> for $number {
            type Output = Array<$number>;

            fn $method(self, other: $right) -> Array<$number> {
                Array::binary(BinaryOperation::$operation, self, other)
            }
        }
    )*};
    (@unary $kind:ident $name:ident $method:ident $operation:ident $($operand:ty),*) => {$(
        impl<T: $kind> ops::$name for $operand {
            type Output = Array<T>;

            fn $method(self) -> Array<T> {
                Array::make(|| Ok(arrays::unary(UnaryOperation::$operation, &self.operand()?)))
            }
        }
    )*};
}

operators!(Number [f32, f64, i32]: Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, Rem rem Fmod);
operators!(Bits [i32, bool]: BitAnd bitand BitwiseAnd, BitOr bitor BitwiseOr, BitXor bitxor BitwiseXor);
operators!(@unary Number Neg neg Negative Array<T>, &Array<T>);
operators!(@unary Bits Not not Invert Array<T>, &Array<T>);

impl Array<i32> {
    /// Shifts by 32 or more leave no bit, or only the sign.
    pub fn shift_left(&self, bits: impl Operand<i32>) -> Self {
        Self::binary(BinaryOperation::LeftShift, self, bits)
    }

    pub fn shift_right(&self, bits: impl Operand<i32>) -> Self {
        Self::binary(BinaryOperation::RightShift, self, bits)
    }
}
