//! Tensors whose elements are in the host's memory.

use std::any::Any;
use std::sync::Arc;

use crate::error::{Result, invalid};
use crate::shape::{ShapeText, check_shape};
use crate::{Bounds, Element, Node, Number, Source, Tensor};

/// The range of no more integers than this is found on the host. As indices, they then need no check on the device.
const MAX_MEASURED: u64 = 1 << 16;

/// Little-endian elements in row-major order. Whoever runs a program that reads them uploads them to a new buffer.
pub struct Literal(pub Vec<u8>);

impl Source for Literal {
    fn bytes(&self) -> u64 {
        self.0.len() as u64
    }

    fn alignment(&self) -> u64 {
        u64::MAX
    }
}

impl Node {
    pub fn literal(&self) -> Option<Arc<Literal>> {
        let source: Arc<dyn Any + Send + Sync> = self.source()?;
        source.downcast().ok()
    }

    /// Notes the range of its integers, if they are few. `data` has them all.
    pub fn measure(&self, data: &[u8]) {
        if self.element().is_integer() && self.size() <= MAX_MEASURED {
            let integers = self.element().decode_all(data).map(Number::as_integer);
            if let Some(bounds) = integers.map(|integer| Bounds::new(integer, integer)).reduce(Bounds::union)
            {
                self.set_bounds(bounds);
            }
        }
    }
}

/// Refuses data whose length is not that of this type and shape.
pub fn check_data_size(element: Element, shape: &[u64], bytes: u64) -> Result<()> {
    let wanted = check_shape(shape)? * element.bytes();
    if wanted == bytes {
        return Ok(());
    }
    let shape = ShapeText(shape);
    Err(invalid(format!(
        "an array of {element} with shape {shape} takes {wanted} bytes, but was given {bytes}"
    )))
}

impl Tensor {
    pub fn of_literal(element: Element, shape: &[u64], literal: Arc<Literal>) -> Result<Self> {
        check_data_size(element, shape, literal.bytes())?;
        let tensor = Self::of_source(element, shape, literal.clone())?;
        tensor.viewed().measure(&literal.0);
        Ok(tensor)
    }

    /// With a number for each element. If they are all the same, it is a constant, which needs no memory.
    pub fn of_numbers(element: Element, shape: &[u64], numbers: &[Number]) -> Result<Self> {
        let first = numbers.first().copied().unwrap_or(Number::Integer(0));
        let is_uniform = numbers.iter().all(|number| element.encode(*number) == element.encode(first));
        if is_uniform {
            return Self::full(element, &[numbers.len() as u64], first)?.reshape(shape);
        }
        Self::of_literal(element, shape, Arc::new(Literal(element.encode_all(numbers))))
    }

    /// A vector of int64.
    pub fn of_integers(integers: impl IntoIterator<Item = impl Into<Number>>) -> Result<Self> {
        let numbers: Vec<Number> = integers.into_iter().map(Into::into).collect();
        Self::of_numbers(Element::Int64, &[numbers.len() as u64], &numbers)
    }
}
