//! Shapes, axes and broadcasting.

use std::fmt;

use smallvec::SmallVec;
use warpbox_runtime::Result;

use super::invalid;

pub(super) const MAX_AXES: usize = 16;
/// A grid can have a thread for each.
const MAX_ELEMENTS: u64 = 1 << 38;

pub(crate) type Shape = SmallVec<[u64; 4]>;

/// A set of axes.
#[derive(Clone, Copy)]
pub(crate) struct Axes(u32);

impl Axes {
    pub fn only(axis: usize) -> Self {
        Self(1 << axis)
    }

    /// None means all.
    pub(super) fn named(axes: Option<&[i32]>, rank: usize) -> Result<Self> {
        let Some(axes) = axes else { return Ok(Self((1 << rank) - 1)) };
        axes.iter().try_fold(Self(0), |set, named| match axis(*named, rank)? {
            own if set.has(own) => Err(invalid(format!("axis {own} is named twice"))),
            own => Ok(Self(set.0 | 1 << own)),
        })
    }

    pub fn has(self, axis: usize) -> bool {
        self.0 >> axis & 1 == 1
    }
}

/// Shows a shape as NumPy does.
pub(crate) struct Text<'a, T>(pub &'a [T]);

impl<T: ToString> fmt::Display for Text<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lengths: Vec<String> = self.0.iter().map(T::to_string).collect();
        write!(f, "({}{})", lengths.join(", "), if lengths.len() == 1 { "," } else { "" })
    }
}

pub(super) fn check_rank(rank: usize) -> Result<()> {
    if rank <= MAX_AXES {
        return Ok(());
    }
    Err(invalid(format!("an array cannot have {rank} axes; the most is {MAX_AXES}")))
}

/// Gives the number of elements. No product of some of a good shape's lengths overflows.
pub(super) fn check(shape: &[u64]) -> Result<u64> {
    check_rank(shape.len())?;
    if shape.iter().fold(1u64, |count, length| count.saturating_mul(*length.max(&1))) <= MAX_ELEMENTS {
        return Ok(shape.iter().product());
    }
    Err(invalid(format!("an array of shape {} is too large; the most is 2^38 elements", Text(shape))))
}

pub(super) fn axis(named: i32, rank: usize) -> Result<usize> {
    let own = i64::from(named) + if named < 0 { rank as i64 } else { 0 };
    usize::try_from(own).ok().filter(|own| *own < rank).ok_or_else(|| {
        invalid(format!("axis {named} is out of bounds for an array of {rank} axes")).with("kind", "axis")
    })
}

pub(super) fn broadcast(a: &[u64], b: &[u64]) -> Result<Shape> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut shape = Shape::from(long);
    for (length, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        match *length {
            1 => *length = *other,
            own if own == *other || *other == 1 => {}
            _ => {
                return Err(invalid(format!(
                    "shapes {} and {} cannot be broadcast together",
                    Text(a),
                    Text(b)
                )));
            }
        }
    }
    Ok(shape)
}
