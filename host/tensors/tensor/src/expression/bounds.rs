//! What is known of the range of a node's integers. Indices that are known to fit need no check on the device.

use super::{Node, Pending};
use crate::function::{Binary, Fold, Function};
use crate::op::Op;
use crate::{Element, Tensor};

/// No element is outside these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub least: i128,
    pub most: i128,
}

impl Bounds {
    pub fn new(least: impl Into<i128>, most: impl Into<i128>) -> Self {
        Self { least: least.into(), most: most.into() }
    }

    pub fn of_type(element: Element) -> Self {
        Self::new(element.least(), element.most())
    }

    /// The places of an axis.
    pub fn below(length: u64) -> Self {
        Self::new(0, i128::from(length) - 1)
    }

    pub fn is_within(self, other: Self) -> bool {
        self.least >= other.least && self.most <= other.most
    }

    pub fn union(self, other: Self) -> Self {
        Self::new(self.least.min(other.least), self.most.max(other.most))
    }

    pub(super) fn of(pending: &Pending, element: Element, size: u64) -> Option<Self> {
        if element.is_real() {
            return None;
        }
        let operand = |index: usize| pending.operands[index].bounds();
        let bounds = match &pending.op {
            Op::Constant => {
                let value = element.decode(pending.bits).as_integer();
                Self::new(value, value)
            }
            Op::Iota => Self::below(size),
            Op::View(_) | Op::Gather { .. } | Op::Map(Function::Cast(_)) => operand(0)?,
            Op::Pad(_) if pending.operands.len() == 1 => operand(0)?.union(Self::new(0, 0)),
            Op::Pad(_) => operand(0)?.union(operand(1)?),
            Op::Reduce(Fold::Min | Fold::Max, _) => operand(0)?,
            Op::Reduce(Fold::Sum, rows) => {
                Self::of_binary(Binary::Multiply, operand(0)?, Self::new(0, rows.chunk))?
            }
            Op::Reduce(Fold::Argmin | Fold::Argmax, rows) => Self::below(rows.length),
            Op::Map(Function::Select) => operand(1)?.union(operand(2)?),
            Op::Map(Function::Binary(operation)) => Self::of_binary(*operation, operand(0)?, operand(1)?)?,
            Op::Assemble { .. } => {
                let mut others = 1..pending.operands.len();
                others.try_fold(operand(0)?, |all, index| Some(all.union(operand(index)?)))?
            }
            _ => return None,
        };
        // A result that does not fit has wrapped round.
        bounds.is_within(Self::of_type(element)).then_some(bounds)
    }

    fn of_binary(operation: Binary, a: Self, b: Self) -> Option<Self> {
        Some(match operation {
            Binary::Add => Self::new(a.least + b.least, a.most + b.most),
            Binary::Subtract => Self::new(a.least - b.most, a.most - b.least),
            Binary::Multiply => {
                let times = |factor: i128| {
                    let ends = [a.least.checked_mul(factor)?, a.most.checked_mul(factor)?];
                    Some(Self::new(ends[0].min(ends[1]), ends[0].max(ends[1])))
                };
                times(b.least)?.union(times(b.most)?)
            }
            Binary::Minimum => Self::new(a.least.min(b.least), a.most.min(b.most)),
            Binary::Maximum => Self::new(a.least.max(b.least), a.most.max(b.most)),
            Binary::Remainder if b.least > 0 => Self::new(0, b.most - 1),
            Binary::FloorDivide if a.least >= 0 && b.least > 0 => {
                Self::new(a.least / b.most, a.most / b.least)
            }
            Binary::And if b.least >= 0 => Self::new(0, b.most),
            _ => return None,
        })
    }
}

impl Node {
    /// `None` for reals.
    pub fn bounds(&self) -> Option<Bounds> {
        let known = *self.bounds.lock();
        known.or_else(|| (!self.element().is_real()).then(|| Bounds::of_type(self.element())))
    }

    /// They must hold for every element.
    pub fn set_bounds(&self, bounds: Bounds) {
        *self.bounds.lock() = Some(bounds);
    }

    /// For a stored node whose elements are about to be changed.
    pub fn forget_bounds(&self) {
        *self.bounds.lock() = None;
    }
}

impl Tensor {
    /// Whether it is of integers that are all known to be within these.
    pub fn is_within(&self, bounds: Bounds) -> bool {
        self.size() == 0 || self.viewed().bounds().is_some_and(|own| own.is_within(bounds))
    }

    /// The same tensor, whose elements are known to be within these.
    pub fn bounded(&self, bounds: Bounds) -> Self {
        let dense = self.dense();
        if !dense.is_within(bounds) {
            dense.viewed().set_bounds(bounds);
        }
        dense
    }
}
