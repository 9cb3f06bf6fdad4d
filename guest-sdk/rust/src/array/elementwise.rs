//! Methods that work on each element. Shapes broadcast.

use super::elements::{Element, Integer, Number, Real};
use super::operand::{Operand, weak};
use super::value::{Array, apply};

macro_rules! unary {
    ($result:ty: $($name:ident $operation:literal),*) => {$(
        #[doc = concat!("NumPy's `", $operation, "`.")]
        pub fn $name(&self) -> Array<$result> {
            Array::apply($operation, [self.operand()], &[])
        }
    )*};
}

macro_rules! binary {
    ($result:ty: $($name:ident $operation:literal),*) => {$(
        #[doc = concat!("NumPy's `", $operation, "`.")]
        pub fn $name(&self, other: impl Operand<T>) -> Array<$result> {
            Array::apply($operation, [self.operand(), other.operand()], &[])
        }
    )*};
}

impl<T: Element> Array<T> {
    binary!(bool: eq "equal", ne "not_equal", lt "less", le "less_equal", gt "greater", ge "greater_equal");
    binary!(T: minimum "minimum", maximum "maximum");

    /// NumPy's `astype`. A real is cut towards zero. Unlike with `as`, one that is out of range is not clamped: for
    /// that, see [`saturating_cast`](Self::saturating_cast).
    pub fn cast<U: Element>(&self) -> Array<U> {
        Array::apply("astype", [self.operand()], &[U::code().into()])
    }
}

impl<T: Number> Array<T> {
    unary!(T: abs "absolute", square "square", sign "sign");
    binary!(T: pow "power", div_floor "floor_divide", rem_floor "remainder");

    pub fn clamp(&self, least: impl Operand<T>, most: impl Operand<T>) -> Self {
        Self::apply("clip", [self.operand(), least.operand(), most.operand()], &[])
    }
}

impl<T: Integer> Array<T> {
    binary!(T: shift_left "left_shift", shift_right "right_shift", gcd "gcd");

    /// As Rust's own, this counts the bits of a negative number's two's complement.
    pub fn count_ones(&self) -> Array<u8> {
        let width = 8 * size_of::<T>();
        let bits = self.cast::<u64>() & (u64::MAX >> (64 - width));
        Array::apply("bitwise_count", [bits.operand()], &[])
    }
}

impl<T: Real> Array<T> {
    unary!(T: floor "floor", ceil "ceil", trunc "trunc", round_ties_even "rint");
    unary!(T: recip "reciprocal", sqrt "sqrt", cbrt "cbrt", erf "erf", erfc "erfc");
    unary!(T: exp "exp", exp2 "exp2", exp_m1 "expm1", ln "log", log2 "log2", log10 "log10", ln_1p "log1p");
    unary!(T: sin "sin", cos "cos", tan "tan", asin "arcsin", acos "arccos", atan "arctan");
    unary!(T: sinh "sinh", cosh "cosh", tanh "tanh", asinh "arcsinh", acosh "arccosh", atanh "arctanh");
    unary!(bool: is_nan "isnan", is_infinite "isinf", is_finite "isfinite", is_sign_negative "signbit");
    binary!(T: atan2 "arctan2", hypot "hypot", copysign "copysign", next_after "nextafter");
    binary!(T: fmin "fmin", fmax "fmax", ln_add_exp "logaddexp");

    /// Rust's `as`: a number that is out of range becomes the nearest that is in it, and NaN becomes 0.
    pub fn saturating_cast<U: Integer>(&self) -> Array<U> {
        // Both bounds are 0 or powers of two, so every real type holds them exactly or as an infinity.
        let least = U::LEAST.into() as f64;
        let past_most = (U::MOST.into() + 1) as f64;
        let is_low = Array::<bool>::apply("less_equal", [self.operand(), weak(least)], &[]);
        let is_high = Array::<bool>::apply("greater_equal", [self.operand(), weak(past_most)], &[]);
        let inner: Array<U> = self.is_nan().select(Array::<U>::zeros(&[]), self.cast::<U>());
        is_low.select(U::LEAST, is_high.select::<U>(U::MOST, inner))
    }
}

impl Array<bool> {
    /// NumPy's `where`.
    pub fn select<U: Element>(&self, if_true: impl Operand<U>, if_false: impl Operand<U>) -> Array<U> {
        Array::converted(apply("where", [self.operand(), if_true.operand(), if_false.operand()], &[]))
    }
}
