//! Bytes that the host returned, seen as elements without a copy.

use std::fmt;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

/// Elements that were read from a buffer, where the host put them. It is used like a slice.
pub struct Values<T>(Held<T>);

/// The host returns bytes, which allocators align well enough for nearly any element.
enum Held<T> {
    Bytes(Vec<u8>),
    Copied(Vec<T>),
}

impl<T: Pod> Values<T> {
    pub(crate) fn new(bytes: Vec<u8>) -> Self {
        let is_aligned = bytes.as_ptr().cast::<T>().is_aligned();
        Self(if is_aligned { Held::Bytes(bytes) } else { Held::Copied(bytemuck::pod_collect_to_vec(&bytes)) })
    }
}

impl<T: Pod> Deref for Values<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match &self.0 {
            Held::Bytes(bytes) => bytemuck::cast_slice(bytes),
            Held::Copied(values) => values,
        }
    }
}

impl<T: Pod> DerefMut for Values<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.0 {
            Held::Bytes(bytes) => bytemuck::cast_slice_mut(bytes),
            Held::Copied(values) => values,
        }
    }
}

impl<T: Pod> From<Values<T>> for Vec<T> {
    fn from(values: Values<T>) -> Self {
        match values.0 {
            Held::Bytes(bytes) => bytemuck::try_cast_vec(bytes)
                .unwrap_or_else(|(_, bytes)| bytemuck::pod_collect_to_vec(&bytes)),
            Held::Copied(values) => values,
        }
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for Values<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self[..].fmt(f)
    }
}
