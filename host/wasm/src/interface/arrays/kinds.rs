//! The WIT's enumerations, and their counterparts in the array crate.

use warpbox_array::{Binary, Element, Reduction, Side, Unary};

use crate::bindings::{arrays as wit, offload};

macro_rules! same {
    ($($from:ty => $to:ty: $($case:ident)*;)*) => {$(
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                type Source = $from;
                match value {
                    $(Source::$case => Self::$case,)*
                }
            }
        }
    )*};
}

same! {
    wit::ElementType => Element: Boolean Int32 Real32 Real64;
    Element => wit::ElementType: Boolean Int32 Real32 Real64;
    wit::UnaryOperation => Unary: Negative Positive Absolute Sign Square Reciprocal LogicalNot Invert Floor Ceil Trunc
        Round Sqrt Cbrt Exp Exp2 Expm1 Log Log2 Log10 Log1p Sin Cos Tan Arcsin Arccos Arctan Sinh Cosh Tanh Erf Erfc
        Isnan Isinf Isfinite Signbit;
    wit::BinaryOperation => Binary: Add Subtract Multiply Divide FloorDivide Remainder Fmod Power Minimum Maximum
        Arctan2 Hypot Copysign Equal NotEqual Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr LogicalXor
        BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift;
    wit::Reduction => Reduction: Sum Prod Min Max Mean Any All Argmin Argmax;
    Side => offload::Side: Cpu Gpu;
}
