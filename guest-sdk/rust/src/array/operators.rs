//! Rust's operators, between arrays and with a number on either side.

use std::ops;

use super::elements::{Bits, Element, Number};
use super::operand::Operand;
use super::value::Array;

/// Defines the function behind an operator that is one operation of the host's.
macro_rules! direct {
    ($($name:ident $operation:literal),*) => {$(
        fn $name<T>(a: &impl Operand<T>, b: &impl Operand<T>) -> Array<T> {
            Array::apply($operation, [a.operand(), b.operand()], &[])
        }
    )*};
}

direct!(add "add", sub "subtract", mul "multiply", rem "fmod");
direct!(bitand "bitwise_and", bitor "bitwise_or", bitxor "bitwise_xor");

/// A quotient of integers is cut towards zero, where NumPy's is rounded down. The two agree once the remainder has
/// been taken away.
fn div<T: Element>(a: &impl Operand<T>, b: &impl Operand<T>) -> Array<T> {
    if T::IS_REAL {
        return Array::apply("divide", [a.operand(), b.operand()], &[]);
    }
    let multiple: Array<T> = sub(a, &rem(a, b));
    Array::apply("floor_divide", [multiple.operand(), b.operand()], &[])
}

/// `array + operand`, `&array + operand` and `array += operand`.
macro_rules! array_on_the_left {
    ($kind:ident: $($name:ident $method:ident, $assign:ident $assign_method:ident;)*) => {$(
        impl<T: $kind, R: Operand<T>> ops::$name<R> for Array<T> {
            type Output = Array<T>;

            fn $method(self, other: R) -> Array<T> {
                $method(&self, &other)
            }
        }

        impl<T: $kind, R: Operand<T>> ops::$name<R> for &Array<T> {
            type Output = Array<T>;

            fn $method(self, other: R) -> Array<T> {
                $method(self, &other)
            }
        }

        impl<T: $kind, R: Operand<T>> ops::$assign<R> for Array<T> {
            fn $assign_method(&mut self, other: R) {
                *self = $method(&*self, &other);
            }
        }
    )*};
}

array_on_the_left! { Number:
    Add add, AddAssign add_assign;
    Sub sub, SubAssign sub_assign;
    Mul mul, MulAssign mul_assign;
    Div div, DivAssign div_assign;
    Rem rem, RemAssign rem_assign;
}

array_on_the_left! { Bits:
    BitAnd bitand, BitAndAssign bitand_assign;
    BitOr bitor, BitOrAssign bitor_assign;
    BitXor bitxor, BitXorAssign bitxor_assign;
}

/// `number + array` and `number + &array`. The orphan rule allows these only for one type at a time.
macro_rules! number_on_the_left {
    ($number:ty: $($name:ident $method:ident),*) => {$(
        impl ops::$name<Array<$number>> for $number {
            type Output = Array<$number>;

            fn $method(self, other: Array<$number>) -> Array<$number> {
                $method(&self, &other)
            }
        }

        impl ops::$name<&Array<$number>> for $number {
            type Output = Array<$number>;

            fn $method(self, other: &Array<$number>) -> Array<$number> {
                $method(&self, other)
            }
        }
    )*};
}

macro_rules! arithmetic {
    ($($number:ty),*) => {$(
        number_on_the_left!($number: Add add, Sub sub, Mul mul, Div div, Rem rem);
    )*};
}

macro_rules! logic {
    ($($number:ty),*) => {$(
        number_on_the_left!($number: BitAnd bitand, BitOr bitor, BitXor bitxor);
    )*};
}

arithmetic!(i8, i16, i32, i64, u8, u16, u32, u64, f32, f64);
#[cfg(feature = "half")]
arithmetic!(half::f16, half::bf16);
logic!(i8, i16, i32, i64, u8, u16, u32, u64, bool);

macro_rules! prefix {
    ($kind:ident, $name:ident $method:ident $operation:literal: $($operand:ty),*) => {$(
        impl<T: $kind> ops::$name for $operand {
            type Output = Array<T>;

            fn $method(self) -> Array<T> {
                Array::apply($operation, [self.operand()], &[])
            }
        }
    )*};
}

prefix!(Number, Neg neg "negative": Array<T>, &Array<T>);
prefix!(Bits, Not not "invert": Array<T>, &Array<T>);
