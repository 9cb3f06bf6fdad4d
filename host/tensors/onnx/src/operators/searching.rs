//! Operators that order or pick elements. The shapes of most depend on those, so the walk waits for a count.

use std::cmp::Ordering;

use warpbox_tensor::{Element, ErrorKind, Number, Selection, Tensor, Unique};

use super::shapes::stack;
use crate::call::Operator::{self, One, Several};
use crate::call::{Call, lengths, required};
use crate::error::Result;

pub(super) fn find(name: &str) -> Option<Operator> {
    Some(match name {
        "TopK" => Several(top),
        "NonZero" => One(nonzero),
        "Compress" => One(compress),
        "Unique" => Several(unique),
        _ => return None,
    })
}

fn top(call: &Call) -> Result<Vec<Tensor>> {
    let x = call.numeric(0)?;
    let count = required(call.integer("k")?.or(call.read_integer(1)?), "k")?;
    Ok(x.top(lengths(&[count])?[0], call.axis(-1, x.rank())?, call.flag("largest", true)?)?.into())
}

/// The places, in row-major order, of the elements that are not zero.
fn true_places(call: &Call, mask: &Tensor) -> Result<Tensor> {
    if let Some(flags) = mask.on_host() {
        return Tensor::of_integers(
            (0u64..).zip(flags).filter(|(_, flag)| flag.as_real() != 0.0).map(|(place, _)| place),
        );
    }
    let selection = Selection::new(mask)?;
    selection.places(call.read_one(&selection.count())?.as_integer() as u64)
}

fn nonzero(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let places = true_places(call, x)?;
    if x.rank() == 0 {
        return Tensor::full(Element::Int64, &[0, places.size()], 0);
    }
    stack(&places.unravel(x.shape()), 0)
}

/// The input, and the axis to work on. With no attribute `axis`, that is the one axis of the flattened input.
fn input_and_axis(call: &Call) -> Result<(Tensor, usize)> {
    let x = call.tensor(0)?;
    if call.integer("axis")?.is_some() {
        Ok((x.clone(), call.axis(0, x.rank())?))
    } else {
        Ok((x.flatten()?, 0))
    }
}

fn compress(call: &Call) -> Result<Tensor> {
    let (x, axis) = input_and_axis(call)?;
    let mask = call.typed(1, |element| element == Element::Bool)?.flatten()?;
    let length = x.shape()[axis].min(mask.size());
    let beyond = mask.narrow(0, length, mask.size() - length);
    call.forbid(beyond, ErrorKind::Index.because("the condition picks a place past the end of the axis"));
    x.take(axis, &true_places(call, &mask.narrow(0, 0, length))?)
}

fn unique(call: &Call) -> Result<Vec<Tensor>> {
    let (x, axis) = input_and_axis(call)?;
    let keys = if x.rank() == 1 { x.clone() } else { slice_ranks(call, &x.move_axis(axis, 0))? };
    let distinct = Unique::new(&keys, true)?;
    let [_, mut firsts, mut inverse, mut counts] =
        distinct.results(call.read_one(&distinct.count())?.as_integer() as u64)?;
    if !call.flag("sorted", true)? {
        let order = firsts.argsort(0, false)?;
        firsts = firsts.take(0, &order)?;
        inverse = order.argsort(0, false)?.take(0, &inverse)?;
        counts = counts.take(0, &order)?;
    }
    Ok(vec![x.take(axis, &firsts)?, firsts, inverse, counts.cast(Element::Int64)])
}

/// For each slice along the first axis, its place among the distinct ones in lexicographic order. The host sorts them.
fn slice_ranks(call: &Call, x: &Tensor) -> Result<Tensor> {
    if x.size() == 0 {
        return Tensor::full(Element::Int64, &x.shape()[..1], 0);
    }
    let numbers = call.read(x)?;
    let slices: Vec<&[Number]> = numbers.chunks(numbers.len() / x.shape()[0] as usize).collect();
    // Adding zero makes the two zeros equal.
    let of_numbers = |(a, b): (&Number, &Number)| match (a, b) {
        (Number::Integer(a), Number::Integer(b)) => a.cmp(b),
        _ => (a.as_real() + 0.0).total_cmp(&(b.as_real() + 0.0)),
    };
    let compare = |a: &&[Number], b: &&[Number]| {
        a.iter().zip(*b).map(of_numbers).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    };
    let mut sorted = slices.clone();
    sorted.sort_unstable_by(compare);
    Tensor::of_integers(
        slices.iter().map(|slice| sorted.partition_point(|other| compare(other, slice).is_lt()) as u64),
    )
}
