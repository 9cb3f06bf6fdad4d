//! Moves, logic, shifts and bit fields.

use warpbox_ptx::isa::{Mod, Opcode, Operation};

use super::integer::value;
use super::{Function, Inputs, single};

pub(super) fn function(op: Operation) -> Function {
    let share = op.ty(0).bits() as usize / op.lanes();
    match op.opcode {
        Opcode::Pack => single(move |parts| {
            (0..op.lanes()).fold(0, |word, i| word | (parts[i] & ones(share as u64)) << (share * i))
        }),
        Opcode::Unpack => {
            Box::new(move |inputs| std::array::from_fn(|i| inputs[0].unbounded_shr((share * i) as u32)))
        }
        _ => single(move |inputs| scalar(op, inputs)),
    }
}

fn ones(count: u64) -> u64 {
    !u64::MAX.unbounded_shl(count.min(64) as u32)
}

fn scalar(op: Operation, inputs: &Inputs) -> u64 {
    let ty = op.ty(0);
    let width = u64::from(ty.bits());
    let [_, b, c, d, _] = *inputs;
    let a = inputs[0] & ty.mask();
    // A count of bits, for the instructions that either wrap or clamp theirs.
    let count = |bits: u64| if op.has(Mod::Wrap) { bits & 31 } else { u64::from(bits as u32).min(32) };
    match op.opcode {
        Opcode::And => a & b,
        Opcode::Or => a | b,
        Opcode::Xor => a ^ b,
        Opcode::Not => !a,
        Opcode::Cnot => (a == 0).into(),
        Opcode::Lop3 => {
            let side = |word: u64, is_set: u64| if is_set == 0 { !word } else { word };
            (0..8)
                .filter(|row| d >> row & 1 == 1)
                .fold(0, |out, row| out | side(a, row & 4) & side(b, row & 2) & side(c, row & 1))
        }
        Opcode::Shl => a.unbounded_shl(b as u32),
        Opcode::Shr => (value(ty, a) >> (b as u32).min(64)) as u64,
        Opcode::Shf if op.has(Mod::Left) => (b << 32 | a) << count(c) >> 32,
        Opcode::Shf => (b << 32 | a) >> count(c),
        Opcode::Prmt => permute(op, b << 32 | a, c),
        Opcode::Popc => a.count_ones().into(),
        Opcode::Clz => u64::from(a.leading_zeros()) + width - 64,
        Opcode::Brev => a.reverse_bits() >> (64 - width),
        Opcode::Bfind => match (if value(ty, a) < 0 { !a & ty.mask() } else { a }).checked_ilog2() {
            Some(position) if op.has(Mod::Shiftamt) => width - 1 - u64::from(position),
            Some(position) => position.into(),
            None => u64::MAX,
        },
        Opcode::Fns => nth_set(a, b as u32, c as i32),
        Opcode::Bfe => {
            let start = b & 0xff;
            let length = c & 0xff;
            let field = (value(ty, a) >> start.min(64)) as u64 & ones(length);
            let is_negative =
                ty.is_signed() && length > 0 && a >> (start + length - 1).min(width - 1) & 1 == 1;
            if is_negative { field | !ones(length) } else { field }
        }
        Opcode::Bfi => {
            let start = c as u32 & 0xff;
            let field = ones(d & 0xff).unbounded_shl(start);
            b & !field | a.unbounded_shl(start) & field
        }
        Opcode::Szext => {
            let kept = count(b);
            if ty.is_signed() && kept > 0 && a >> (kept - 1) & 1 == 1 {
                a | !ones(kept)
            } else {
                a & ones(kept)
            }
        }
        Opcode::Bmsk => ones(count(b)) << count(a),
        _ => a,
    }
}

/// Picks four of the eight `bytes`.
fn permute(op: Operation, bytes: u64, control: u64) -> u64 {
    let choice = control & 3;
    (0..4).fold(0, |word, position| {
        let selector = match op.mods().next() {
            Some(Mod::F4e) => choice + position,
            Some(Mod::B4e) => choice.wrapping_sub(position) & 7,
            Some(Mod::Rc8) => choice,
            Some(Mod::Ecl) => choice.max(position),
            Some(Mod::Ecr) => choice.min(position),
            Some(_) => (choice & 1) * 2 + (position & 1),
            None => control >> (4 * position) & 15,
        };
        let byte = (bytes >> (8 * (selector & 7))) as u8;
        let byte = if selector & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 };
        word | u64::from(byte) << (8 * position)
    })
}

/// The position of the `n`th set bit from `start`, upwards or downwards by the sign of `n`.
fn nth_set(mask: u64, start: u32, n: i32) -> u64 {
    let is_set = |position: &u32| mask.unbounded_shr(*position) & 1 == 1;
    let skip = (n.unsigned_abs() as usize).saturating_sub(1);
    let found = match n {
        0 => Some(start).filter(is_set),
        1.. => (start..32).filter(is_set).nth(skip),
        _ => (0..=start.min(31)).rev().filter(is_set).nth(skip),
    };
    found.map_or(u64::MAX, u64::from)
}
