//! Parts of neural networks. They work in `f32` for the two short types.

use super::elements::{Element, Real};
use super::operand::{Operand, weak};
use super::value::{Array, signed};

/// How [`Array::conv`] moves along one axis of space. By default it takes every place, with no padding.
#[derive(Clone, Copy, Debug)]
pub struct ConvAxis {
    pub stride: u64,
    /// How many zeros come before and after.
    pub padding: (u64, u64),
    pub dilation: u64,
}

impl Default for ConvAxis {
    fn default() -> Self {
        Self { stride: 1, padding: (0, 0), dilation: 1 }
    }
}

impl<T: Real> Array<T> {
    pub fn softmax(&self, axis: i32) -> Self {
        Self::apply("softmax", [self.operand()], &[axis.into()])
    }

    pub fn gelu(&self) -> Self {
        Self::apply("gelu", [self.operand()], &[])
    }

    /// Along the last axis.
    pub fn layer_norm(&self, weight: impl Operand<T>, bias: impl Operand<T>, epsilon: f64) -> Self {
        Self::apply("layer_norm", [self.operand(), weight.operand(), bias.operand(), weak(epsilon)], &[])
    }

    /// `softmax(scale * q kᵀ) v`, for these queries. Each array is (batch..., tokens, features).
    pub fn attention(&self, keys: &Self, values: &Self, scale: f64) -> Self {
        Self::apply("attention", [self.operand(), keys.operand(), values.operand(), weak(scale)], &[0])
    }

    /// The same, but a query sees only the keys up to its own place. The last query is at the last key.
    pub fn causal_attention(&self, keys: &Self, values: &Self, scale: f64) -> Self {
        Self::apply("attention", [self.operand(), keys.operand(), values.operand(), weak(scale)], &[1])
    }

    /// The same, with a mask that is broadcast to (batch..., queries, keys). Its numbers are added to the scaled
    /// scores, or its bools say which keys are seen.
    pub fn masked_attention<M: Element>(
        &self,
        keys: &Self,
        values: &Self,
        scale: f64,
        mask: &Array<M>,
    ) -> Self {
        let operands = [self.operand(), keys.operand(), values.operand(), weak(scale), mask.operand()];
        Self::apply("attention", operands, &[0])
    }

    /// A network's convolution, of this as (batch, channels, space...) and `weights` as (outputs, channels / groups,
    /// window...). `axes` has an item for each axis of space.
    pub fn conv(&self, weights: &Self, groups: u64, axes: &[ConvAxis]) -> Self {
        let mut options = vec![signed(groups)];
        for axis in axes {
            let (before, after) = axis.padding;
            options.extend([axis.stride, before, after, axis.dilation].map(signed));
        }
        Self::apply("conv", [self.operand(), weights.operand()], &options)
    }
}
