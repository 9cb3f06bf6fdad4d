//! Operations on each element, and the types in which NumPy does them.

use warpbox_runtime::Result;
use warpbox_tensor::Element::{self, Bool, Float64, Int8, Int64, Uint8, Uint64};
use warpbox_tensor::{Binary, Bounds, Number, Tensor, Unary, invalid};

use super::Arguments;
use crate::Arrays;
use crate::operand::{Value, quotient_type, real_type};

/// The functions that are done in a real type, whatever their operand's.
fn real_function(name: &str) -> Option<Unary> {
    use Unary::*;
    Some(match name {
        "rint" => Round,
        "sqrt" => Sqrt,
        "cbrt" => Cbrt,
        "exp" => Exp,
        "exp2" => Exp2,
        "expm1" => Expm1,
        "log" => Log,
        "log2" => Log2,
        "log10" => Log10,
        "log1p" => Log1p,
        "sin" => Sin,
        "cos" => Cos,
        "tan" => Tan,
        "arcsin" => Arcsin,
        "arccos" => Arccos,
        "arctan" => Arctan,
        "sinh" => Sinh,
        "cosh" => Cosh,
        "tanh" => Tanh,
        "arcsinh" => Arcsinh,
        "arccosh" => Arccosh,
        "arctanh" => Arctanh,
        "erf" => Erf,
        "erfc" => Erfc,
        "isnan" => Isnan,
        "isinf" => Isinf,
        "isfinite" => Isfinite,
        "signbit" => Signbit,
        _ => return None,
    })
}

fn other_function(name: &str) -> Option<Unary> {
    use Unary::*;
    Some(match name {
        "negative" => Negative,
        "absolute" => Absolute,
        "sign" => Sign,
        "square" => Square,
        "reciprocal" => Reciprocal,
        "invert" => Invert,
        "bitwise_count" => CountBits,
        "floor" => Floor,
        "ceil" => Ceil,
        "trunc" => Trunc,
        "round" => Round,
        _ => return None,
    })
}

pub(crate) fn binary_operation(name: &str) -> Option<Binary> {
    use Binary::*;
    Some(match name {
        "add" => Add,
        "subtract" => Subtract,
        "multiply" => Multiply,
        "divide" => Divide,
        "floor_divide" => FloorDivide,
        "remainder" => Remainder,
        "fmod" => Fmod,
        "power" => Power,
        "minimum" => Minimum,
        "maximum" => Maximum,
        "fmin" => Fmin,
        "fmax" => Fmax,
        "arctan2" => Arctan2,
        "hypot" => Hypot,
        "copysign" => Copysign,
        "nextafter" => Nextafter,
        "logaddexp" => Logaddexp,
        "gcd" => Gcd,
        "equal" => Equal,
        "not_equal" => NotEqual,
        "less" => Less,
        "less_equal" => LessEqual,
        "greater" => Greater,
        "greater_equal" => GreaterEqual,
        "bitwise_and" | "logical_and" => And,
        "bitwise_or" | "logical_or" => Or,
        "bitwise_xor" | "logical_xor" => Xor,
        "left_shift" => LeftShift,
        "right_shift" => RightShift,
        _ => return None,
    })
}

impl Arrays {
    pub(super) async fn on_elements(&self, arguments: &mut Arguments<'_>) -> Result<Option<Tensor>> {
        let name = arguments.name;
        if let Some(operation) = binary_operation(name) {
            return self.binary(operation, arguments).await.map(Some);
        }
        if let Some(operation) = real_function(name) {
            let a = arguments.tensor()?;
            return Ok(Some(a.cast(real_type(a.element())).unary(operation)));
        }
        if let Some(operation) = other_function(name) {
            return unary(operation, arguments).map(Some);
        }
        Ok(Some(match name {
            "logical_not" => arguments.tensor()?.cast(Bool).unary(Unary::Invert),
            "positive" => match arguments.tensor()? {
                flags if flags.element() == Bool => return Err(arguments.not_defined_for(Bool)),
                numbers => numbers,
            },
            "where" => {
                let condition = arguments.tensor()?;
                let if_true = arguments.value()?;
                let if_false = arguments.value()?;
                let element = if_true.common_type(&if_false);
                condition.select(&if_true.converted(element)?, &if_false.converted(element)?)?
            }
            "clip" => clip(arguments.tensor()?, arguments.value()?, arguments.value()?)?,
            _ => return Ok(None),
        }))
    }

