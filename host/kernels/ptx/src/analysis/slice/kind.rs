//! The operations that the prover can follow. Every other instruction gives an unknown value.

use crate::ir::{Address, Inst, Kernel, Operand, Reg, Symbol};
use crate::isa::{Class, Mod, Opcode, Operation, Space, Special, Type};

/// How a node's value follows from its arguments.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Unknown,
    Loaded(Type),
    /// From zero to this.
    Count(i64),
    Param {
        position: u32,
        ty: Type,
    },
    Special(Special),
    /// The address of this byte of the module's variables.
    Variable(i64),
    /// The value of whichever edge the thread came along. A carried one is at the header of a loop that changes it.
    Phi {
        is_carried: bool,
    },
    Copy,
    Select,
    /// `cvta`: adds a space's window this many times.
    Window(Space, i64),
    Convert {
        to: Type,
        from: Type,
    },
    /// `setp`, for its second result if it is flipped.
    Compare {
        op: Operation,
        is_flipped: bool,
    },
    Logic(Opcode),
    Integer {
        opcode: Opcode,
        ty: Type,
        half: Option<Mod>,
    },
}

impl Kind {
    /// Of the value that an instruction gives `reg`.
    pub fn of(kernel: &Kernel, inst: &Inst, reg: Reg) -> Self {
        use Opcode::*;
        let op = inst.op;
        let ty = inst.op.ty(0);
        let class = kernel.class(reg);
        let mut lanes = (0u32..).zip(&inst.dst).filter(|(_, dst)| **dst == reg);
        let Some((lane, _)) = lanes.next() else { return Self::Unknown };
        let is_written_twice = lanes.next().is_some();
        if is_written_twice {
            return Self::Unknown;
        }
        let is_whole = |ty: Type| ty.is_integer() || ty.is_untyped();
        match op.opcode {
            Mov => Self::Copy,
            Selp => Self::Select,
            And | Or | Xor | Not if ty == Type::Pred => Self::Logic(op.opcode),
            Setp if is_whole(ty) => Self::Compare { op, is_flipped: lane == 1 },
            _ if class == Class::Pred || !is_whole(ty) || op.pick(&[Mod::Sat, Mod::Relu]).is_some() => {
                Self::Unknown
            }
            Ld if let Some(Address { base: Operand::Symbol(Symbol::Param(index), _), offset }) =
                inst.address =>
            {
                Self::Param {
                    position: kernel.params[index as usize].offset + offset as u32 + lane * ty.bytes(),
                    ty,
                }
            }
            Ld | Ldu | Atom => Self::Loaded(ty),
            Cvta if op.space() == Space::Global => Self::Copy,
            Cvta => Self::Window(op.space(), if op.has(Mod::To) { -1 } else { 1 }),
            Cvt if is_whole(op.ty(1)) => Self::Convert { to: ty, from: op.ty(1) },
            Unpack if lane == 0 && class == Class::B32 => Self::Copy,
            Popc | Clz => Self::Count(ty.bits().into()),
            Add | Sub | Neg | Not | Mul | Mad | Div | Rem | Min | Max | Abs | And | Or | Xor | Shl | Shr
            | Bfe | Bfi | Bmsk => {
                Self::Integer { opcode: op.opcode, ty, half: op.pick(&[Mod::Hi, Mod::Wide]) }
            }
            _ => Self::Unknown,
        }
    }

    pub fn reads_sources(self) -> bool {
        !matches!(self, Self::Unknown | Self::Loaded(_) | Self::Count(_) | Self::Param { .. })
    }
}
