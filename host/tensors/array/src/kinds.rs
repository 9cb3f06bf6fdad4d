//! The types of elements, and the operations on them.

use std::fmt;

/// In order of promotion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Element {
    Boolean,
    Int32,
    Real32,
    Real64,
}

impl Element {
    pub fn bytes(self) -> u64 {
        match self {
            Self::Boolean => 1,
            Self::Int32 | Self::Real32 => 4,
            Self::Real64 => 8,
        }
    }

    pub(crate) fn is_real(self) -> bool {
        self >= Self::Real32
    }

    /// The least type that holds every value of both.
    pub(crate) fn with(self, other: Self) -> Self {
        match (self.min(other), self.max(other)) {
            (Self::Int32, Self::Real32) => Self::Real64,
            (_, higher) => higher,
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["bool", "int32", "float32", "float64"][*self as usize])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Negative,
    Positive,
    Absolute,
    Sign,
    Square,
    Reciprocal,
    LogicalNot,
    Invert,
    Floor,
    Ceil,
    Trunc,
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
    Remainder,
    Fmod,
    Power,
    Minimum,
    Maximum,
    Arctan2,
    Hypot,
    Copysign,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    LogicalAnd,
    LogicalOr,
    LogicalXor,
    BitwiseAnd,
    BitwiseOr,
    BitwiseXor,
    LeftShift,
    RightShift,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Prod,
    Min,
    Max,
    Mean,
    Any,
    All,
    Argmin,
    Argmax,
}

impl Reduction {
    pub(crate) fn gives_places(self) -> bool {
        matches!(self, Self::Argmin | Self::Argmax)
    }
}

/// What is done to each element. The operands of `Unary` and `Binary`, and the last two of `Select`, have one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    Unary(Unary),
    Binary(Binary),
    Cast(Element),
    Select,
}

impl Function {
    /// Whether it takes tens of instructions or more.
    pub fn is_long(self) -> bool {
        use Binary::*;
        use Unary::*;
        matches!(
            self,
            Self::Unary(
                Cbrt | Exp | Exp2 | Expm1 | Log | Log2 | Log10 | Log1p | Sin | Cos | Tan | Arcsin | Arccos
            ) | Self::Unary(Arctan | Sinh | Cosh | Tanh | Erf | Erfc)
                | Self::Binary(FloorDivide | Remainder | Fmod | Power | Arctan2 | Hypot)
        )
    }
}
