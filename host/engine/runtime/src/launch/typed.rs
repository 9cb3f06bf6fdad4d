//! The typed launch: the one place where arguments are checked against the types at a kernel's boundary.
//!
//! It turns each [`TypedArg`] into an [`Arg`], by the kernel's [`warpbox_ptx::Signature`], and then makes an
//! ordinary launch. The SDKs only say what they were given.

use smallvec::SmallVec;
use warpbox_device::{Code, Error, Result, Shape};
use warpbox_ptx::ir::Param;
use warpbox_ptx::{ElementType, Scalar, Valid};

use super::number::{Misfit, Number};
use super::{Arg, Descriptor, Kernel, Pointer, Timing};

/// A pointer, with the type of its buffer's elements.
#[derive(Clone, Copy)]
pub struct TypedPointer<'a> {
    pub pointer: Pointer<'a>,
    /// `None` for bytes or structures, which any kernel takes.
    pub element: Option<ElementType>,
}

/// One for each of a kernel's parameters.
#[derive(Clone)]
#[non_exhaustive]
pub enum TypedArg<'a> {
    Pointer(TypedPointer<'a>),
    /// A pointer that the kernel must not follow.
    Null,
    Number(Number),
    /// A structure, or the bytes of any parameter, and the position in it of each pointer to fill in.
    Packed(&'a [u8], Vec<(u32, TypedPointer<'a>)>),
    Descriptor(&'a Descriptor),
}

impl Kernel {
    /// [`launch`](Self::launch), with each number converted to its parameter's type. It refuses a buffer of
    /// other elements than the kernel shows that it takes, and an array's view where the kernel may write.
    pub async fn launch_typed(&self, shape: Shape, args: &[TypedArg<'_>]) -> Result<()> {
        self.launch(shape, &convert_arguments(&self.prepared.valid, args)?).await
    }

    /// Whether it may write through this parameter, or through a pointer in it.
    #[doc(hidden)]
    pub fn writes_through(&self, parameter: usize) -> bool {
        let valid = &self.prepared.valid;
        let Some(param) = valid.kernel().params.get(parameter) else { return false };
        let mut positions = param.offset..param.offset + param.layout.size;
        positions.any(|position| valid.signature().pointee(position).is_some_and(|pointee| pointee.is_output))
    }

    /// The same, and measures how long the kernel runs.
    pub async fn launch_typed_timed(&self, shape: Shape, args: &[TypedArg<'_>]) -> Result<Timing> {
        self.launch_timed(shape, &convert_arguments(&self.prepared.valid, args)?).await
    }
}

/// Why an argument is refused.
enum Refusal {
    Number {
        given: Number,
        misfit: Misfit,
    },
    /// Bytes where a buffer is needed.
    Bytes,
    Elements {
        expected: ElementType,
        given: ElementType,
    },
    ArrayOutput,
}

/// What is left to check, such as the size of a structure, is checked by the launch.
#[doc(hidden)]
pub fn convert_arguments<'a>(valid: &Valid, args: &[TypedArg<'a>]) -> Result<SmallVec<[Arg<'a>; 8]>> {
    let params = &valid.kernel().params;
    if args.len() != params.len() {
        let complaint = format!("takes {} arguments, but was given {}", params.len(), args.len());
        return Err(invalid(valid, "type", &complaint));
    }
    let mut converted = SmallVec::with_capacity(args.len());
    for (index, (param, arg)) in params.iter().zip(args).enumerate() {
        converted.push(convert(valid, index, param, arg).map_err(|refusal| explain(valid, index, refusal))?);
    }
    Ok(converted)
}

/// The same for one number.
pub(crate) fn convert_number(valid: &Valid, index: usize, number: Number) -> Result<Arg<'static>> {
    let converted = convert(valid, index, &valid.kernel().params[index], &TypedArg::Number(number));
    converted.map_err(|refusal| explain(valid, index, refusal))
}

/// Refuses an array's view for a pointer through which the kernel may write.
pub(crate) fn check_output(valid: &Valid, position: u32, pointer: Pointer) -> Result<()> {
    let checked = check_pointer(valid, position, &TypedPointer { pointer, element: None });
    checked.map_err(|refusal| explain(valid, valid.kernel().param_at(position), refusal))
}

