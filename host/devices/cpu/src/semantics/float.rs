//! Floating-point arithmetic. Approximate instructions give the correctly rounded value.

use rustc_apfloat::Float;
use rustc_apfloat::ieee::Double;
use warpbox_ptx::isa::{Mod, Opcode, Operation, Type};

use super::rounding::{Format, Round, to_odd};
use super::{Function, Inputs, per_element, single};

/// `.ftz`, `.sat` and `.relu`, and the direction of rounding.
#[derive(Clone, Copy)]
pub(super) struct Finish {
    pub format: Format,
    pub round: Round,
    pub flush: bool,
    saturate: bool,
    relu: bool,
}

impl Finish {
    pub fn of(op: Operation) -> Self {
        let format = Format::of(op.ty(0));
        Self {
            format,
            round: Round::of(op),
            flush: op.has(Mod::Ftz),
            saturate: op.has(Mod::Sat),
            relu: op.has(Mod::Relu),
        }
    }

    pub fn apply(self, value: f64) -> u64 {
        let value = match value {
            _ if self.saturate && value > 0.0 => value.min(1.0),
            _ if self.saturate || (self.relu && value <= 0.0) => 0.0,
            _ => value,
        };
        self.format.flushed(self.format.encode(value, self.round), self.flush)
    }
}

pub(super) fn function(op: Operation) -> Function {
    let ty = op.ty(0);
    let finish = Finish::of(op);
    single(move |inputs| per_element(ty, inputs, |inputs| scalar(op, finish, inputs)))
}

pub(super) fn atomic_sum(ty: Type, flush: bool, old: u64, addend: u64) -> u64 {
    let format = Format::of(ty);
    let finish = Finish { format, round: Round::Nearest, flush, saturate: false, relu: false };
    per_element(ty, &[old, addend, 0, 0, 0], |inputs| {
        let [a, b] = [inputs[0], inputs[1]].map(|bits| format.decode(format.flushed(bits, flush)));
        finish.apply(fused(finish, a, 1.0, b))
    })
}

fn scalar(op: Operation, finish: Finish, inputs: &Inputs) -> u64 {
    let format = finish.format;
    let bits = |index: usize| format.flushed(inputs[index], finish.flush);
    let value = |index: usize| format.decode(bits(index));
    let a = value(0);
    let is_coarse = format == Format::DOUBLE && op.has(Mod::Approx) && finish.flush;
    finish.apply(match op.opcode {
        Opcode::Copysign => return bits(0) & format.sign() | bits(1) & format.nan(),
        Opcode::Testp => return classify(op, a, format.is_subnormal(inputs[0])).into(),
        Opcode::Abs => a.abs(),
        Opcode::Neg => -a,
        Opcode::Min | Opcode::Max => extreme(op, a, value(1)),
        Opcode::Add => fused(finish, a, 1.0, value(1)),
        Opcode::Sub => fused(finish, a, 1.0, -value(1)),
        Opcode::Mul => product(finish, a, value(1)),
        Opcode::Fma | Opcode::Mad => fused(finish, a, value(1), value(2)),
        // This one multiplies by a reciprocal, which is flushed to zero for the largest divisors.
        Opcode::Div if op.has(Mod::Approx) && value(1).abs() > 2f64.powi(126) => a * 0f64.copysign(value(1)),
        Opcode::Div => quotient(finish, a, value(1)),
        // These two work on the upper word alone.
        Opcode::Rcp if is_coarse => upper_word(1.0 / upper_word(a)),
        Opcode::Rsqrt if is_coarse => upper_word(1.0 / upper_word(a).sqrt()),
        Opcode::Rcp => quotient(finish, 1.0, a),
        Opcode::Sqrt => root(finish, a),
        Opcode::Rsqrt => 1.0 / a.sqrt(),
        Opcode::Sin => a.sin(),
        Opcode::Cos => a.cos(),
        Opcode::Lg2 => a.log2(),
        Opcode::Ex2 => a.exp2(),
        _ => a.tanh(),
    })
}

