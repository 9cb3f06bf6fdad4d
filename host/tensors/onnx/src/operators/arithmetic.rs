//! Short names for what formulas use most.

use warpbox_tensor::{Binary, Bounds, Element, Number, Tensor, Unary};

use crate::error::Result;

pub(super) trait Arithmetic {
    fn plus(&self, other: &Tensor) -> Result<Tensor>;
    fn minus(&self, other: &Tensor) -> Result<Tensor>;
    fn times(&self, other: &Tensor) -> Result<Tensor>;
    fn over(&self, other: &Tensor) -> Result<Tensor>;
    /// Of bools.
    fn and(&self, other: &Tensor) -> Result<Tensor>;

    /// These take numbers of the tensor's own type.
    fn scaled(&self, factor: impl Into<Number>) -> Tensor;
    fn shifted(&self, term: impl Into<Number>) -> Tensor;
    fn clamped(&self, least: impl Into<Number>, most: impl Into<Number>) -> Tensor;
    /// One minus each element.
    fn complement(&self) -> Tensor;
    /// Whether each element is a place on an axis of this length.
    fn is_below(&self, length: u64) -> Result<Tensor>;
    /// Whole numbers as int64, each moved to the nearest place on an axis of this length.
    fn nearest_places(&self, length: u64) -> Tensor;

    /// In float32, if it is of a short real type. An operator rounds only its result.
    fn wide(&self) -> Tensor;
    fn sigmoid(&self) -> Tensor;
    /// A vector as a tensor of this rank, with its elements along one axis.
    fn along(&self, axis: usize, rank: usize) -> Result<Tensor>;
    /// Drops an axis. `place` must be on it.
    fn at(&self, axis: usize, place: u64) -> Tensor;
}

impl Arithmetic for Tensor {
    fn plus(&self, other: &Tensor) -> Result<Tensor> {
        self.binary(Binary::Add, other)
    }

    fn minus(&self, other: &Tensor) -> Result<Tensor> {
        self.binary(Binary::Subtract, other)
    }

    fn times(&self, other: &Tensor) -> Result<Tensor> {
        self.binary(Binary::Multiply, other)
    }

    fn over(&self, other: &Tensor) -> Result<Tensor> {
        self.binary(Binary::Divide, other)
    }

    fn and(&self, other: &Tensor) -> Result<Tensor> {
        self.binary(Binary::And, other)
    }

    fn scaled(&self, factor: impl Into<Number>) -> Tensor {
        let factor = factor.into();
        if factor.as_real() == 1.0 { self.clone() } else { self.with(Binary::Multiply, factor) }
    }

    fn shifted(&self, term: impl Into<Number>) -> Tensor {
        self.with(Binary::Add, term)
    }

    fn clamped(&self, least: impl Into<Number>, most: impl Into<Number>) -> Tensor {
        self.with(Binary::Maximum, least).with(Binary::Minimum, most)
    }

    fn complement(&self) -> Tensor {
        self.unary(Unary::Negative).shifted(1)
    }

    fn is_below(&self, length: u64) -> Result<Tensor> {
        self.with(Binary::GreaterEqual, 0).and(&self.with(Binary::Less, length))
    }

    fn nearest_places(&self, length: u64) -> Tensor {
        let last = length.saturating_sub(1);
        // A real may be too large to cast, and NaN is cast to any integer.
        let whole = if self.element().is_real() { self.clamped(0, last) } else { self.clone() };
        whole.cast(Element::Int64).clamped(0, last).bounded(Bounds::new(0, last))
    }

    fn wide(&self) -> Tensor {
        if self.element().is_half() { self.cast(Element::Float32) } else { self.clone() }
    }

    fn sigmoid(&self) -> Tensor {
        self.unary(Unary::Negative).unary(Unary::Exp).shifted(1).unary(Unary::Reciprocal)
    }

    fn along(&self, axis: usize, rank: usize) -> Result<Tensor> {
        let shape: Vec<u64> = (0..rank).map(|other| if other == axis { self.size() } else { 1 }).collect();
        self.reshape(&shape)
    }

    fn at(&self, axis: usize, place: u64) -> Tensor {
        self.with_layout(self.layout().clone().at(axis, place))
    }
}

/// 0, 1, 2 and so on, along one axis of a tensor of this rank.
pub(super) fn counting(length: u64, axis: usize, rank: usize) -> Result<Tensor> {
    Tensor::iota(&[length])?.along(axis, rank)
}
