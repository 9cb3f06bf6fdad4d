//! Comparison and selection.

use std::cmp::Ordering;

use warpbox_ptx::isa::{Mod, Opcode, Operation, Type};

use super::integer::value;
use super::rounding::{Format, Round};
use super::{Function, Inputs, element, single};

pub(super) fn function(op: Operation) -> Function {
    match op.opcode {
        Opcode::Selp => single(|&[a, b, chooses_a, ..]| if chooses_a & 1 == 1 { a } else { b }),
        Opcode::Slct => single(
            move |&[a, b, c, ..]| if order(op, op.ty(1), c, 0).is_some_and(Ordering::is_ge) { a } else { b },
        ),
        Opcode::Setp => Box::new(move |inputs| {
            let [first, second] = outcomes(op, op.ty(0), inputs);
            [first.into(), second.into(), 0, 0]
        }),
        _ => {
            let ty = op.ty(0);
            let is_pair = element(op.ty(1)).1 == 2;
            let truth = if ty.is_float() { Format::of(ty).encode(1.0, Round::Nearest) } else { u64::MAX };
            single(move |inputs| {
                let [first, second] =
                    outcomes(op, op.ty(1), inputs).map(|holds| if holds { truth } else { 0 });
                if is_pair { first & 0xffff | second << 16 } else { first }
            })
        }
    }
}

fn order(op: Operation, ty: Type, a: u64, b: u64) -> Option<Ordering> {
    if !ty.is_float() {
        return Some(value(ty, a).cmp(&value(ty, b)));
    }
    let format = Format::of(ty);
    let [a, b] = [a, b].map(|bits| format.decode(format.flushed(bits, op.has(Mod::Ftz))));
    a.partial_cmp(&b)
}

/// The outcome and its opposite, or those of both halves of a pair, each after the logic modifier.
fn outcomes(op: Operation, ty: Type, &[a, b, other, ..]: &Inputs) -> [bool; 2] {
    let first = holds(op, order(op, ty, a, b));
    let second = if element(ty).1 == 2 { holds(op, order(op, ty, a >> 16, b >> 16)) } else { !first };
    let other = other & 1 == 1;
    [first, second].map(|outcome| match op.pick(&[Mod::And, Mod::Or, Mod::Xor]) {
        Some(Mod::And) => outcome & other,
        Some(Mod::Or) => outcome | other,
        Some(_) => outcome ^ other,
        None => outcome,
    })
}

fn holds(op: Operation, order: Option<Ordering>) -> bool {
    use Mod::*;
    let comparison = op.mods().next();
    let Some(order) = order else {
        return matches!(comparison, Some(Equ | Neu | Ltu | Leu | Gtu | Geu | Nan));
    };
    match comparison {
        Some(Eq | Equ) => order.is_eq(),
        Some(Ne | Neu) => order.is_ne(),
        Some(Lt | Ltu | Lo) => order.is_lt(),
        Some(Le | Leu | Ls) => order.is_le(),
        Some(Gt | Gtu | Hi) => order.is_gt(),
        Some(Ge | Geu | Hs) => order.is_ge(),
        other => other == Some(Num),
    }
}
