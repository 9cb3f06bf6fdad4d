//! Ways to name axes. A negative one counts from the last.

use std::ops::RangeFull;

use crate::{Error, Result};

/// What to reduce: an axis, an array of axes, `..` for all, or [`KeepAxes`] of one of those.
pub trait Axes {
    /// A reduction's options: whether it keeps the axes, and then which they are.
    #[doc(hidden)]
    fn options(&self, ndim: impl FnOnce() -> Result<usize>) -> Result<Vec<i64>>;
}

/// Leaves the reduced axes in place with length 1, so that the result broadcasts: `&x - x.mean(KeepAxes(1))`.
#[derive(Clone, Copy, Debug)]
pub struct KeepAxes<A>(pub A);

impl Axes for i32 {
    fn options(&self, ndim: impl FnOnce() -> Result<usize>) -> Result<Vec<i64>> {
        [*self].options(ndim)
    }
}

impl<const N: usize> Axes for [i32; N] {
    fn options(&self, _: impl FnOnce() -> Result<usize>) -> Result<Vec<i64>> {
        Ok([0].into_iter().chain(self.map(i64::from)).collect())
    }
}

impl Axes for RangeFull {
    fn options(&self, ndim: impl FnOnce() -> Result<usize>) -> Result<Vec<i64>> {
        Ok([0].into_iter().chain(0..ndim()? as i64).collect())
    }
}

impl<A: Axes> Axes for KeepAxes<A> {
    fn options(&self, ndim: impl FnOnce() -> Result<usize>) -> Result<Vec<i64>> {
        let mut options = self.0.options(ndim)?;
        options[0] = 1;
        Ok(options)
    }
}

/// Which of `ndim` axes this is, counted from the first.
pub(super) fn position(axis: i32, ndim: usize) -> Result<usize> {
    let from_first = if axis < 0 { ndim.checked_add_signed(axis as isize) } else { Some(axis as usize) };
    from_first
        .filter(|position| *position < ndim)
        .ok_or_else(|| Error::invalid(format!("axis {axis} is out of range for {ndim} axes")).of_kind("axis"))
}
