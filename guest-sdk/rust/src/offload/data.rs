//! Data that moves between the program and the device only when it is needed.

use std::cell::OnceCell;
use std::fmt;
use std::ops::Deref;

use super::{Arguments, Input};
use crate::array::{AnyArray, Number};
use crate::{Array, Result};

/// Numbers that are in the program's memory, on the device, or both, and that move only when they are needed.
///
/// It is used like a slice, which fetches it, and panics if that fails. Between offloaded functions that take and
/// return it, results stay on the device.
pub struct Data<T> {
    /// At least one of these two is set.
    in_memory: OnceCell<Box<dyn Deref<Target = [T]>>>,
    on_device: OnceCell<Array<T>>,
    len: usize,
}

impl<T: Number> Data<T> {
    /// Its elements in row-major order.
    pub fn from_array(array: &Array<T>) -> Result<Self> {
        let len = array.size()?.try_into().unwrap_or(usize::MAX);
        Ok(Self { in_memory: OnceCell::new(), on_device: array.flatten().into(), len })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether it is in the program's memory.
    pub fn is_fetched(&self) -> bool {
        self.in_memory.get().is_some()
    }

    pub fn fetch(&self) -> Result<&[T]> {
        if let Some(values) = self.in_memory.get() {
            return Ok(values);
        }
        let values = self.array().read()?;
        Ok(self.in_memory.get_or_init(|| Box::new(values)))
    }

    /// Uploads it, unless that has been done.
    pub fn array(&self) -> Array<T> {
        if let Some(array) = self.on_device.get() {
            return array.clone();
        }
        let array = Array::from_slice(self);
        // An upload that failed is not kept, so that the next use tries again.
        if array.raw().is_err() {
            return array;
        }
        self.on_device.get_or_init(|| array).clone()
    }
}

impl<T: Number> Deref for Data<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.fetch().unwrap_or_else(|error| panic!("{error}"))
    }
}

impl<T: Number> From<Vec<T>> for Data<T> {
    fn from(values: Vec<T>) -> Self {
        Self {
            len: values.len(),
            in_memory: OnceCell::from(Box::new(values) as Box<_>),
            on_device: OnceCell::new(),
        }
    }
}

impl<T: Number> FromIterator<T> for Data<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}

impl<T: Number + fmt::Debug> fmt::Debug for Data<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self[..].fmt(f)
    }
}

impl<T: Number> Input for &Data<T> {
    type Twin = Array<T>;

    fn note<'a>(&'a self, arguments: &mut Arguments<'a>) {
        arguments.add::<T>(self.len, self.on_device.get().is_none(), !self.is_fetched());
        if let Some(array) = self.on_device.get() {
            arguments.arrays.push(array);
        }
    }

    fn twin(&self) -> Array<T> {
        self.array()
    }
}
