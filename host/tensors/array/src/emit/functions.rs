//! Each operation on elements, with NumPy's results at the edges.

use std::f64::consts::{LOG2_E, LOG10_E};

use super::code::{Type, Value};
use super::maths::{self, is_negative};
use crate::kinds::Function;
use crate::{Binary, Unary};

pub(super) fn apply<'a>(function: Function, operands: &[Value<'a>]) -> Value<'a> {
    match function {
        Function::Unary(operation) => unary(operation, operands[0]),
        Function::Binary(operation) => binary(operation, operands[0], operands[1]),
        Function::Cast(element) => cast(operands[0], element.into()),
        Function::Select => operands[2].unless(operands[0], operands[1]),
    }
}

pub(super) fn cast(x: Value, ty: Type) -> Value {
    match (x.ty, ty) {
        _ if x.ty == ty => x,
        (_, Type::Pred) => x.ne(0),
        (Type::Pred, _) => x.code.number(ty, 0.0).unless(x, 1),
        (_, Type::S32) => x.to(ty).unless(!x.lt(1 << 31), i64::from(i32::MIN)),
        _ => x.to(ty),
    }
}

pub(super) fn minimum<'a>(a: Value<'a>, b: Value<'a>) -> Value<'a> {
    if a.ty.is_real() { b.unless(a.lt(b) | a.is_nan(), a) } else { a.binary("min", b) }
}

pub(super) fn maximum<'a>(a: Value<'a>, b: Value<'a>) -> Value<'a> {
    if a.ty.is_real() { b.unless(a.gt(b) | a.is_nan(), a) } else { a.binary("max", b) }
}

fn unary(operation: Unary, x: Value) -> Value {
    use Unary::*;
    match operation {
        Negative => -x,
        Positive => x,
        Absolute => x.abs(),
        Sign => x.unless(x.eq(0), 0).unless(x.gt(0), 1).unless(x.lt(0), -1),
        Square => x * x,
        Reciprocal => x.unary("rcp.rn"),
        LogicalNot | Invert => !x,
        Floor => x.whole("rmi"),
        Ceil => x.whole("rpi"),
        Trunc => x.whole("rzi"),
        Round => x.whole("rni"),
        Sqrt => x.unary("sqrt.rn"),
        Cbrt => maths::cbrt(x),
        Exp => maths::exp(x),
        Exp2 => maths::exp2(x),
        Expm1 => maths::expm1(x),
        Log => maths::log(x),
        Log2 => maths::scaled_log(x, [LOG2_E, 2.0355273740931033e-17]),
        Log10 => maths::scaled_log(x, [LOG10_E, 1.098319650216765e-17]),
        Log1p => maths::log1p(x),
        Sin => maths::sin(x),
        Cos => maths::cos(x),
        Tan => maths::tan(x),
        Arcsin => maths::asin(x),
        Arccos => maths::acos(x),
        Arctan => maths::atan2(x, x.like(1).variable()),
        Sinh => maths::sinh(x),
        Cosh => maths::cosh(x),
        Tanh => maths::tanh(x),
        Erf => maths::erf(x),
        Erfc => maths::erfc(x.to(Type::F64)).to(x.ty),
        Isnan => x.is_nan(),
        Isinf => x.abs().eq(f64::INFINITY),
        Isfinite => x.abs().lt(f64::INFINITY),
        Signbit => is_negative(x),
    }
}

fn binary<'a>(operation: Binary, a: Value<'a>, b: Value<'a>) -> Value<'a> {
    use Binary::*;
    let in_double =
        |function: fn(Value<'a>, Value<'a>) -> Value<'a>| function(a.to(Type::F64), b.to(Type::F64)).to(a.ty);
    match (operation, a.ty) {
        (LogicalAnd | BitwiseAnd, _) | (Multiply | Minimum, Type::Pred) => a & b,
        (LogicalOr | BitwiseOr, _) | (Add | Maximum, Type::Pred) => a | b,
        (LogicalXor | BitwiseXor, _) => a ^ b,
        (Add, _) => a + b,
        (Subtract, _) => a - b,
        (Multiply, _) => a * b,
        (Divide, _) => a / b,
        (FloorDivide, Type::S32) => floored(b, truncated(a, b)).0,
        (Remainder, Type::S32) => floored(b, truncated(a, b)).1,
        (Fmod, Type::S32) => truncated(a, b).1,
        (FloorDivide, _) => {
            let rest = in_double(maths::fmod);
            let quotient = floored(b, ((a - rest) / b, rest)).0;
            let below = quotient.whole("rmi");
            let (nearest, plain) = (below.unless((quotient - below).gt(0.5), below + 1), a / b);
            nearest.unless(quotient.eq(0), a.like(0).with_sign_of(plain)).unless(b.eq(0), plain)
        }
        (Remainder, _) => {
            let rest = floored(b, (a, in_double(maths::fmod))).1;
            rest.unless(rest.eq(0), a.like(0).with_sign_of(b))
        }
        (Fmod, _) => in_double(maths::fmod),
        (Power, Type::S32) => whole_power(a, b),
        (Power, _) => in_double(maths::pow),
        (Minimum, _) => minimum(a, b),
        (Maximum, _) => maximum(a, b),
        (Arctan2, _) => maths::atan2(a, b),
        (Hypot, _) => in_double(maths::hypot),
        (Copysign, _) => a.with_sign_of(b),
        (Equal, _) => a.eq(b),
        (NotEqual, _) => a.ne(b),
        (Less, _) => a.lt(b),
        (LessEqual, _) => a.le(b),
        (Greater, _) => a.gt(b),
        (GreaterEqual, _) => a.ge(b),
        (LeftShift, _) => a << b,
        (RightShift, _) => a >> b,
    }
}

/// The quotient and remainder of integers, towards zero. Dividing by zero gives zeros.
fn truncated<'a>(a: Value<'a>, b: Value<'a>) -> (Value<'a>, Value<'a>) {
    let is_special = b.eq(0) | b.eq(-1);
    let quotient = (a / b.unless(is_special, 1)).unless(is_special, a * b);
    (quotient, (a - quotient * b).unless(is_special, 0))
}

/// Moves a quotient and remainder from towards zero to towards minus infinity.
fn floored<'a>(b: Value<'a>, (quotient, rest): (Value<'a>, Value<'a>)) -> (Value<'a>, Value<'a>) {
    let is_over = rest.ne(0) & (rest.lt(0) ^ b.lt(0));
    (quotient.unless(is_over, quotient - 1), rest.unless(is_over, rest + b))
}

/// A negative exponent gives the whole part of the result, or 0 for a base of 0.
fn whole_power<'a>(base: Value<'a>, exponent: Value<'a>) -> Value<'a> {
    let (result, square, bits) =
        (base.like(1).variable(), base.variable(), (exponent & 0x7fff_ffff).variable());
    base.code.repeat(|| {
        result.set(result.unless((bits & 1).ne(0), result * square));
        square.set(square * square);
        bits.set(bits.shift_down(1));
        bits.ne(0)
    });
    result.unless(exponent.lt(0) & base.abs().ne(1), 0)
}
