//! Tensors that are made from nothing but shapes and numbers.

use warpbox_tensor::{Binary, Element, Fold, Number, Seed, Tensor};

use super::activations::log_softmax;
use super::arithmetic::{Arithmetic, counting};
use crate::call::Operator::{self, One};
use crate::call::{Call, lengths, required, shape_of};
use crate::error::{Code, Result, invalid};

pub(super) fn find(name: &str) -> Option<Operator> {
    Some(One(match name {
        "Constant" => constant,
        "ConstantOfShape" => constant_of_shape,
        "Range" => range,
        "EyeLike" => eye,
        "OneHot" => one_hot,
        "RandomUniform" | "RandomUniformLike" => uniform,
        "RandomNormal" | "RandomNormalLike" => normal,
        "Bernoulli" => bernoulli,
        "Multinomial" => multinomial,
        _ => return None,
    }))
}

fn constant(call: &Call) -> Result<Tensor> {
    if let Some(tensor) = call.constant("value")? {
        return Ok(tensor);
    }
    if let Some(integer) = call.integer("value_int")? {
        return Ok(Tensor::constant(Element::Int64, integer));
    }
    if let Some(real) = call.real("value_float")? {
        return Ok(Tensor::constant(Element::Float32, real));
    }
    if let Some(integers) = call.integers("value_ints")? {
        return Tensor::of_integers(integers.iter().copied());
    }
    let lacked = || Code::Unsupported.because("the value is missing, or is of strings");
    let reals = call.real_list("value_floats")?.ok_or_else(lacked)?;
    let numbers: Vec<Number> = reals.iter().map(|real| f64::from(*real).into()).collect();
    Tensor::of_numbers(Element::Float32, &[numbers.len() as u64], &numbers)
}

fn constant_of_shape(call: &Call) -> Result<Tensor> {
    let value = call.constant("value")?.unwrap_or(Tensor::constant(Element::Float32, 0));
    value.reshape(&[])?.broadcast_to(&call.read_shape(0)?)
}

fn range(call: &Call) -> Result<Tensor> {
    let first = call.numeric(0)?;
    let element = first.element();
    let start = call.read_one(first)?;
    let limit = call.read_one(call.like(1, first)?)?;
    let step = call.read_one(call.like(2, first)?)?;
    if step.as_real() == 0.0 {
        return Err(invalid("the step is zero"));
    }
    let length = if element.is_real() {
        ((limit.as_real() - start.as_real()) / step.as_real()).ceil() as u64
    } else {
        let distance = (limit.as_integer() - start.as_integer()) * step.as_integer().signum();
        distance.max(0).unsigned_abs().div_ceil(step.as_integer().unsigned_abs()) as u64
    };
    let counted =
        Tensor::iota(&[length])?.cast(if element.is_real() { Element::Float64 } else { Element::Int64 });
    Ok(counted.scaled(step).shifted(start).cast(element))
}

fn eye(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let [rows, columns] = shape_of(x)?;
    let offsets = counting(columns, 1, 2)?.minus(&counting(rows, 0, 2)?)?;
    let is_on_diagonal = offsets.with(Binary::Equal, call.integer("k")?.unwrap_or(0));
    Ok(is_on_diagonal.cast(call.element("dtype")?.unwrap_or(x.element())))
}

/// An index that is out of range sets no element.
fn one_hot(call: &Call) -> Result<Tensor> {
    let indices = call.numeric(0)?.cast(Element::Int64);
    let depth = lengths(&[call.read_one(call.numeric(1)?)?.as_integer() as i64])?[0];
    let values = call.tensor(2)?.reshape(&[2])?;
    let axis = call.axis(-1, indices.rank() + 1)?;
    let places = indices.with(Binary::Less, 0).select(&indices.shifted(depth), &indices)?;
    let is_hot =
        places.with_axis(axis, 1)?.binary(Binary::Equal, &counting(depth, axis, indices.rank() + 1)?)?;
    is_hot.select(&values.at(0, 1), &values.at(0, 0))
}

/// A node with a seed of its own gives the same numbers in each run.
fn seed(call: &Call) -> Result<Seed> {
    let own = call.real("seed")?.map(|seed| Tensor::constant(Element::Uint64, seed.to_bits()));
    Ok(Seed {
        seed: own.unwrap_or(call.seed().clone()),
        stream: Tensor::constant(Element::Uint64, call.serial),
    })
}

/// The type and the shape of random reals, which an input gives if there is one.
fn random_form(call: &Call) -> Result<(Element, Vec<u64>)> {
    let (default, shape) = match call.optional(0)? {
        Some(like) => (like.element(), like.shape().to_vec()),
        None => (Element::Float32, lengths(required(call.integers("shape")?, "shape")?)?),
    };
    let element = call.element("dtype")?.unwrap_or(default);
    if !element.is_real() {
        return Err(invalid(format!("random numbers cannot be of {element}")));
    }
    Ok((element, shape))
}

fn uniform(call: &Call) -> Result<Tensor> {
    let (element, shape) = random_form(call)?;
    let low = call.real("low")?.unwrap_or(0.0);
    let high = call.real("high")?.unwrap_or(1.0);
    Ok(seed(call)?.uniform(element, &shape)?.wide().scaled(high - low).shifted(low).cast(element))
}

fn normal(call: &Call) -> Result<Tensor> {
    let (element, shape) = random_form(call)?;
    let mean = call.real("mean")?.unwrap_or(0.0);
    let scale = call.real("scale")?.unwrap_or(1.0);
    Ok(seed(call)?.normal(element.widened(), &shape)?.scaled(scale).shifted(mean).cast(element))
}

fn bernoulli(call: &Call) -> Result<Tensor> {
    let chances = call.reals(0)?;
    let draws = seed(call)?.uniform(chances.element().widened(), chances.shape())?;
    Ok(draws.binary(Binary::Less, chances)?.cast(call.element("dtype")?.unwrap_or(chances.element())))
}

/// A sample is the number of classes whose running share is no more than a uniform draw.
fn multinomial(call: &Call) -> Result<Tensor> {
    let logits = call.reals(0)?.wide();
    let [batch, classes] = shape_of(&logits)?;
    let samples = call.count("sample_size")?.unwrap_or(1);
    let running =
        log_softmax(&logits, 1)?.unary(warpbox_tensor::Unary::Exp).scan(Fold::Sum, 1)?.with_axis(1, 1)?;
    let draws = seed(call)?.uniform(logits.element(), &[batch, samples, 1])?;
    let passed = running.binary(Binary::LessEqual, &draws)?.cast(Element::Int64);
    let drawn = passed.reduce(Fold::Sum, warpbox_tensor::Axes::only(2))?.nearest_places(classes);
    Ok(drawn.cast(call.element("dtype")?.unwrap_or(Element::Int32)))
}
