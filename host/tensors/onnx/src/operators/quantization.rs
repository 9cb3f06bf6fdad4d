//! Reals that are stored as short integers. Products of those are exact, since they are made in float64.

use warpbox_tensor::{Axes, Binary, Element, Fold, Tensor, Unary};

use super::arithmetic::Arithmetic;
use super::convolution::{biased, convolve};
use crate::call::Call;
use crate::call::Operator::{self, One, Several};
use crate::error::{Result, invalid};

pub(super) fn find(name: &str) -> Option<Operator> {
    Some(match name {
        "QuantizeLinear" => One(quantize),
        "DequantizeLinear" => One(dequantize),
        "DynamicQuantizeLinear" => Several(quantize_by_range),
        "MatMulInteger" => One(|call| Ok(product(call, [0, 2], [1, 3])?.cast(Element::Int32))),
        "ConvInteger" => One(|call| Ok(convolution(call, [0, 2], [1, 3])?.cast(Element::Int32))),
        "QLinearMatMul" => One(quantized_product),
        "QLinearConv" => One(quantized_convolution),
        _ => return None,
    })
}

/// A scale or a zero point, for the whole of `x`, for each place on an axis, or for each block of that.
fn spread(call: &Call, parameter: &Tensor, x: &Tensor) -> Result<Tensor> {
    if parameter.size() == 1 {
        return parameter.reshape(&[]);
    }
    let axis = call.axis(1, x.rank())?;
    let length = x.shape()[axis];
    let Some(block) = call.integer("block_size")?.filter(|block| *block > 0) else {
        return parameter.reshape(&[length])?.along(axis, x.rank());
    };
    if parameter.rank() != x.rank() || parameter.shape()[axis] != length.div_ceil(block as u64) {
        return Err(invalid("there must be a scale and a zero point for each block"));
    }
    parameter.repeat(axis, (block as u64).min(length))?.narrow(axis, 0, length).broadcast_to(x.shape())
}

/// Rounds, adds the zero point and saturates, to the zero point's type.
fn saturated(scaled: &Tensor, zero: &Tensor) -> Result<Tensor> {
    let element = zero.element();
    if !element.is_integer() {
        return Err(invalid(format!("reals cannot be quantized to {element}")));
    }
    Ok(scaled.wide().unary(Unary::Round).plus(zero)?.clamped(element.least(), element.most()).cast(element))
}

fn quantize(call: &Call) -> Result<Tensor> {
    let x = call.numeric(0)?;
    let scale = spread(call, call.reals(1)?, x)?;
    let zero = match call.optional(2)? {
        Some(zero) => spread(call, zero, x)?,
        None => Tensor::constant(call.element("output_dtype")?.unwrap_or(Element::Uint8), 0),
    };
    let precision = call.element("precision")?.filter(|element| element.is_real()).unwrap_or(scale.element());
    saturated(&x.cast(precision).over(&scale.cast(precision))?, &zero)
}

fn dequantize(call: &Call) -> Result<Tensor> {
    let x = call.typed(0, Element::is_integer)?;
    let scale = spread(call, call.reals(1)?, x)?;
    let mut whole = x.cast(Element::Int32);
    if let Some(zero) = call.optional_like(2, x)? {
        whole = whole.minus(&spread(call, zero, x)?.cast(Element::Int32))?;
    }
    let element = call.element("output_dtype")?.unwrap_or(scale.element());
    Ok(whole.cast(Element::Float32).times(&scale.wide())?.cast(element))
}

fn quantize_by_range(call: &Call) -> Result<Vec<Tensor>> {
    let x = call.reals(0)?;
    let all = Axes::all(x.rank());
    let least = x.reduce(Fold::Min, all)?.with(Binary::Minimum, 0);
    let range = x.reduce(Fold::Max, all)?.with(Binary::Maximum, 0).minus(&least)?;
    let scale = range.with(Binary::Divide, 255).only_where(&range.with(Binary::NotEqual, 0), 1)?;
    let zero = saturated(&least.unary(Unary::Negative).over(&scale)?, &Tensor::constant(Element::Uint8, 0))?;
    Ok(vec![saturated(&x.over(&scale)?, &zero)?, scale, zero])
}

/// A parameter that is a single number, or a vector along this axis, or has the tensor's rank already.
fn aligned(parameter: &Tensor, axis: usize, rank: usize) -> Result<Tensor> {
    match parameter.rank() {
        _ if parameter.size() == 1 => parameter.reshape(&[]),
        1 => parameter.along(axis, rank),
        _ => Ok(parameter.clone()),
    }
}

/// An input of integers less its zero point, by their places. `axis` gives the one that zero points may differ along.
fn centred(call: &Call, [place, zero_place]: [usize; 2], axis: fn(usize) -> usize) -> Result<Tensor> {
    let x = call.typed(place, |element| element.is_integer() && element.bytes() == 1)?;
    let real = x.cast(Element::Float64);
    match call.optional_like(zero_place, x)? {
        Some(zero) => real.minus(&aligned(zero, axis(x.rank()), x.rank())?.broadcast_to(x.shape())?),
        None => Ok(real),
    }
}

fn rows(rank: usize) -> usize {
    rank.saturating_sub(2)
}

fn columns(rank: usize) -> usize {
    rank.saturating_sub(1)
}

fn product(call: &Call, a_places: [usize; 2], b_places: [usize; 2]) -> Result<Tensor> {
    centred(call, a_places, rows)?.matmul(&centred(call, b_places, columns)?, call.target())
}

fn convolution(call: &Call, x_places: [usize; 2], weights_places: [usize; 2]) -> Result<Tensor> {
    convolve(call, &centred(call, x_places, |_| 1)?, &centred(call, weights_places, |_| 0)?)
}

/// From sums of products to the output's integers. The two scales may differ along these axes of the sums.
fn requantized(call: &Call, sums: &Tensor, axes: [usize; 2]) -> Result<Tensor> {
    let scale = |place: usize, axis: usize| aligned(&call.reals(place)?.wide(), axis, sums.rank());
    let factor = scale(1, axes[0])?.times(&scale(4, axes[1])?)?.over(&scale(6, axes[0])?)?;
    let zero = aligned(call.tensor(7)?, axes[0], sums.rank())?;
    saturated(&sums.times(&factor.broadcast_to(sums.shape())?)?, &zero)
}

fn quantized_product(call: &Call) -> Result<Tensor> {
    let sums = product(call, [0, 2], [3, 5])?;
    requantized(call, &sums, [rows(sums.rank()), columns(sums.rank())])
}

fn quantized_convolution(call: &Call) -> Result<Tensor> {
    let bias = call.optional(8)?.map(|bias| bias.cast(Element::Float64));
    requantized(call, &biased(convolution(call, [0, 2], [3, 5])?, bias.as_ref())?, [1, 1])
}
