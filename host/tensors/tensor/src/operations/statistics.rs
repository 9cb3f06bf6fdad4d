//! Means, spreads, norms and quantiles. Each result lacks the axes that it is taken along.

use crate::error::{ErrorKind, Result};
use crate::shape::Axes;
use crate::{Binary, Element, Fold, Tensor, Unary};

/// What to give for a quantile that lies between two elements. These are NumPy's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum QuantileMethod {
    Linear,
    Lower,
    Higher,
    Nearest,
    Midpoint,
}

impl Tensor {
    /// Of reals.
    pub fn mean(&self, axes: Axes) -> Result<Self> {
        self.sum_over(axes, axes.count(self.shape()) as f64)
    }

    /// It is rounded to the tensor's type only after the division.
    fn sum_over(&self, axes: Axes, divisor: f64) -> Result<Self> {
        Ok(self
            .accumulate(Fold::Sum, axes, Element::Float64)?
            .with(Binary::Divide, divisor)
            .cast(self.element()))
    }

    /// Of reals. `correction` is taken from the count that the squares are divided by.
    pub fn variance(&self, axes: Axes, correction: f64) -> Result<Self> {
        let values = self.cast(self.element().widened());
        let mean = values.mean(axes)?.reshape(&axes.shrunk_in(self.shape()))?;
        let squares = values.binary(Binary::Subtract, &mean)?.unary(Unary::Square);
        let divisor = (axes.count(self.shape()) as f64 - correction).max(0.0);
        Ok(squares.sum_over(axes, divisor)?.cast(self.element()))
    }

    /// The p-norm of reals, with NumPy's meanings for an order of 0 and of either infinity.
    pub fn norm(&self, axes: Axes, order: f64) -> Result<Self> {
        let sizes = self.unary(Unary::Absolute).cast(Element::Float64);
        let norm = match order {
            f64::INFINITY if self.size() > 0 => sizes.reduce(Fold::Max, axes)?,
            f64::NEG_INFINITY => sizes.reduce(Fold::Min, axes)?,
            0.0 => sizes.cast(Element::Bool).cast(Element::Int64).reduce(Fold::Sum, axes)?,
            1.0 | f64::INFINITY => sizes.reduce(Fold::Sum, axes)?,
            2.0 => sizes.unary(Unary::Square).reduce(Fold::Sum, axes)?.unary(Unary::Sqrt),
            _ => sizes.with(Binary::Power, order).reduce(Fold::Sum, axes)?.with(Binary::Power, order.recip()),
        };
        Ok(norm.cast(self.element()))
    }

    /// `shares` are from 0 to 1, and their axes come first in the result. A method that interpolates works in `real`,
    /// and any other gives elements as they are.
    pub fn quantile(
        &self,
        axis: usize,
        shares: &Self,
        method: QuantileMethod,
        real: Element,
    ) -> Result<Self> {
        let Some(last) = self.shape()[axis].checked_sub(1) else {
            return Err(ErrorKind::Index.because("an empty axis has no quantiles"));
        };
        let sorted = self.sort(axis, false)?.move_axis(axis, 0);
        let place = shares.cast(Element::Float64).with(Binary::Multiply, last);
        let at = |rounding: Unary| sorted.take(0, &place.unary(rounding));
        let result = match method {
            QuantileMethod::Lower => at(Unary::Floor)?,
            QuantileMethod::Higher => at(Unary::Ceil)?,
            QuantileMethod::Nearest => at(Unary::Round)?,
            QuantileMethod::Linear | QuantileMethod::Midpoint => {
                let mut fraction = place.binary(Binary::Subtract, &place.unary(Unary::Floor))?;
                if method == QuantileMethod::Midpoint {
                    fraction = fraction.unary(Unary::Ceil).with(Binary::Multiply, 0.5);
                }
                for _ in 1..self.rank() {
                    fraction = fraction.with_axis(fraction.rank(), 1)?;
                }
                interpolate(
                    &at(Unary::Floor)?.cast(real),
                    &at(Unary::Ceil)?.cast(real),
                    &fraction.cast(real),
                )?
            }
        };
        let greatest = sorted.with_layout(sorted.layout().clone().at(0, last));
        greatest.is_nan().select(&greatest.cast(result.element()), &result)
    }
}

/// It measures from the nearer end, so that both ends are exact.
fn interpolate(low: &Tensor, high: &Tensor, fraction: &Tensor) -> Result<Tensor> {
    let gap = high.binary(Binary::Subtract, low)?;
    let from_low = low.binary(Binary::Add, &gap.binary(Binary::Multiply, fraction)?)?;
    let from_high =
        high.binary(Binary::Add, &gap.binary(Binary::Multiply, &fraction.with(Binary::Subtract, 1))?)?;
    fraction.with(Binary::GreaterEqual, 0.5).select(&from_high, &from_low)
}
