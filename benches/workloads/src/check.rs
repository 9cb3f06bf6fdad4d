//! Compares a result with its CPU reference.

use std::ops::Range;

use crate::random::Random;
use crate::{Array, Size};

const SAMPLES: usize = 48;

/// An element may differ from its reference by `absolute + relative * |reference|`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

impl Tolerance {
    pub const fn absolute(absolute: f64) -> Self {
        Self { absolute, relative: 0.0 }
    }

    pub const fn relative(relative: f64) -> Self {
        Self { absolute: 0.0, relative }
    }
}

/// What some elements of an array of `f32` or `f64` must be.
#[derive(Debug)]
pub struct Check {
    pub array: Array,
    /// The download that holds the array's bytes, if the plan reads them.
    pub download: Option<usize>,
    name: &'static str,
    element_bytes: usize,
    tolerance: Tolerance,
    wanted: Vec<(usize, f64)>,
}

/// Every index at test size. Otherwise the first, the last and some at random.
pub(crate) fn indices(size: Size, len: usize) -> Vec<usize> {
    if size == Size::Test || len <= SAMPLES {
        return (0..len).collect();
    }
    let mut random = Random::new();
    (0..SAMPLES).map(|_| random.below(len)).chain([0, len - 1]).collect()
}

/// The [`indices`], each with its reference value.
pub(crate) fn sample(size: Size, len: usize, reference: impl Fn(usize) -> f64) -> Vec<(usize, f64)> {
    indices(size, len).into_iter().map(|index| (index, reference(index))).collect()
}

impl Check {
    pub(crate) fn of<T>(
        name: &'static str,
        array: Array,
        tolerance: Tolerance,
        wanted: Vec<(usize, f64)>,
    ) -> Self {
        assert!(!wanted.is_empty(), "the check of {name} is about no element");
        Self { array, download: None, name, element_bytes: size_of::<T>(), tolerance, wanted }
    }

    /// The bytes of each element that has a reference.
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.wanted.iter().map(|(index, _)| index * self.element_bytes..(index + 1) * self.element_bytes)
    }

    /// Checks a copy of the whole array.
    pub fn bytes(&self, bytes: &[u8]) -> Result<(), String> {
        self.fetching(|range| Ok(bytes[range].to_vec()))
    }

    /// Checks the array by asking for the bytes of each element that has a reference.
    pub fn fetching(&self, fetch: impl Fn(Range<usize>) -> Result<Vec<u8>, String>) -> Result<(), String> {
        for (&(index, wanted), range) in self.wanted.iter().zip(self.ranges()) {
            let bytes = fetch(range)?;
            let found = match bytes.len() {
                4 => f64::from(bytemuck::pod_read_unaligned::<f32>(&bytes)),
                _ => bytemuck::pod_read_unaligned(&bytes),
            };
            let allowed = self.tolerance.absolute + self.tolerance.relative * wanted.abs();
            let is_close = (found - wanted).abs() <= allowed;
            if !is_close {
                return Err(format!("{}[{index}] is {found}, not {wanted} within {allowed:.1e}", self.name));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::{Array, Check, Tolerance};

    #[test]
    fn only_values_within_the_tolerance_pass() {
        let check = Check::of::<f32>("x", Array(0), Tolerance::relative(0.01), vec![(1, 100.0)]);
        let passes = |value: f32| check.bytes(bytemuck::cast_slice(&[0.0, value])).is_ok();
        assert_eq!([100.5, 102.0, 98.0, f32::NAN].map(passes), [true, false, false, false]);
    }
}
