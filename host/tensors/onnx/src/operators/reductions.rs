//! Reductions and running totals.

use warpbox_tensor::{Axes, Binary, Element, Fold, Number, Tensor, Unary, resolve_axis, with_length};

use super::arithmetic::Arithmetic;
use super::elementwise::divide;
use crate::call::Operator::{self, One};
use crate::call::{Call, required};
use crate::error::Result;

pub(super) fn find(name: &str) -> Option<Operator> {
    Some(One(match name {
        "ReduceSum" => |call| reduce(call, call.numeric(0)?, sum),
        "ReduceProd" => |call| reduce(call, call.numeric(0)?, |x, axes| x.reduce(Fold::Prod, axes)),
        "ReduceMean" => |call| reduce(call, call.numeric(0)?, mean),
        "ReduceMax" => |call| reduce(call, call.tensor(0)?, |x, axes| extreme(x, axes, Fold::Max)),
        "ReduceMin" => |call| reduce(call, call.tensor(0)?, |x, axes| extreme(x, axes, Fold::Min)),
        "ReduceL1" => |call| reduce(call, call.numeric(0)?, |x, axes| sum(&x.unary(Unary::Absolute), axes)),
        "ReduceL2" => |call| reduce(call, call.numeric(0)?, |x, axes| real(x).norm(axes, 2.0)),
        "ReduceSumSquare" => {
            |call| reduce(call, call.numeric(0)?, |x, axes| sum(&x.wide().unary(Unary::Square), axes))
        }
        "ReduceLogSum" => {
            |call| reduce(call, call.numeric(0)?, |x, axes| Ok(sum(&real(x), axes)?.unary(Unary::Log)))
        }
        "ReduceLogSumExp" => |call| reduce(call, call.numeric(0)?, log_sum_exp),
        "ArgMax" => |call| best_place(call, Fold::Argmax),
        "ArgMin" => |call| best_place(call, Fold::Argmin),
        "CumSum" => |call| running(call, Fold::Sum, 0),
        "CumProd" => |call| running(call, Fold::Prod, 1),
        _ => return None,
    }))
}

/// `function` gives a result without the axes, in any type.
fn reduce(call: &Call, x: &Tensor, function: fn(&Tensor, Axes) -> Result<Tensor>) -> Result<Tensor> {
    let named = call.list("axes", 1)?.unwrap_or_default();
    let takes_all = named.is_empty() && !call.flag("noop_with_empty_axes", false)?;
    let axes = if takes_all { Axes::all(x.rank()) } else { Axes::named(&named, x.rank())? };
    shaped(call, &function(x, axes)?.cast(x.element()), x, axes)
}

fn shaped(call: &Call, result: &Tensor, x: &Tensor, axes: Axes) -> Result<Tensor> {
    if call.flag("keepdims", true)? { result.reshape(&axes.shrunk_in(x.shape())) } else { Ok(result.clone()) }
}

fn real(x: &Tensor) -> Tensor {
    if x.element().is_real() { x.wide() } else { x.cast(Element::Float64) }
}

fn sum(x: &Tensor, axes: Axes) -> Result<Tensor> {
    x.reduce(Fold::Sum, axes)
}

fn mean(x: &Tensor, axes: Axes) -> Result<Tensor> {
    if x.element().is_real() {
        return x.mean(axes);
    }
    let total = sum(x, axes)?;
    divide(&total, &Tensor::constant(x.element(), axes.count(x.shape())))
}

/// The least value of a type, which every other beats in a maximum.
pub(super) fn lowest(element: Element) -> Number {
    if element.is_real() { f64::NEG_INFINITY.into() } else { element.least().into() }
}

/// That of no elements is the value that any other would beat.
fn extreme(x: &Tensor, axes: Axes, fold: Fold) -> Result<Tensor> {
    if axes.count(x.shape()) > 0 {
        return x.reduce(fold, axes);
    }
    let element = x.element();
    let highest = if element.is_real() { f64::INFINITY.into() } else { element.most().into() };
    Tensor::full(
        element,
        &axes.removed_from(x.shape()),
        if fold == Fold::Max { lowest(element) } else { highest },
    )
}

fn log_sum_exp(x: &Tensor, axes: Axes) -> Result<Tensor> {
    let x = real(x);
    let greatest = extreme(&x, axes, Fold::Max)?;
    let shift = greatest.only_where(&greatest.unary(Unary::Isfinite), 0)?;
    let powers = x.minus(&shift.reshape(&axes.shrunk_in(x.shape()))?)?.unary(Unary::Exp);
    sum(&powers, axes)?.unary(Unary::Log).plus(&shift)
}

fn best_place(call: &Call, fold: Fold) -> Result<Tensor> {
    let x = call.numeric(0)?;
    let axis = call.axis(0, x.rank())?;
    let axes = Axes::only(axis);
    let places = if call.flag("select_last_index", false)? {
        let from_end = x.flip(axis).reduce(fold, axes)?;
        Tensor::constant(Element::Int64, x.shape()[axis] - 1).binary(Binary::Subtract, &from_end)?
    } else {
        x.reduce(fold, axes)?
    };
    shaped(call, &places, x, axes)
}

/// `identity` is what an exclusive one starts with.
fn running(call: &Call, fold: Fold, identity: i32) -> Result<Tensor> {
    let x = call.numeric(0)?;
    let axis = resolve_axis(required(call.read_integer(1)?, "axis")?, x.rank())?;
    let is_reversed = call.flag("reverse", false)?;
    let directed = |tensor: &Tensor| if is_reversed { tensor.flip(axis) } else { tensor.clone() };
    let mut terms = directed(x);
    if call.flag("exclusive", false)? && x.size() > 0 {
        let first = Tensor::full(x.element(), &with_length(x.shape(), axis, 1), identity)?;
        terms = Tensor::concatenate(&[first, terms.narrow(axis, 0, x.shape()[axis] - 1)], axis)?;
    }
    Ok(directed(&terms.scan(fold, axis)?))
}
