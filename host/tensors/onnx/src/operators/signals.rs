//! The front ends of speech networks. A complex number is a last axis of two reals.
//!
//! A Fourier transform is a matrix product, which for frames of a few thousand samples takes a GPU no longer than an FFT.

use std::f64::consts::TAU;

use warpbox_tensor::{Binary, Element, Tensor, Unary, resolve_axis};

use super::arithmetic::{Arithmetic, counting};
use crate::call::Operator::{self, One};
use crate::call::{Call, check_least_rank, positive, required, shape_of};
use crate::error::{Result, invalid, too_large};

/// Its matrix then takes 1 GiB in float32.
const MAX_TRANSFORM_LENGTH: u64 = 1 << 13;

pub(super) fn find(name: &str) -> Option<Operator> {
    Some(One(match name {
        "DFT" => fourier,
        "STFT" => short_time_fourier,
        "HannWindow" => |call| cosine_window(call, [0.5, 0.5, 0.0]),
        "HammingWindow" => |call| cosine_window(call, [25.0 / 46.0, 21.0 / 46.0, 0.0]),
        "BlackmanWindow" => |call| cosine_window(call, [0.42, 0.5, 0.08]),
        "MelWeightMatrix" => mel_weights,
        _ => return None,
    }))
}

fn read_count(call: &Call, place: usize, name: &str) -> Result<Option<u64>> {
    call.read_integer(place)?.map(|count| positive(count, name)).transpose()
}

fn output_element(call: &Call) -> Result<Element> {
    Ok(call.element("output_datatype")?.unwrap_or(Element::Float32))
}

/// Transforms signals that are (..., samples, 1 or 2) as if they had `length` samples, and gives the first `bins` of each.
fn transform(call: &Call, signals: &Tensor, length: u64, bins: u64, is_inverse: bool) -> Result<Tensor> {
    if !(1..=MAX_TRANSFORM_LENGTH).contains(&length) {
        return Err(too_large(format_args!(
            "has a transform of {length} samples, and not of 1 to {MAX_TRANSFORM_LENGTH}"
        )));
    }
    let (batch, &[samples, parts]) =
        signals.shape().split_last_chunk().ok_or_else(|| invalid("a signal needs two axes"))?;
    if !(1..=2).contains(&parts) {
        return Err(invalid(format!("a signal's last axis must have a length of 1 or 2, but has {parts}")));
    }
    let turns = counting(samples, 0, 2)?.times(&counting(bins, 1, 2)?)?.with(Binary::Remainder, length);
    let angles = turns.cast(Element::Float64).scaled(if is_inverse { TAU } else { -TAU } / length as f64);
    // From the parts of each sample to those of each bin, as (samples, parts, bins, 2). The imaginary part of either is a
    // quarter turn from its real one.
    let quarter_turns = counting(parts, 1, 4)?.minus(&counting(2, 3, 4)?)?.cast(Element::Float64);
    let matrix =
        angles.reshape(&[samples, 1, bins, 1])?.plus(&quarter_turns.scaled(TAU / 4.0))?.unary(Unary::Cos);
    let matrix = matrix.scaled(if is_inverse { 1.0 / length as f64 } else { 1.0 }).cast(signals.element());
    let rows = signals.reshape(&[batch.iter().product(), samples * parts])?;
    rows.matmul(&matrix.reshape(&[samples * parts, bins * 2])?, call.target())?
        .reshape(&[batch, &[bins, 2]].concat())
}

