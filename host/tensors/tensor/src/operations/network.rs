//! The usual parts of a neural network. They take reals, and work in float32 for the short types.

use std::f64::consts::FRAC_1_SQRT_2;

use crate::error::Result;
use crate::function::Function;
use crate::shape::Axes;
use crate::{Binary, Element, Fold, Tensor, Unary};

impl Tensor {
    fn widened(&self) -> Self {
        self.cast(self.element().widened())
    }

    /// The sum along an axis of something made from this tensor, over a divisor. Float32 is ample for a short type.
    fn sum_of(&self, terms: &Self, axis: usize, divisor: u64) -> Result<Self> {
        let axes = Axes::only(axis);
        let accumulator = if self.element().is_half() { Element::Float32 } else { Element::Float64 };
        let sum = terms.accumulate(Fold::Sum, axes, accumulator)?;
        let quotient = if divisor == 1 { sum } else { sum.with(Binary::Divide, divisor) };
        quotient.cast(terms.element()).reshape(&axes.shrunk_in(terms.shape()))
    }

    pub fn softmax(&self, axis: usize) -> Result<Self> {
        if self.size() == 0 {
            return Ok(self.clone());
        }
        let axes = Axes::only(axis);
        let values = self.widened().dense();
        let powers =
            values.binary(Binary::Subtract, &values.reduce_keeping_axes(Fold::Max, axes)?)?.unary(Unary::Exp);
        let scale = self.sum_of(&powers, axis, 1)?.unary(Unary::Reciprocal);
        Ok(powers.binary(Binary::Multiply, &scale)?.cast(self.element()))
    }

    /// The exact one, with the error function.
    pub fn gelu(&self) -> Result<Self> {
        if self.element().is_half() {
            return Self::map(Function::ShortGelu, self.element(), &[self]);
        }
        let twice_share = self.with(Binary::Multiply, FRAC_1_SQRT_2).unary(Unary::Erf).with(Binary::Add, 1);
        self.with(Binary::Multiply, 0.5).binary(Binary::Multiply, &twice_share)
    }

    /// Along an axis. The weights and the biases are broadcast.
    pub fn layer_norm(&self, axis: usize, weights: &Self, biases: &Self, epsilon: f64) -> Result<Self> {
        let length = self.shape()[axis];
        let values = self.widened().dense();
        let centred = values.binary(Binary::Subtract, &self.sum_of(&values, axis, length)?)?;
        let variance = self.sum_of(&centred.unary(Unary::Square), axis, length)?;
        let scale = variance.with(Binary::Add, epsilon).unary(Unary::Sqrt).unary(Unary::Reciprocal);
        let scaled = centred
            .binary(Binary::Multiply, &scale)?
            .binary(Binary::Multiply, &weights.cast(values.element()))?;
        Ok(scaled.binary(Binary::Add, &biases.cast(values.element()))?.cast(self.element()))
    }
}
