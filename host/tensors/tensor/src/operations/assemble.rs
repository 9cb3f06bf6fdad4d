//! Operations that put tensors together, or replace a part of one.

use smallvec::{SmallVec, smallvec};

use crate::error::{Result, invalid};
use crate::op::{Op, PaddedAxis};
use crate::shape::{Shape, ShapeText, check_shape, with_length};
use crate::{Binary, Element, Layout, Tensor, Unary};

/// The most tensors that one call joins. Each may take a launch.
const MAX_PARTS: usize = 4096;
/// Each round of differences is a few operations.
const MAX_DIFFERENCES: u64 = 1024;

/// What lies beyond a tensor's ends. These are NumPy's modes.
#[derive(Clone)]
pub enum Padding {
    /// A single number.
    Constant(Tensor),
    Edge,
    Reflect,
    Symmetric,
    Wrap,
}

impl Tensor {
    /// Its elements, in row-major order, with those of a window replaced. No two of the window's may be one.
    pub fn assigned(&self, window: &Layout, value: &Self) -> Result<Self> {
        let value = value.cast(self.element()).broadcast_to(window.shape())?;
        if window.size() == 0 {
            return Ok(self.clone());
        }
        if window.is_whole(self.size()) {
            return value.reshape(self.shape());
        }
        let op = Op::Assemble { has_base: true, windows: vec![window.merged()] };
        Ok(Self::primitive(op, self.element(), self.shape(), smallvec![self.to_node(), value.to_node()]))
    }

    /// There must be a part, and the first must have the axis.
    pub fn concatenate(parts: &[Self], axis: usize) -> Result<Self> {
        if parts.len() > MAX_PARTS {
            return Err(invalid(format!(
                "{} arrays are too many to concatenate; the most is {MAX_PARTS}, so join them in groups",
                parts.len()
            )));
        }
        let first = &parts[0];
        let mut length = 0;
        let mut element = first.element();
        for part in parts {
            if part.rank() != first.rank()
                || with_length(part.shape(), axis, 0) != with_length(first.shape(), axis, 0)
            {
                let shapes = [first, part].map(|tensor| ShapeText(tensor.shape()));
                let message = format!(
                    "shapes {} and {} cannot be concatenated along axis {axis}",
                    shapes[0], shapes[1]
                );
                return Err(invalid(message));
            }
            length += part.shape()[axis];
            element = element.promoted(part.element());
        }
        if let Some(order) = first.pending_order() {
            let parts: Vec<Self> = parts.iter().map(|part| part.transpose(&order)).collect();
            let moved_axis = order.iter().position(|other| *other == axis).unwrap_or(axis);
            return Ok(Self::concatenate(&parts, moved_axis)?.transpose_back(&order));
        }
        let whole = Layout::row_major(&with_length(first.shape(), axis, length))?;
        let mut windows = Vec::new();
        let mut operands = SmallVec::new();
        let mut start = 0;
        for part in parts.iter().filter(|part| part.size() > 0) {
            if part.size() == whole.size() {
                return Ok(part.cast(element));
            }
            windows.push(whole.clone().sliced(axis, start, part.shape()[axis], 1).merged());
            operands.push(part.cast(element).to_node());
            start += part.shape()[axis];
        }
        Ok(Self::primitive(Op::Assemble { has_base: false, windows }, element, whole.shape(), operands))
    }

    /// `widths` has the places to add before and after each axis.
    pub fn pad(&self, widths: &[[u64; 2]], padding: &Padding) -> Result<Self> {
        if widths.len() != self.rank() {
            return Err(invalid(format!("{} pairs of widths cannot pad {} axes", widths.len(), self.rank())));
        }
        let padded_length = |(length, [before, after]): (&u64, &[u64; 2])| {
            length.saturating_add(*before).saturating_add(*after)
        };
        let shape: Shape = self.shape().iter().zip(widths).map(padded_length).collect();
        check_shape(&shape)?;
        if let Padding::Constant(number) = padding {
            return self.bordered(widths, &number.cast(self.element()).reshape(&[])?, &shape);
        }
        let mut padded = self.clone();
        for (axis, [before, _]) in widths.iter().enumerate().filter(|(_, widths)| **widths != [0, 0]) {
            let places = Self::iota(&[shape[axis]])?.with(Binary::Subtract, *before);
            padded = padded.take(axis, &places.folded_into(self.shape()[axis], padding)?)?;
        }
        Ok(padded)
    }

