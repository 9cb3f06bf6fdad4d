//! The usual parts of a neural network. They take reals, and work in float32 for the short types.

use std::f64::consts::FRAC_1_SQRT_2;

use smallvec::SmallVec;

use crate::error::{Result, invalid};
use crate::op::{Attention, Op};
use crate::shape::{Axes, ShapeText, broadcast_shapes};
use crate::{Binary, Element, Fold, Target, Tensor, Unary};

/// The kernel for attention takes no more features than this, for which it needs that much shared memory.
const MAX_FEATURES: u64 = 128;
const ATTENTION_SHARED_BYTES: u32 = 86 << 10;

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
        let values = self.widened();
        let twice_share = values.with(Binary::Multiply, FRAC_1_SQRT_2).unary(Unary::Erf).with(Binary::Add, 1);
        Ok(values.with(Binary::Multiply, 0.5).binary(Binary::Multiply, &twice_share)?.cast(self.element()))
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

    /// Scaled dot-product attention, with this as the queries. Each is (batch..., tokens, features). If it is causal, a
    /// query sees the keys up to its own place, with the last query at the last key.
    pub fn attention(
        &self,
        keys: &Self,
        values: &Self,
        scale: f64,
        is_causal: bool,
        target: Target,
    ) -> Result<Self> {
        let unsuited = |reason: &str| {
            let shapes = [self, keys, values].map(|tensor| ShapeText(tensor.shape()).to_string());
            invalid(format!(
                "queries, keys and values of shapes {} do not suit attention: {reason}",
                shapes.join(", ")
            ))
        };
        if [self, keys, values].iter().any(|tensor| tensor.rank() < 2) {
            return Err(unsuited("each needs an axis of tokens and one of features"));
        }
        let [queries_count, keys_count] = [self, keys].map(|tensor| tensor.shape()[tensor.rank() - 2]);
        if is_causal && queries_count > keys_count {
            return Err(unsuited("if it is causal, there cannot be more queries than keys"));
        }
        let element = self.element().promoted(keys.element()).promoted(values.element());
        let [batch, keys_batch, values_batch] =
            [self, keys, values].map(|tensor| &tensor.shape()[..tensor.rank() - 2]);
        let batch = broadcast_shapes(&broadcast_shapes(batch, keys_batch)?, values_batch)?;
        let [depth, keys_depth, width] = [self, keys, values].map(|tensor| tensor.shape()[tensor.rank() - 1]);
        if depth != keys_depth || keys_count != values.shape()[values.rank() - 2] {
            return Err(unsuited("the keys need the queries' features, and the values' tokens"));
        }
        let fits_kernel = element != Element::Float64
            && [depth, width].iter().all(|features| (1..=MAX_FEATURES).contains(features))
            && keys_count > 0
            && target.shared_bytes >= ATTENTION_SHARED_BYTES
            && target.holds_easily(keys_count * (depth + width) * element.bytes());
        if fits_kernel {
            let mut operands = SmallVec::new();
            for tensor in [self, keys, values] {
                let shape = [&batch[..], &tensor.shape()[tensor.rank() - 2..]].concat();
                operands.push(tensor.cast(element).broadcast_to(&shape)?.to_node());
            }
            operands.push(Self::constant(Element::Float32, scale).to_node());
            let attention = Attention {
                batches: batch.iter().product(),
                queries: queries_count,
                keys: keys_count,
                features: [depth, width],
                is_causal,
                uses_tensor_cores: target.has_tensor_cores_for(element),
            };
            let shape = [&batch[..], &[queries_count, width]].concat();
            return Self::checked_primitive(Op::Attention(Box::new(attention)), element, &shape, operands);
        }

        let wide = element.widened();
        let transposed_keys = keys.cast(wide).move_axis(keys.rank() - 2, keys.rank() - 1);
        let mut scores = self.cast(wide).matmul(&transposed_keys, target)?.with(Binary::Multiply, scale);
        if is_causal {
            let last_seen = Self::iota(&[queries_count, 1])?.with(Binary::Add, keys_count - queries_count);
            let is_seen = Self::iota(&[keys_count])?.binary(Binary::LessEqual, &last_seen)?;
            scores = scores.only_where(&is_seen, f64::NEG_INFINITY)?;
        }
        Ok(scores.softmax(scores.rank() - 1)?.matmul(&values.cast(wide), target)?.cast(element))
    }
}
