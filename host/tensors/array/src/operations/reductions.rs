//! Reductions, scans and sorts, in NumPy's types.

use warpbox_runtime::Result;
use warpbox_tensor::{Axes, Element, Fold, Tensor, Unary};

use super::Arguments;
use crate::operand::quotient_type;

/// Integers are added and multiplied in 64 bits.
fn widened_for(fold: Fold, tensor: Tensor) -> Tensor {
    match tensor.element() {
        element if element.is_real() || !matches!(fold, Fold::Sum | Fold::Prod) => tensor,
        element if element.is_unsigned() => tensor.cast(Element::Uint64),
        _ => tensor.cast(Element::Int64),
    }
}

fn fold_named(name: &str) -> Option<Fold> {
    Some(match name {
        "sum" => Fold::Sum,
        "prod" => Fold::Prod,
        "min" => Fold::Min,
        "max" => Fold::Max,
        "argmin" => Fold::Argmin,
        "argmax" => Fold::Argmax,
        _ => return None,
    })
}

/// Takes the flag and the axes that end the options.
fn along_axes(
    arguments: &mut Arguments,
    tensor: &Tensor,
    reduce: impl FnOnce(Axes) -> Result<Tensor>,
) -> Result<Tensor> {
    let keeps_axes = arguments.flag()?;
    let axes = Axes::named(arguments.options(), tensor.rank())?;
    let result = reduce(axes)?;
    if keeps_axes { result.reshape(&axes.shrunk_in(tensor.shape())) } else { Ok(result) }
}

pub(super) fn reduce(arguments: &mut Arguments) -> Result<Option<Tensor>> {
    let name = arguments.name;
    if let Some(fold) = fold_named(name) {
        let a = widened_for(fold, arguments.tensor()?);
        return along_axes(arguments, &a, |axes| a.reduce(fold, axes)).map(Some);
    }
    let scanned = name.strip_prefix("cum").filter(|rest| !rest.starts_with("arg"));
    if let Some(fold) = scanned.and_then(fold_named) {
        let a = widened_for(fold, arguments.tensor()?);
        return a.scan(fold, arguments.axis(a.rank())?).map(Some);
    }
    Ok(Some(match name {
        "any" => {
            let flags = arguments.tensor()?.cast(Element::Bool);
            along_axes(arguments, &flags, |axes| flags.reduce(Fold::Sum, axes))?
        }
        "all" => {
            let zeros = arguments.tensor()?.cast(Element::Bool).unary(Unary::Invert);
            along_axes(arguments, &zeros, |axes| Ok(zeros.reduce(Fold::Sum, axes)?.unary(Unary::Invert)))?
        }
        "mean" => {
            let a = reals(arguments)?;
            along_axes(arguments, &a, |axes| a.mean(axes))?
        }
        "var" => {
            let a = reals(arguments)?;
            let correction = arguments.number()?.as_real();
            along_axes(arguments, &a, |axes| a.variance(axes, correction))?
        }
        "norm" => {
            let a = reals(arguments)?;
            let order = arguments.number()?.as_real();
            along_axes(arguments, &a, |axes| a.norm(axes, order))?
        }
        "sort" => {
            let a = arguments.tensor()?;
            a.sort(arguments.axis(a.rank())?, arguments.flag()?)?
        }
        "argsort" => {
            let a = arguments.tensor()?;
            a.argsort(arguments.axis(a.rank())?, arguments.flag()?)?
        }
        _ => return Ok(None),
    }))
}

/// The next operand, in the type of its mean.
pub(super) fn reals(arguments: &mut Arguments) -> Result<Tensor> {
    let tensor = arguments.tensor()?;
    Ok(tensor.cast(quotient_type(tensor.element())))
}
