//! Arrays that are joined, repeated, shifted or padded.

use super::elements::{Element, Integer, Number};
use super::operand::{Operand, text, weak};
use super::value::{Array, signed};

/// What [`Array::pad`] adds. The examples pad `1 2 3` with two elements at its end.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Padding<T> {
    Constant(T),
    /// `1 2 3 3 3`
    Edge,
    /// `1 2 3 2 1`
    Reflect,
    /// `1 2 3 3 2`
    Symmetric,
    /// `1 2 3 1 2`
    Wrap,
}

impl<T: Element> Array<T> {
    pub fn concatenate(parts: &[&Self], axis: i32) -> Self {
        Self::apply("concatenate", parts.iter().map(|part| part.operand()), &[axis.into()])
    }

    /// Joins arrays of one shape along a new axis.
    pub fn stack(parts: &[&Self], axis: i32) -> Self {
        let parts: Vec<Self> = parts.iter().map(|part| part.insert_axis(axis)).collect();
        Self::concatenate(&parts.iter().collect::<Vec<_>>(), axis)
    }

    /// The whole array, so many times along each axis.
    pub fn tile(&self, counts: &[u64]) -> Self {
        let counts: Vec<i64> = counts.iter().copied().map(signed).collect();
        Self::apply("tile", [self.operand()], &counts)
    }

    /// Each element along `axis`, so many times. `counts` is a number, or has one for each element.
    pub fn repeat(&self, counts: impl Operand<i64>, axis: i32) -> Self {
        Self::apply("repeat", [self.operand(), counts.operand()], &[axis.into()])
    }

    /// Moves the elements `shift` places on. Those that pass the end come back at the start.
    pub fn roll(&self, shift: i64, axis: i32) -> Self {
        Self::apply("roll", [self.operand()], &[shift, axis.into()])
    }

    /// `widths` has, for each axis, how many elements to add before and after.
    pub fn pad(&self, widths: &[(u64, u64)], padding: Padding<T>) -> Self {
        let mode = match padding {
            Padding::Constant(_) => "constant",
            Padding::Edge => "edge",
            Padding::Reflect => "reflect",
            Padding::Symmetric => "symmetric",
            Padding::Wrap => "wrap",
        };
        let mut operands = vec![self.operand(), text(mode)];
        if let Padding::Constant(value) = padding {
            operands.push(weak(value));
        }
        let widths: Vec<i64> =
            widths.iter().flat_map(|&(before, after)| [before, after].map(signed)).collect();
        Self::apply("pad", operands, &widths)
    }

    /// Picks from each line along `axis` by that line of `indices`, such as [`argsort`](Self::argsort) gives.
    pub fn take_along_axis<I: Integer>(&self, indices: &Array<I>, axis: i32) -> Self {
        Self::apply("take_along_axis", [self.operand(), indices.operand()], &[axis.into()])
    }
}

impl<T: Number> Array<T> {
    /// The differences between neighbours, taken `times` times.
    pub fn diff(&self, times: u32, axis: i32) -> Self {
        Self::apply("diff", [self.operand()], &[times.into(), axis.into()])
    }
}
