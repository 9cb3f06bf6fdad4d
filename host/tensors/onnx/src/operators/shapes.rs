//! Operators that describe a shape, or move elements without looking at them.

use warpbox_tensor::{Binary, Element, Padding, ShapeText, Tensor, broadcast_shapes, check_shape};

use super::arithmetic::{Arithmetic, counting};
use crate::call::Operator::{self, One, Several, Value};
use crate::call::{Call, check_least_rank, lengths, named_axes, required, shape_of};
use crate::error::{Result, invalid};

/// No more are concatenated at once.
const GROUP: usize = 4096;

pub(super) fn find(name: &str) -> Option<Operator> {
    Some(match name {
        "Identity" => Value(|call| Ok(call.value(0).clone())),
        "Shape" => One(shape),
        "Size" => One(|call| Ok(Tensor::constant(Element::Int64, call.tensor(0)?.size()))),
        "Reshape" => One(reshape),
        "Flatten" => One(flatten),
        "Squeeze" => One(squeeze),
        "Unsqueeze" => One(unsqueeze),
        "Transpose" => One(transpose),
        "Expand" => One(expand),
        "Tile" => One(tile),
        "Concat" => One(|call| concatenate(&call.all_alike()?, call.axis(0, call.tensor(0)?.rank())?)),
        "Split" => Several(split),
        "Slice" => One(slice),
        "Pad" => One(pad),
        "CenterCropPad" => One(centre),
        "DepthToSpace" => One(depth_to_space),
        "SpaceToDepth" => One(space_to_depth),
        "Trilu" => One(triangle),
        _ => return None,
    })
}

/// There must be a part, and the first must have the axis.
pub(super) fn concatenate(parts: &[Tensor], axis: usize) -> Result<Tensor> {
    if let Some(other) =
        parts.iter().find(|part| part.rank() != parts[0].rank() || part.element() != parts[0].element())
    {
        let [first, other] =
            [&parts[0], other].map(|part| format!("{} {}", part.element(), ShapeText(part.shape())));
        return Err(invalid(format!("{first} and {other} cannot be joined")));
    }
    let groups: Vec<Tensor> =
        parts.chunks(GROUP).map(|group| Tensor::concatenate(group, axis)).collect::<Result<_>>()?;
    Tensor::concatenate(&groups, axis)
}

/// Joins them along a new axis. There must be a part, and the axis must be no more than its rank.
pub(crate) fn stack(parts: &[Tensor], axis: usize) -> Result<Tensor> {
    let with_axis = |part: &Tensor| part.with_axis(axis.min(part.rank()), 1);
    concatenate(&parts.iter().map(with_axis).collect::<Result<Vec<_>>>()?, axis)
}

/// A bound of a slice, which counts from the end if it is negative.
fn from_start(bound: i64, length: u64) -> i64 {
    if bound < 0 { bound + length as i64 } else { bound }
}

fn shape(call: &Call) -> Result<Tensor> {
    let shape = call.tensor(0)?.shape();
    let rank = shape.len() as i64;
    let bound = |name, default| {
        Result::Ok(from_start(call.integer(name)?.unwrap_or(default), rank as u64).clamp(0, rank))
    };
    let start = bound("start", 0)?;
    let end = bound("end", rank)?.max(start);
    Tensor::of_integers(shape[start as usize..end as usize].iter().copied())
}

fn reshape(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let wanted = required(call.read_integers(1)?, "shape")?;
    let keeps_zeros = call.flag("allowzero", false)?;
    let unsuited =
        || invalid(format!("shape {} cannot be reshaped to {}", ShapeText(x.shape()), ShapeText(&wanted)));
    check_shape(&vec![1; wanted.len()])?;
    let mut shape = Vec::new();
    let mut inferred = None;
    for (axis, length) in wanted.iter().enumerate() {
        shape.push(match *length {
            0 if !keeps_zeros => *x.shape().get(axis).ok_or_else(unsuited)?,
            -1 if inferred.replace(axis).is_none() => 1,
            length => u64::try_from(length).map_err(|_| unsuited())?,
        });
    }
    if let Some(axis) = inferred {
        shape[axis] = x.size().checked_div(check_shape(&shape)?).ok_or_else(unsuited)?;
    }
    x.reshape(&shape)
}

fn flatten(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let is_past_last = call.integer("axis")?.unwrap_or(1) == x.rank() as i64;
    let (outer, inner) = x.shape().split_at(if is_past_last { x.rank() } else { call.axis(1, x.rank())? });
    x.reshape(&[outer.iter().product(), inner.iter().product()])
}

