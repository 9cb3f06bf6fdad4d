//! What a compiled function can take and return: arrays and constants, in tuples and lists.

use crate::array::{AnyArray, Element};
use crate::sys::tensors;
use crate::{Array, Result};

/// An [`Array`], a plain number or a `String`; or a tuple, array, `Vec` or `Option` of such.
pub trait Traced: Clone {
    #[doc(hidden)]
    fn describe<'a>(&'a self, description: &mut Description<'a>) -> Result<()>;

    /// The same value with other arrays, which come in the order of `describe`.
    #[doc(hidden)]
    fn with_arrays(&self, next: &mut dyn FnMut() -> Result<tensors::Array>) -> Self;
}

#[doc(hidden)]
#[derive(Default)]
pub struct Description<'a> {
    /// All but the arrays' elements. Two values of one type can share a trace if their keys are equal.
    pub(super) key: Vec<u64>,
    pub(super) arrays: Vec<&'a tensors::Array>,
}

impl<'a> Description<'a> {
    pub(super) fn of(value: &'a impl Traced) -> Result<Self> {
        let mut description = Self::default();
        value.describe(&mut description)?;
        Ok(description)
    }

    fn add_list<T: Traced>(&mut self, items: &'a [T]) -> Result<()> {
        self.key.push(items.len() as u64);
        for item in items {
            item.describe(self)?;
        }
        Ok(())
    }
}

impl<T: Element> Traced for Array<T> {
    fn describe<'a>(&'a self, description: &mut Description<'a>) -> Result<()> {
        description.arrays.push(self.raw()?);
        description.add_list(self.lengths()?)
    }

    fn with_arrays(&self, next: &mut dyn FnMut() -> Result<tensors::Array>) -> Self {
        Self::new(next())
    }
}

macro_rules! constants {
    ($($ty:ty),* => |$value:ident| $bits:expr) => {$(
        impl Traced for $ty {
            fn describe<'a>(&'a self, description: &mut Description<'a>) -> Result<()> {
                let $value = *self;
                description.key.push($bits);
                Ok(())
            }

            fn with_arrays(&self, _: &mut dyn FnMut() -> Result<tensors::Array>) -> Self {
                *self
            }
        }
    )*};
}

constants!(u64 => |value| value);
constants!(bool, u8, u16, u32, usize, i8, i16, i32, i64, isize => |value| value as u64);
constants!(f32 => |value| value.to_bits().into());
constants!(f64 => |value| value.to_bits());
#[cfg(feature = "half")]
constants!(half::f16, half::bf16 => |value| value.to_bits().into());

impl Traced for String {
    fn describe<'a>(&'a self, description: &mut Description<'a>) -> Result<()> {
        description.add_list(self.as_bytes())
    }

    fn with_arrays(&self, _: &mut dyn FnMut() -> Result<tensors::Array>) -> Self {
        self.clone()
    }
}

impl<T: Traced> Traced for Vec<T> {
    fn describe<'a>(&'a self, description: &mut Description<'a>) -> Result<()> {
        description.add_list(self)
    }

    fn with_arrays(&self, next: &mut dyn FnMut() -> Result<tensors::Array>) -> Self {
        self.iter().map(|item| item.with_arrays(next)).collect()
    }
}

impl<T: Traced, const N: usize> Traced for [T; N] {
    fn describe<'a>(&'a self, description: &mut Description<'a>) -> Result<()> {
        description.add_list(self)
    }

    fn with_arrays(&self, next: &mut dyn FnMut() -> Result<tensors::Array>) -> Self {
        self.each_ref().map(|item| item.with_arrays(next))
    }
}

impl<T: Traced> Traced for Option<T> {
    fn describe<'a>(&'a self, description: &mut Description<'a>) -> Result<()> {
        description.add_list(self.as_slice())
    }

    fn with_arrays(&self, next: &mut dyn FnMut() -> Result<tensors::Array>) -> Self {
        self.as_ref().map(|item| item.with_arrays(next))
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        #[allow(non_snake_case)]
        impl<$first: Traced, $($rest: Traced),*> Traced for ($first, $($rest,)*) {
            fn describe<'a>(&'a self, description: &mut Description<'a>) -> Result<()> {
                let ($first, $($rest,)*) = self;
                $first.describe(description)?;
                $($rest.describe(description)?;)*
                Ok(())
            }

            fn with_arrays(&self, next: &mut dyn FnMut() -> Result<tensors::Array>) -> Self {
                let ($first, $($rest,)*) = self;
                ($first.with_arrays(next), $($rest.with_arrays(next),)*)
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H);