fn upper_word(value: f64) -> f64 {
    if value.is_nan() { value } else { f64::from_bits(value.to_bits() >> 32 << 32) }
}

fn classify(op: Operation, value: f64, is_subnormal: bool) -> bool {
    match op.mods().next() {
        Some(Mod::Finite) => value.is_finite(),
        Some(Mod::Infinite) => value.is_infinite(),
        Some(Mod::Number) => !value.is_nan(),
        Some(Mod::Notanumber) => value.is_nan(),
        Some(Mod::Normal) => value.is_finite() && !is_subnormal,
        _ => is_subnormal,
    }
}

fn extreme(op: Operation, a: f64, b: f64) -> f64 {
    let (x, y) = if op.has(Mod::Abs) { (a.abs(), b.abs()) } else { (a, b) };
    let chosen = match (x.is_nan(), y.is_nan()) {
        (true, _) | (_, true) if op.has(Mod::PropagateNan) => f64::NAN,
        (true, _) => y,
        (_, true) => x,
        _ if x.total_cmp(&y).is_le() == (op.opcode == Opcode::Min) => x,
        _ => y,
    };
    let differ = a.is_sign_negative() != b.is_sign_negative();
    if op.has(Mod::Xorsign) && differ { -chosen } else { chosen }
}

/// Doubles that are not rounded to nearest, which the host cannot do portably.
fn directed<const N: usize>(
    round: Round,
    values: [f64; N],
    compute: impl Fn([Double; N], rustc_apfloat::Round) -> Double,
) -> f64 {
    let round = match round {
        Round::Down => rustc_apfloat::Round::TowardNegative,
        Round::Up => rustc_apfloat::Round::TowardPositive,
        _ => rustc_apfloat::Round::TowardZero,
    };
    f64::from_bits(
        compute(values.map(|value| Double::from_bits(value.to_bits().into())), round).to_bits() as u64
    )
}

fn is_directed_double(finish: Finish) -> bool {
    finish.format == Format::DOUBLE && finish.round != Round::Nearest
}

fn product(finish: Finish, a: f64, b: f64) -> f64 {
    if is_directed_double(finish) {
        directed(finish.round, [a, b], |[a, b], round| a.mul_r(b, round).value)
    } else {
        a * b
    }
}

fn fused(finish: Finish, a: f64, b: f64, c: f64) -> f64 {
    if is_directed_double(finish) {
        return directed(finish.round, [a, b, c], |[a, b, c], round| a.mul_add_r(b, c, round).value);
    }
    if finish.format == Format::DOUBLE {
        return a.mul_add(b, c);
    }
    // The product of two narrow values is exact, and the sum's error is found by Knuth's TwoSum.
    let product = a * b;
    let sum = product + c;
    if sum == 0.0 && finish.round == Round::Down {
        return -(-product - c);
    }
    let share = sum - product;
    to_odd(sum, (product - (sum - share)) + (c - share))
}

fn quotient(finish: Finish, a: f64, b: f64) -> f64 {
    if is_directed_double(finish) {
        return directed(finish.round, [a, b], |[a, b], round| a.div_r(b, round).value);
    }
    let nearest = a / b;
    if finish.format == Format::DOUBLE {
        nearest
    } else {
        to_odd(nearest, (-nearest).mul_add(b, a) * b.signum())
    }
}

fn root(finish: Finish, a: f64) -> f64 {
    // Scaled up, so that the remainder of a tiny value does not underflow.
    let scale = if a < 1e-200 { 2f64.powi(100) } else { 1.0 };
    let nearest = a.sqrt();
    let residual = (-nearest * scale).mul_add(nearest * scale, a * scale * scale);
    if finish.format == Format::DOUBLE {
        finish.round.correct(nearest, residual)
    } else {
        to_odd(nearest, residual)
    }
}