fn squeeze(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let axes = match call.list("axes", 1)? {
        Some(named) => named_axes(&named, x.rank())?,
        None => (0..x.rank()).filter(|axis| x.shape()[*axis] == 1).collect(),
    };
    if let Some(axis) = axes.iter().find(|axis| x.shape()[**axis] != 1) {
        return Err(invalid(format!("axis {axis} of shape {} cannot be squeezed", ShapeText(x.shape()))));
    }
    let kept = (0..x.rank()).filter(|axis| !axes.contains(axis));
    x.reshape(&kept.map(|axis| x.shape()[axis]).collect::<Vec<_>>())
}

fn unsqueeze(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let named = required(call.list("axes", 1)?, "axes")?;
    let mut axes = named_axes(&named, x.rank() + named.len())?;
    axes.sort_unstable();
    axes.into_iter().try_fold(x.clone(), |x, axis| x.with_axis(axis, 1))
}

fn transpose(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let order = match call.integers("perm")? {
        Some(named) => named_axes(named, x.rank())?,
        None => (0..x.rank()).rev().collect(),
    };
    if order.len() != x.rank() {
        return Err(invalid(format!("`perm` has {} axes, and the input {}", order.len(), x.rank())));
    }
    Ok(x.transpose(&order))
}

fn expand(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    x.broadcast_to(&broadcast_shapes(x.shape(), &call.read_shape(1)?)?)
}

fn tile(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let counts = call.read_shape(1)?;
    if counts.len() != x.rank() {
        return Err(invalid(format!("{} counts cannot tile {} axes", counts.len(), x.rank())));
    }
    x.tile(&counts)
}

/// Cuts an axis into parts of these lengths.
pub(super) fn parts(x: &Tensor, axis: usize, lengths: &[u64]) -> Result<Vec<Tensor>> {
    let total = lengths.iter().fold(0u64, |total, length| total.saturating_add(*length));
    if total != x.shape()[axis] {
        return Err(invalid(format!(
            "parts of {total} in all cannot make an axis of length {}",
            x.shape()[axis]
        )));
    }
    let mut start = 0;
    let part = |length: &u64| {
        start += length;
        x.narrow(axis, start - length, *length)
    };
    Ok(lengths.iter().map(part).collect())
}

fn split(call: &Call) -> Result<Vec<Tensor>> {
    let x = call.tensor(0)?;
    let axis = call.axis(0, x.rank())?;
    let count = call.output_count() as u64;
    if let Some(given) = call.list("split", 1)?.filter(|given| !given.is_empty()) {
        if given.len() as u64 != count {
            return Err(invalid(format!("{} parts cannot be {count} outputs", given.len())));
        }
        return parts(x, axis, &lengths(&given)?);
    }
    // The last parts are shorter, if they cannot all be equal.
    let total = x.shape()[axis];
    let longest = total.div_ceil(count.max(1));
    parts(
        x,
        axis,
        &(0..count).map(|part| total.saturating_sub(part * longest).min(longest)).collect::<Vec<_>>(),
    )
}

