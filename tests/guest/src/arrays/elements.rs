//! Types, operators and the functions of each element.

use warpbox::array::{NewAxis, Number, Step};
use warpbox::half::{bf16, f16};
use warpbox::{Array, Buffer, ErrorCode, Result};

use super::{is, is_near, of};
use crate::fails;

pub fn basics() -> Result<()> {
    let x = Array::<i32>::arange(0.0, 1.0, 6).reshape(&[2, -1]);
    assert_eq!(((-&x * 7 + 1) / 2 % 5).to_vec()?, [0, -3, -1, 0, -3, -2]);
    assert_eq!(x.slice((Step(.., -1), NewAxis, 1..)).shape()?, [2, 1, 2]);
    assert_eq!(x.with_slice((.., -1), 9).transpose().to_vec()?, [0, 3, 1, 4, 9, 9]);
    assert_eq!((x.gt(1) & !x.eq(4)).to_vec()?, [false, false, true, true, false, true]);
    assert_eq!(
        (x.sum(0).to_vec()?, x.argmax(..).item()?, x.gt(1).count(-1).to_vec()?),
        (vec![3, 5, 7], 5, vec![1, 3])
    );
    assert_eq!(x.lt(1).select(0.5f32, 2.0).slice((0, ..2)).to_vec()?, [0.5, 2.0]);
    let real = x.cast::<f32>();
    assert_eq!(real.matmul(&real.transpose()).read()?[..], [5.0, 14.0, 14.0, 50.0]);
    assert_eq!(
        Array::concatenate(&[&(1.0 - &real), &Array::full(&[2, 1], 8.0)], 1).mean(1).to_vec()?,
        [2.0, -0.25]
    );

    let buffer = Buffer::from_slice(&[1.0, 4.0f64])?;
    let roots = Array::from_buffer(&buffer).sqrt();
    buffer.fill(9.0)?;
    assert_eq!((roots + Array::from(buffer)).to_buffer()?.to_vec()?, [10.0, 11.0]);

    let wrong = (&x + x.transpose()).abs().sum(..);
    fails(wrong.item(), ErrorCode::InvalidArgument, "(2, 3) and (3, 2) cannot be broadcast");
    fails(x.item(), ErrorCode::InvalidArgument, "6 elements");
    Ok(())
}

/// The elements make the trip unchanged, and a plain number takes the array's type.
fn carries<T: Number + PartialEq + std::fmt::Debug>(values: [T; 2]) {
    let x = of(values);
    is(x.flip(..), [values[1], values[0]]);
    is(x.eq(values[1]), [false, true]);
    is(x.eq(values[1]).select(values[0], values[1]), [values[1], values[0]]);
    is(&x * Array::ones(&[]) + Array::zeros(&[2]), values);
}

pub fn types() -> Result<()> {
    carries([i8::MIN, i8::MAX]);
    carries([i16::MIN, i16::MAX]);
    carries([i32::MIN, i32::MAX]);
    carries([i64::MIN, i64::MAX]);
    carries([0, u8::MAX]);
    carries([0, u16::MAX]);
    carries([0, u32::MAX]);
    carries([0, u64::MAX]);
    carries([f16::MIN, f16::EPSILON]);
    carries([bf16::MIN, bf16::EPSILON]);
    carries([f32::MIN, 0.1]);
    carries([f64::MIN, 0.1]);
    is(!of([true, false]) ^ true | false, [true, false]);

    is(Array::<i32>::arange(0.0, 1.0, 100_000).sum(..), [4_999_950_000i64]);
    is(of([200u8, 100]).sum(..), [300u64]);
    is(of([200u8, 100]) + 100, [44, 200]);
    is(of([i64::MAX, -7, 7, 1]) / of([3, 2, -2, 0]), [i64::MAX / 3, -3, -3, 0]);
    is(f16::ONE / of([f16::from_f32(4.0)]), [f16::from_f32(0.25)]);
    is(Array::<i64>::arange(2f64.powi(60), 1.0, 2), [1 << 60, (1 << 60) + 1]);
    is(Array::<f32>::linspace(0.0, 1.0, 5), [0.0, 0.25, 0.5, 0.75, 1.0]);
    is(Array::<u8>::identity(2), [1, 0, 0, 1]);
    is(of([1.0f32]).reinterpret::<u32>(), [0x3f80_0000]);
    let reals = [f32::NAN, -1e30, -2.9, 2_147_483_648.0, f32::INFINITY];
    is(of(reals).saturating_cast::<i32>(), reals.map(|real| real as i32));
    is(of(reals).saturating_cast::<u64>(), reals.map(|real| real as u64));
    Ok(())
}

type Unary = (fn(&Array<f64>) -> Array<f64>, fn(f64) -> f64);

pub fn functions() -> Result<()> {
    macro_rules! as_in_rust {
        ($($name:ident)*) => { [$((Array::$name, f64::$name)),*] };
    }
    let pairs: &[Unary] = &as_in_rust!(
        abs floor ceil trunc round_ties_even recip sqrt cbrt exp exp2 exp_m1 ln log2 log10 ln_1p
        sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
    );
    let values = [-0.75, 0.5, 2.5];
    for (on_device, in_rust) in pairs {
        is_near(on_device(&of(values)), values.map(in_rust));
    }
    let x = of([-3.0, 4.0f64]);
    is(x.sign(), [-1.0, 1.0]);
    is(x.pow(2.0) - x.square(), [0.0, 0.0]);
    is(x.copysign(-1.0), [-3.0, -4.0]);
    is(x.clamp(-1.0, 2.0), [-1.0, 2.0]);
    is(x.minimum(0.0) + x.maximum(5.0), [2.0, 5.0]);
    is(x.fmin(f64::NAN) + x.fmax(0.0), [-3.0, 8.0]);
    is(x.next_after(0.0), [(-3.0f64).next_up(), 4.0f64.next_down()]);
    is_near(x.hypot(x.flip(0)), [5.0, 5.0]);
    is_near(x.atan2(1.0), [(-3.0f64).atan(), 4.0f64.atan()]);
    is_near(x.ln_add_exp(&x) - &x, [std::f64::consts::LN_2; 2]);
    is_near(of([1.0]).erf(), [0.842_700_792_949_714_9]);
    is_near(of([1.0]).erfc(), [0.157_299_207_050_285_13]);

    let odd = of([f32::NAN, f32::NEG_INFINITY, -0.0]);
    is(odd.is_nan(), [true, false, false]);
    is(odd.is_infinite(), [false, true, false]);
    is(odd.is_finite(), [false, false, true]);
    is(odd.is_sign_negative(), [false, true, true]);

    let n = of([-7, 12i16]);
    is(n.div_floor(2), [-4, 6]);
    is(n.rem_floor(5), [3, 2]);
    is(n.gcd(21), [7, 3]);
    is(n.shift_left(2).shift_right(1), [-14, 24]);
    is(n.count_ones(), [14, 2]);
    is(n.le(-7) ^ n.ge(12) ^ n.ne(12), [false, true]);
    let mut total = n.clone();
    total += 1;
    total *= &n;
    total &= 0xf;
    is(total, [10, 12]);
    is(n, [-7, 12]);
    Ok(())
}
