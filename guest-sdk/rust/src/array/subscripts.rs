//! Rust's ranges and tuples as NumPy's indices.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use super::elements::Bits;
use super::value::{AnyArray, Array};
use crate::Result;
use crate::sys::tensors::{self, Span};

/// One item of an index: a place, a range, [`Step`], [`NewAxis`], [`Ellipsis`], or an array of integers or a mask.
/// Negative numbers count from the end.
pub trait Subscript {
    #[doc(hidden)]
    fn subscript(&self) -> Result<tensors::Subscript<'_>>;
}

/// A [`Subscript`], or a tuple of up to six. Axes that it does not name are kept whole.
pub trait Subscripts {
    #[doc(hidden)]
    fn subscripts(&self) -> Result<Vec<tensors::Subscript<'_>>>;
}

/// A range with a step, as in Python: `Step(.., -1)` reverses an axis.
#[derive(Clone, Copy, Debug)]
pub struct Step<R>(pub R, pub i64);

/// Adds an axis of length 1.
#[derive(Clone, Copy, Debug)]
pub struct NewAxis;

/// As many whole axes as the other items leave.
#[derive(Clone, Copy, Debug)]
pub struct Ellipsis;

impl Subscript for i64 {
    fn subscript(&self) -> Result<tensors::Subscript<'_>> {
        Ok(tensors::Subscript::At(*self))
    }
}

impl Subscript for NewAxis {
    fn subscript(&self) -> Result<tensors::Subscript<'_>> {
        Ok(tensors::Subscript::NewAxis)
    }
}

impl Subscript for Ellipsis {
    fn subscript(&self) -> Result<tensors::Subscript<'_>> {
        Ok(tensors::Subscript::Ellipsis)
    }
}

impl<T: Bits> Subscript for Array<T> {
    fn subscript(&self) -> Result<tensors::Subscript<'_>> {
        self.raw().map(tensors::Subscript::Array)
    }
}

impl<T: Bits> Subscript for &Array<T> {
    fn subscript(&self) -> Result<tensors::Subscript<'_>> {
        (**self).subscript()
    }
}

macro_rules! ranges {
    ($($ty:ty: $range:pat => $start:expr, $stop:expr;)*) => {$(
        impl Subscript for Step<$ty> {
            fn subscript(&self) -> Result<tensors::Subscript<'_>> {
                let Step($range, step) = self;
                Ok(tensors::Subscript::Span(Span { start: $start, stop: $stop, step: *step }))
            }
        }

        impl Subscript for $ty {
            fn subscript(&self) -> Result<tensors::Subscript<'_>> {
                let $range = self;
                Ok(tensors::Subscript::Span(Span { start: $start, stop: $stop, step: 1 }))
            }
        }
    )*};
}

ranges! {
    Range<i64>: range => Some(range.start), Some(range.end);
    RangeFrom<i64>: range => Some(range.start), None;
    RangeTo<i64>: range => None, Some(range.end);
    RangeFull: _ => None, None;
}

impl<S: Subscript> Subscripts for S {
    fn subscripts(&self) -> Result<Vec<tensors::Subscript<'_>>> {
        Ok(vec![self.subscript()?])
    }
}

macro_rules! tuples {
    ($(($($item:ident)*))*) => {$(
        #[allow(non_snake_case)]
        impl<$($item: Subscript),*> Subscripts for ($($item,)*) {
            fn subscripts(&self) -> Result<Vec<tensors::Subscript<'_>>> {
                let ($($item,)*) = self;
                Ok(vec![$($item.subscript()?),*])
            }
        }
    )*};
}

tuples!((A B) (A B C) (A B C D) (A B C D E) (A B C D E F));

/// One subscript for the axis at `position`, with the axes before it kept whole.
pub(super) struct OnAxis<S> {
    pub position: usize,
    pub subscript: S,
}

impl<S: Subscript> Subscripts for OnAxis<S> {
    fn subscripts(&self) -> Result<Vec<tensors::Subscript<'_>>> {
        let before = (0..self.position).map(|_| RangeFull.subscript());
        before.chain([self.subscript.subscript()]).collect()
    }
}
