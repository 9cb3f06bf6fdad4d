//! Arithmetic, comparisons, logic and casts.

use warpbox_tensor::{Binary, Element, Tensor, Unary};

use super::arithmetic::Arithmetic;
use crate::call::Operator::{self, One, Several};
use crate::call::{Call, required};
use crate::error::{Code, Result, invalid};

pub(super) fn find(name: &str) -> Option<Operator> {
    use Binary::*;
    use Unary::*;
    Some(match name {
        "Abs" => One(|call| Ok(call.numeric(0)?.unary(Absolute))),
        "Neg" => One(|call| Ok(call.numeric(0)?.unary(Negative))),
        "Sign" => One(|call| Ok(call.numeric(0)?.unary(Sign))),
        "Floor" => One(|call| of_reals(call, Floor)),
        "Ceil" => One(|call| of_reals(call, Ceil)),
        "Round" => One(|call| of_reals(call, Round)),
        "Reciprocal" => One(|call| of_reals(call, Reciprocal)),
        "Sqrt" => One(|call| of_reals(call, Sqrt)),
        "Exp" => One(|call| of_reals(call, Exp)),
        "Log" => One(|call| of_reals(call, Log)),
        "Erf" => One(|call| of_reals(call, Erf)),
        "Sin" => One(|call| of_reals(call, Sin)),
        "Cos" => One(|call| of_reals(call, Cos)),
        "Tan" => One(|call| of_reals(call, Tan)),
        "Asin" => One(|call| of_reals(call, Arcsin)),
        "Acos" => One(|call| of_reals(call, Arccos)),
        "Atan" => One(|call| of_reals(call, Arctan)),
        "Sinh" => One(|call| of_reals(call, Sinh)),
        "Cosh" => One(|call| of_reals(call, Cosh)),
        "Tanh" => One(|call| of_reals(call, Tanh)),
        "Asinh" => One(|call| of_reals(call, Arcsinh)),
        "Acosh" => One(|call| of_reals(call, Arccosh)),
        "Atanh" => One(|call| of_reals(call, Arctanh)),
        "IsNaN" => One(|call| of_reals(call, Isnan)),
        "IsInf" => One(is_infinite),

        "Add" => One(|call| of_numbers(call, Add)),
        "Sub" => One(|call| of_numbers(call, Subtract)),
        "Mul" => One(|call| of_numbers(call, Multiply)),
        "Div" => One(|call| divide(call.numeric(0)?, call.like(1, call.tensor(0)?)?)),
        "Mod" => One(|call| of_numbers(call, if call.flag("fmod", false)? { Fmod } else { Remainder })),
        "Pow" => One(power),
        "Max" => One(|call| of_all(call, Maximum)),
        "Min" => One(|call| of_all(call, Minimum)),
        "Sum" => One(|call| of_all(call, Add)),
        "Mean" => One(mean),
        "Clip" => One(clip),

        "Equal" => One(|call| of_two(call, Equal, |_| true)),
        "Less" => One(|call| of_numbers(call, Less)),
        "LessOrEqual" => One(|call| of_numbers(call, LessEqual)),
        "Greater" => One(|call| of_numbers(call, Greater)),
        "GreaterOrEqual" => One(|call| of_numbers(call, GreaterEqual)),
        "Not" => One(|call| Ok(call.typed(0, is_bool)?.unary(Invert))),
        "And" => One(|call| of_two(call, And, is_bool)),
        "Or" => One(|call| of_two(call, Or, is_bool)),
        "Xor" => One(|call| of_two(call, Xor, is_bool)),
        "Where" => {
            One(|call| call.typed(0, is_bool)?.select(call.tensor(1)?, call.like(2, call.tensor(1)?)?))
        }
        "BitwiseNot" => One(|call| Ok(call.typed(0, Element::is_integer)?.unary(Invert))),
        "BitwiseAnd" => One(|call| of_two(call, And, Element::is_integer)),
        "BitwiseOr" => One(|call| of_two(call, Or, Element::is_integer)),
        "BitwiseXor" => One(|call| of_two(call, Xor, Element::is_integer)),
        "BitShift" => One(|call| {
            of_two(
                call,
                call.choice("direction", &[("LEFT", LeftShift), ("RIGHT", RightShift)])?,
                Element::is_unsigned,
            )
        }),

        "Cast" => One(|call| Ok(call.tensor(0)?.cast(required(call.element("to")?, "to")?))),
        "CastLike" => One(|call| Ok(call.tensor(0)?.cast(call.tensor(1)?.element()))),
        "BitCast" => One(bit_cast),
        "Dropout" => Several(dropout),
        _ => return None,
    })
}

