//! Reading and writing at places that other tensors give.
//!
//! Those places must be integers within their axes. The caller checks that: here, one that is not stands for some other.

use smallvec::{SmallVec, smallvec};

use crate::error::{ErrorKind, Result, invalid};
use crate::op::Op;
use crate::shape::{Shape, ShapeText, broadcast_shapes, check_shape, with_length};
use crate::{Binary, Bounds, Element, Tensor};

/// To find which of some repeated places is the last, a table of all places is cheaper than a sort, unless it is this
/// many times larger than they are.
const MAX_TABLE_RATIO: u64 = 16;

impl Tensor {
    /// Indexes the first axes, each by one of the tensors, which are broadcast together. Their shape takes the place of
    /// those axes.
    pub fn gather(&self, indices: &[Self]) -> Result<Self> {
        let (indexed, kept) = self.shape().split_at(indices.len());
        let mut places = indices[0].cast(Element::Int64);
        for (index, length) in indices.iter().zip(indexed).skip(1) {
            places =
                places.with(Binary::Multiply, *length).binary(Binary::Add, &index.cast(Element::Int64))?;
        }
        let shape: Shape = places.shape().iter().chain(kept).copied().collect();
        if check_shape(&shape)? > 0 && self.size() == 0 {
            return Err(ErrorKind::Index.because("an empty axis has no element to take"));
        }
        let op = Op::Gather { inner: kept.iter().product() };
        Ok(Self::primitive(op, self.element(), &shape, smallvec![self.to_node(), places.to_node()]))
    }

    /// The shape of the indices takes the place of the axis.
    pub fn take(&self, axis: usize, indices: &Self) -> Result<Self> {
        let taken = self.move_axis(axis, 0).gather(std::slice::from_ref(indices))?;
        Ok(taken.leading_axes_moved(indices.rank(), axis))
    }

    /// Moves the first `count` axes behind the next `past`.
    pub fn leading_axes_moved(&self, count: usize, past: usize) -> Self {
        let order: SmallVec<[usize; 4]> =
            (count..count + past).chain(0..count).chain(count + past..self.rank()).collect();
        self.transpose(&order)
    }

    /// The indices have as many axes, and are broadcast with it on the others.
    pub fn take_along_axis(&self, axis: usize, indices: &Self) -> Result<Self> {
        let others = with_length(self.shape(), axis, 1);
        if indices.rank() != self.rank() || broadcast_shapes(&others, indices.shape()).is_err() {
            let shapes = [indices, self].map(|tensor| ShapeText(tensor.shape()));
            return Err(invalid(format!(
                "indices of shape {} do not suit an array of shape {}",
                shapes[0], shapes[1]
            )));
        }
        let stride: u64 = self.shape()[axis + 1..].iter().product();
        let line_starts = Self::iota(self.shape())?.narrow(axis, 0, self.shape()[axis].min(1));
        let places =
            indices.cast(Element::Int64).with(Binary::Multiply, stride).binary(Binary::Add, &line_starts)?;
        self.flatten()?.gather(&[places])
    }

    /// With each value put at its place in row-major order, or combined with what is there. A negative place is skipped.
    /// Of values that are put at one place, any may be the one that stays.
    pub fn scatter(&self, places: &Self, values: &Self, combine: Option<Binary>) -> Result<Self> {
        let values = values.cast(self.element()).broadcast_to(places.shape())?;
        if places.size() == 0 {
            return Ok(self.clone());
        }
        // A GPU changes no less than a word atomically.
        let element = if combine.is_some() { self.element().widened() } else { self.element() };
        let operands =
            smallvec![self.cast(element).to_node(), places.to_node(), values.cast(element).to_node()];
        Ok(Self::primitive(Op::Scatter(combine), element, self.shape(), operands).cast(self.element()))
    }

    /// The same, where the last of the values for one place stays. No place may be negative.
    pub fn scatter_in_order(&self, places: &Self, values: &Self) -> Result<Self> {
        let count = places.size();
        if count <= 1 || values.size() == 1 || values.as_constant().is_some() {
            return self.scatter(places, values, None);
        }
        let values = values.broadcast_to(places.shape())?.flatten()?;
        let places = places.flatten()?;
        if self.size() / MAX_TABLE_RATIO <= count {
            let turns = Self::iota(&[count])?.cast(counting_type(count));
            let none = Self::full(turns.element(), &[self.size()], 0)?;
            let last_turns = none.scatter(&places, &turns, Some(Binary::Maximum))?;
            let is_last = last_turns.take(0, &places)?.binary(Binary::Equal, &turns)?;
            return self.scatter(&places.only_where(&is_last, -1)?, &values, None);
        }
        let order = places.copied().bounded(Bounds::below(self.size())).argsort(0, false)?;
        let sorted = places.take(0, &order)?;
        let next_turns = Self::iota(&[count])?.with(Binary::Add, 1);
        let next = sorted.take(0, &next_turns)?.only_where(&next_turns.with(Binary::Less, count), -1)?;
        let is_last = sorted.binary(Binary::NotEqual, &next)?;
        self.scatter(&sorted.only_where(&is_last, -1)?, &values.take(0, &order)?, None)
    }
}

/// The cheapest signed type that can count this far.
pub(super) fn counting_type(most: u64) -> Element {
    if most < 1 << 30 { Element::Int32 } else { Element::Int64 }
}
