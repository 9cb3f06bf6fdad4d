//! Operators that read an image between its pixels, at places that other tensors give.

use warpbox_tensor::{Binary, Element, Tensor, Unary};

use super::arithmetic::{Arithmetic, counting};
use super::convolution::biased;
use super::resize::Filter;
use super::windows::{Sweep, space_of, windows};
use crate::call::Operator::{self, One};
use crate::call::{Call, shape_of};
use crate::error::{Result, invalid};

/// A sample has up to four neighbours on each axis, so their number grows quickly with these.
const MAX_SPACE_AXES: usize = 3;

pub(super) fn find(name: &str) -> Option<Operator> {
    Some(One(match name {
        "GridSample" => grid_sample,
        "AffineGrid" => affine_grid,
        "DeformConv" => deformable_convolution,
        _ => return None,
    }))
}

/// What lies outside an image.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outside {
    Zeros,
    Border,
    /// The mirrors stand so far beyond the centres of the first and the last pixel.
    Reflection(f64),
}

impl Outside {
    /// The coordinates inside an axis that these show.
    fn fold(self, coordinates: &Tensor, length: u64) -> Tensor {
        let last = length as f64 - 1.0;
        match self {
            Self::Zeros => coordinates.clone(),
            Self::Reflection(margin) if last + margin > 0.0 => {
                let range = last + 2.0 * margin;
                let phase = coordinates.shifted(margin).with(Binary::Remainder, 2.0 * range);
                phase.shifted(-range).unary(Unary::Absolute).unary(Unary::Negative).shifted(range - margin)
            }
            Self::Border | Self::Reflection(_) => coordinates.clamped(0, last),
        }
    }
}

/// Samples images that are (batch, channels, space...). There is a tensor of reals for each axis of space, in pixels. Those
/// and `images`, which says which image each sample is of, broadcast to one shape. The result has that, and then the channels.
pub(super) fn sample(
    x: &Tensor,
    images: &Tensor,
    coordinates: &[Tensor],
    filter: Filter,
    outside: Outside,
) -> Result<Tensor> {
    let space = space_of(x)?;
    if space.len() != coordinates.len() || space.len() > MAX_SPACE_AXES {
        return Err(invalid(format!("each of at most {MAX_SPACE_AXES} axes of space needs a coordinate")));
    }
    // Each neighbour, as its places so far, its weight, and whether it is inside.
    let mut neighbours =
        vec![(vec![images.clone()], Tensor::constant(x.element(), 1), Tensor::constant(Element::Bool, true))];
    for (coordinate, length) in coordinates.iter().zip(space) {
        let radius = filter.radius() as i64;
        let taps: Vec<Tensor> = match filter {
            Filter::Nearest => vec![coordinate.unary(Unary::Round)],
            _ => (1 - radius..=radius).map(|offset| coordinate.unary(Unary::Floor).shifted(offset)).collect(),
        };
        let mut wider = Vec::new();
        for tap in taps {
            let own_weight =
                if filter == Filter::Nearest { None } else { Some(filter.weights(&tap.minus(coordinate)?)?) };
            let folded = outside.fold(&tap, *length).unary(Unary::Round);
            for (places, weight, is_inside) in &neighbours {
                wider.push((
                    [&places[..], &[folded.nearest_places(*length)]].concat(),
                    own_weight
                        .as_ref()
                        .map_or(Ok(weight.clone()), |own| weight.times(&own.cast(x.element())))?,
                    is_inside.and(&folded.is_below(*length)?)?,
                ));
            }
        }
        neighbours = wider;
    }
    let pixels = x.move_axis(1, x.rank() - 1);
    let for_each_channel = |tensor: &Tensor| tensor.with_axis(tensor.rank(), 1);
    let mut sum = Tensor::constant(x.element(), 0);
    for (places, weight, is_inside) in neighbours {
        let term = pixels.gather(&places)?.times(&for_each_channel(&weight)?)?;
        sum = sum.plus(&term.only_where(&for_each_channel(&is_inside)?, 0)?)?;
    }
    Ok(sum)
}

