//! The functions that stand between a network's layers.

use std::f64::consts::FRAC_2_PI;

use warpbox_tensor::{Axes, Binary, Fold, Tensor, Unary};

use super::arithmetic::Arithmetic;
use crate::call::Call;
use crate::call::Operator::{self, One};
use crate::error::Result;

/// A function of each element, which may have two parameters. Recurrent networks name these too.
#[derive(Clone, Copy)]
pub(super) struct Activation {
    pub function: fn(x: &Tensor, alpha: f64, beta: f64) -> Result<Tensor>,
    /// One for each parameter that it has.
    pub defaults: &'static [f64],
}

pub(super) fn find(name: &str) -> Option<Operator> {
    Some(One(match name {
        "Relu" => |call| Ok(call.numeric(0)?.with(Binary::Maximum, 0)),
        "PRelu" => parametric_relu,
        "Selu" => selu,
        "Shrink" => shrink,
        "Gelu" => gelu,
        "Softmax" => |call| along_lines(call, Tensor::softmax),
        "LogSoftmax" => |call| along_lines(call, log_softmax),
        "Hardmax" => |call| along_lines(call, hardmax),
        "Sigmoid" | "LeakyRelu" | "ThresholdedRelu" | "Elu" | "Celu" | "HardSigmoid" | "HardSwish"
        | "Swish" | "Softplus" | "Softsign" | "Mish" => activate,
        _ => return None,
    }))
}

pub(super) fn activation(name: &str) -> Option<Activation> {
    let with = |defaults, function| Some(Activation { function, defaults });
    match name {
        "Relu" => with(&[], |x, _, _| Ok(x.with(Binary::Maximum, 0))),
        "Tanh" => with(&[], |x, _, _| Ok(x.unary(Unary::Tanh))),
        "Sigmoid" => with(&[], |x, _, _| Ok(x.sigmoid())),
        "Affine" => with(&[1.0, 0.0], |x, alpha, beta| Ok(x.scaled(alpha).shifted(beta))),
        "ScaledTanh" => {
            with(&[1.0, 1.0], |x, alpha, beta| Ok(x.scaled(beta).unary(Unary::Tanh).scaled(alpha)))
        }
        "LeakyRelu" => with(&[0.01], |x, alpha, _| below_zero(x, &x.scaled(alpha))),
        "ThresholdedRelu" => with(&[1.0], |x, alpha, _| x.only_where(&x.with(Binary::Greater, alpha), 0)),
        "Elu" => with(&[1.0], |x, alpha, _| below_zero(x, &x.unary(Unary::Expm1).scaled(alpha))),
        "Celu" => with(&[1.0], |x, alpha, _| {
            let curve = x.with(Binary::Divide, alpha).unary(Unary::Expm1).scaled(alpha);
            x.with(Binary::Maximum, 0).plus(&curve.with(Binary::Minimum, 0))
        }),
        "HardSigmoid" => with(&[0.2, 0.5], |x, alpha, beta| Ok(x.scaled(alpha).shifted(beta).clamped(0, 1))),
        "HardSwish" => with(&[], |x, _, _| x.times(&x.scaled(1.0 / 6.0).shifted(0.5).clamped(0, 1))),
        "Swish" => with(&[1.0], |x, alpha, _| x.times(&x.scaled(alpha).sigmoid())),
        "Softplus" => with(&[], |x, _, _| Ok(x.with(Binary::Logaddexp, 0))),
        "Softsign" => with(&[], |x, _, _| x.over(&x.unary(Unary::Absolute).shifted(1))),
        "Mish" => with(&[], |x, _, _| x.times(&x.with(Binary::Logaddexp, 0).unary(Unary::Tanh))),
        _ => None,
    }
}

/// For an operator that is the activation of its own name.
fn activate(call: &Call) -> Result<Tensor> {
    let x = call.reals(0)?;
    let Activation { function, defaults } = crate::call::required(activation(call.name()), "function")?;
    let parameter =
        |place: usize, name| Result::Ok(call.real(name)?.or(defaults.get(place).copied()).unwrap_or(0.0));
    Ok(function(&x.wide(), parameter(0, "alpha")?, parameter(1, "beta")?)?.cast(x.element()))
}

/// `x`, with other values where it is negative.
fn below_zero(x: &Tensor, others: &Tensor) -> Result<Tensor> {
    x.with(Binary::Less, 0).select(others, x)
}

fn parametric_relu(call: &Call) -> Result<Tensor> {
    let x = call.numeric(0)?;
    below_zero(x, &x.times(&call.like(1, x)?.broadcast_to(x.shape())?)?)
}

fn selu(call: &Call) -> Result<Tensor> {
    let x = call.reals(0)?;
    let alpha = call.real("alpha")?.unwrap_or(1.673_263_192_176_818_8);
    let gamma = call.real("gamma")?.unwrap_or(1.050_701_022_148_132_3);
    let wide = x.wide();
    Ok(below_zero(&wide, &wide.unary(Unary::Expm1).scaled(alpha))?.scaled(gamma).cast(x.element()))
}

fn shrink(call: &Call) -> Result<Tensor> {
    let x = call.numeric(0)?;
    let bias = call.real("bias")?.unwrap_or(0.0);
    let threshold = call.real("lambd")?.unwrap_or(0.5);
    let real = x.cast(x.element().promoted(warpbox_tensor::Element::Float32));
    let above = real.shifted(-bias).only_where(&real.with(Binary::Greater, threshold), 0)?;
    Ok(real.with(Binary::Less, -threshold).select(&real.shifted(bias), &above)?.cast(x.element()))
}

fn gelu(call: &Call) -> Result<Tensor> {
    let x = call.reals(0)?;
    if call.choice("approximate", &[("none", true), ("tanh", false)])? {
        return x.gelu();
    }
    let wide = x.wide();
    let cubic = wide.unary(Unary::Square).scaled(0.044715).shifted(1).times(&wide)?;
    let twice_share = cubic.scaled(FRAC_2_PI.sqrt()).unary(Unary::Tanh).shifted(1);
    Ok(wide.scaled(0.5).times(&twice_share)?.cast(x.element()))
}

/// Before opset 13, a line is all the axes from `axis` on.
fn along_lines(call: &Call, function: fn(&Tensor, usize) -> Result<Tensor>) -> Result<Tensor> {
    let x = call.reals(0)?;
    let axis = call.axis(if call.opset() < 13 { 1 } else { -1 }, x.rank())?;
    if x.size() == 0 {
        return Ok(x.clone());
    }
    if call.opset() >= 13 {
        return function(x, axis);
    }
    let length: u64 = x.shape()[axis..].iter().product();
    function(&x.reshape(&[x.size() / length, length])?, 1)?.reshape(x.shape())
}

pub(super) fn log_softmax(x: &Tensor, axis: usize) -> Result<Tensor> {
    let axes = Axes::only(axis);
    let wide = x.wide().dense();
    let lowered = wide.minus(&wide.reduce_keeping_axes(Fold::Max, axes)?)?;
    let sum = lowered.unary(Unary::Exp).reduce_keeping_axes(Fold::Sum, axes)?;
    Ok(lowered.minus(&sum.unary(Unary::Log))?.cast(x.element()))
}

fn hardmax(x: &Tensor, axis: usize) -> Result<Tensor> {
    let best = x.reduce_keeping_axes(Fold::Argmax, Axes::only(axis))?;
    let places = super::arithmetic::counting(x.shape()[axis], axis, x.rank())?;
    Ok(best.binary(Binary::Equal, &places)?.cast(x.element()))
}
