//! What each instruction of the slice computes.

use super::form::Form;
use super::slice::{Arg, Node};
use super::solver::Definition;
use super::truth::Truth;
use super::walk::Walk;
use super::{ALIGNMENT, Cause};
use crate::ir::{Address, Inst, Kernel, Operand, Reg, Symbol};
use crate::isa::{Class, Mod, Opcode, Operation, Space, Special, Type};

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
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
    Meeting {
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
    pub fn of(kernel: &Kernel, inst: &Inst, reg: Reg) -> Self {
        use Opcode::*;
        let (op, ty, class) = (inst.op, inst.op.ty(0), kernel.class(reg));
        let mut lanes = (0u32..).zip(&inst.dst).filter(|(_, dst)| **dst == reg);
        let (Some((lane, _)), None) = (lanes.next(), lanes.next()) else { return Self::Unknown };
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

/// How deeply nested an `or` is still taken apart in a comparison.
const MAX_JOINED: u32 = 3;

/// The width that a register's form is taken modulo. A narrower register equals its form only where
/// that is within its type, since a machine may keep it in 32 bits.
pub(super) fn width(class: Class) -> u32 {
    class.bits().max(32)
}

impl Walk<'_> {
    pub fn number(&self, arg: Arg) -> Form {
        match arg {
            Arg::Node(node) | Arg::Not(node) => self.numbers[node],
            Arg::Constant(constant) => constant.into(),
        }
    }

    pub fn truth(&self, arg: Arg) -> Truth {
        match arg {
            Arg::Node(node) => self.truths[node],
            Arg::Not(node) => !self.truths[node],
            Arg::Constant(constant) => (constant != 0).into(),
        }
    }

    pub fn evaluate(&mut self, index: usize) {
        let node = &self.slice.nodes[index];
        self.solver.budget.charge(8);
        if node.class == Class::Pred {
            self.truths[index] = self.decide(node);
            return;
        }
        let number = self.compute(node);
        self.numbers[index] =
            number.unwrap_or_else(|| self.solver.unknown(width(node.class), Cause::Computed));
    }

    fn decide(&mut self, node: &Node) -> Truth {
        let truth = |index: usize| self.truth(node.args[index]);
        match node.kind {
            Kind::Copy => truth(0),
            Kind::Logic(Opcode::Not) => !truth(0),
            Kind::Logic(opcode) => self.logic(opcode.name(), truth(0), truth(1)),
            Kind::Select => self.solver.choose(truth(2), truth(0), truth(1)),
            Kind::Compare { op, is_flipped } => {
                let (a, b, ty) = (self.number(node.args[0]), self.number(node.args[1]), op.ty(0));
                let result = match op.mods().next() {
                    Some(Mod::Eq) => self.solver.equal(&a, &b, ty),
                    Some(Mod::Ne) => !self.solver.equal(&a, &b, ty),
                    Some(Mod::Lt | Mod::Lo) => self.less(node.args[0], &b, ty, MAX_JOINED),
                    Some(Mod::Ge | Mod::Hs) => !self.less(node.args[0], &b, ty, MAX_JOINED),
                    Some(Mod::Gt | Mod::Hi) => !self.at_most(node.args[0], &b, ty),
                    Some(Mod::Le | Mod::Ls) => self.at_most(node.args[0], &b, ty),
                    _ => Truth::MAYBE,
                }
                .flipped_if(is_flipped);
                match op.pick(&[Mod::And, Mod::Or, Mod::Xor]) {
                    Some(how) => self.logic(how.name(), result, self.truth(node.args[2])),
                    None => result,
                }
            }
            _ => Truth::MAYBE,
        }
    }

    /// The two sides of an `or` that is compared with a limit which only its high bits decide.
    /// Compilers so join `x >= 0 && y >= 0` into `(x | y) >= 0`.
    fn joined(&self, arg: Arg, limit: &Form, ty: Type) -> Option<[Arg; 2]> {
        let (Arg::Node(node), 32..) = (arg, ty.bits()) else { return None };
        let (node, limit) = (&self.slice.nodes[node], limit.as_constant()?);
        let is_or =
            matches!(node.kind, Kind::Integer { opcode: Opcode::Or, ty: own, .. } if own.bits() == ty.bits());
        let suits = if ty.is_signed() {
            limit == 0
        } else {
            (1..1 << 31).contains(&limit) && limit.count_ones() == 1
        };
        (is_or && suits).then(|| [node.args[0], node.args[1]])
    }

    fn less(&mut self, arg: Arg, limit: &Form, ty: Type, depth: u32) -> Truth {
        let Some(sides) = self.joined(arg, limit, ty).filter(|_| depth > 0) else {
            return self.solver.less(&self.number(arg), limit, ty);
        };
        let [x, y] = sides.map(|side| self.less(side, limit, ty, depth - 1));
        if ty.is_signed() {
            return self.solver.either(x, y);
        }
        let (each, whole) = (self.solver.both(x, y), self.solver.less(&self.number(arg), limit, ty));
        self.solver.both(each, whole)
    }

    fn at_most(&mut self, arg: Arg, most: &Form, ty: Type) -> Truth {
        match most.plus(1).filter(|limit| self.joined(arg, limit, ty).is_some()) {
            Some(limit) => self.less(arg, &limit, ty, MAX_JOINED),
            None => !self.solver.less(most, &self.number(arg), ty),
        }
    }

    fn logic(&mut self, name: &str, a: Truth, b: Truth) -> Truth {
        match name {
            "and" => self.solver.both(a, b),
            "or" => self.solver.either(a, b),
            _ => self.solver.choose(a, !b, b),
        }
    }

    fn compute(&mut self, node: &Node) -> Option<Form> {
        let bits = width(node.class);
        let number = |index: usize| node.args.get(index).map(|arg| self.number(*arg));
        Some(match node.kind {
            Kind::Loaded(ty) => {
                let is_signed = ty.is_signed() || ty.bits() == bits;
                let (low, high) =
                    if is_signed { (i64::MIN >> (64 - ty.bits()), ty.mask() >> 1) } else { (0, ty.mask()) };
                let loaded = self.solver.between(low, high as i64, &[]);
                self.solver.blame(loaded, Cause::Loaded)
            }
            Kind::Count(most) => self.solver.between(0, most, &[]),
            Kind::Param { position, ty } => self.param(position, ty)?.wrapping(1, 0, bits),
            Kind::Special(special) => self.special(special)?,
            Kind::Variable(start) => self.base(None).plus(start)?,
            Kind::Copy => number(0)?.wrapping(1, 0, bits),
            Kind::Select => self.solver.select(self.truth(node.args[2]), &number(0)?, &number(1)?, bits),
            Kind::Window(space, times) => number(0)?.wrapping_add(&self.window(space), times, bits)?,
            Kind::Convert { to, from } => {
                let mut value = number(0)?;
                if to.bits() > from.bits() {
                    value = self.solver.view(&value, from)?;
                }
                if node.class.bits() > to.bits() {
                    value = self.solver.view(&value, to)?;
                }
                if bits == 32 { value.wrapping(1, 0, bits) } else { value }
            }
            Kind::Integer { opcode: Opcode::Bfi, .. } => {
                self.solver.insert([number(0)?, number(1)?, number(2)?, number(3)?], bits)?
            }
            Kind::Integer { opcode, ty, half } => self.integer(
                opcode,
                ty,
                half,
                [number(0)?, number(1).unwrap_or_default(), number(2).unwrap_or_default()],
                bits,
            )?,
            Kind::Unknown | Kind::Meeting { .. } | Kind::Compare { .. } | Kind::Logic(_) => return None,
        })
    }

    fn integer(
        &mut self,
        opcode: Opcode,
        ty: Type,
        half: Option<Mod>,
        [a, b, c]: [Form; 3],
        bits: u32,
    ) -> Option<Form> {
        use Opcode::*;
        let solver = &mut self.solver;
        // Machines differ in how they widen 16 bits, but not for small numbers.
        if ty.bits() == 16 && half != Some(Mod::Wide) && !matches!(opcode, Min | Max | Div | Rem) {
            let small =
                [&a, &b, &c].map(|form| solver.natural_bounds(form).is_some_and(|(_, most)| most < 1 << 15));
            let is_known = match opcode {
                And => small[0] || small[1],
                Shr => small[1],
                _ => small == [true; 3],
            };
            if !is_known || half.is_some() || (matches!(opcode, Shl | Shr) && solver.bounds(&b).1 >= 16) {
                return None;
            }
        }
        Some(match opcode {
            Add => solver.add(&a, &b, 1, bits),
            Sub => solver.add(&a, &b, -1, bits),
            Neg => a.wrapping(-1, 0, bits),
            Not => a.wrapping(-1, -1, bits),
            Mul | Mad => {
                let (a, b) =
                    if half.is_some() { (solver.view(&a, ty)?, solver.view(&b, ty)?) } else { (a, b) };
                let product = match half {
                    Some(Mod::Hi) => solver.multiply_high(&a, &b, bits)?,
                    _ => solver.multiply(&a, &b, bits),
                };
                solver.add(&product, &c, 1, bits)
            }
            Div | Rem => solver.divide(&a, &b, ty, opcode == Rem)?,
            Min | Max => solver.extreme(&a, &b, ty, opcode == Max)?,
            Abs => solver.absolute(&a, bits)?,
            And => solver.and(&a, &b, bits)?,
            Or | Xor => solver.combine(&a, &b, bits, opcode == Or)?,
            Shl => solver.shift_left(&a, &b, bits)?,
            Shr => solver.shift_right(&a, &b, ty)?,
            Bfe => solver.field(&a, &b, &c, ty)?,
            Bmsk => solver.low_mask(&a, &b)?,
            _ => return None,
        })
    }

    /// A buffer's address is no part of a proof, which so holds wherever the buffer lies.
    fn param(&mut self, position: u32, ty: Type) -> Option<Form> {
        let (bits, binding) = self.launch.param(position, ty.bytes())?;
        match binding {
            Some(index) => {
                let misalignment = self.launch.bindings[index].address % ALIGNMENT;
                Some(self.base(Some(index)).wrapping(1, bits.wrapping_add(misalignment) as i64, 64))
            }
            None => Some((ty.extend(bits) as i64).into()),
        }
    }

    /// The aligned address at or before a binding, or that of the module's variables.
    fn base(&mut self, binding: Option<usize>) -> Form {
        let solver = &mut self.solver;
        let atom = *self.bases[binding.map_or(0, |index| index + 1)].get_or_insert_with(|| {
            solver.new_atom(1, super::MAX_ADDRESS / ALIGNMENT as i64, Definition::Base(binding), &[])
        });
        Form::term(ALIGNMENT as i64, atom, 0)
    }

    /// The generic address of offset zero in a space.
    pub fn window(&mut self, space: Space) -> Form {
        if space == Space::Const { self.base(None) } else { (crate::abi::window(space) as i64).into() }
    }

    fn special(&mut self, special: Special) -> Option<Form> {
        use Special::*;
        let (launch, along) =
            (self.launch, |all: [Special; 3]| all.iter().position(|other| *other == special));
        let constant = |value: u32| Form::from(i64::from(value));
        Some(match special {
            _ if let Some(axis) = along([TidX, TidY, TidZ]) => self.indices[axis],
            _ if let Some(axis) = along([CtaidX, CtaidY, CtaidZ]) => self.indices[3 + axis],
            _ if let Some(axis) = along([NtidX, NtidY, NtidZ]) => constant(launch.block[axis]),
            _ if let Some(axis) = along([NctaidX, NctaidY, NctaidZ]) => constant(launch.grid[axis]),
            DynamicSmemSize => constant(launch.shared_bytes),
            Laneid => {
                let ([x, y, z, ..], [width, height, _]) = (self.indices, launch.block.map(i64::from));
                self.solver.remainder(&x.mix(1, &y, width)?.mix(1, &z, width * height)?, 32)
            }
            _ => return None,
        })
    }
}
