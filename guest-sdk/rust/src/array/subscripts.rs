//! Rust's ranges and tuples as NumPy's indices and axes.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use crate::sys::arrays::{self, Span};

/// One item of an index: a place, a range, [`Step`] or [`NewAxis`]. Negative numbers count from the end.
pub trait Subscript {
    #[doc(hidden)]
    fn subscript(self) -> arrays::Subscript;
}

/// A [`Subscript`], or a tuple of up to six. Axes that it does not name are kept whole.
pub trait Subscripts {
    #[doc(hidden)]
    fn subscripts(self) -> Vec<arrays::Subscript>;
}

/// A range with a step, as in Python: `Step(.., -1)` reverses an axis.
#[derive(Clone, Copy, Debug)]
pub struct Step<R>(pub R, pub i64);

/// Adds an axis of length 1.
#[derive(Clone, Copy, Debug)]
pub struct NewAxis;

impl Subscript for i64 {
    fn subscript(self) -> arrays::Subscript {
        arrays::Subscript::At(self)
    }
}

impl Subscript for NewAxis {
    fn subscript(self) -> arrays::Subscript {
        arrays::Subscript::NewAxis
    }
}

macro_rules! ranges {
    ($($ty:ty: $range:pat => $start:expr, $stop:expr;)*) => {$(
        impl Subscript for Step<$ty> {
            fn subscript(self) -> arrays::Subscript {
                let Step($range, step) = self;
                arrays::Subscript::Span(Span { start: $start, stop: $stop, step })
            }
        }

        impl Subscript for $ty {
            fn subscript(self) -> arrays::Subscript {
                Step(self, 1).subscript()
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
    fn subscripts(self) -> Vec<arrays::Subscript> {
        vec![self.subscript()]
    }
}

macro_rules! tuples {
    ($(($($item:ident)*))*) => {$(
        #[allow(non_snake_case)]
        impl<$($item: Subscript),*> Subscripts for ($($item,)*) {
            fn subscripts(self) -> Vec<arrays::Subscript> {
                let ($($item,)*) = self;
                vec![$($item.subscript()),*]
            }
        }
    )*};
}

tuples!((A B) (A B C) (A B C D) (A B C D E) (A B C D E F));

/// What to reduce: an axis, an array of axes, or `..` for all.
pub trait Axes {
    #[doc(hidden)]
    fn axes(&self) -> Option<&[i32]>;
}

impl Axes for i32 {
    fn axes(&self) -> Option<&[i32]> {
        Some(std::slice::from_ref(self))
    }
}

impl<const N: usize> Axes for [i32; N] {
    fn axes(&self) -> Option<&[i32]> {
        Some(self)
    }
}

impl Axes for RangeFull {
    fn axes(&self) -> Option<&[i32]> {
        None
    }
}