fn fourier(call: &Call) -> Result<Tensor> {
    let x = call.reals(0)?;
    check_least_rank(x, 2)?;
    let rank = x.rank();
    let named = if call.opset() < 20 {
        call.integer("axis")?.unwrap_or(1)
    } else {
        call.read_integer(2)?.unwrap_or(-2)
    };
    let axis = resolve_axis(named, rank)?;
    if axis == rank - 1 {
        return Err(invalid("the last axis has the parts of numbers, and cannot be transformed"));
    }
    let signals = x.wide().move_axis(axis, rank - 2);
    let given = x.shape()[axis];
    let length = read_count(call, 1, "dft_length")?;
    let first = |count: u64| signals.narrow(rank - 2, 0, count.min(given));
    let result = match (call.flag("inverse", false)?, call.flag("onesided", false)?) {
        (true, true) => {
            // Each bin also stands for its mirror image, unless it is its own.
            let length = length.unwrap_or(2 * given.saturating_sub(1));
            let bins = first(length / 2 + 1);
            let doubled = counting(bins.shape()[rank - 2], rank - 2, rank)?.scaled(2);
            let has_mirror = doubled.with(Binary::Remainder, length).with(Binary::NotEqual, 0);
            let weighted = bins.times(&has_mirror.cast(bins.element()).shifted(1))?;
            transform(call, &weighted, length, length, true)?.narrow(rank - 1, 0, 1)
        }
        (is_inverse, is_one_sided) => {
            let length = length.unwrap_or(given);
            transform(
                call,
                &first(length),
                length,
                if is_one_sided { length / 2 + 1 } else { length },
                is_inverse,
            )?
        }
    };
    Ok(result.move_axis(rank - 2, axis).cast(x.element()))
}

fn short_time_fourier(call: &Call) -> Result<Tensor> {
    let given = call.reals(0)?;
    // PyTorch leaves out the last axis of a real signal.
    let signal = if given.rank() == 2 { given.with_axis(2, 1)? } else { given.clone() };
    let [_, samples, _] = shape_of(&signal)?;
    let step = required(read_count(call, 1, "frame_step")?, "frame_step")?;
    let window = call.optional_like(2, given)?;
    let length = read_count(call, 3, "frame_length")?.or(window.map(Tensor::size)).unwrap_or(samples);
    let frames = signal.with_layout(signal.layout().clone().windows(1, length, step, 1)?);
    let mut frames = frames.move_axis(3, 2).wide();
    if let Some(window) = window {
        frames = frames.times(&window.wide().reshape(&[length, 1])?)?;
    }
    let bins = if call.flag("onesided", true)? { length / 2 + 1 } else { length };
    Ok(transform(call, &frames, length, bins, false)?.cast(given.element()))
}

/// The weights are those of a constant, and of the first two harmonics, whose signs alternate.
fn cosine_window(call: &Call, [constant, first, second]: [f64; 3]) -> Result<Tensor> {
    let size = required(read_count(call, 0, "size")?, "size")?;
    let period = if call.flag("periodic", true)? { size } else { size - 1 };
    let angles = Tensor::iota(&[size])?.cast(Element::Float64).scaled(TAU / period as f64);
    let harmonic = |number: i32, weight: f64| angles.scaled(number).unary(Unary::Cos).scaled(weight);
    Ok(harmonic(2, second).minus(&harmonic(1, first))?.shifted(constant).cast(output_element(call)?))
}

/// Triangles that are evenly spaced in mels, with each corner moved down to a bin of the spectrum.
fn mel_weights(call: &Call) -> Result<Tensor> {
    let count = |place: usize, name: &str| required(read_count(call, place, name)?, name);
    let bands = count(0, "num_mel_bins")?;
    let length = count(1, "dft_length")?;
    let rate = count(2, "sample_rate")?;
    // In units in which a mel is the logarithm of this.
    let warped = |place: usize| Result::Ok((call.read_one(call.reals(place)?)?.as_real() / 700.0).ln_1p());
    let lowest = warped(3)?;
    let spacing = (warped(4)? - lowest) / (bands + 2) as f64;
    let hertz = Tensor::iota(&[bands + 2])?
        .cast(Element::Float64)
        .scaled(spacing)
        .shifted(lowest)
        .unary(Unary::Expm1)
        .scaled(700);
    let corners = hertz.scaled((length + 1) as f64).with(Binary::FloorDivide, rate);
    let [start, peak, end] = [0, 1, 2].map(|first| corners.narrow(0, first, bands));

    let bins = counting(length / 2 + 1, 0, 2)?.cast(Element::Float64);
    let rising = bins.minus(&start)?.over(&peak.minus(&start)?)?;
    let falling = end.minus(&bins)?.over(&end.minus(&peak)?)?;
    let slopes = bins.binary(Binary::Less, &peak)?.select(&rising, &falling)?.with(Binary::Maximum, 0);
    Ok(slopes.only_where(&bins.binary(Binary::NotEqual, &peak)?, 1)?.cast(output_element(call)?))
}
