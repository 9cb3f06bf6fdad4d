//! What type each of a kernel's parameters has, and what each of its pointers points at.
//!
//! PTX says little: a pointer is a `.u64`, a `__half` is two bytes, and compilers move floats through integer
//! registers. So three sources are put together:
//!
//! - the parameter's declaration in the PTX;
//! - the C++ types in a mangled name ([`declared`]);
//! - what the kernel does with the values that it loads, and how it makes those that it stores. That is a
//!   flow-insensitive dataflow analysis over the registers ([`values`]), summed up for each pointer ([`pointers`]).
//!
//! The invariant: a type is ruled out only on evidence. Where the sources are silent, or show several types, every
//! type is accepted. Safety does not rest on any of this, since the guard bounds every access whatever its type.
//!
//! A [`Signature`] is made once, with its kernel's `Valid`, in time that is linear in the kernel. A launch only
//! looks things up in it.

mod declared;
mod element;
mod graph;
mod pointers;
mod values;

use self::declared::Declared;
pub use self::element::ElementType;
pub use self::pointers::Pointee;
use self::values::{Facts, Values};
use super::reach::Reaches;
use crate::ir::{Address, Kernel, Operand, Param, Symbol};
use crate::isa::Type;

/// What a number must become to be passed for a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Pointer,
    /// An integer of the parameter's size, with or without a sign.
    Integer,
    /// Probably an integer, but the kernel only compares it or works on its bits, which may be a float's.
    Word,
    Float(ElementType),
    /// The kernel never reads it.
    Unread,
    /// A structure, or bits whose type nothing shows.
    Unknown,
}

/// The types at a kernel's boundary.
#[derive(Debug)]
pub struct Signature {
    /// One for each parameter.
    scalars: Vec<Scalar>,
    /// One for each eight bytes of the parameters, since a structure may hold pointers too.
    pointees: Vec<Pointee>,
}

impl Signature {
    pub(crate) fn new(kernel: &Kernel, reaches: &Reaches) -> Self {
        let declared = declared::parameters(kernel);
        let values = Values::new(kernel);
        let reads = parameter_reads(kernel, &values);
        let mut scalars = Vec::new();
        for ((param, declared), read) in kernel.params.iter().zip(&declared).zip(reads) {
            let is_pointer = param.ty.is_some() && reaches.pointers.contains(&param.offset);
            scalars.push(match declared {
                _ if is_pointer && param.layout.size == 8 => Scalar::Pointer,
                Declared::Pointer { .. } => Scalar::Pointer,
                _ => scalar(param, *declared, read, has_body(kernel)),
            });
        }
        Self { scalars, pointees: pointers::pointees(kernel, reaches, &values, &declared) }
    }

    pub fn scalar(&self, index: usize) -> Scalar {
        self.scalars[index]
    }

    /// What is known of the pointer at this byte of the parameters, if one fits there.
    pub fn pointee(&self, position: u32) -> Option<&Pointee> {
        self.pointees.get(position as usize / 8).filter(|_| position.is_multiple_of(8))
    }
}

/// A kernel that runs as written, without the guard, is known only by its declarations.
fn has_body(kernel: &Kernel) -> bool {
    !kernel.regs.is_empty()
}

/// How a kernel reads one of its parameters.
#[derive(Clone, Copy, Default)]
struct Read {
    /// What it does with the value. Empty if it never loads it.
    uses: Facts,
    /// Whether some load takes only a part, as one of a structure's field does.
    is_partial: bool,
}

fn parameter_reads(kernel: &Kernel, values: &Values) -> Vec<Read> {
    let mut reads = vec![Read::default(); kernel.params.len()];
    for inst in kernel.insts() {
        let Some(Address { base: Operand::Symbol(Symbol::Param(index), _), .. }) = inst.address else {
            continue;
        };
        let read = &mut reads[index as usize];
        let ty = inst.op.ty(0);
        read.is_partial |= ty.bytes() != kernel.params[index as usize].layout.size;
        read.uses |= Facts::of_float(ty) | Facts::MOVED;
        for reg in &inst.dst {
            read.uses |= values.uses(*reg);
        }
    }
    reads
}

fn scalar(param: &Param, declared: Declared, read: Read, has_body: bool) -> Scalar {
    let size = param.layout.size;
    match (param.ty, declared) {
        (Some(Type::F16), _) => Scalar::Float(ElementType::Float16),
        (Some(Type::Bf16), _) => Scalar::Float(ElementType::Bfloat16),
        (Some(Type::F32), _) => Scalar::Float(ElementType::Float32),
        (Some(Type::F64), _) => Scalar::Float(ElementType::Float64),
        (_, Declared::Number(element)) if element.is_float() => Scalar::Float(element),
        (Some(ty), _) if ty.is_integer() => Scalar::Integer,
        (_, Declared::Number(_)) => Scalar::Integer,
        _ if !matches!(size, 1 | 2 | 4 | 8) || read.is_partial => Scalar::Unknown,
        _ if read.uses.is_empty() && has_body => Scalar::Unread,
        _ => scalar_by_use(read.uses, size),
    }
}

fn scalar_by_use(uses: Facts, size: u32) -> Scalar {
    let floats = uses.floats();
    if !floats.is_empty() {
        let is_mixed = uses.intersects(Facts::NUMBER | Facts::REUSED);
        return match floats.only() {
            Some(element) if element.bytes() == size && !is_mixed => Scalar::Float(element),
            _ => Scalar::Unknown,
        };
    }
    // Bit operations are how a 16-bit float is negated or widened, so there they show nothing.
    let is_bits = uses.contains(Facts::BITS) && !uses.contains(Facts::UNKNOWN) && size != 2;
    if uses.contains(Facts::NUMBER) {
        Scalar::Integer
    } else if is_bits || uses.intersects(Facts::WORD | Facts::COMPARED) {
        Scalar::Word
    } else {
        Scalar::Unknown
    }
}