fn convert<'a>(
    valid: &Valid,
    index: usize,
    param: &Param,
    arg: &TypedArg<'a>,
) -> std::result::Result<Arg<'a>, Refusal> {
    let scalar = valid.signature().scalar(index);
    match arg {
        TypedArg::Pointer(typed) => {
            if param.layout.size == 8 {
                check_pointer(valid, param.offset, typed)?;
            }
            Ok(Arg::Pointer(typed.pointer))
        }
        TypedArg::Null => Ok(Arg::Null),
        TypedArg::Number(given) => {
            given.convert(param, scalar).map_err(|misfit| Refusal::Number { given: *given, misfit })
        }
        TypedArg::Packed(bytes, fields) => {
            let is_null = bytes.len() == 8 && bytes.iter().all(|byte| *byte == 0);
            if scalar == Scalar::Pointer && fields.is_empty() && !is_null {
                return Err(Refusal::Bytes);
            }
            let mut pointers = Vec::with_capacity(fields.len());
            for (position, typed) in fields {
                if *position < param.layout.size {
                    check_pointer(valid, param.offset + position, typed)?;
                }
                pointers.push((*position, typed.pointer));
            }
            Ok(Arg::Packed(bytes, pointers))
        }
        TypedArg::Descriptor(descriptor) => Ok(Arg::Descriptor(descriptor)),
    }
}

fn check_pointer(valid: &Valid, position: u32, typed: &TypedPointer) -> std::result::Result<(), Refusal> {
    let Some(pointee) = valid.signature().pointee(position) else { return Ok(()) };
    if pointee.is_output && typed.pointer.target.is_array {
        return Err(Refusal::ArrayOutput);
    }
    if let Some(given) = typed.element
        && let Some(expected) = pointee.objection(given)
    {
        return Err(Refusal::Elements { expected, given });
    }
    Ok(())
}

fn explain(valid: &Valid, index: usize, refusal: Refusal) -> Error {
    let size = valid.kernel().params[index].layout.size;
    let takes = |wanted: &str, given: &dyn std::fmt::Display, remedy: &str| {
        format!("takes {wanted} as argument {index}, but was given {given}; {remedy}")
    };
    let error = match refusal {
        Refusal::Number { given, misfit } => {
            let wanted = match valid.signature().scalar(index) {
                Scalar::Pointer => "a buffer".to_owned(),
                Scalar::Integer | Scalar::Word => format!("an integer of {size} bytes"),
                Scalar::Float(element) => format!("a {element}"),
                Scalar::Unread | Scalar::Unknown => format!("{size} bytes whose type its PTX does not show"),
            };
            let (kind, remedy) = match misfit {
                Misfit::Overflow => ("overflow", "that is out of its range"),
                Misfit::Inexact => ("overflow", "from 2^53 on, pass an integer type, such as a BigInt"),
                Misfit::Fraction => ("fraction", "pass an integer"),
                Misfit::Pointer => ("type", "pass a buffer, or a null pointer"),
                Misfit::Untyped => ("untyped", "pass the value's bytes, as for a structure"),
            };
            invalid(valid, kind, &takes(&wanted, &given, remedy))
        }
        Refusal::Bytes => invalid(valid, "type", &takes("a buffer", &"bytes", "put them in a buffer")),
        Refusal::Elements { expected, given } => {
            let remedy = format!(
                "convert the data to {expected}, or, if the kernel is to see these bytes as they are, \
                 `cast` the buffer to {expected} or to bytes"
            );
            let complaint = takes(&format!("{expected} elements"), &given, &remedy);
            invalid(valid, "element-type", &complaint).with("expected", expected).with("given", given)
        }
        Refusal::ArrayOutput => {
            let complaint = format!(
                "may write to argument {index}, but was given an array's read-only buffer; pass the array itself \
                 to a launch, or a copy of its buffer"
            );
            invalid(valid, "array-output", &complaint)
        }
    };
    error.with("argument", index)
}

fn invalid(valid: &Valid, kind: &str, complaint: &str) -> Error {
    let name = &valid.kernel().name;
    Code::InvalidArgument
        .because(format!("kernel `{name}` {complaint}"))
        .with("kernel", name)
        .with("kind", kind)
}
