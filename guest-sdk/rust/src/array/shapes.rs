//! The same elements, or some of them, in another shape. Only indexing by an array moves any.

use super::axes::{Axes, position};
use super::elements::{Element, Number};
use super::operand::Operand;
use super::subscripts::{NewAxis, OnAxis, Subscripts};
use super::value::{AnyArray, Array, apply, signed};
use crate::{Error, Result};

impl<T: Element> Array<T> {
    fn view<U>(&self, operation: &str, options: &[i64]) -> Array<U> {
        Array::of_view(apply(operation, [self.operand()], options))
    }

    /// NumPy's `a[...]`, such as `a.slice((1.., NewAxis, -1))`, `a.slice((.., &indices))` or `a.slice(a.gt(0))`.
    pub fn slice(&self, subscripts: impl Subscripts) -> Self {
        let index = || Ok(self.raw()?.index(&subscripts.subscripts()?)?);
        Self::of_view(index())
    }

    /// One length may be -1, for what the others leave.
    pub fn reshape(&self, shape: &[i64]) -> Self {
        self.view("reshape", shape)
    }

    pub fn flatten(&self) -> Self {
        self.reshape(&[-1])
    }

    /// Reverses the axes.
    pub fn transpose(&self) -> Self {
        Self::attempt(|| {
            let axes: Vec<i32> = (0..self.ndim()? as i32).rev().collect();
            Ok(self.permute(&axes))
        })
    }

    pub fn permute(&self, axes: &[i32]) -> Self {
        let axes: Vec<i64> = axes.iter().copied().map(i64::from).collect();
        self.view("transpose", &axes)
    }

    pub fn swap_axes(&self, first: i32, second: i32) -> Self {
        Self::attempt(|| {
            let ndim = self.ndim()?;
            let mut axes: Vec<i32> = (0..ndim as i32).collect();
            axes.swap(position(first, ndim)?, position(second, ndim)?);
            Ok(self.permute(&axes))
        })
    }

    /// Adds an axis of length 1, which is `axis` of the result.
    pub fn insert_axis(&self, axis: i32) -> Self {
        Self::attempt(|| {
            let position = position(axis, self.ndim()? + 1)?;
            Ok(self.slice(OnAxis { position, subscript: NewAxis }))
        })
    }

    /// Reverses the order of the elements along these axes.
    pub fn flip(&self, axes: impl Axes) -> Self {
        // The first of a reduction's options is not an axis.
        Self::attempt(|| Ok(self.view("flip", &axes.options(|| self.ndim())?[1..])))
    }

    pub fn broadcast_to(&self, shape: &[u64]) -> Self {
        let shape: Vec<i64> = shape.iter().copied().map(signed).collect();
        self.view("broadcast_to", &shape)
    }

    /// Of each matrix in the last two axes. A positive `offset` is above the main diagonal.
    pub fn diagonal(&self, offset: i64) -> Self {
        self.view("diagonal", &[offset, -2, -1])
    }

    /// Every run of `len` elements along `axis`, in a new last axis.
    pub fn windows(&self, len: u64, axis: i32) -> Self {
        self.view("sliding_window", &[axis.into(), signed(len)])
    }

    /// The parts before, between and after these places along `axis`.
    pub fn split_at(&self, places: &[i64], axis: i32) -> Result<Vec<Self>> {
        let position = position(axis, self.ndim()?)?;
        let starts = [0].into_iter().chain(places.iter().copied());
        let stops = places.iter().copied().chain([signed(self.lengths()?[position])]);
        let part = |(start, stop)| self.slice(OnAxis { position, subscript: start..stop });
        Ok(starts.zip(stops).map(part).collect())
    }

    /// `count` parts of equal length along `axis`.
    pub fn split(&self, count: u32, axis: i32) -> Result<Vec<Self>> {
        let length = self.lengths()?[position(axis, self.ndim()?)?];
        let count = u64::from(count);
        if count == 0 || !length.is_multiple_of(count) {
            return Err(Error::invalid(format!(
                "an axis of length {length} does not have {count} equal parts"
            )));
        }
        let places: Vec<i64> = (1..count).map(|part| signed(part * (length / count))).collect();
        self.split_at(&places, axis)
    }
}

impl<T: Number> Array<T> {
    /// The same bits, as another type of the same size.
    pub fn reinterpret<U: Number>(&self) -> Array<U> {
        self.view("view", &[U::code().into()])
    }
}
