//! What can be done to single elements.

use crate::Element;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Negative,
    Absolute,
    Sign,
    Square,
    Reciprocal,
    /// Of a bool, or of each bit of an integer.
    Invert,
    /// The ones in an integer's absolute value.
    CountBits,
    Floor,
    Ceil,
    Trunc,
    /// Halves go to the even neighbour.
    Round,
    Sqrt,
    Cbrt,
    Exp,
    Exp2,
    Expm1,
    Log,
    Log2,
    Log10,
    Log1p,
    Sin,
    Cos,
    Tan,
    Arcsin,
    Arccos,
    Arctan,
    Sinh,
    Cosh,
    Tanh,
    Arcsinh,
    Arccosh,
    Arctanh,
    Erf,
    Erfc,
    Isnan,
    Isinf,
    Isfinite,
    Signbit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    /// It has the divisor's sign.
    Remainder,
    /// It has the dividend's sign.
    Fmod,
    Power,
    /// These two give NaN if either operand is NaN, and the next two only if both are.
    Minimum,
    Maximum,
    Fmin,
    Fmax,
    Arctan2,
    Hypot,
    Copysign,
    Nextafter,
    Logaddexp,
    Gcd,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    /// These three take bools, or each bit of integers.
    And,
    Or,
    Xor,
    LeftShift,
    RightShift,
}

/// How a reduction or a scan combines elements. Only a reduction can give places.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    Sum,
    Prod,
    Min,
    Max,
    Argmin,
    Argmax,
}

/// The operands of `Binary`, and the last two of `Select`, have one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    Unary(Unary),
    Binary(Binary),
    Cast(Element),
    /// The same bits, as a type of the same size.
    Reinterpret(Element),
    Select,
    /// GELU of a short real type, to no more digits than that has.
    ShortGelu,
    /// 64 random bits, from a seed, a stream and a place.
    Philox,
}

impl Unary {
    pub(crate) fn is_test(self) -> bool {
        matches!(self, Self::Isnan | Self::Isinf | Self::Isfinite | Self::Signbit)
    }
}

impl Binary {
    pub fn is_comparison(self) -> bool {
        use Binary::*;
        matches!(self, Equal | NotEqual | Less | LessEqual | Greater | GreaterEqual)
    }
}

impl Fold {
    pub(crate) fn gives_places(self) -> bool {
        matches!(self, Self::Argmin | Self::Argmax)
    }
}

impl Function {
    /// Whether it takes tens of instructions or more.
    pub fn is_long(self) -> bool {
        use Binary::*;
        use Unary::*;
        match self {
            Self::Unary(operation) => {
                let is_arithmetic =
                    matches!(operation, Negative | Absolute | Sign | Square | Reciprocal | Sqrt);
                let is_rounding = matches!(operation, Floor | Ceil | Trunc | Round);
                !(is_arithmetic
                    || is_rounding
                    || operation.is_test()
                    || matches!(operation, Invert | CountBits))
            }
            Self::Binary(operation) => {
                matches!(
                    operation,
                    FloorDivide | Remainder | Fmod | Power | Arctan2 | Hypot | Logaddexp | Gcd
                )
            }
            Self::ShortGelu | Self::Philox => true,
            Self::Cast(_) | Self::Reinterpret(_) | Self::Select => false,
        }
    }
}
