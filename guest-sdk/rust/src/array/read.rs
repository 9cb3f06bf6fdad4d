//! Ways to have an array computed, and to get its elements.

use bytemuck::Pod;

use super::elements::Element;
use super::value::{AnyArray, Array, handles};
use crate::sys::tensors;
use crate::{Buffer, Error, Result, Values};

/// Queues the computing of these arrays. What they have in common is computed once.
pub fn evaluate(list: &[&dyn AnyArray]) -> Result<()> {
    Ok(tensors::evaluate(&handles(list)?)?)
}

impl<T: Element> Array<T> {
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
            1 => Ok(self.to_vec()?[0]),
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

    /// Queues the computing, and gives a read-only buffer of the elements as they are now.
    pub fn to_buffer(&self) -> Result<Buffer<T>> {
        Buffer::from_raw(self.raw()?.to_buffer()?)
    }
}
