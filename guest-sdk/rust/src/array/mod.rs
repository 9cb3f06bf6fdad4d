//! Arrays without kernels.
//!
//! ```no_run
//! use warpbox::Array;
//!
//! let x = Array::from_slice(&[1.0f32, 2.0, 3.0]);
//! let y = (&x * 2.0 + 1.0).sqrt(); // Nothing has run yet.
//! assert!(y.gt(2.0).select(&y, 0.0).sum(..).item()? > 4.8); // One kernel.
//! # Ok::<(), warpbox::Error>(())
//! ```
//!
//! An operation only notes what is to be computed, and the host fuses a chain of them into one kernel. One that is
//! wrong, such as adding shapes that do not broadcast, gives an array that holds the error. So does everything made
//! from that, and whatever reads it returns the error.

mod elements;
mod operations;
mod subscripts;

use std::marker::PhantomData;
use std::rc::Rc;

use bytemuck::Pod;

pub use self::elements::{Bits, Element, Number, Operand, Real};
pub use self::subscripts::{Axes, NewAxis, Step, Subscript, Subscripts};
use crate::sys::{arrays, compute};
use crate::{Buffer, Error, Result, Values};

/// A value with a shape, in `f32`, `f64`, `i32` or `bool`. Nothing changes it, and a clone is cheap.
#[derive(Clone, Debug)]
pub struct Array<T> {
    raw: Result<Rc<arrays::Array>>,
    element: PhantomData<T>,
}

/// An [`Array`] of any type.
pub trait AnyArray {
    /// The handle, or the error that the array holds.
    fn raw(&self) -> Result<&arrays::Array>;
}

impl<T> AnyArray for Array<T> {
    fn raw(&self) -> Result<&arrays::Array> {
        self.raw.as_deref().map_err(Error::clone)
    }
}

/// Queues the computing of these arrays. Those of one shape come from one kernel.
pub fn evaluate(list: &[&dyn AnyArray]) -> Result<()> {
    Ok(arrays::evaluate(&handles(list)?)?)
}

pub(crate) fn handles<'a>(list: &[&'a dyn AnyArray]) -> Result<Vec<&'a arrays::Array>> {
    list.iter().map(|array| array.raw()).collect()
}

impl<T: Element> Array<T> {
    /// The outer error is one that an operand holds, and the inner one is the host's. The array holds either.
    fn make(call: impl FnOnce() -> Result<std::result::Result<arrays::Array, compute::Error>>) -> Self {
        Self { raw: call().and_then(|made| Ok(Rc::new(made?))), element: PhantomData }
    }

    /// With one axis.
    pub fn from_slice(values: &[T]) -> Self {
        Self::make(|| {
            Ok(arrays::Array::from_bytes(T::TYPE, &[values.len() as u64], bytemuck::cast_slice(values)))
        })
    }

    /// `value`, broadcast. It takes no memory.
    pub fn full(shape: &[u64], value: impl Operand<T>) -> Self {
        Self::make(|| Ok(arrays::Array::full(Some(T::TYPE), shape, &value.operand()?)))
    }

    /// `start + i * step` for each `i` below `len`.
    pub fn arange(start: f64, step: f64, len: u64) -> Self {
        Self::make(|| Ok(arrays::Array::arange(T::TYPE, start, step, len)))
    }

    /// Wraps a handle, whose elements must be of this type.
    pub fn from_raw(raw: arrays::Array) -> Self {
        Self::make(|| {
            let element = raw.element();
            if element != T::TYPE {
                return Err(Error::invalid(format!("the array has {element:?}, not {:?}", T::TYPE)));
            }
            Ok(Ok(raw))
        })
    }

    pub fn shape(&self) -> Result<Vec<u64>> {
        Ok(self.raw()?.shape())
    }

    /// How many elements it has.
    pub fn size(&self) -> Result<u64> {
        Ok(self.shape()?.iter().product())
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        Ok(self.raw()?.read(0, self.size()?)?)
    }

    /// Computes it, and fetches the elements in row-major order.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.bytes().map(T::decode)
    }

    /// The same for an array of one element.
    pub fn item(&self) -> Result<T> {
        match self.size()? {
            1 => Ok(T::decode(self.raw()?.read(0, 1)?)[0]),
            size => Err(Error::invalid(format!("an array of {size} elements is not one number"))),
        }
    }

    /// Computes it and waits, without fetching it.
    pub fn wait(&self) -> Result<()> {
        Ok(self.raw()?.to_buffer()?.wait()?)
    }
}

impl<T: Element + Pod> Array<T> {
    /// [`to_vec`](Self::to_vec) with one copy fewer.
    pub fn read(&self) -> Result<Values<T>> {
        self.bytes().map(Values::new)
    }

    /// A snapshot, with one axis. Later writes to the buffer do not change it.
    pub fn from_buffer(buffer: &Buffer<T>) -> Self {
        Self::make(|| Ok(arrays::Array::from_buffer(T::TYPE, &[buffer.len()], buffer.raw())))
    }

    /// Queues the computing, and gives a read-only view of the elements, for a kernel.
    pub fn to_buffer(&self) -> Result<Buffer<T>> {
        Buffer::from_raw(self.raw()?.to_buffer()?)
    }
}

/// With no copy, unless the buffer has other views.
impl<T: Element + Pod> From<Buffer<T>> for Array<T> {
    fn from(buffer: Buffer<T>) -> Self {
        Self::make(|| Ok(arrays::Array::take_buffer(T::TYPE, &[buffer.len()], buffer.into_raw())))
    }
}