    /// `shape` is the result's, which is known to be good.
    fn bordered(&self, widths: &[[u64; 2]], number: &Self, shape: &[u64]) -> Result<Self> {
        if self.shape() == shape {
            return Ok(self.clone());
        }
        if self.size() == 0 {
            return number.broadcast_to(shape);
        }
        let order = self.pending_order().unwrap_or_else(|| (0..self.rank()).collect());
        let mut axes = SmallVec::<[PaddedAxis; 3]>::new();
        for axis in &order {
            let own = PaddedAxis { length: self.shape()[*axis], widths: widths[*axis] };
            match axes.last_mut() {
                Some(last) if !last.has_border() && !own.has_border() => last.length *= own.length,
                _ if own.padded_length() == 1 => {}
                _ => axes.push(own),
            }
        }
        let mut operands = smallvec![self.transpose(&order).to_node()];
        if number.as_constant().is_none_or(|number| self.element().encode(number) != 0) {
            operands.push(number.to_node());
        }
        let own_shape: Shape = order.iter().map(|axis| shape[*axis]).collect();
        Ok(Self::primitive(Op::Pad(axes), self.element(), &own_shape, operands).transpose_back(&order))
    }

    /// The place on an axis that each of these places beyond it shows.
    fn folded_into(&self, length: u64, padding: &Padding) -> Result<Self> {
        let Some(last) = length.checked_sub(1) else {
            return Err(invalid("an empty axis can only be padded with a constant"));
        };
        let mirrored = |period: u64, far_end: u64| {
            let phase = self.with(Binary::Remainder, period);
            phase.binary(Binary::Minimum, &phase.unary(Unary::Negative).with(Binary::Add, far_end))
        };
        match padding {
            Padding::Wrap => Ok(self.with(Binary::Remainder, length)),
            Padding::Symmetric => mirrored(2 * length, 2 * length - 1),
            Padding::Reflect if last > 0 => mirrored(2 * last, 2 * last),
            _ => Ok(self.with(Binary::Maximum, 0).with(Binary::Minimum, last)),
        }
    }

    /// Repeats the whole along each axis. If there are more counts than axes, it gains axes at the front.
    pub fn tile(&self, counts: &[u64]) -> Result<Self> {
        let mut tiled = self.clone();
        while tiled.rank() < counts.len() {
            tiled = tiled.with_axis(0, 1)?;
        }
        for (axis, count) in (tiled.rank() - counts.len()..).zip(counts) {
            let shape = with_length(tiled.shape(), axis, tiled.shape()[axis].saturating_mul(*count));
            tiled = tiled.with_axis(axis, *count)?.reshape(&shape)?;
        }
        Ok(tiled)
    }

    /// Repeats each element along an axis.
    pub fn repeat(&self, axis: usize, count: u64) -> Result<Self> {
        let shape = with_length(self.shape(), axis, self.shape()[axis].saturating_mul(count));
        self.with_axis(axis + 1, count)?.reshape(&shape)
    }

    /// The same with a count for each place of the axis. `ends` has their running sums, and `total` the last of those.
    pub fn repeat_each(&self, axis: usize, ends: &Self, total: u64) -> Result<Self> {
        self.take(axis, &ends.search_sorted(&Self::iota(&[total])?, true)?)
    }

    pub fn roll(&self, axis: usize, shift: i64) -> Result<Self> {
        let length = self.shape()[axis];
        let moved = shift.checked_rem_euclid(length as i64).unwrap_or(0) as u64;
        Self::concatenate(
            &[self.narrow(axis, length - moved, moved), self.narrow(axis, 0, length - moved)],
            axis,
        )
    }

    /// The differences of neighbours, taken so many times.
    pub fn diff(&self, axis: usize, times: u64) -> Result<Self> {
        if times >= self.shape()[axis] {
            return Ok(self.narrow(axis, 0, 0));
        }
        if times > MAX_DIFFERENCES {
            return Err(invalid(format!(
                "differences of order {times} are too many; the most is {MAX_DIFFERENCES}"
            )));
        }
        let operation = if self.element() == Element::Bool { Binary::NotEqual } else { Binary::Subtract };
        let mut differences = self.clone();
        for _ in 0..times {
            let length = differences.shape()[axis] - 1;
            differences = differences
                .narrow(axis, 1, length)
                .binary(operation, &differences.narrow(axis, 0, length))?;
        }
        Ok(differences)
    }
}
