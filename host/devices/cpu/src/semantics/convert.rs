//! `cvt`. An integer result is extended to 64 bits, since its register may be wider than its type.

use warpbox_ptx::isa::{Mod, Operation, Type};

use super::float::Finish;
use super::integer::{saturate, value};
use super::rounding::{Format, Round, to_odd};
use super::{Function, Inputs, single};

pub(super) fn function(op: Operation) -> Function {
    let to = op.ty(0);
    let from = op.ty(1);
    let is_pair = |ty| matches!(ty, Type::F16x2 | Type::Bf16x2 | Type::E4m3x2 | Type::E5m2x2);
    match (to.is_float(), from.is_float()) {
        _ if op.has(Mod::Pack) => single(move |inputs| pack(to, inputs)),
        (false, false) if op.has(Mod::Sat) => single(move |inputs| saturate(to, value(from, inputs[0]))),
        (false, false) => single(move |inputs| to.extend(from.extend(inputs[0]))),
        (false, true) => single(move |inputs| to_integer(op, inputs[0])),
        (true, _) if is_pair(to) => single(move |&[a, b, ..]| {
            let (high, low) = if is_pair(from) { (a >> (from.bits() / 2), a) } else { (a, b) };
            to_float(op, high) << (to.bits() / 2) | to_float(op, low)
        }),
        (true, _) => single(move |inputs| to_float(op, inputs[0])),
    }
}

fn pack(to: Type, &[a, b, c, ..]: &Inputs) -> u64 {
    let [high, low] = [a, b].map(|bits| saturate(to, value(Type::S32, bits)) & to.mask());
    (c << to.bits() | high) << to.bits() | low
}

/// `.ftz` flushes only sources with the range of a single, and GPUs ignore it on the way to a half.
fn source(op: Operation, bits: u64) -> f64 {
    let format = Format::of(op.ty(1));
    format.decode(format.flushed(
        bits,
        op.has(Mod::Ftz) && matches!(op.ty(1), Type::F32 | Type::Bf16) && op.ty(0) != Type::F16,
    ))
}

fn to_integer(op: Operation, bits: u64) -> u64 {
    let to = op.ty(0);
    let number = source(op, bits);
    if number.is_nan() && (to.bits() == 64 || op.ty(1) == Type::F64) {
        return to.extend(1 << (to.bits() - 1));
    }
    saturate(to, Round::of(op).to_whole(number) as i128)
}

fn to_float(op: Operation, bits: u64) -> u64 {
    let to = op.ty(0);
    let from = op.ty(1);
    let mut finish = Finish::of(op);
    finish.flush &= to == Type::F32;
    let number = if from.is_float() {
        let is_whole = op.pick(&[Mod::Rni, Mod::Rzi, Mod::Rmi, Mod::Rpi]).is_some();
        if is_whole { finish.round.to_whole(source(op, bits)) } else { source(op, bits) }
    } else {
        let exact = value(from, bits);
        let nearest = exact as f64;
        let residual = (exact - nearest as i128) as f64;
        if to == Type::F64 { finish.round.correct(nearest, residual) } else { to_odd(nearest, residual) }
    };
    let result = finish.apply(number);
    match to {
        Type::Tf32 => result << 13,
        _ if op.has(Mod::Satfinite) && !number.is_nan() => finish.format.finite(result),
        _ => result,
    }
}
