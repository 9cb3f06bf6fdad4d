use bytemuck::Pod;

use crate::Buffer;
use crate::sys::compute::{self, Arg, PackedStruct, PointerField};

/// What can be passed for one parameter of a kernel: a number of its size, `&buffer`,
/// [`Buffer::at`], [`Null`] or [`Packed`].
pub trait Argument {
    fn to_arg(&self) -> Arg<'_>;
}

/// All the arguments of a launch: a tuple of up to 16, `()`, or a slice of `&dyn Argument`.
pub trait Args {
    fn with<R>(&self, launch: impl FnOnce(&[Arg<'_>]) -> R) -> R;
}

/// A pointer that the kernel must not follow.
#[derive(Clone, Copy, Debug)]
pub struct Null;

/// From [`Buffer::at`].
#[derive(Clone, Copy, Debug)]
pub struct Pointer<'a> {
    pub(crate) target: &'a compute::Buffer,
    pub(crate) offset: u64,
}

impl<'a> Pointer<'a> {
    fn raw(self) -> compute::Pointer<'a> {
        compute::Pointer { target: self.target, offset: self.offset }
    }
}

/// A structure passed by value. Its pointer fields take eight bytes each, and the host fills them in.
#[derive(Clone, Debug)]
pub struct Packed<'a> {
    bytes: Vec<u8>,
    pointers: Vec<(u32, Pointer<'a>)>,
}

impl<'a> Packed<'a> {
    pub fn new(value: &impl Pod) -> Self {
        Self { bytes: bytemuck::bytes_of(value).into(), pointers: Vec::new() }
    }

    /// Makes the field at this byte, as `offset_of!` gives it, point into a buffer.
    pub fn pointer(mut self, position: usize, pointer: Pointer<'a>) -> Self {
        self.pointers.push((position.try_into().unwrap_or(u32::MAX), pointer));
        self
    }
}

macro_rules! numbers {
    ($($ty:ty => $case:ident),*) => {$(
        impl Argument for $ty {
            fn to_arg(&self) -> Arg<'_> {
                Arg::$case((*self).into())
            }
        }
    )*};
}

numbers!(i8 => Int8, u8 => Uint8, bool => Uint8, i16 => Int16, u16 => Uint16, i32 => Int32, u32 => Uint32);
numbers!(i64 => Int64, u64 => Uint64, f32 => Real32, f64 => Real64);

impl<T: Pod> Argument for Buffer<T> {
    fn to_arg(&self) -> Arg<'_> {
        Arg::Buffer(self.raw())
    }
}

impl Argument for Pointer<'_> {
    fn to_arg(&self) -> Arg<'_> {
        Arg::Pointer(self.raw())
    }
}

impl Argument for Null {
    fn to_arg(&self) -> Arg<'_> {
        Arg::NullPointer
    }
}

impl Argument for Packed<'_> {
    fn to_arg(&self) -> Arg<'_> {
        let pointers = self
            .pointers
            .iter()
            .map(|(position, pointer)| PointerField { position: *position, value: pointer.raw() });
        Arg::Packed(PackedStruct { bytes: self.bytes.clone(), pointers: pointers.collect() })
    }
}

impl<A: Argument + ?Sized> Argument for &A {
    fn to_arg(&self) -> Arg<'_> {
        (**self).to_arg()
    }
}

impl<A: Argument> Args for &[A] {
    fn with<R>(&self, launch: impl FnOnce(&[Arg<'_>]) -> R) -> R {
        launch(&self.iter().map(A::to_arg).collect::<Vec<_>>())
    }
}

macro_rules! tuples {
    () => {
        impl Args for () {
            fn with<R>(&self, launch: impl FnOnce(&[Arg<'_>]) -> R) -> R {
                launch(&[])
            }
        }
    };
    ($first:ident $($rest:ident)*) => {
        #[allow(non_snake_case)]
        impl<$first: Argument, $($rest: Argument),*> Args for ($first, $($rest,)*) {
            fn with<R>(&self, launch: impl FnOnce(&[Arg<'_>]) -> R) -> R {
                let ($first, $($rest,)*) = self;
                launch(&[$first.to_arg(), $($rest.to_arg()),*])
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P);
