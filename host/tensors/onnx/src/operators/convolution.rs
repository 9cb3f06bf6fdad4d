//! Convolutions, and the operators that undo their shapes.

use warpbox_tensor::{Binary, Layout, Tensor, Window};

use super::arithmetic::Arithmetic;
use super::shapes::{concatenate, pad_or_crop, zeros};
use super::windows::{AutoPad, Sweep, space_of, steps, windows};
use crate::call::Operator::{self, One, Several};
use crate::call::{Call, lengths, shape_of};
use crate::error::{Result, invalid};

const PLAIN_WINDOW: Window = Window { stride: 1, padding: [0; 2], dilation: 1 };

pub(super) fn find(name: &str) -> Option<Operator> {
    Some(match name {
        "Conv" => One(conv),
        "ConvTranspose" => One(transposed),
        "CausalConvWithState" => Several(causal),
        "Col2Im" => One(columns_to_image),
        _ => return None,
    })
}

/// By the call's attributes.
pub(super) fn convolve(call: &Call, x: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let sweeps = Sweep::over(call, space_of(x)?, space_of(weights)?)?;
    let windows: Vec<Window> = sweeps.iter().map(Sweep::window).collect();
    x.conv(weights, call.count("group")?.unwrap_or(1), &windows, call.target())
}

/// Adds a number for each channel, if there are any.
pub(super) fn biased(result: Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    match bias {
        Some(bias) => result.plus(&bias.reshape(&result.shape()[1..2])?.along(1, result.rank())?),
        None => Ok(result),
    }
}

fn conv(call: &Call) -> Result<Tensor> {
    let x = call.reals(0)?;
    biased(convolve(call, x, call.like(1, x)?)?, call.optional_like(2, x)?)
}

/// It is a plain convolution, by the mirrored kernel, of the input spread out by the strides.
fn transposed(call: &Call) -> Result<Tensor> {
    let x = call.reals(0)?;
    let weights = call.like(1, x)?;
    let space = space_of(x)?;
    let kernel = space_of(weights)?;
    if kernel.len() != space.len() || space.contains(&0) {
        return Err(invalid("the input must have elements on each of the kernel's axes"));
    }
    let sweeps = Sweep::as_written(call, kernel)?;
    let mut shape = x.shape().to_vec();
    for (length, sweep) in shape[2..].iter_mut().zip(&sweeps) {
        *length = (*length - 1) * sweep.stride + 1;
    }
    let mut places = Layout::row_major(&shape)?;
    for (axis, sweep) in (2..).zip(&sweeps) {
        places = places.sliced(axis, 0, x.shape()[axis], sweep.stride as i64);
    }
    let spread = Tensor::full(x.element(), &shape, 0)?.assigned(&places, x)?;

    let mut widths = vec![[0; 2]; 2];
    for (sweep, trimmed) in sweeps.iter().zip(trims(call, space, &sweeps)?) {
        widths.push(trimmed.map(|trim| sweep.extent() as i64 - 1 - trim));
    }
    let padded = pad_or_crop(&spread, &widths, &zeros(x))?;

    // From (inputs, outputs of a group, kernel...) to (outputs, inputs of a group, kernel...).
    let groups = call.count("group")?.unwrap_or(1);
    let [inputs, outputs] = [weights.shape()[0] / groups, weights.shape()[1]];
    let mirrored = (2..weights.rank()).fold(weights.clone(), |weights, axis| weights.flip(axis));
    let swapped = mirrored.reshape(&[&[groups, inputs, outputs], kernel].concat())?.move_axis(1, 2);
    let swapped = swapped.reshape(&[&[groups * outputs, inputs], kernel].concat())?.copied();
    let windows: Vec<Window> =
        sweeps.iter().map(|sweep| Window { dilation: sweep.dilation, ..PLAIN_WINDOW }).collect();
    biased(padded.conv(&swapped, groups, &windows, call.target())?, call.optional_like(2, x)?)
}

/// For each axis of space, how much of a transposed convolution's whole result is taken off each end. A negative trim adds.
fn trims(call: &Call, space: &[u64], sweeps: &[Sweep]) -> Result<Vec<[i64; 2]>> {
    let added = steps(call, "output_padding", space.len(), 0)?;
    let auto_pad = AutoPad::of(call)?;
    let wanted = call.integers("output_shape")?.map(lengths).transpose()?;
    // Some exporters give the batch and the channels too.
    let wanted = wanted.as_ref().map(|shape| &shape[shape.len().saturating_sub(space.len())..]);
    if wanted.is_some_and(|shape| shape.len() != space.len() || warpbox_tensor::check_shape(shape).is_err()) {
        return Err(invalid("`output_shape` does not suit the input"));
    }
    let trim = |(axis, sweep): (usize, &Sweep)| {
        let same_length = auto_pad.is_same().then_some(space[axis] * sweep.stride);
        let [before, after] = match wanted.map(|shape| shape[axis]).or(same_length) {
            Some(length) => {
                let total = (sweep.span(space[axis]) + added[axis]) as i64 - length as i64;
                let before =
                    if auto_pad == AutoPad::SameUpper { total / 2 } else { total - total / 2 }.max(0);
                [before, total - before]
            }
            None => sweep.padding.map(|width| width as i64),
        };
        [before, after - added[axis] as i64]
    };
    Ok(sweeps.iter().enumerate().map(trim).collect())
}

/// A convolution of each channel with its own past, which also gives the past for the next call.
fn causal(call: &Call) -> Result<Vec<Tensor>> {
    let x = call.reals(0)?;
    let weights = call.like(1, x)?;
    let [batch, channels, length] = shape_of(x)?;
    let [_, _, width] = shape_of(weights)?;
    let past_shape = [batch, channels, width.saturating_sub(1)];
    let past = match call.optional_like(3, x)? {
        Some(past) => past.reshape(&past_shape)?,
        None => Tensor::full(x.element(), &past_shape, 0)?,
    };
    let whole = concatenate(&[past, x.clone()], 2)?;
    let mut result =
        biased(whole.conv(weights, channels, &[PLAIN_WINDOW], call.target())?, call.optional_like(2, x)?)?;
    if call.choice("activation", &[("none", false), ("silu", true), ("swish", true)])? {
        let wide = result.wide();
        result = wide.times(&wide.sigmoid())?.cast(x.element());
    }
    Ok(vec![result, whole.narrow(2, length, past_shape[2])])
}

/// Adds up windows that overlap.
fn columns_to_image(call: &Call) -> Result<Tensor> {
    let columns = call.numeric(0)?;
    let [batch, depth, _] = shape_of(columns)?;
    let space = call.read_shape(1)?;
    let kernel = call.read_shape(2)?;
    warpbox_tensor::check_shape(&space)?;
    let channels = depth / warpbox_tensor::check_shape(&kernel)?.max(1);
    let sweeps = Sweep::over(call, &space, &kernel)?;
    let mut shape = vec![batch, channels];
    shape.extend(
        space.iter().zip(&sweeps).map(|(length, sweep)| length + sweep.padding[0] + sweep.padding[1]),
    );

    let axes = space.len();
    let order: Vec<usize> = (0..2).chain(2 + axes..2 + 2 * axes).chain(2..2 + axes).collect();
    let places = windows(&Tensor::iota(&shape)?, &sweeps)?.transpose(&order).reshape(columns.shape())?;
    let image = Tensor::full(columns.element(), &shape, 0)?.scatter(&places, columns, Some(Binary::Add))?;
    Ok((2..)
        .zip(&sweeps)
        .fold(image, |image, (axis, sweep)| image.narrow(axis, sweep.padding[0], space[axis - 2])))
}
