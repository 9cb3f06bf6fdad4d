//! Strided views: where each element of an array lies in a flat run of elements.
//!
//! Every layout is made from a row-major one by the methods here, so it stays inside its run.

use smallvec::SmallVec;

use crate::error::{Result, invalid};
use crate::shape::{Shape, ShapeText, check_shape};

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    shape: Shape,
    strides: SmallVec<[i64; 4]>,
    offset: i64,
}

/// Every operation clones several, and a `SmallVec`'s own clone takes its items one by one.
impl Clone for Layout {
    fn clone(&self) -> Self {
        Self {
            shape: Shape::from_slice(&self.shape),
            strides: SmallVec::from_slice(&self.strides),
            offset: self.offset,
        }
    }
}

impl Layout {
    pub fn row_major(shape: &[u64]) -> Result<Self> {
        check_shape(shape)?;
        Ok(Self::of_checked(shape))
    }

    /// Row-major, for a shape that is known to be good.
    pub(crate) fn of_checked(shape: &[u64]) -> Self {
        let mut strides = SmallVec::from_elem(1, shape.len());
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis].max(1) as i64;
        }
        Self { shape: Shape::from_slice(shape), strides, offset: 0 }
    }

    /// One element at every place of a shape that is known to be good.
    pub(crate) fn repeating(offset: u64, shape: &[u64]) -> Self {
        Self {
            shape: Shape::from_slice(shape),
            strides: SmallVec::from_elem(0, shape.len()),
            offset: offset as i64,
        }
    }

    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    pub fn strides(&self) -> &[i64] {
        &self.strides
    }

    pub fn offset(&self) -> u64 {
        self.offset as u64
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn size(&self) -> u64 {
        self.shape.iter().product()
    }

    /// Whether the elements follow one another, with no gaps.
    pub fn is_contiguous(&self) -> bool {
        let mut expected = 1;
        for (length, stride) in self.shape.iter().zip(&self.strides).rev() {
            if *length != 1 && *stride != expected {
                return self.size() == 0;
            }
            expected *= *length as i64;
        }
        true
    }

    /// Whether it shows a run of this size just as it is.
    pub fn is_whole(&self, size: u64) -> bool {
        self.size() == size && self.is_contiguous()
    }

    /// Its axes, from the longest stride to the shortest.
    pub(crate) fn axes_by_stride(&self) -> SmallVec<[usize; 4]> {
        let mut order: SmallVec<[usize; 4]> = (0..self.rank()).collect();
        order.sort_by_key(|axis| std::cmp::Reverse(self.strides[*axis].abs()));
        order
    }

    /// The same elements in the same order, on as few axes as can be.
    pub(crate) fn merged(&self) -> Self {
        let mut merged = Self { shape: Shape::new(), strides: SmallVec::new(), offset: self.offset };
        for (&length, &stride) in self.shape.iter().zip(&self.strides).filter(|(length, _)| **length != 1) {
            let last = merged.rank().checked_sub(1);
            if let Some(last) = last.filter(|last| merged.strides[*last] == stride * length as i64) {
                merged.shape[last] *= length;
                merged.strides[last] = stride;
            } else {
                merged.shape.push(length);
                merged.strides.push(stride);
            }
        }
        merged
    }

    /// `shape` must be a good one of the same size. `None` if no strides can give it.
    pub fn reshaped(&self, shape: &[u64]) -> Option<Self> {
        let mut reshaped = Self { offset: self.offset, ..Self::of_checked(shape) };
        if self.is_contiguous() {
            return Some(reshaped);
        }
        // Each merged axis must be cut into whole new ones.
        let merged = self.merged();
        let mut old_axes = merged.shape.iter().zip(&merged.strides).rev();
        let mut remaining = 1;
        let mut stride = 1;
        for axis in (0..shape.len()).rev().filter(|axis| shape[*axis] != 1) {
            if remaining == 1 {
                (remaining, stride) = old_axes.next().map(|(length, stride)| (*length, *stride))?;
            }
            if !remaining.is_multiple_of(shape[axis]) {
                return None;
            }
            reshaped.strides[axis] = stride;
            remaining /= shape[axis];
            stride *= shape[axis] as i64;
        }
        Some(reshaped)
    }

    /// For a view of the elements of `inner`, the same view of the run that they lie in. `None` unless that is simple.
    pub(crate) fn within(&self, inner: &Self) -> Option<Self> {
        if inner.is_contiguous() {
            return Some(Self { offset: inner.offset + self.offset, ..self.clone() });
        }
        if self.is_whole(inner.size()) { inner.reshaped(&self.shape) } else { None }
    }

    /// `order` has each axis once.
    pub fn transposed(&self, order: &[usize]) -> Self {
        Self {
            shape: order.iter().map(|axis| self.shape[*axis]).collect(),
            strides: order.iter().map(|axis| self.strides[*axis]).collect(),
            offset: self.offset,
        }
    }

    pub fn broadcast_to(&self, shape: &[u64]) -> Result<Self> {
        check_shape(shape)?;
        let unsuited = || {
            invalid(format!("shape {} cannot be broadcast to {}", ShapeText(&self.shape), ShapeText(shape)))
        };
        let added = shape.len().checked_sub(self.rank()).ok_or_else(unsuited)?;
        let mut strides = SmallVec::from_elem(0, shape.len());
        for (axis, length) in self.shape.iter().enumerate() {
            if *length == shape[added + axis] {
                strides[added + axis] = self.strides[axis];
            } else if *length != 1 {
                return Err(unsuited());
            }
        }
        Ok(Self { shape: Shape::from_slice(shape), strides, offset: self.offset })
    }

    /// `length` places from `start`, which must all be on the axis.
    pub fn sliced(mut self, axis: usize, start: u64, length: u64, step: i64) -> Self {
        if length > 0 {
            self.offset += start as i64 * self.strides[axis];
        }
        if length > 1 {
            self.strides[axis] *= step;
        }
        self.shape[axis] = length;
        self
    }

    pub fn flipped(self, axis: usize) -> Self {
        let length = self.shape[axis];
        self.sliced(axis, length.saturating_sub(1), length, -1)
    }

    /// Drops the axis. `place` must be on it.
    pub fn at(mut self, axis: usize, place: u64) -> Self {
        self.shape.remove(axis);
        self.offset += place as i64 * self.strides.remove(axis);
        self
    }

    /// Adds an axis along which each element is repeated.
    pub fn with_axis(self, axis: usize, length: u64) -> Result<Self> {
        self.with_strided_axis(axis, length, 0)
    }

    pub(crate) fn with_strided_axis(mut self, axis: usize, length: u64, stride: i64) -> Result<Self> {
        self.shape.insert(axis, length);
        self.strides.insert(axis, stride);
        check_shape(&self.shape)?;
        Ok(self)
    }

    /// Replaces two different axes by a last one. A positive `offset` starts further along the second.
    pub fn diagonal(&self, offset: i64, first: usize, second: usize) -> Self {
        let first_start = if offset < 0 { offset.unsigned_abs() } else { 0 };
        let second_start = offset.max(0) as u64;
        let first_length = self.shape[first].saturating_sub(first_start);
        let length = first_length.min(self.shape[second].saturating_sub(second_start));
        let square =
            self.clone().sliced(first, first_start, length, 1).sliced(second, second_start, length, 1);
        let mut diagonal = square.at(first.max(second), 0).at(first.min(second), 0);
        diagonal.shape.push(length);
        diagonal.strides.push(if length > 1 { self.strides[first] + self.strides[second] } else { 0 });
        diagonal
    }

    /// The axis then counts windows, `step` apart. A new last axis has the `length` places of each, `dilation` apart.
    pub fn windows(self, axis: usize, length: u64, step: u64, dilation: u64) -> Result<Self> {
        let available = self.shape[axis];
        let extent = length.saturating_sub(1).saturating_mul(dilation).saturating_add(length.min(1));
        let Some(slack) = available.checked_sub(extent) else {
            return Err(invalid(format!(
                "a window of {extent} does not fit in an axis of length {available}"
            )));
        };
        let stride = if length > 1 { self.strides[axis] * dilation as i64 } else { 0 };
        let rank = self.rank();
        self.sliced(axis, 0, slack / step + 1, step as i64).with_strided_axis(rank, length, stride)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reshape_is_a_view_wherever_strides_can_give_it() {
        let table = Layout::row_major(&[4, 6]).unwrap();
        let column = table.clone().at(1, 1).reshaped(&[2, 2, 1]).unwrap();
        assert_eq!((column.offset(), &column.strides()[..2]), (1, &[12, 6][..]));
        assert_eq!(table.clone().sliced(1, 0, 3, 2).reshaped(&[12]).unwrap().strides(), [2]);
        assert_eq!(table.clone().sliced(1, 0, 3, 1).reshaped(&[12]), None);
        assert_eq!(table.transposed(&[1, 0]).reshaped(&[3, 2, 4]).unwrap().strides(), [2, 1, 6]);
        assert_eq!(table.transposed(&[1, 0]).reshaped(&[4, 6]), None);
    }
}
