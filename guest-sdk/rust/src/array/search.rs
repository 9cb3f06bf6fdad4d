//! Sorting, searching and counting. Sorts are stable, and NaN is the greatest.

use super::elements::{Element, Integer, Number};
use super::operand::Operand;
use super::value::{Array, apply, apply_many, signed};
use crate::sys::tensors;
use crate::{Error, Result};

/// From [`Array::unique`]. A field that is never read is never computed.
#[derive(Clone, Debug)]
pub struct Unique<T> {
    /// The distinct elements, sorted. All NaNs count as one.
    pub values: Array<T>,
    /// Where each of them first occurs.
    pub indices: Array<i64>,
    /// For each element of the array, its place in `values`.
    pub inverse: Array<i64>,
    /// How often each of them occurs.
    pub counts: Array<i64>,
}

impl<T: Element> Array<T> {
    pub fn sorted(&self, axis: i32) -> Self {
        Self::apply("sort", [self.operand()], &[axis.into(), 0])
    }

    pub fn sorted_descending(&self, axis: i32) -> Self {
        Self::apply("sort", [self.operand()], &[axis.into(), 1])
    }

    /// The indices that would sort it.
    pub fn argsort(&self, axis: i32) -> Array<i64> {
        Array::apply("argsort", [self.operand()], &[axis.into(), 0])
    }

    pub fn argsort_descending(&self, axis: i32) -> Array<i64> {
        Array::apply("argsort", [self.operand()], &[axis.into(), 1])
    }

    fn best(&self, k: u64, axis: i32, is_largest: bool) -> (Self, Array<i64>) {
        let [values, indices] =
            apply_many("top_k", self.operand(), &[signed(k), axis.into(), is_largest.into()]);
        (Self::new(values), Array::new(indices))
    }

    /// The `k` greatest elements and their indices, the greatest first.
    pub fn top_k(&self, k: u64, axis: i32) -> (Self, Array<i64>) {
        self.best(k, axis, true)
    }

    /// The `k` least elements and their indices, the least first.
    pub fn bottom_k(&self, k: u64, axis: i32) -> (Self, Array<i64>) {
        self.best(k, axis, false)
    }

    /// Of the flattened array. This waits, since the results' length depends on the elements.
    pub fn unique(&self) -> Unique<T> {
        let [values, indices, inverse, counts] = apply_many("unique", self.operand(), &[1]);
        Unique {
            values: Self::new(values),
            indices: Array::new(indices),
            inverse: Array::new(inverse),
            counts: Array::new(counts),
        }
    }

    /// For each axis, the indices of the elements that are not zero. This waits too.
    pub fn nonzero(&self) -> Result<Vec<Array<i64>>> {
        let indices = tensors::apply_many("nonzero", &[self.operand()?], &[])?;
        Ok(indices.into_iter().map(|raw| Array::new(Ok(raw))).collect())
    }

    /// For each value, how many elements of this sorted vector are less.
    pub fn search_sorted(&self, values: impl Operand<T>) -> Array<i64> {
        Array::apply("searchsorted", [self.operand(), values.operand()], &[0])
    }

    /// For each value, how many elements of this sorted vector are less or equal.
    pub fn search_sorted_right(&self, values: impl Operand<T>) -> Array<i64> {
        Array::apply("searchsorted", [self.operand(), values.operand()], &[1])
    }
}

impl<T: Integer> Array<T> {
    /// How often each of 0, 1, 2 and so on occurs in this vector. The result has at least `least_len` elements.
    pub fn bincount(&self, least_len: u64) -> Array<i64> {
        Array::apply("bincount", [self.operand()], &[signed(least_len)])
    }

    /// The same, but each element counts as much as its weight.
    pub fn bincount_weighted<W: Number>(&self, weights: &Array<W>, least_len: u64) -> Array<f64> {
        Array::converted(apply("bincount", [self.operand(), weights.operand()], &[signed(least_len)]))
    }
}

impl<T: Number> Array<T> {
    /// How many elements fall in each of `bins` equal bins from `least` to `most`. Only the last bin has its
    /// upper edge.
    pub fn histogram(&self, bins: u64, least: f64, most: f64) -> Array<i64> {
        let is_range = least.is_finite() && most.is_finite() && least < most;
        if bins == 0 || !is_range {
            return Array::new(Err(Error::invalid(format!(
                "there cannot be {bins} bins from {least} to {most}"
            ))));
        }
        let edges = Array::<f64>::linspace(least, most, bins.saturating_add(1));
        Array::apply("histogram", [self.operand(), edges.operand()], &[1])
    }

    /// The same for the bins between these rising `edges`.
    pub fn histogram_between<E: Number>(&self, edges: &Array<E>) -> Array<i64> {
        Array::apply("histogram", [self.operand(), edges.operand()], &[0])
    }

    /// The same, but each element counts as much as its weight.
    pub fn histogram_weighted<E: Number, W: Number>(&self, edges: &Array<E>, weights: &Array<W>) -> Array<W> {
        Array::converted(apply("histogram", [self.operand(), edges.operand(), weights.operand()], &[0]))
    }
}
