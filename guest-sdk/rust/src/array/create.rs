//! New arrays.

use bytemuck::Pod;

use super::elements::{Element, Real};
use super::operand::{Operand, weak};
use super::subscripts::NewAxis;
use super::value::{Array, signed};
use crate::sys::tensors;
use crate::{Buffer, Error};

/// The options of an operation that makes an array: its type, and then its shape.
pub(super) fn type_and_shape<T: Element>(shape: &[u64]) -> Vec<i64> {
    [T::code().into()].into_iter().chain(shape.iter().copied().map(signed)).collect()
}

impl<T: Element> Array<T> {
    /// With one axis.
    pub fn from_slice(values: &[T]) -> Self {
        let shape = [values.len() as u64];
        let raw = tensors::Array::from_bytes(T::code(), &shape, bytemuck::cast_slice(values));
        Self::new(raw.map_err(Error::from))
    }

    /// `value`, broadcast. It takes no memory until it is computed.
    pub fn full(shape: &[u64], value: impl Operand<T>) -> Self {
        Self::apply("full", [value.operand()], &type_and_shape::<T>(shape))
    }

    pub fn zeros(shape: &[u64]) -> Self {
        Self::apply("full", [weak(false)], &type_and_shape::<T>(shape))
    }

    pub fn ones(shape: &[u64]) -> Self {
        Self::apply("full", [weak(true)], &type_and_shape::<T>(shape))
    }

    /// `start + i * step` for each `i` below `len`.
    pub fn arange(start: f64, step: f64, len: u64) -> Self {
        // Whole numbers are worked out as integers, which stay exact past 2^53.
        let operand = |number: f64| {
            let is_whole = number.fract() == 0.0 && number.abs() < i64::MAX as f64;
            if is_whole && !T::IS_REAL { weak(number as i64) } else { weak(number) }
        };
        Self::apply("arange", [operand(start), operand(step)], &type_and_shape::<T>(&[len]))
    }

    /// The square matrix with ones on its diagonal.
    pub fn identity(len: u64) -> Self {
        let places = Array::<i64>::arange(0.0, 1.0, len);
        places.slice((.., NewAxis)).eq(&places).cast()
    }
}

impl<T: Real> Array<T> {
    /// `len` evenly spaced numbers, from `first` to exactly `last`.
    pub fn linspace(first: f64, last: f64, len: u64) -> Self {
        if len < 2 {
            return Self::arange(first, 0.0, len);
        }
        let step = (last - first) / (len - 1) as f64;
        let is_last = Array::<i64>::arange(0.0, 1.0, len).eq(signed(len - 1));
        is_last.select(last, Array::<f64>::arange(first, step, len)).cast()
    }
}

impl<T: Element + Pod> Array<T> {
    /// With one axis. A stored or read-only buffer is not copied, so the array shows what is later written through
    /// another view of that buffer. Of any other buffer this is a snapshot.
    pub fn from_buffer(buffer: &Buffer<T>) -> Self {
        Self::new(tensors::Array::from_buffer(T::code(), &[buffer.len()], buffer.raw()).map_err(Error::from))
    }
}

/// With no copy, unless the buffer can be written and has other views.
impl<T: Element + Pod> From<Buffer<T>> for Array<T> {
    fn from(buffer: Buffer<T>) -> Self {
        let shape = [buffer.len()];
        Self::new(tensors::Array::take_buffer(T::code(), &shape, buffer.into_raw()).map_err(Error::from))
    }
}
