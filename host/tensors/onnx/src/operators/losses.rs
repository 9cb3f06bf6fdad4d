//! Losses, by which a model may score its inputs.

use warpbox_tensor::{Axes, Binary, Element, Fold, Tensor, Unary};

use super::activations::log_softmax;
use super::arithmetic::Arithmetic;
use crate::call::Operator::{self, One, Several};
use crate::call::{Call, check_least_rank};
use crate::error::Result;

#[derive(Clone, Copy)]
enum Reduction {
    Mean,
    Sum,
    None,
}

pub(super) fn find(name: &str) -> Option<Operator> {
    Some(match name {
        "NegativeLogLikelihoodLoss" => One(|call| likelihood_loss(call, call.reals(0)?)),
        "SoftmaxCrossEntropyLoss" => Several(cross_entropy),
        _ => return None,
    })
}

fn cross_entropy(call: &Call) -> Result<Vec<Tensor>> {
    let scores = call.reals(0)?;
    check_least_rank(scores, 2)?;
    let logarithms = log_softmax(scores, 1)?;
    Ok(vec![likelihood_loss(call, &logarithms)?, logarithms])
}

/// `logarithms` is (batch, classes, others...).
fn likelihood_loss(call: &Call, logarithms: &Tensor) -> Result<Tensor> {
    check_least_rank(logarithms, 2)?;
    let classes = logarithms.shape()[1];
    let shape = Axes::only(1).removed_from(logarithms.shape());
    let labels = call.typed(1, Element::is_integer)?.cast(Element::Int64).reshape(&shape)?;
    let counts = match call.integer("ignore_index")? {
        Some(ignored) => labels.with(Binary::NotEqual, ignored),
        None => Tensor::full(Element::Bool, &shape, true)?,
    };
    let places = call.places(&labels.only_where(&counts, 0)?, classes)?;
    let weights = match call.optional_like(2, logarithms)? {
        Some(by_class) => by_class.reshape(&[classes])?.take(0, &places)?,
        None => Tensor::constant(logarithms.element(), 1),
    };
    let weights = weights.wide().only_where(&counts, 0)?;
    let chosen = logarithms.take_along_axis(1, &places.with_axis(1, 1)?)?.reshape(&shape)?;
    let losses = chosen.wide().unary(Unary::Negative).times(&weights)?.only_where(&counts, 0)?;

    let total = |terms: &Tensor| terms.reduce(Fold::Sum, Axes::all(shape.len()));
    let reductions = [("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)];
    let loss = match call.choice("reduction", &reductions)? {
        Reduction::Mean => total(&losses)?.over(&total(&weights)?)?,
        Reduction::Sum => total(&losses)?,
        Reduction::None => losses,
    };
    Ok(loss.cast(logarithms.element()))
}
