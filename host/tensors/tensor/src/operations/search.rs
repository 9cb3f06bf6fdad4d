//! Finding and counting elements.

use super::gather::counting_type;
use crate::error::{Result, invalid};
use crate::shape::ShapeText;
use crate::{Binary, Bounds, Element, Fold, Tensor, Unary};

/// With no more bins than this, arithmetic in float32 is out by at most one bin.
const MAX_FLOAT32_BINS: u64 = 1 << 20;

/// The elements of a mask that are true. How many there are must be read before their places can be had.
pub struct Selection {
    mask: Tensor,
    /// For each element, how many are true up to and with it.
    running_counts: Tensor,
}

impl Selection {
    /// Of the elements that are not zero, in row-major order.
    pub fn new(mask: &Tensor) -> Result<Self> {
        let mask = mask.cast(Element::Bool).flatten()?;
        let running_counts = mask.cast(counting_type(mask.size())).scan(Fold::Sum, 0)?;
        Ok(Self { mask, running_counts })
    }

    /// A single integer.
    pub fn count(&self) -> Tensor {
        match self.mask.size().checked_sub(1) {
            Some(last) => self.running_counts.narrow(0, last, 1),
            None => Tensor::constant(Element::Int64, 0),
        }
    }

    /// For each element, the number of the last true one that is no later.
    pub(super) fn ranks(&self) -> Tensor {
        self.running_counts.with(Binary::Subtract, 1)
    }

    /// As int64. `count` must be what [`Self::count`] came to.
    pub fn places(&self, count: u64) -> Result<Tensor> {
        let size = self.mask.size();
        let targets = self.ranks().only_where(&self.mask, -1)?;
        let places =
            Tensor::full(Element::Int64, &[count], 0)?.scatter(&targets, &Tensor::iota(&[size])?, None)?;
        Ok(places.bounded(Bounds::below(size)))
    }
}

impl Tensor {
    fn check_vector(&self, what: &str) -> Result<u64> {
        match self.shape() {
            [length] => Ok(*length),
            shape => {
                Err(invalid(format!("{what} must have one axis, but the shape is {}", ShapeText(shape))))
            }
        }
    }

    /// The coordinates, on each axis of a shape, of these places in its row-major order.
    pub fn unravel(&self, shape: &[u64]) -> Vec<Self> {
        let mut coordinates = Vec::new();
        let mut remaining = self.clone();
        for length in shape.iter().skip(1).rev() {
            coordinates.push(remaining.with(Binary::Remainder, *length));
            remaining = remaining.with(Binary::FloorDivide, *length);
        }
        coordinates.push(remaining);
        coordinates.reverse();
        coordinates
    }

    /// Where each value would go in this sorted vector: before its equals, or after them. It is a binary search with
    /// no branch, whose range has the same length for every value.
    pub fn search_sorted(&self, values: &Self, goes_after: bool) -> Result<Self> {
        let length = self.check_vector("a sorted array")?;
        if length == 0 {
            return Self::full(Element::Int64, values.shape(), 0);
        }
        let element = self.element().promoted(values.element());
        let sorted = self.dense();
        let values = values.cast(element).dense();
        let is_nan = values.is_nan();
        let passes = |place: &Self| {
            let probe = sorted.gather(std::slice::from_ref(place))?.cast(element);
            let passes = probe.binary(if goes_after { Binary::LessEqual } else { Binary::Less }, &values)?;
            if !element.is_real() {
                return Ok(passes);
            }
            if goes_after {
                return passes.binary(Binary::Or, &is_nan);
            }
            passes.binary(Binary::Or, &is_nan.binary(Binary::And, &probe.binary(Binary::Equal, &probe)?)?)
        };
        let mut start = Self::full(counting_type(length), values.shape(), 0)?;
        let mut remaining = length;
        while remaining > 1 {
            let middle = start.with(Binary::Add, remaining / 2);
            start = passes(&middle)?.select(&middle, &start)?;
            remaining -= remaining / 2;
        }
        let passed = start.binary(Binary::Add, &passes(&start)?)?;
        Ok(passed.cast(Element::Int64).bounded(Bounds::new(0, length)))
    }

    /// For each of so many bins, how many of these signed integers name it, or the sum of their weights.
    pub fn count_in_bins(&self, bins: u64, weights: Option<&Self>) -> Result<Self> {
        let Some(weights) = weights else {
            let element = counting_type(self.size());
            let counts = Self::full(element, &[bins], 0)?.scatter(
                self,
                &Self::constant(element, 1),
                Some(Binary::Add),
            )?;
            return Ok(counts.cast(Element::Int64).bounded(Bounds::new(0, self.size())));
        };
        if weights.shape() != self.shape() {
            let shapes = [weights, self].map(|tensor| ShapeText(tensor.shape()));
            return Err(invalid(format!(
                "weights of shape {} do not suit an array of shape {}",
                shapes[0], shapes[1]
            )));
        }
        let element = Fold::Sum.accumulator(weights.element());
        Ok(Self::full(element, &[bins], 0)?
            .scatter(self, weights, Some(Binary::Add))?
            .cast(weights.element()))
    }

    /// The last bin has both its edges, and each other only its lower. The edges must not fall.
    pub fn histogram(&self, edges: &Self, weights: Option<&Self>, is_evenly_spaced: bool) -> Result<Self> {
        let Some(bins) = edges.check_vector("the edges of bins")?.checked_sub(1) else {
            return Err(invalid("a histogram needs at least one edge"));
        };
        let edges = edges.dense();
        let values = self.dense();
        let last_bin = bins.saturating_sub(1);
        let bin = if is_evenly_spaced && bins > 0 {
            values.even_bin(&edges, bins)?
        } else {
            edges.search_sorted(&values, true)?.with(Binary::Subtract, 1)
        };
        let [lowest, highest] = [0, bins].map(|place| edges.with_layout(edges.layout().clone().at(0, place)));
        let is_inside = values
            .binary(Binary::GreaterEqual, &lowest)?
            .binary(Binary::And, &values.binary(Binary::LessEqual, &highest)?)?;
        bin.with(Binary::Minimum, last_bin).only_where(&is_inside, -1)?.count_in_bins(bins, weights)
    }

    /// Arithmetic finds the bin or its neighbour, and the edges decide.
    fn even_bin(&self, edges: &Self, bins: u64) -> Result<Self> {
        let is_short =
            self.element().promoted(edges.element()) == Element::Float32 && bins <= MAX_FLOAT32_BINS;
        let real = if is_short { Element::Float32 } else { Element::Float64 };
        let [lowest, highest] =
            [0, bins].map(|place| edges.with_layout(edges.layout().clone().at(0, place)).cast(real));
        let scale =
            highest.binary(Binary::Subtract, &lowest)?.unary(Unary::Reciprocal).with(Binary::Multiply, bins);
        let guess = self.cast(real).binary(Binary::Subtract, &lowest)?.binary(Binary::Multiply, &scale)?;
        let guess = guess.cast(counting_type(bins)).with(Binary::Maximum, 0).with(Binary::Minimum, bins - 1);
        let is_below = self.binary(Binary::Less, &edges.take(0, &guess)?)?;
        let is_above = self.binary(Binary::GreaterEqual, &edges.take(0, &guess.with(Binary::Add, 1))?)?;
        guess.binary(Binary::Subtract, &is_below)?.binary(Binary::Add, &is_above)
    }
}
