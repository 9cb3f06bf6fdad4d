//! Rust's values as a launch's arguments. Each says what it is; the host converts it to its parameter's type.

use bytemuck::Pod;

use crate::Buffer;
use crate::element::element_code;
use crate::sys::compute::{self, Scalar, TypedArg, TypedField, TypedPointer, TypedStruct};

/// What can be passed for one parameter of a kernel: a number, `&buffer`,
/// [`Buffer::at`], [`Null`] or [`Packed`].
pub trait Argument {
    fn to_arg(&self) -> TypedArg<'_>;
}

/// All the arguments of a launch: a tuple of up to 16, `()`, or a slice of `&dyn Argument`.
pub trait Args {
    fn with<R>(&self, launch: impl FnOnce(&[TypedArg<'_>]) -> R) -> R;
}

/// A pointer that the kernel must not follow.
#[derive(Clone, Copy, Debug)]
pub struct Null;

/// From [`Buffer::at`].
#[derive(Clone, Copy, Debug)]
pub struct Pointer<'a> {
    pub(crate) target: &'a compute::Buffer,
    pub(crate) element: u32,
    pub(crate) offset: u64,
}

impl<'a> Pointer<'a> {
    fn raw(self) -> TypedPointer<'a> {
        TypedPointer { target: self.target, element: self.element, offset: self.offset }
    }
}

/// A structure passed by value, or the bytes of any parameter. Its pointer fields take eight bytes each, and
/// the host fills them in.
#[derive(Clone, Debug)]
pub struct Packed<'a> {
    bytes: Vec<u8>,
    pointers: Vec<PointerField<'a>>,
}

#[derive(Clone, Debug)]
struct PointerField<'a> {
    /// The field's first byte in the structure.
    position: u32,
    pointer: Pointer<'a>,
}

impl<'a> Packed<'a> {
    pub fn new(value: &impl Pod) -> Self {
        Self { bytes: bytemuck::bytes_of(value).into(), pointers: Vec::new() }
    }

    /// Makes the field at this byte, as `offset_of!` gives it, point into a buffer.
    pub fn pointer(mut self, position: usize, pointer: Pointer<'a>) -> Self {
        // The host refuses a position past the end, so one that is too large can saturate.
        let position = position.try_into().unwrap_or(u32::MAX);
        self.pointers.push(PointerField { position, pointer });
        self
    }
}

macro_rules! numbers {
    ($($ty:ty),* => |$value:ident| $bits:expr) => {$(
        impl Argument for $ty {
            fn to_arg(&self) -> TypedArg<'_> {
                let $value = *self;
                TypedArg::Scalar(Scalar { element: element_code::<Self>(), bits: $bits })
            }
        }
    )*};
}

numbers!(bool, u8, u16, u32 => |value| value.into());
numbers!(u64 => |value| value);
numbers!(i8, i16, i32, i64 => |value| value as u64);
numbers!(f32 => |value| value.to_bits().into());
numbers!(f64 => |value| value.to_bits());
#[cfg(feature = "half")]
numbers!(half::f16, half::bf16 => |value| value.to_bits().into());

impl<T: Pod> Argument for Buffer<T> {
    fn to_arg(&self) -> TypedArg<'_> {
        TypedArg::Pointer(self.at(0).raw())
    }
}

impl Argument for Pointer<'_> {
    fn to_arg(&self) -> TypedArg<'_> {
        TypedArg::Pointer(self.raw())
    }
}

impl Argument for Null {
    fn to_arg(&self) -> TypedArg<'_> {
        TypedArg::NullPointer
    }
}

impl Argument for Packed<'_> {
    fn to_arg(&self) -> TypedArg<'_> {
        let pointers = self
            .pointers
            .iter()
            .map(|field| TypedField { position: field.position, value: field.pointer.raw() });
        TypedArg::Packed(TypedStruct { bytes: self.bytes.clone(), pointers: pointers.collect() })
    }
}

impl<A: Argument + ?Sized> Argument for &A {
    fn to_arg(&self) -> TypedArg<'_> {
        (**self).to_arg()
    }
}

impl<A: Argument> Args for &[A] {
    fn with<R>(&self, launch: impl FnOnce(&[TypedArg<'_>]) -> R) -> R {
        launch(&self.iter().map(A::to_arg).collect::<Vec<_>>())
    }
}

macro_rules! tuples {
    () => {
        impl Args for () {
            fn with<R>(&self, launch: impl FnOnce(&[TypedArg<'_>]) -> R) -> R {
                launch(&[])
            }
        }
    };
    ($first:ident $($rest:ident)*) => {
        #[allow(non_snake_case)]
        impl<$first: Argument, $($rest: Argument),*> Args for ($first, $($rest,)*) {
            fn with<R>(&self, launch: impl FnOnce(&[TypedArg<'_>]) -> R) -> R {
                let ($first, $($rest,)*) = self;
                launch(&[$first.to_arg(), $($rest.to_arg()),*])
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P);
