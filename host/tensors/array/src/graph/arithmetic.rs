//! Operations on each element, and the types in which NumPy does them.

use warpbox_runtime::{Error, Result};

use super::{Array, Link, Op, Shape, invalid, shape};
use crate::Element::{Boolean, Int32, Real32, Real64};
use crate::kinds::Function;
use crate::{Arrays, Binary, Element, Unary};

/// A number takes the type of the array beside it, unless it is of a higher kind.
#[derive(Clone, Copy)]
pub enum Operand<'a> {
    Array(&'a Array),
    Boolean(bool),
    Integer(i64),
    Real(f64),
}

impl Operand<'_> {
    /// The type that it has alone.
    pub(super) fn element(self) -> Element {
        match self {
            Self::Array(array) => array.element(),
            Self::Boolean(_) => Boolean,
            Self::Integer(_) => Int32,
            Self::Real(_) => Real64,
        }
    }

    fn number(self) -> Option<f64> {
        match self {
            Self::Array(_) => None,
            Self::Boolean(value) => Some(u8::from(value).into()),
            Self::Integer(value) => Some(value as f64),
            Self::Real(value) => Some(value),
        }
    }

    fn common(self, other: Self) -> Element {
        match (self, other) {
            (Self::Array(a), Self::Array(b)) => a.element().with(b.element()),
            (Self::Array(array), _) | (_, Self::Array(array)) if array.element().is_real() => array.element(),
            _ => self.element().max(other.element()),
        }
    }
}

fn lacks(operation: impl std::fmt::Debug, element: Element) -> Error {
    let remedy = match element {
        Boolean => "use a logical operation, or cast to a number",
        _ => "cast to int32 first",
    };
    invalid(format!("{operation:?} is not defined for {element}; {remedy}")).with("kind", "type")
}

/// The type of a maths function's result.
fn real(element: Element) -> Element {
    element.with(Real32)
}

/// Whether multiplying by `1 / value` is the same as dividing, in both real types.
fn has_exact_reciprocal(value: f64) -> bool {
    value.to_bits() << 12 == 0 && (1e-30..1e30).contains(&value.abs())
}

impl Arrays {
    pub async fn cast(&self, array: &Array, element: Element) -> Result<Array> {
        self.hand_out(self.convert(array.0.clone(), element)?).await
    }

    pub async fn unary(&self, operation: Unary, a: Operand<'_>) -> Result<Array> {
        use Unary::*;
        let own = a.element();
        let (inner, outer) = match (operation, own) {
            (Negative | Positive | Sign, Boolean) | (Invert, Real32 | Real64) => {
                return Err(lacks(operation, own));
            }
            (Positive, _)
            | (Absolute | Floor | Ceil | Trunc, Boolean)
            | (Floor | Ceil | Trunc | Round, Int32) => {
                return self.hand_out(self.converted(a, own)?).await;
            }
            (Negative | Absolute | Sign | Invert, _) => (own, own),
            (Square, _) => (own.max(Int32), own.max(Int32)),
            (Reciprocal, Boolean | Int32) => (Real64, Int32),
            (LogicalNot, _) => (Boolean, Boolean),
            (Isnan | Isinf | Isfinite | Signbit, _) => (real(own), Boolean),
            _ => (real(own), real(own)),
        };
        let made = if outer == Boolean { Boolean } else { inner };
        let result = self.apply(Function::Unary(operation), made, [self.converted(a, inner)?])?;
        self.hand_out(self.convert(result, outer)?).await
    }

    pub async fn binary(&self, operation: Binary, a: Operand<'_>, b: Operand<'_>) -> Result<Array> {
        use Binary::*;
        let common = a.common(b);
        let is_wide = |operand| matches!(operand, Operand::Integer(value) if i32::try_from(value).is_err());
        let element = match (operation, common) {
            (Subtract, Boolean)
            | (BitwiseAnd | BitwiseOr | BitwiseXor | LeftShift | RightShift, Real32 | Real64) => {
                return Err(lacks(operation, common));
            }
            (Divide, Boolean | Int32) => Real64,
            (FloorDivide | Remainder | Fmod | Power | LeftShift | RightShift, Boolean) => Int32,
            (Arctan2 | Hypot | Copysign, _) => real(common),
            (LogicalAnd | LogicalOr | LogicalXor, _) => Boolean,
            (_, Int32) if compares(operation) && (is_wide(a) || is_wide(b)) => Real64,
            (_, Boolean) if compares(operation) => Int32,
            _ => common,
        };
        let left = self.converted(a, element)?;
        let unary = |operation| self.apply(Function::Unary(operation), element, [left.clone()]);
        let result = match (operation, b.number()) {
            (Power, Some(..0.0)) if element == Int32 => {
                return Err(invalid(
                    "an integer cannot be raised to a negative integer power; cast it to a real type",
                ));
            }
            // NumPy takes these short cuts too, and they show: (-0.0) ** 0.5 is -0.0.
            (Power, Some(2.0)) => unary(Unary::Square),
            (Power, Some(0.5)) => unary(Unary::Sqrt),
            (Power, Some(-1.0)) => unary(Unary::Reciprocal),
            (Divide, Some(divisor)) if has_exact_reciprocal(divisor) => {
                self.combine(Multiply, left, self.constant(element, divisor.recip())?)
            }
            _ => self.combine(operation, left, self.converted(b, element)?),
        };
        self.hand_out(result?).await
    }

    pub async fn select(&self, condition: Operand<'_>, yes: Operand<'_>, no: Operand<'_>) -> Result<Array> {
        let element = yes.common(no);
        let operands = [
            self.converted(condition, Boolean)?,
            self.converted(yes, element)?,
            self.converted(no, element)?,
        ];
        self.hand_out(self.apply(Function::Select, element, operands)?).await
    }

    pub(super) fn apply<const N: usize>(
        &self,
        function: Function,
        element: Element,
        operands: [Link; N],
    ) -> Result<Link> {
        let shape = operands.iter().try_fold(Shape::new(), |all, own| shape::broadcast(&all, &own.shape))?;
        self.pending(element, &shape, Op::Apply(function, operands.into_iter().collect()))
    }

    /// For operands that have the operation's type already.
    pub(super) fn combine(&self, operation: Binary, a: Link, b: Link) -> Result<Link> {
        let element = if compares(operation) { Boolean } else { a.element };
        self.apply(Function::Binary(operation), element, [a, b])
    }

    pub(super) fn convert(&self, node: Link, element: Element) -> Result<Link> {
        if node.element == element { Ok(node) } else { self.apply(Function::Cast(element), element, [node]) }
    }

    pub(super) fn converted(&self, operand: Operand<'_>, element: Element) -> Result<Link> {
        if let Operand::Array(array) = operand {
            return self.convert(array.0.clone(), element);
        }
        self.constant(element, operand.number().expect("it is no array"))
    }

    pub(super) fn constant(&self, element: Element, value: f64) -> Result<Link> {
        let exact = match element {
            Boolean => u8::from(value != 0.0).into(),
            Int32 if f64::from(value as i32) == value.trunc() => f64::from(value as i32),
            Int32 => {
                let message = format!("{value} is out of bounds for int32; cast the array to float64");
                return Err(invalid(message).with("kind", "overflow"));
            }
            Real32 => (value as f32).into(),
            Real64 => value,
        };
        self.pending(element, &[], Op::Constant(exact))
    }
}

fn compares(operation: Binary) -> bool {
    use Binary::*;
    matches!(operation, Equal | NotEqual | Less | LessEqual | Greater | GreaterEqual)
}
