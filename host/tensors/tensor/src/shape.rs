//! Shapes, axes and broadcasting.

use std::fmt;

use smallvec::SmallVec;

use crate::error::{ErrorKind, Result, invalid};

pub const MAX_AXES: usize = 16;
/// A grid can have a thread for each.
const MAX_ELEMENTS: u64 = 1 << 38;

pub type Shape = SmallVec<[u64; 4]>;

/// A set of axes.
#[derive(Clone, Copy)]
pub struct Axes(u32);

impl Axes {
    pub fn only(axis: usize) -> Self {
        Self(1 << axis)
    }

    pub fn all(rank: usize) -> Self {
        Self((1 << rank) - 1)
    }

    /// Negative axes count from the last.
    pub fn named(axes: &[i64], rank: usize) -> Result<Self> {
        let mut set = Self(0);
        for named in axes {
            let axis = resolve_axis(*named, rank)?;
            if set.has(axis) {
                return Err(invalid(format!("axis {axis} is named twice")));
            }
            set.0 |= 1 << axis;
        }
        Ok(set)
    }

    pub fn has(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }

    /// How many elements of this shape each result of a reduction takes.
    pub fn count(self, shape: &[u64]) -> u64 {
        (0..shape.len()).filter(|axis| self.has(*axis)).map(|axis| shape[axis]).product()
    }

    /// The shape without these axes.
    pub fn removed_from(self, shape: &[u64]) -> Shape {
        (0..shape.len()).filter(|axis| !self.has(*axis)).map(|axis| shape[axis]).collect()
    }

    /// The shape with a length of 1 on these axes.
    pub fn shrunk_in(self, shape: &[u64]) -> Shape {
        (0..shape.len()).map(|axis| if self.has(axis) { 1 } else { shape[axis] }).collect()
    }
}

impl FromIterator<usize> for Axes {
    fn from_iter<I: IntoIterator<Item = usize>>(axes: I) -> Self {
        Self(axes.into_iter().fold(0, |set, axis| set | 1 << axis))
    }
}

/// Shows a shape as NumPy does.
pub struct ShapeText<'a, T>(pub &'a [T]);

impl<T: ToString> fmt::Display for ShapeText<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lengths: Vec<String> = self.0.iter().map(T::to_string).collect();
        write!(f, "({}{})", lengths.join(", "), if lengths.len() == 1 { "," } else { "" })
    }
}

/// Gives the number of elements. No product of some of a good shape's lengths overflows.
pub fn check_shape(shape: &[u64]) -> Result<u64> {
    if shape.len() > MAX_AXES {
        return Err(invalid(format!("an array cannot have {} axes; the most is {MAX_AXES}", shape.len())));
    }
    if shape.iter().fold(1u64, |count, length| count.saturating_mul(*length.max(&1))) > MAX_ELEMENTS {
        let shape = ShapeText(shape);
        return Err(invalid(format!("an array of shape {shape} is too large; the most is 2^38 elements")));
    }
    Ok(shape.iter().product())
}

/// A negative axis counts from the last.
pub fn resolve_axis(named: i64, rank: usize) -> Result<usize> {
    let axis = if named < 0 { named + rank as i64 } else { named };
    usize::try_from(axis).ok().filter(|axis| *axis < rank).ok_or_else(|| {
        ErrorKind::Axis.because(format!("axis {named} is out of bounds for an array of {rank} axes"))
    })
}

pub fn broadcast_shapes(a: &[u64], b: &[u64]) -> Result<Shape> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut shape = Shape::from_slice(long);
    for (length, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *length == 1 {
            *length = *other;
        } else if length != other && *other != 1 {
            let message =
                format!("shapes {} and {} cannot be broadcast together", ShapeText(a), ShapeText(b));
            return Err(invalid(message));
        }
    }
    check_shape(&shape)?;
    Ok(shape)
}

/// The shape with another length on one axis.
pub fn with_length(shape: &[u64], axis: usize, length: u64) -> Shape {
    let mut changed = Shape::from_slice(shape);
    changed[axis] = length;
    changed
}
