//! Integer arithmetic, done in 128 bits so that nothing overflows before it should.

use warpbox_ptx::isa::{Mod, Opcode, Operation, Type};

use super::POISON;
use super::{CARRY_IN, Function, Inputs, Outputs, element, per_element, single};

/// The number that `bits` stands for in `ty`.
pub(super) fn value(ty: Type, bits: u64) -> i128 {
    if ty.is_signed() { (ty.extend(bits) as i64).into() } else { ty.extend(bits).into() }
}

pub(super) fn saturate(ty: Type, value: i128) -> u64 {
    let most = i128::from(ty.mask() >> u32::from(ty.is_signed()));
    value.clamp(if ty.is_signed() { -most - 1 } else { 0 }, most) as u64
}

pub(super) fn function(op: Operation) -> Function {
    match op.opcode {
        Opcode::Addc | Opcode::Subc | Opcode::Madc => {
            Box::new(move |inputs| with_carry(op, inputs, inputs[CARRY_IN]))
        }
        _ if op.has(Mod::Cc) => {
            Box::new(move |inputs| with_carry(op, inputs, (op.opcode == Opcode::Sub).into()))
        }
        Opcode::Dp4a | Opcode::Dp2a => single(move |inputs| dot_product(op, inputs)),
        Opcode::Vabsdiff2 | Opcode::Vabsdiff4 => single(move |inputs| packed_distance(op, inputs)),
        _ => single(move |inputs| per_element(op.ty(0), inputs, |inputs| scalar(op, inputs))),
    }
}

/// The part of the product that the operation asks for.
fn product(op: Operation, a: i128, b: i128) -> i128 {
    let ty = op.ty(0);
    match (op.opcode, op.has(Mod::Hi)) {
        (Opcode::Mul24 | Opcode::Mad24, is_high) => {
            let cut = |value: i128| if ty.is_signed() { value << 104 >> 104 } else { value & 0xff_ffff };
            (cut(a) * cut(b)) >> if is_high { 16 } else { 0 }
        }
        (_, true) => a.wrapping_mul(b) >> ty.bits(),
        (_, false) => a.wrapping_mul(b),
    }
}

fn scalar(op: Operation, inputs: &Inputs) -> u64 {
    let (ty, _) = element(op.ty(0));
    let a = value(ty, inputs[0]);
    let b = value(ty, inputs[1]);
    let c = value(if op.has(Mod::Wide) { ty.doubled() } else { ty }, inputs[2]);
    let result = match op.opcode {
        Opcode::Add => a + b,
        Opcode::Sub => a - b,
        Opcode::Mul | Opcode::Mul24 => product(op, a, b),
        Opcode::Mad | Opcode::Mad24 => product(op, a, b).wrapping_add(c),
        Opcode::Sad => (a - b).abs() + c,
        Opcode::Div => a.checked_div(b).unwrap_or(POISON.into()),
        Opcode::Rem => a.checked_rem(b).unwrap_or(POISON.into()),
        Opcode::Abs => a.abs(),
        Opcode::Neg => -a,
        Opcode::Min => a.min(b),
        _ => a.max(b),
    };
    if op.has(Mod::Sat) {
        saturate(ty, result)
    } else if op.has(Mod::Relu) {
        result.max(0) as u64
    } else {
        result as u64
    }
}

/// As in the hardware, a subtraction adds the complement, so its carry is set when it does not borrow.
fn with_carry(op: Operation, inputs: &Inputs, carry: u64) -> Outputs {
    let ty = op.ty(0);
    let (a, b) = match op.opcode {
        Opcode::Add | Opcode::Addc => (inputs[0], inputs[1]),
        Opcode::Sub | Opcode::Subc => (inputs[0], !inputs[1]),
        _ => (product(op, value(ty, inputs[0]), value(ty, inputs[1])) as u64, inputs[2]),
    };
    let sum = u128::from(a & ty.mask()) + u128::from(b & ty.mask()) + u128::from(carry & 1);
    [sum as u64, (sum >> ty.bits()) as u64, 0, 0]
}

/// Element `index` of a word that holds several of `width` bits, with the sign of `ty`.
fn piece(ty: Type, word: u64, width: u32, index: u32) -> i128 {
    let ty = match (ty.is_signed(), width) {
        (true, 8) => Type::S8,
        (false, 8) => Type::U8,
        (true, _) => Type::S16,
        (false, _) => Type::U16,
    };
    value(ty, word >> (width * index))
}

fn dot_product(op: Operation, &[a, b, c, ..]: &Inputs) -> u64 {
    let width = if op.opcode == Opcode::Dp4a { 8 } else { 16 };
    let skip = if op.has(Mod::Hi) { 2 } else { 0 };
    let terms =
        (0..32 / width).map(|index| piece(op.ty(0), a, width, index) * piece(op.ty(1), b, 8, index + skip));
    c.wrapping_add(terms.sum::<i128>() as u64)
}

fn packed_distance(op: Operation, &[a, b, c, ..]: &Inputs) -> u64 {
    let width = if op.opcode == Opcode::Vabsdiff4 { 8 } else { 16 };
    let distance =
        |index| (piece(op.ty(1), a, width, index) - piece(op.ty(2), b, width, index)).unsigned_abs() as u64;
    if op.has(Mod::Add) {
        return c.wrapping_add((0..32 / width).map(distance).sum());
    }
    let ones = (1 << width) - 1;
    let most = if op.has(Mod::Sat) { ones >> u32::from(op.ty(0).is_signed()) } else { u64::MAX };
    (0..32 / width).fold(0, |word, index| word | (distance(index).min(most) & ones) << (width * index))
}
