//! Reading and writing at indices. Each index is checked, and one that is out of range fails the run.

use warpbox_tensor::{Binary, Element, ErrorKind, Layout, ShapeText, Tensor, resolve_axis, with_length};

use super::arithmetic::{Arithmetic, counting};
use crate::call::Operator::{self, One};
use crate::call::{Call, check_least_rank};
use crate::error::{Result, invalid};

const REDUCTIONS: [(&str, Option<Binary>); 5] = [
    ("none", None),
    ("add", Some(Binary::Add)),
    ("mul", Some(Binary::Multiply)),
    ("min", Some(Binary::Minimum)),
    ("max", Some(Binary::Maximum)),
];

pub(super) fn find(name: &str) -> Option<Operator> {
    Some(One(match name {
        "Gather" => gather,
        "GatherElements" => gather_elements,
        "GatherND" => gather_slices,
        "Scatter" | "ScatterElements" => scatter_elements,
        "ScatterND" => scatter_slices,
        "TensorScatter" => update_cache,
        "ReverseSequence" => reverse_sequences,
        _ => return None,
    }))
}

fn unsuited(what: &str, given: &Tensor, data: &Tensor) -> crate::error::Error {
    invalid(format!(
        "{what} of shape {} do not suit data of shape {}",
        ShapeText(given.shape()),
        ShapeText(data.shape())
    ))
}

fn gather(call: &Call) -> Result<Tensor> {
    let data = call.tensor(0)?;
    let axis = call.axis(0, data.rank())?;
    let places = call.places(call.tensor(1)?, data.shape()[axis])?;
    // One place that the host knows is a view.
    if places.size() == 1
        && let Some(known) = places.on_host()
        && let Some(place) =
            u64::try_from(known[0].as_integer()).ok().filter(|place| *place < data.shape()[axis])
    {
        return (0..places.rank()).try_fold(data.at(axis, place), |taken, _| taken.with_axis(axis, 1));
    }
    data.take(axis, &places)
}

/// For each index, the place in the data's row-major order of the element that it names.
fn element_places(call: &Call, data: &Tensor) -> Result<Tensor> {
    let indices = call.tensor(1)?;
    let axis = call.axis(0, data.rank())?;
    let fits = |other: usize| other == axis || indices.shape()[other] <= data.shape()[other];
    if indices.rank() != data.rank() || !(0..data.rank()).all(fits) {
        return Err(unsuited("indices", indices, data));
    }
    let mut line_starts = Tensor::iota(&with_length(data.shape(), axis, data.shape()[axis].max(1)))?;
    for other in 0..data.rank() {
        line_starts = line_starts.narrow(other, 0, if other == axis { 1 } else { indices.shape()[other] });
    }
    let stride = Layout::row_major(data.shape())?.strides()[axis];
    call.places(indices, data.shape()[axis])?.scaled(stride).plus(&line_starts)
}

fn gather_elements(call: &Call) -> Result<Tensor> {
    let data = call.tensor(0)?;
    data.flatten()?.gather(&[element_places(call, data)?])
}

/// The last axis of the indices has coordinates on the data's axes from `first` on. Gives a tensor for each of those.
fn coordinates(call: &Call, data: &Tensor, first: usize) -> Result<Vec<Tensor>> {
    let indices = call.tensor(1)?;
    let count = indices.shape().last().map_or(0, |count| *count as usize);
    let fits = first < indices.rank() && count > 0 && first + count <= data.rank();
    if !fits || indices.shape()[..first] != data.shape()[..first] {
        return Err(unsuited("indices", indices, data));
    }
    let coordinate = |place: usize| {
        call.places(&indices.at(indices.rank() - 1, place as u64), data.shape()[first + place])
    };
    (0..count).map(coordinate).collect()
}

fn gather_slices(call: &Call) -> Result<Tensor> {
    let data = call.tensor(0)?;
    let batch_axes = call.integer("batch_dims")?.unwrap_or(0) as usize;
    let given = coordinates(call, data, batch_axes)?;
    let own = (0..batch_axes).map(|axis| counting(data.shape()[axis], axis, given[0].rank()));
    data.gather(&own.chain(given.iter().cloned().map(Ok)).collect::<Result<Vec<_>>>()?)
}

/// `places` are in the data's row-major order. The run fails if one is out of range, so any place in range will do for it.
fn scatter(call: &Call, data: &Tensor, places: &Tensor) -> Result<Tensor> {
    let updates = call.like(2, data)?;
    if updates.shape() != places.shape() {
        return Err(unsuited("updates", updates, data));
    }
    data.scatter(&places.nearest_places(data.size()), updates, call.choice("reduction", &REDUCTIONS)?)
}

fn scatter_elements(call: &Call) -> Result<Tensor> {
    let data = call.tensor(0)?;
    scatter(call, data, &element_places(call, data)?)
}

fn scatter_slices(call: &Call) -> Result<Tensor> {
    let data = call.tensor(0)?;
    scatter(call, data, &Tensor::iota(data.shape())?.gather(&coordinates(call, data, 0)?)?)
}

/// Writes some steps into a cache, from a place of its own for each batch.
fn update_cache(call: &Call) -> Result<Tensor> {
    let cache = call.tensor(0)?;
    let update = call.like(1, cache)?;
    let rank = cache.rank();
    let axis = call.axis(-2, rank)?;
    let length = cache.shape()[axis];
    let steps = update.shape().get(axis).copied().unwrap_or(0);
    if axis == 0 || steps > length || update.shape() != &with_length(cache.shape(), axis, steps)[..] {
        return Err(unsuited("updates", update, cache));
    }
    let mut places = counting(steps, axis, rank)?;
    if call.optional(2)?.is_some() {
        let starts = call.typed(2, Element::is_integer)?.cast(Element::Int64).reshape(&cache.shape()[..1])?;
        places = places.plus(&starts.along(0, rank)?)?;
    }
    if call.choice("mode", &[("linear", false), ("circular", true)])? {
        places = places.with(Binary::Remainder, length);
    }
    let flat_places = Tensor::iota(cache.shape())?.take_along_axis(axis, &call.places(&places, length)?)?;
    cache.scatter(&flat_places, update, None)
}

fn reverse_sequences(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    check_least_rank(x, 2)?;
    let time_axis = resolve_axis(call.integer("time_axis")?.unwrap_or(0), 2)?;
    let lengths = sequence_lengths(call, 1, x.shape()[1 - time_axis], x.shape()[time_axis])?;
    reversed_up_to(x, time_axis, &lengths.along(1 - time_axis, x.rank())?)
}

/// An input that has a length for each of a batch of sequences, as int64. They are checked against the longest.
pub(super) fn sequence_lengths(call: &Call, place: usize, batch: u64, longest: u64) -> Result<Tensor> {
    let lengths = call.typed(place, Element::is_integer)?.cast(Element::Int64).reshape(&[batch])?;
    let is_outside = lengths.cast(Element::Uint64).with(Binary::Greater, longest);
    call.forbid(
        is_outside,
        ErrorKind::Index.because(format!("a sequence's length is not from 0 to {longest}")),
    );
    Ok(lengths)
}

/// Reverses the first steps of each sequence, and leaves the rest. `lengths` has the rank of `x`.
pub(super) fn reversed_up_to(x: &Tensor, time_axis: usize, lengths: &Tensor) -> Result<Tensor> {
    let steps = counting(x.shape()[time_axis], time_axis, x.rank())?;
    let places = steps.binary(Binary::Less, lengths)?.select(&lengths.shifted(-1).minus(&steps)?, &steps)?;
    x.take_along_axis(time_axis, &places)
}
