//! Typed buffers. They count in elements, and the host in bytes.

use std::marker::PhantomData;
use std::ops::RangeBounds;

use bytemuck::Pod;

use crate::element::element_code;
use crate::range::{end_of, length_between, start_of};
use crate::sys::compute;
use crate::sys::wasi::io::poll::Pollable;
use crate::{Error, Pointer, Result, Values};

/// An array that kernels can use. Lengths and offsets count elements. Dropping it never waits.
///
/// Elements that a failed launch may have written are *spoiled*: reading them, or anything computed
/// from them, gives that launch's error until [`write`](Self::write), [`fill`](Self::fill) or
/// [`copy_from`](Self::copy_from) replaces them.
#[derive(Debug)]
pub struct Buffer<T> {
    raw: compute::Buffer,
    len: u64,
    element: PhantomData<T>,
}

/// Too large a count gives too large a size, which the host then refuses.
pub(crate) fn bytes<T>(count: u64) -> u64 {
    count.saturating_mul(size_of::<T>() as u64)
}

impl<T: Pod> Buffer<T> {
    fn new(raw: compute::Buffer, len: u64) -> Self {
        const { assert!(size_of::<T>() > 0, "an element must have a size") };
        Self { raw, len, element: PhantomData }
    }

    pub fn zeroed(len: u64) -> Result<Self> {
        Ok(Self::new(compute::Buffer::zeroed(bytes::<T>(len))?, len))
    }

    pub fn from_slice(values: &[T]) -> Result<Self> {
        Ok(Self::new(compute::Buffer::from_bytes(bytemuck::cast_slice(values))?, values.len() as u64))
    }

    /// Wraps a handle, whose size must be a whole number of elements.
    pub fn from_raw(raw: compute::Buffer) -> Result<Self> {
        let size = raw.size();
        let element = bytes::<T>(1);
        if !size.is_multiple_of(element) {
            return Err(Error::invalid(format!(
                "{size} bytes are not a whole number of {element}-byte elements"
            )));
        }
        Ok(Self::new(raw, size / element))
    }

    /// A view of all of a handle that is only lent, as one from another component is.
    pub fn view_of(raw: &compute::Buffer) -> Result<Self> {
        Self::from_raw(raw.slice(0, raw.size())?)
    }

    pub fn raw(&self) -> &compute::Buffer {
        &self.raw
    }

    pub fn into_raw(self) -> compute::Buffer {
        self.raw
    }

    /// A buffer can hold more than a guest's `usize` can count.
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// A view of some elements. A kernel that is given it reaches only those, so launches on
    /// disjoint views run side by side.
    pub fn slice(&self, range: impl RangeBounds<u64>) -> Result<Self> {
        let (start, len) = self.resolve(range)?;
        Ok(Self::new(self.raw.slice(bytes::<T>(start), bytes::<T>(len))?, len))
    }

    /// A view through which nothing can be written.
    pub fn read_only(&self) -> Result<Self> {
        Ok(Self::new(self.raw.read_only()?, self.len))
    }

    /// A view of the same bytes as another type. Any kernel takes a view as `u8`.
    pub fn cast<U: Pod>(&self) -> Result<Buffer<U>> {
        Buffer::from_raw(self.raw.slice(0, bytes::<T>(self.len))?)
    }

    /// An argument that points at one element. The kernel can reach the whole buffer from it.
    pub fn at(&self, index: u64) -> Pointer<'_> {
        Pointer { target: &self.raw, element: element_code::<T>(), offset: bytes::<T>(index) }
    }

    /// Queues a write that starts at element `start`.
    pub fn write(&self, start: u64, values: &[T]) -> Result<()> {
        Ok(self.raw.write(bytes::<T>(start), bytemuck::cast_slice(values))?)
    }

    /// Queues setting every element.
    pub fn fill(&self, value: T) -> Result<()> {
        Ok(self.raw.fill(bytemuck::bytes_of(&value))?)
    }

    /// Queues a copy from a buffer of the same length. The two may overlap.
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        Ok(self.raw.copy_from(&source.raw)?)
    }

    /// Waits for the work that writes these elements, and for no other, and fetches them.
    pub fn read(&self, range: impl RangeBounds<u64>) -> Result<Values<T>> {
        let (start, len) = self.resolve(range)?;
        Ok(Values::new(self.raw.read(bytes::<T>(start), bytes::<T>(len))?))
    }

    /// [`read`](Self::read) of everything, copied once more to make a `Vec`.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        Ok(self.read(..)?.into())
    }

    /// [`read`](Self::read) of one element.
    pub fn get(&self, index: u64) -> Result<T> {
        Ok(bytemuck::pod_read_unaligned(&self.raw.read(bytes::<T>(index), bytes::<T>(1))?))
    }

    /// Waits for the work that writes this buffer, without fetching it.
    pub fn wait(&self) -> Result<()> {
        Ok(self.raw.wait()?)
    }

    /// A way to learn, without blocking, when the work queued so far that writes this is over.
    pub fn pending(&self) -> Result<Pending> {
        Ok(Pending(self.raw.subscribe()?))
    }

    /// The start and length of a range. The host checks them against the buffer.
    fn resolve(&self, range: impl RangeBounds<u64>) -> Result<(u64, u64)> {
        let start = start_of(&range);
        Ok((start, length_between(start, end_of(&range).unwrap_or(self.len))?))
    }
}

/// From [`Buffer::pending`]. Once it is over, a read or a wait tells how the work went.
#[derive(Debug)]
pub struct Pending(Pollable);

impl Pending {
    pub fn is_over(&self) -> bool {
        self.0.ready()
    }

    pub fn block(&self) {
        self.0.block();
    }

    /// The `wasi:io` pollable, to wait for along with others.
    pub fn into_raw(self) -> Pollable {
        self.0
    }
}
