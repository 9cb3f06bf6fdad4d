//! Seeded random numbers.

use std::ops::{Bound, RangeBounds};

use super::create::type_and_shape;
use super::elements::{Integer, Real};
use super::operand::weak;
use super::value::{Array, RawOperand, signed};
use crate::sys::tensors;
use crate::{Error, Result};

/// Makes random arrays on the device. The same seed and calls give the same numbers on every device and in every SDK.
/// They are not fit for secrets.
#[derive(Clone, Debug)]
pub struct Generator {
    seed: u64,
    /// Each call takes the next stream of numbers that the seed has.
    next_stream: u64,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { seed, next_stream: 0 }
    }

    fn next_key(&mut self) -> [RawOperand<'static>; 2] {
        let stream = self.next_stream;
        self.next_stream += 1;
        [weak(self.seed), weak(stream)]
    }

    /// From 0 up to, but without, 1.
    pub fn uniform<T: Real>(&mut self, shape: &[u64]) -> Array<T> {
        Array::apply("random.uniform", self.next_key(), &type_and_shape::<T>(shape))
    }

    /// With a mean of 0 and a standard deviation of 1.
    pub fn normal<T: Real>(&mut self, shape: &[u64]) -> Array<T> {
        Array::apply("random.normal", self.next_key(), &type_and_shape::<T>(shape))
    }

    /// Each integer of the range is as likely.
    pub fn integers<T: Integer>(&mut self, range: impl RangeBounds<T>, shape: &[u64]) -> Array<T> {
        Array::attempt(|| {
            let ends = ends_of(range)?.map(Ok);
            let operands = self.next_key().into_iter().chain(ends);
            Ok(Array::apply("random.integers", operands, &type_and_shape::<T>(shape)))
        })
    }

    /// The integers below `len`, in a random order. Index an array by them to shuffle it.
    pub fn permutation(&mut self, len: u64) -> Array<i64> {
        Array::apply("random.permutation", self.next_key(), &[signed(len)])
    }
}

/// The least and the greatest integer of a range.
fn ends_of<T: Integer>(range: impl RangeBounds<T>) -> Result<[tensors::Operand<'static>; 2]> {
    let least: i128 = match range.start_bound() {
        Bound::Included(&start) => start.into(),
        Bound::Excluded(&start) => start.into() + 1,
        Bound::Unbounded => T::LEAST.into(),
    };
    let most: i128 = match range.end_bound() {
        Bound::Included(&end) => end.into(),
        Bound::Excluded(&end) => end.into() - 1,
        Bound::Unbounded => T::MOST.into(),
    };
    if least > most {
        return Err(Error::invalid("the range of random integers is empty".into()));
    }
    Ok([least, most].map(|end| match i64::try_from(end) {
        Ok(end) => tensors::Operand::Integer(end),
        Err(_) => tensors::Operand::Natural(end as u64),
    }))
}