    async fn binary(&self, operation: Binary, arguments: &mut Arguments<'_>) -> Result<Tensor> {
        use Binary::*;
        let a = arguments.value()?;
        let b = arguments.value()?;
        if operation.is_comparison() {
            return compare(operation, a, b);
        }
        let common = a.common_type(&b);
        let element = match (operation, common) {
            _ if arguments.name.starts_with("logical_") => Bool,
            (Subtract | Gcd, Bool) => return Err(arguments.not_defined_for(common)),
            (And | Or | Xor | LeftShift | RightShift | Gcd, _) if common.is_real() => {
                return Err(arguments.not_defined_for(common));
            }
            (Divide, _) => quotient_type(common),
            (FloorDivide | Remainder | Fmod | Power | LeftShift | RightShift, Bool) => Int8,
            (Arctan2 | Hypot | Copysign | Nextafter | Logaddexp, _)
                if a.as_weak().or(b.as_weak()).is_none() =>
            {
                real_type(a.element()).promoted(real_type(b.element()))
            }
            (Arctan2 | Hypot | Copysign | Nextafter | Logaddexp, _) => real_type(common),
            _ => common,
        };
        let left = a.converted(element)?;
        let mut right = b.converted(element)?;
        if operation == Power && element.is_signed() {
            let refusal = |_| {
                invalid("an integer cannot be raised to a negative integer power; cast it to a real type")
            };
            right = Box::pin(self.confine(&right, Bounds::new(0, i64::MAX), refusal)).await?;
        }
        match (operation, b.as_weak().map(Number::as_real)) {
            // NumPy takes these short cuts too, and they show: (-0.0) ** 0.5 is -0.0.
            (Power, Some(2.0)) => Ok(left.unary(Unary::Square)),
            (Power, Some(0.5)) => Ok(left.unary(Unary::Sqrt)),
            (Power, Some(-1.0)) => Ok(left.unary(Unary::Reciprocal)),
            (Divide, Some(divisor)) if has_exact_reciprocal(divisor, element) => {
                Ok(left.with(Multiply, divisor.recip()))
            }
            _ => left.binary(operation, &right),
        }
    }
}

fn unary(operation: Unary, arguments: &mut Arguments) -> Result<Tensor> {
    use Unary::*;
    let a = arguments.tensor()?;
    let element = a.element();
    let numeric = if element == Bool { Int8 } else { element };
    Ok(match (operation, element) {
        (Negative | Sign, Bool) => return Err(arguments.not_defined_for(element)),
        (Invert | CountBits, _) if element.is_real() => return Err(arguments.not_defined_for(element)),
        (Absolute, Bool) => a,
        (Round, Bool) => a.cast(real_type(Bool)),
        (Floor | Ceil | Trunc | Round, _) if !element.is_real() => a,
        (Reciprocal, _) if !element.is_real() => a.cast(Float64).unary(operation).cast(numeric),
        (CountBits, _) => a.cast(numeric).unary(operation).cast(Uint8),
        (Square, _) => a.cast(numeric).unary(operation),
        _ => a.unary(operation),
    })
}

/// Whether multiplying by `1 / value` is the same as dividing.
fn has_exact_reciprocal(value: f64, element: Element) -> bool {
    let is_power_of_two = value.to_bits() << 12 == 0;
    is_power_of_two && !element.is_half() && (1e-30..1e30).contains(&value.abs())
}

/// Integers are compared exactly, even if no type holds both.
fn compare(operation: Binary, a: Value, b: Value) -> Result<Tensor> {
    let common = a.common_type(&b);
    if a.element().is_real() || b.element().is_real() {
        return a.converted(common)?.binary(operation, &b.converted(common)?);
    }
    // A number that the tensor's type cannot hold keeps its own.
    let [a, b] = [a, b].map(|value| {
        value.converted(common).ok().filter(|_| !common.is_real()).unwrap_or_else(|| value.into_tensor())
    });
    if !a.element().promoted(b.element()).is_real() {
        return a.binary(operation, &b);
    }
    // One is a uint64, and the other is signed. If that is negative, their signs decide.
    let [a_sign, b_sign] = [&a, &b].map(|side| {
        if side.element().is_signed() {
            side.cast(Int64).with(Binary::Minimum, 0)
        } else {
            Tensor::constant(Int64, 0)
        }
    });
    let by_size = a.cast(Uint64).binary(operation, &b.cast(Uint64))?;
    a_sign.binary(Binary::Equal, &b_sign)?.select(&by_size, &a_sign.binary(operation, &b_sign)?)
}

/// A plain integer beyond what the type holds limits nothing.
fn clip(a: Tensor, least: Value, most: Value) -> Result<Tensor> {
    let mut limits = [(Binary::Maximum, least), (Binary::Minimum, most)];
    // Tensors decide the type before plain numbers are asked.
    let tensors = limits.iter().filter(|(_, limit)| limit.as_weak().is_none());
    let element = tensors.chain(&limits).fold(a.element(), |element, (_, limit)| limit.type_beside(element));
    let mut clipped = a.cast(element);
    for (operation, limit) in &mut limits {
        if let Value::Weak(Number::Integer(integer), _) = limit
            && element.is_integer()
        {
            *integer = if *operation == Binary::Maximum {
                element.least().max(*integer)
            } else {
                element.most().min(*integer)
            };
        }
        clipped = clipped.binary(*operation, &limit.converted(element)?)?;
    }
    Ok(clipped)
}