fn grid_sample(call: &Call) -> Result<Tensor> {
    let x = call.reals(0)?;
    let grid = call.reals(1)?.wide();
    let space = space_of(x)?;
    let last_axis = x.rank() - 1;
    if grid.rank() != x.rank()
        || grid.shape()[0] != x.shape()[0]
        || grid.shape()[last_axis] != space.len() as u64
    {
        return Err(invalid("the grid needs the input's batch, and a coordinate for each axis of space"));
    }
    let cubic = Filter::Cubic(-0.75);
    let filters = [
        ("linear", Filter::Linear),
        ("bilinear", Filter::Linear),
        ("nearest", Filter::Nearest),
        ("cubic", cubic),
        ("bicubic", cubic),
    ];
    let filter = call.choice("mode", &filters)?;
    let margin = if call.flag("align_corners", false)? { 0.0 } else { 0.5 };
    let outsides =
        [("zeros", Outside::Zeros), ("border", Outside::Border), ("reflection", Outside::Reflection(margin))];
    let outside = call.choice("padding_mode", &outsides)?;
    // The grid's coordinates go from -1 to 1, and the last axis comes first.
    let coordinate = |(axis, length): (usize, &u64)| {
        let given = grid.at(last_axis, (space.len() - 1 - axis) as u64);
        let pixels = given.shifted(1).scaled((*length as f64 - 1.0) / 2.0 + margin).shifted(-margin);
        if filter == cubic { pixels } else { outside.fold(&pixels, *length) }
    };
    let coordinates: Vec<Tensor> = space.iter().enumerate().map(coordinate).collect();
    let images = counting(x.shape()[0], 0, last_axis)?;
    Ok(sample(&x.wide(), &images, &coordinates, filter, outside)?.move_axis(last_axis, 1).cast(x.element()))
}

fn affine_grid(call: &Call) -> Result<Tensor> {
    let given = call.reals(0)?;
    let [batch, axes, columns] = shape_of(given)?;
    let size = call.read_shape(1)?;
    if size.len() as u64 != axes + 2 || columns != axes + 1 || axes as usize > MAX_SPACE_AXES {
        return Err(invalid("the matrices do not suit the size"));
    }
    let space = &size[2..];
    let rank = space.len() + 2;
    let mut shape = vec![1; rank];
    shape[0] = batch;
    shape[rank - 1] = axes;
    let column = |place: u64| given.wide().at(2, place).reshape(&shape);
    let aligns_corners = call.flag("align_corners", false)?;
    let mut grid = column(axes)?;
    for (axis, length) in space.iter().enumerate() {
        let places = counting(*length, axis + 1, rank)?.cast(grid.element());
        let shares = if aligns_corners {
            places.with(Binary::Divide, (*length).max(2) - 1)
        } else {
            places.shifted(0.5).with(Binary::Divide, *length)
        };
        grid = grid.plus(&column(axes - 1 - axis as u64)?.times(&shares.scaled(2).shifted(-1))?)?;
    }
    Ok(grid.cast(given.element()))
}

/// Each place of each window is moved by an offset of its own. The samples then make the columns of a plain product.
fn deformable_convolution(call: &Call) -> Result<Tensor> {
    let x = call.reals(0)?;
    let weights = call.like(1, x)?;
    let space = space_of(x)?;
    let sweeps = Sweep::over(call, space, space_of(weights)?)?;
    let [batch, channels] = [0, 1].map(|axis| x.shape()[axis]);
    let offset_groups = call.count("offset_group")?.unwrap_or(1);
    let groups = call.count("group")?.unwrap_or(1);
    let axes = space.len();

    // Each coordinate in the padded space, as (places in a window, windows).
    let padded_space: Vec<u64> = space
        .iter()
        .zip(&sweeps)
        .map(|(length, sweep)| length + sweep.padding[0] + sweep.padding[1])
        .collect();
    let places = windows(&Tensor::iota(&[&[1, 1], &padded_space[..]].concat())?, &sweeps)?;
    let result_space = &places.shape()[2..2 + axes];
    let window_count = result_space.iter().product();
    let taps = space_of(weights)?.iter().product();
    let plain = places.reshape(&[window_count, taps])?.transpose(&[1, 0]).unravel(&padded_space);

    let offsets =
        call.like(2, x)?.wide().reshape(&[batch, offset_groups, taps, axes as u64, window_count])?;
    let moved = |axis: usize| {
        let unpadded = plain[axis].with(Binary::Subtract, sweeps[axis].padding[0]);
        offsets.at(3, axis as u64).plus(&unpadded.cast(offsets.element()))
    };
    let coordinates: Vec<Tensor> = (0..axes).map(moved).collect::<Result<_>>()?;
    let images = Tensor::iota(&[batch, offset_groups, 1, 1])?;
    let grouped = x.wide().reshape(&[&[images.size(), channels / offset_groups], space].concat())?;
    let mut samples = sample(&grouped, &images, &coordinates, Filter::Linear, Outside::Zeros)?;
    if let Some(mask) = call.optional_like(4, x)? {
        samples = samples.times(&mask.wide().reshape(&[batch, offset_groups, taps, window_count, 1])?)?;
    }

    let outputs = weights.shape()[0];
    let depth = (channels / groups).saturating_mul(taps);
    let columns = samples.cast(x.element()).move_axis(4, 2).reshape(&[batch, groups, depth, window_count])?;
    let result = weights.reshape(&[groups, outputs / groups, depth])?.matmul(&columns, call.target())?;
    biased(result.reshape(&[&[batch, outputs], result_space].concat())?, call.optional_like(3, x)?)
}