fn slice(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let starts = required(call.list("starts", 1)?, "starts")?;
    let ends = required(call.list("ends", 2)?, "ends")?;
    let axes =
        named_axes(&call.list("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect()), x.rank())?;
    let steps = call.read_integers(4)?.unwrap_or_else(|| vec![1; axes.len()]);
    if [starts.len(), ends.len(), steps.len()] != [axes.len(); 3] || steps.contains(&0) {
        return Err(invalid("each axis needs a start, an end, and a step that is not zero"));
    }
    let mut layout = x.layout().clone();
    for (place, axis) in axes.into_iter().enumerate() {
        let length = x.shape()[axis];
        let step = steps[place];
        let start = from_start(starts[place], length);
        let end = from_start(ends[place], length);
        let last = length as i64 - 1;
        let (start, distance) = if step > 0 {
            let start = start.clamp(0, last + 1);
            (start, end.clamp(0, last + 1) - start)
        } else {
            let start = start.max(0).min(last);
            (start, start - end.clamp(-1, last))
        };
        let count = distance.max(0).unsigned_abs().div_ceil(step.unsigned_abs());
        layout = layout.sliced(axis, start.max(0) as u64, count, step);
    }
    Ok(x.with_layout(layout))
}

/// `widths` has the places to add before and after each axis. Where one is negative, so many are taken away.
pub(super) fn pad_or_crop(x: &Tensor, widths: &[[i64; 2]], padding: &Padding) -> Result<Tensor> {
    let mut cropped = x.clone();
    for (axis, sides) in widths.iter().enumerate() {
        let [before, after] = sides.map(|width| width.min(0).unsigned_abs());
        let length = x.shape()[axis].checked_sub(before.saturating_add(after));
        let too_much =
            || invalid(format!("more is cropped than axis {axis} of shape {} has", ShapeText(x.shape())));
        cropped = cropped.narrow(axis, before, length.ok_or_else(too_much)?);
    }
    let added: Vec<[u64; 2]> = widths.iter().map(|sides| sides.map(|width| width.max(0) as u64)).collect();
    if added.iter().all(|sides| *sides == [0, 0]) { Ok(cropped) } else { cropped.pad(&added, padding) }
}

pub(super) fn zeros(x: &Tensor) -> Padding {
    Padding::Constant(Tensor::constant(x.element(), 0))
}

fn pad(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let pads = required(call.list("pads", 1)?, "pads")?;
    let axes = match call.read_integers(3)? {
        Some(named) => named_axes(&named, x.rank())?,
        None => (0..x.rank()).collect(),
    };
    if pads.len() != 2 * axes.len() {
        return Err(invalid(format!("{} widths cannot pad {} axes", pads.len(), axes.len())));
    }
    let mut widths = vec![[0; 2]; x.rank()];
    for (place, axis) in axes.iter().enumerate() {
        widths[*axis] = [pads[place], pads[axes.len() + place]];
    }
    let value = match call.optional_like(2, x)?.filter(|value| value.size() > 0) {
        Some(value) => value.reshape(&[])?,
        None => Tensor::constant(x.element(), call.real("value")?.unwrap_or(0.0)),
    };
    let modes = [
        ("constant", &Padding::Constant(value)),
        ("reflect", &Padding::Reflect),
        ("edge", &Padding::Edge),
        ("wrap", &Padding::Wrap),
    ];
    pad_or_crop(x, &widths, call.choice("mode", &modes)?)
}

fn centre(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let wanted = call.read_shape(1)?;
    let axes = match call.integers("axes")? {
        Some(named) => named_axes(named, x.rank())?,
        None => (0..x.rank()).collect(),
    };
    if wanted.len() != axes.len() {
        return Err(invalid(format!("{} lengths do not suit {} axes", wanted.len(), axes.len())));
    }
    let mut widths = vec![[0; 2]; x.rank()];
    for (axis, length) in axes.into_iter().zip(wanted) {
        let added = length as i64 - x.shape()[axis] as i64;
        widths[axis] = [added / 2, added - added / 2];
    }
    pad_or_crop(x, &widths, &zeros(x))
}

fn depth_to_space(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let [batch, depth, height, width] = shape_of(x)?;
    let block = required(call.count("blocksize")?, "blocksize")?;
    let channels = depth / block / block;
    let blocks = if call.choice("mode", &[("DCR", true), ("CRD", false)])? {
        x.reshape(&[batch, block, block, channels, height, width])?.transpose(&[0, 3, 4, 1, 5, 2])
    } else {
        x.reshape(&[batch, channels, block, block, height, width])?.transpose(&[0, 1, 4, 2, 5, 3])
    };
    blocks.reshape(&[batch, channels, height * block, width * block])
}

fn space_to_depth(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let [batch, channels, height, width] = shape_of(x)?;
    let block = required(call.count("blocksize")?, "blocksize")?;
    let blocks = x.reshape(&[batch, channels, height / block, block, width / block, block])?;
    blocks.transpose(&[0, 3, 5, 1, 2, 4]).reshape(&[
        batch,
        channels * block * block,
        height / block,
        width / block,
    ])
}

fn triangle(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    check_least_rank(x, 2)?;
    let [rows, columns] = [2, 1].map(|from_end| x.shape()[x.rank() - from_end]);
    let diagonal = match call.optional(1)? {
        Some(_) => call.typed(1, |element| element == Element::Int64)?.reshape(&[])?,
        None => Tensor::constant(Element::Int64, 0),
    };
    let offsets = counting(columns, 1, 2)?.minus(&counting(rows, 0, 2)?)?;
    let side = if call.flag("upper", true)? { Binary::GreaterEqual } else { Binary::LessEqual };
    x.only_where(&offsets.binary(side, &diagonal)?, 0)
}
