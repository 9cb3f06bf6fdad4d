//! Looks up the handles in the arguments of a launch or a plan.

use smallvec::SmallVec;
use warpbox_runtime::{Arg, Code, Number, Pointer, TypedArg, TypedPointer};
use wasmtime::Result;

use crate::GpuContextView;
use crate::bindings::{element_type, wit};

pub(super) fn resolve<'a>(gpu: &'a GpuContextView, args: &'a [wit::Arg]) -> Result<SmallVec<[Arg<'a>; 8]>> {
    let pointer = |pointer: &wit::Pointer| {
        wasmtime::error::Ok(Pointer { target: gpu.get(&pointer.target)?, offset: pointer.offset })
    };
    let one = |arg: &'a wit::Arg| {
        Ok(match arg {
            wit::Arg::Buffer(buffer) => gpu.get(buffer)?.into(),
            wit::Arg::Pointer(value) => Arg::Pointer(pointer(value)?),
            wit::Arg::NullPointer => Arg::Null,
            wit::Arg::Int8(value) => Arg::I8(*value),
            wit::Arg::Uint8(value) => Arg::U8(*value),
            wit::Arg::Int16(value) => Arg::I16(*value),
            wit::Arg::Uint16(value) => Arg::U16(*value),
            wit::Arg::Int32(value) => Arg::I32(*value),
            wit::Arg::Uint32(value) => Arg::U32(*value),
            wit::Arg::Int64(value) => Arg::I64(*value),
            wit::Arg::Uint64(value) => Arg::U64(*value),
            wit::Arg::Real32(value) => Arg::F32(*value),
            wit::Arg::Real64(value) => Arg::F64(*value),
            wit::Arg::Packed(packed) => {
                let fields = packed.pointers.iter().map(|field| Ok((field.position, pointer(&field.value)?)));
                Arg::Packed(&packed.bytes, fields.collect::<Result<_>>()?)
            }
            wit::Arg::Descriptor(descriptor) => Arg::Descriptor(gpu.get(descriptor)?),
        })
    };
    args.iter().map(one).collect()
}

/// Why a typed argument could not be read.
pub(super) enum Unresolved {
    /// The guest broke the ABI, as with a handle that it does not hold.
    Trap(wasmtime::Error),
    Refused(warpbox_runtime::Error),
}

impl Unresolved {
    /// The error to give the guest, unless it must trap.
    pub fn or_trap(self) -> Result<warpbox_runtime::Error> {
        match self {
            Self::Trap(trap) => Err(trap),
            Self::Refused(error) => Ok(error),
        }
    }
}

pub(super) fn resolve_typed<'a>(
    gpu: &'a GpuContextView,
    args: &'a [wit::TypedArg],
) -> Result<SmallVec<[TypedArg<'a>; 8]>, Unresolved> {
    let pointer = |typed: &wit::TypedPointer| -> Result<TypedPointer<'a>, Unresolved> {
        let target = gpu.get(&typed.target).map_err(Unresolved::Trap)?;
        let element = element_type(typed.element).map_err(Unresolved::Refused)?;
        Ok(TypedPointer { pointer: Pointer { target, offset: typed.offset }, element })
    };
    let mut resolved = SmallVec::new();
    for arg in args {
        resolved.push(match arg {
            wit::TypedArg::Pointer(typed) => TypedArg::Pointer(pointer(typed)?),
            wit::TypedArg::NullPointer => TypedArg::Null,
            wit::TypedArg::Integer(value) => TypedArg::Number(Number::Integer((*value).into())),
            wit::TypedArg::Natural(value) => TypedArg::Number(Number::Integer((*value).into())),
            wit::TypedArg::Real(value) => TypedArg::Number(Number::Real(*value)),
            wit::TypedArg::Number(value) => TypedArg::Number(Number::Either(*value)),
            wit::TypedArg::Scalar(scalar) => TypedArg::Number(stated(scalar).map_err(Unresolved::Refused)?),
            wit::TypedArg::Packed(packed) => {
                let mut fields = Vec::new();
                for field in &packed.pointers {
                    fields.push((field.position, pointer(&field.value)?));
                }
                TypedArg::Packed(&packed.bytes, fields)
            }
            wit::TypedArg::Descriptor(descriptor) => {
                TypedArg::Descriptor(gpu.get(descriptor).map_err(Unresolved::Trap)?)
            }
        });
    }
    Ok(resolved)
}

fn stated(scalar: &wit::Scalar) -> warpbox_runtime::Result<Number> {
    match element_type(scalar.element)? {
        Some(element) => Ok(Number::Stated { element, bits: scalar.bits }),
        None => Err(Code::InvalidArgument.because("a `scalar` needs a type; pass bytes as `packed`")),
    }
}
