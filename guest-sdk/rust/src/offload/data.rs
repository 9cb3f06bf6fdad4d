use std::cell::OnceCell;
use std::fmt;
use std::ops::Deref;

use super::{Arguments, Input};
use crate::array::Number;
use crate::{Array, Result};

/// Numbers that are in the program's memory, on the device, or both, and that move only when they are needed.
///
/// It is used like a slice, which fetches it, and panics if that fails. Between offloaded functions that take and
/// return it, results stay on the device.
pub struct Data<T> {
    here: OnceCell<Box<dyn Deref<Target = [T]>>>,
    there: OnceCell<Array<T>>,
    len: usize,
}

impl<T: Number> Data<T> {
    /// Its elements in row-major order.
    pub fn from_array(array: &Array<T>) -> Result<Self> {
        let len = array.size()?.try_into().unwrap_or(usize::MAX);
        Ok(Self { here: OnceCell::new(), there: array.reshape(&[-1]).into(), len })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether it is in the program's memory.
    pub fn is_fetched(&self) -> bool {
        self.here.get().is_some()
    }

    pub fn fetch(&self) -> Result<&[T]> {
        if let Some(here) = self.here.get() {
            return Ok(here);
        }
        let values = self.array().read()?;
        Ok(self.here.get_or_init(|| Box::new(values)))
    }

    /// Uploads it, unless that has been done.
    pub fn array(&self) -> Array<T> {
        self.there.get().cloned().unwrap_or_else(|| {
            let array = Array::from_slice(self);
            if crate::array::AnyArray::raw(&array).is_ok() {
                self.there.get_or_init(|| array).clone()
            } else {
                array
            }
        })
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
        Self { len: values.len(), here: OnceCell::from(Box::new(values) as Box<_>), there: OnceCell::new() }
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
        arguments.add::<T>(self.len, self.there.get().is_none(), !self.is_fetched());
        if let Some(array) = self.there.get() {
            arguments.arrays.push(array);
        }
    }

    fn twin(&self) -> Array<T> {
        self.array()
    }
}
