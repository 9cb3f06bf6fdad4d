//! What a guest sees of addresses and of the grid.
//!
//! Shared, local and constant addresses are offsets from zero, and become real only in a checked
//! access. The driver's compiler thus never sees a generic pointer whose space it could guess.

use super::Guard;
use super::abi::Field;
use super::builder::emit;
use crate::address;
use crate::analysis::reach::Target;
use crate::ir::{Inst, Operand, Predicate, Reg, Symbol};
use crate::isa::{Class, Mod, Space, Special};

impl Guard<'_> {
    /// An operand as a value of `class`: a symbol as its address in its own space, and a register
    /// extended or cut.
    pub(super) fn value(&mut self, operand: Operand, class: Class) -> Operand {
        let wide = match operand {
            Operand::Symbol(Symbol::Variable(index), offset) => {
                let variable = &self.valid.kernel().variables[index as usize];
                let start = variable.start.wrapping_add_signed(offset.into());
                if variable.constant {
                    return start.into();
                }
                let data = self.out.field(Field::Data, Class::B64);
                self.out.compute(Class::B64, "add.u64", &[data.into(), start.into()])
            }
            Operand::Symbol(_, offset) => return offset.into(),
            Operand::Reg(reg) => reg,
            other => return other,
        };
        match (self.out.kernel.class(wide), class) {
            (Class::B64, Class::B32) => self.out.compute(class, "cvt.u32.u64", &[wide.into()]).into(),
            (Class::B32, Class::B64) => self.out.compute(class, "cvt.u64.u32", &[wide.into()]).into(),
            _ => wide.into(),
        }
    }

    /// The generic address of offset zero in a space.
    pub(super) fn window(&mut self, space: Space) -> Operand {
        match space {
            Space::Const => self.out.field(Field::Data, Class::B64).into(),
            _ => address::window(space).into(),
        }
    }

    pub(super) fn mov(&mut self, inst: &Inst) {
        use Special::*;
        let axis = |special, all: [Special; 3]| all.iter().position(|other| *other == special);
        let value = match inst.src[0] {
            symbol @ Operand::Symbol(..) => self.value(symbol, inst.op.ty(0).class()),
            Operand::Special(special) if let Some(axis) = axis(special, [CtaidX, CtaidY, CtaidZ]) => {
                self.block_index(axis).into()
            }
            Operand::Special(special) if let Some(axis) = axis(special, [NctaidX, NctaidY, NctaidZ]) => {
                self.out.field(Field::Grid(axis), Class::B32).into()
            }
            Operand::Special(DynamicSmemSize) => self.out.field(Field::DynamicShared, Class::B32).into(),
            _ => return self.out.push(inst.clone()),
        };
        self.out.assign(inst.predicate, inst.dst[0], value);
    }

    /// The block's index in the whole grid, of which only a part may have been launched.
    pub(super) fn block_index(&mut self, axis: usize) -> Reg {
        let index = self.out.special([Special::CtaidX, Special::CtaidY, Special::CtaidZ][axis]);
        let first = self.out.field(Field::FirstBlock(axis), Class::B32);
        emit!(self.out, "add.u32", [index], [index, first]);
        index
    }

    pub(super) fn convert_address(&mut self, inst: &Inst) {
        let address = self.value(inst.src[0], Class::B64);
        if inst.op.space() == Space::Global {
            return self.out.assign(inst.predicate, inst.dst[0], address);
        }
        let window = self.window(inst.op.space());
        let mnemonic = if inst.op.has(Mod::To) { "sub.u64" } else { "add.u64" };
        emit!(self.out, if inst.predicate, mnemonic, [inst.dst[0]], [address, window]);
    }

    pub(super) fn test_space(&mut self, inst: &Inst) {
        let inside = match inst.op.space() {
            Space::Global => {
                let spaces = [Space::Shared, Space::Local, Space::Const];
                let [other, local, constant] = spaces.map(|space| self.in_window(inst.src[0], space));
                emit!(self.out, "or.pred", [other.reg], [other, local]);
                emit!(self.out, "or.pred", [other.reg], [other, constant]);
                emit!(self.out, "not.pred", [other.reg], [other]);
                other
            }
            space => self.in_window(inst.src[0], space),
        };
        self.out.assign(inst.predicate, inst.dst[0], inside.into());
    }

    fn in_window(&mut self, address: Operand, space: Space) -> Predicate {
        let constants_end = |target: &Target| match *target {
            Target::Data { start, size, constant: true } => Some(start + size),
            _ => None,
        };
        let size = match space {
            Space::Const => self.valid.reaches.everything.iter().find_map(constants_end).unwrap_or(0),
            _ => 1 << 32,
        };
        let window = self.window(space);
        let offset = self.out.compute(Class::B64, "sub.u64", &[address, window]);
        self.out.test("setp.lt.u64", offset, size)
    }
}
