//! Integer division, whose corner cases PTX leaves to the machine.

use super::Guard;
use super::builder::emit;
use crate::ir::{Inst, Operand};
use crate::isa::{Class, Opcode};

impl Guard<'_> {
    /// `x / 0` is all ones and `x % 0` is `x`; `MIN / -1` is `MIN` and `MIN % -1` is zero. The
    /// machine only ever divides by 1 in those cases, so its compiler has nothing to assume.
    pub(super) fn divide(&mut self, inst: &Inst) {
        let ty = inst.op.ty(0);
        let dividend = inst.src[0];
        let divisor = inst.src[1];
        if ty.is_float() || matches!(divisor, Operand::Imm(bits) if bits != 0 && bits != ty.mask()) {
            return self.out.push(inst.clone());
        }
        let class = ty.class();
        let out = &mut self.out;
        let (equal, also_equal, select) = match class {
            Class::B16 => ("setp.eq.b16", "setp.eq.and.b16", "selp.b16"),
            Class::B32 => ("setp.eq.b32", "setp.eq.and.b32", "selp.b32"),
            _ => ("setp.eq.b64", "setp.eq.and.b64", "selp.b64"),
        };
        let by_zero = out.test(equal, divisor, 0);
        let mut is_corner = by_zero;
        if ty.is_signed() {
            is_corner = out.test(equal, divisor, ty.mask());
            emit!(out, also_equal, [is_corner.reg], [dividend, 1u64 << (ty.bits() - 1), is_corner]);
            emit!(out, "or.pred", [is_corner.reg], [is_corner, by_zero]);
        }
        let safe = out.compute(class, select, &[1.into(), divisor, is_corner.into()]);
        let result = out.scratch(class);
        out.push(Inst::new(inst.op, &[result], &[dividend, safe.into()], inst.at));
        let for_zero = if inst.op.opcode == Opcode::Div { ty.mask().into() } else { dividend };
        emit!(out, if inst.predicate, select, [inst.dst[0]], [for_zero, result, by_zero]);
    }
}
