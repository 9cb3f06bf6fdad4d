//! The operations on integers that take more than an instruction or two.

use super::code::{Type, Value};

/// The quotient and remainder, towards zero. Dividing by zero gives zeros.
pub(super) fn divide<'a>(a: Value<'a>, b: Value<'a>) -> (Value<'a>, Value<'a>) {
    // The least signed integer divided by -1 overflows.
    let is_special = if b.ty.is_signed() { b.eq(0) | b.eq(-1) } else { b.eq(0) };
    let quotient = (a / b.unless(is_special, 1)).unless(is_special, a * b);
    (quotient, (a - quotient * b).unless(is_special, 0))
}

/// A negative exponent gives the whole part of the result, or 0 for a base of 0.
pub(super) fn power<'a>(base: Value<'a>, exponent: Value<'a>) -> Value<'a> {
    let result = base.like(1).variable();
    let square = base.variable();
    let bits = exponent.variable();
    base.code.repeat(|| {
        result.set(result.unless((bits & 1).ne(0), result * square));
        square.set(square * square);
        bits.set(bits.shift_down(1));
        bits.ne(0)
    });
    if base.ty.is_signed() { result.unless(exponent.lt(0) & base.abs().ne(1), 0) } else { result }
}

/// Euclid's algorithm, on the bits taken as unsigned.
pub(super) fn gcd<'a>(a: Value<'a>, b: Value<'a>) -> Value<'a> {
    let larger = a.variable();
    let smaller = b.variable();
    let step = || {
        let rest = larger.unsigned("rem", smaller);
        larger.set(smaller);
        smaller.set(rest);
        smaller.ne(0)
    };
    a.code.when(smaller.ne(0), || a.code.repeat(step));
    larger
}

/// A shift takes a count of 32 bits. One that is negative, or past the width, shifts everything out.
pub(super) fn shift_count(count: Value) -> Value {
    if count.ty.bits() == 64 { count.unsigned("min", 64).to(Type::U32) } else { count }
}