fn is_bool(element: Element) -> bool {
    element == Element::Bool
}

fn of_reals(call: &Call, operation: Unary) -> Result<Tensor> {
    Ok(call.reals(0)?.unary(operation))
}

fn of_two(call: &Call, operation: Binary, is_allowed: fn(Element) -> bool) -> Result<Tensor> {
    let a = call.typed(0, is_allowed)?;
    a.binary(operation, call.like(1, a)?)
}

fn of_numbers(call: &Call, operation: Binary) -> Result<Tensor> {
    of_two(call, operation, |element| !is_bool(element))
}

fn of_all(call: &Call, operation: Binary) -> Result<Tensor> {
    let first = call.numeric(0)?.clone();
    call.all_alike()?[1..].iter().try_fold(first, |all, next| all.binary(operation, next))
}

fn mean(call: &Call) -> Result<Tensor> {
    let first = call.reals(0)?;
    let inputs = call.all_alike()?;
    let sum = inputs[1..].iter().try_fold(first.wide(), |sum, next| sum.plus(&next.wide()))?;
    Ok(sum.with(Binary::Divide, inputs.len() as u64).cast(first.element()))
}

/// A quotient of integers is cut towards zero.
pub(super) fn divide(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if a.element().is_real() {
        return a.over(b);
    }
    a.minus(&a.binary(Binary::Fmod, b)?)?.binary(Binary::FloorDivide, b)
}

/// The result has the base's type, whatever the exponent's.
fn power(call: &Call) -> Result<Tensor> {
    let base = call.numeric(0)?;
    let exponent = call.numeric(1)?;
    let wide = base.wide();
    let result = match exponent.as_constant().map(|number| number.as_real()) {
        Some(1.0) => wide,
        Some(2.0) => wide.unary(Unary::Square),
        Some(3.0) => wide.unary(Unary::Square).times(&wide)?,
        _ if base.element().is_integer() && exponent.element().is_integer() => {
            base.binary(Binary::Power, &exponent.cast(base.element()))?
        }
        _ => wide.binary(Binary::Power, exponent)?,
    };
    result
        .cast(base.element())
        .broadcast_to(&warpbox_tensor::broadcast_shapes(base.shape(), exponent.shape())?)
}

fn clip(call: &Call) -> Result<Tensor> {
    let mut clipped = call.numeric(0)?.clone();
    for (place, name, operation) in [(1, "min", Binary::Maximum), (2, "max", Binary::Minimum)] {
        if let Some(limit) = call.real(name)? {
            clipped = clipped.with(operation, limit);
        } else if let Some(limit) = call.optional_like(place, &clipped)? {
            clipped = clipped.binary(operation, &limit.reshape(&[])?)?;
        }
    }
    Ok(clipped)
}

fn is_infinite(call: &Call) -> Result<Tensor> {
    let x = call.reals(0)?;
    Ok(match (call.flag("detect_negative", true)?, call.flag("detect_positive", true)?) {
        (true, true) => x.unary(Unary::Isinf),
        (true, false) => x.with(Binary::Equal, f64::NEG_INFINITY),
        (false, true) => x.with(Binary::Equal, f64::INFINITY),
        (false, false) => Tensor::full(Element::Bool, x.shape(), false)?,
    })
}

fn bit_cast(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let to = required(call.element("to")?, "to")?;
    if to.bytes() != x.element().bytes() {
        return Err(invalid(format!("{} and {to} have different sizes", x.element())));
    }
    Ok(x.reinterpret(to))
}

/// Outside training it drops nothing.
fn dropout(call: &Call) -> Result<Vec<Tensor>> {
    let x = call.reals(0)?;
    let is_set = |place: usize, default: bool| match call.optional(place)? {
        Some(single) => Ok(call.read_one(single)?.as_real() != 0.0),
        None => Result::Ok(default),
    };
    if is_set(2, false)? && is_set(1, true)? {
        return Err(Code::Unsupported.because("Warpbox does not train; export the model for inference"));
    }
    let mask_element = if call.opset() < 10 { x.element() } else { Element::Bool };
    Ok(vec![x.clone(), Tensor::full(mask_element, x.shape(), 1)?])
}
