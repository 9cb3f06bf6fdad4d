//! Reductions and scans. A NaN passes through them all, and sums of integers have 64 bits.

use super::axes::Axes;
use super::elements::{Element, Number, Real};
use super::operand::{Operand, text, weak};
use super::value::{Array, RawOperand, apply};

/// What [`Array::quantile`] gives for a place between two elements.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub enum Interpolation {
    #[default]
    Linear,
    Lower,
    Higher,
    Nearest,
    Midpoint,
}

macro_rules! reductions {
    ($result:ty: $($name:ident $operation:literal),*) => {$(
        #[doc = concat!("NumPy's `", $operation, "`.")]
        pub fn $name(&self, axes: impl Axes) -> Array<$result> {
            self.reduce($operation, None, axes)
        }
    )*};
}

macro_rules! scans {
    ($result:ty: $($name:ident $what:literal),*) => {$(
        #[doc = concat!("The ", $what, " of each element and those before it.")]
        pub fn $name(&self, axis: i32) -> Array<$result> {
            Array::apply(stringify!($name), [self.operand()], &[axis.into()])
        }
    )*};
}

impl<T: Element> Array<T> {
    fn reduce<U>(&self, operation: &str, parameter: Option<RawOperand<'_>>, axes: impl Axes) -> Array<U> {
        Array::attempt(|| {
            let options = axes.options(|| self.ndim())?;
            Ok(Array::apply(operation, [self.operand()].into_iter().chain(parameter), &options))
        })
    }

    reductions!(T: min "min", max "max");
    reductions!(i64: argmin "argmin", argmax "argmax");
    scans!(T::Sum: cumsum "sum", cumprod "product");
    scans!(T: cummin "least", cummax "greatest");
}

impl<T: Number> Array<T> {
    reductions!(T::Sum: sum "sum", product "prod");
}

impl Array<bool> {
    reductions!(bool: any "any", all "all");
    reductions!(i64: count "sum");
}

impl<T: Real> Array<T> {
    reductions!(T: mean "mean");

    /// The variance, with `ddof` taken from the number of elements: 0 for a population, and 1 for a sample.
    pub fn var(&self, axes: impl Axes, ddof: u32) -> Self {
        self.reduce("var", Some(weak(i64::from(ddof))), axes)
    }

    /// The square root of [`var`](Self::var).
    pub fn std(&self, axes: impl Axes, ddof: u32) -> Self {
        self.var(axes, ddof).sqrt()
    }

    /// Of the elements along these axes as one vector. `order` is 2 for the Euclidean norm, and may be infinite.
    pub fn norm(&self, axes: impl Axes, order: f64) -> Self {
        self.reduce("norm", Some(weak(order)), axes)
    }

    /// `q` is from 0 to 1. If it is an array, its axes come first in the result.
    pub fn quantile(&self, q: impl Operand<f64>, axis: i32, interpolation: Interpolation) -> Self {
        let method = match interpolation {
            Interpolation::Linear => "linear",
            Interpolation::Lower => "lower",
            Interpolation::Higher => "higher",
            Interpolation::Nearest => "nearest",
            Interpolation::Midpoint => "midpoint",
        };
        Self::converted(apply("quantile", [self.operand(), q.operand(), text(method)], &[axis.into()]))
    }

    pub fn median(&self, axis: i32) -> Self {
        self.quantile(0.5, axis, Interpolation::Linear)
    }
}
