//! Arguments and results on their way between a function's form and its twin's.

use super::{Arguments, Data};
use crate::array::{AnyArray, Element, Number};
use crate::{Array, Result};

/// What an offloaded function can take: a slice, `&Vec`, `&`[`Data`] or a plain number.
pub trait Input {
    /// What its twin gets.
    type Twin;

    #[doc(hidden)]
    fn note<'a>(&'a self, _: &mut Arguments<'a>) {}

    #[doc(hidden)]
    fn twin(&self) -> Self::Twin;
}

/// What it can return: a `Vec`, [`Data`], one [`Element`], or a tuple of up to four of those.
pub trait Output: Sized {
    /// What its twin returns: an array, or a tuple of them.
    type Twin;

    #[doc(hidden)]
    fn arrays(twin: &Self::Twin) -> Vec<&dyn AnyArray>;

    #[doc(hidden)]
    fn from_twin(twin: &Self::Twin) -> Result<Self>;

    #[doc(hidden)]
    fn to_twin(&self) -> Self::Twin;
}

impl Arguments<'_> {
    pub(super) fn add<T>(&mut self, len: usize, needs_upload: bool, needs_download: bool) {
        let bytes = len as u64 * size_of::<T>() as u64;
        self.sizes.elements += len as u64;
        if needs_upload {
            self.sizes.upload_bytes += bytes;
        }
        if needs_download {
            self.sizes.download_bytes += bytes;
        }
    }
}

macro_rules! slices {
    ($($ty:ty),*) => {$(
        impl<T: Element> Input for $ty {
            type Twin = Array<T>;

            fn note<'a>(&'a self, arguments: &mut Arguments<'a>) {
                arguments.add::<T>(self.len(), true, false);
            }

            fn twin(&self) -> Array<T> {
                Array::from_slice(self)
            }
        }
    )*};
}

slices!(&[T], &Vec<T>);

macro_rules! numbers {
    ($($ty:ty)*) => {$(
        impl Input for $ty {
            type Twin = Self;

            fn twin(&self) -> Self {
                *self
            }
        }
    )*};
}

numbers!(bool u8 i8 u16 i16 u32 i32 u64 i64 usize isize f32 f64);
#[cfg(feature = "half")]
numbers!(half::f16 half::bf16);

macro_rules! outputs {
    ($($kind:ident $ty:ty: $from:path, |$result:ident| $to:expr;)*) => {$(
        impl<T: $kind> Output for $ty {
            type Twin = Array<T>;

            fn arrays(twin: &Array<T>) -> Vec<&dyn AnyArray> {
                vec![twin]
            }

            fn from_twin(twin: &Array<T>) -> Result<Self> {
                $from(twin)
            }

            fn to_twin(&self) -> Array<T> {
                let $result = self;
                $to
            }
        }
    )*};
}

outputs! {
    Element T: Array::item, |result| Array::from_slice(&[*result]);
    Element Vec<T>: Array::to_vec, |result| Array::from_slice(result);
    Number Data<T>: Data::from_array, |result| result.array();
}

macro_rules! tuples {
    ($(($($item:ident $place:tt),*))*) => {$(
        impl<$($item: Output),*> Output for ($($item,)*) {
            type Twin = ($($item::Twin,)*);

            fn arrays(twin: &Self::Twin) -> Vec<&dyn AnyArray> {
                [$($item::arrays(&twin.$place)),*].concat()
            }

            fn from_twin(twin: &Self::Twin) -> Result<Self> {
                Ok(($($item::from_twin(&twin.$place)?,)*))
            }

            fn to_twin(&self) -> Self::Twin {
                ($(self.$place.to_twin(),)*)
            }
        }
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
