//! Pools: reductions over windows.

use warpbox_tensor::{Axes, Binary, Element, Fold, Tensor};

use super::arithmetic::Arithmetic;
use super::reductions::lowest;
use super::windows::{AutoPad, Sweep, padded, space_of, steps, windows};
use crate::call::Operator::{self, One, Several};
use crate::call::{Call, required};
use crate::error::Result;

pub(super) fn find(name: &str) -> Option<Operator> {
    Some(match name {
        "MaxPool" => Several(maximum),
        "AveragePool" => One(average),
        "LpPool" => One(norm),
        "MaxUnpool" => One(unpool),
        "GlobalMaxPool" => One(|call| global(call, |x, axes| x.reduce(Fold::Max, axes))),
        "GlobalAveragePool" => One(|call| global(call, Tensor::mean)),
        "GlobalLpPool" => One(|call| {
            let order = order(call)?;
            global(call, |x, axes| x.norm(axes, order))
        }),
        _ => return None,
    })
}

struct Pool {
    sweeps: Vec<Sweep>,
    /// For each axis, how far the last window reaches past the padding, which `ceil_mode` allows.
    overhangs: Vec<u64>,
}

fn kernel_shape(call: &Call, axes: usize) -> Result<Vec<u64>> {
    required(call.integers("kernel_shape")?, "kernel_shape")?;
    steps(call, "kernel_shape", axes, 1)
}

impl Pool {
    fn of(call: &Call, x: &Tensor) -> Result<Self> {
        let space = space_of(x)?;
        let sweeps = Sweep::over(call, space, &kernel_shape(call, space.len())?)?;
        let rounds_up = call.flag("ceil_mode", false)? && AutoPad::of(call)? == AutoPad::NotSet;
        let overhang = |(sweep, length): (&Sweep, &u64)| {
            let [before, after] = sweep.padding;
            let whole = before + length + after;
            let count = whole.saturating_sub(sweep.extent()).div_ceil(sweep.stride) + 1;
            // No window starts in the padding after the input.
            let starts_inside = (count - 1) * sweep.stride < before + length;
            if rounds_up && starts_inside { sweep.span(count).saturating_sub(whole) } else { 0 }
        };
        Ok(Self { overhangs: sweeps.iter().zip(space).map(overhang).collect(), sweeps })
    }

    /// The windows of a tensor whose padding and overhang have this number.
    fn windows(&self, x: &Tensor, filler: impl Into<warpbox_tensor::Number>) -> Result<Tensor> {
        let widths = self
            .sweeps
            .iter()
            .zip(&self.overhangs)
            .map(|(sweep, more)| [sweep.padding[0], sweep.padding[1] + more]);
        windows(&padded(x, widths, Tensor::constant(x.element(), filler))?, &self.sweeps)
    }

    /// Those that go through one window.
    fn axes(&self) -> Axes {
        (2 + self.sweeps.len()..2 + 2 * self.sweeps.len()).collect()
    }
}

fn maximum(call: &Call) -> Result<Vec<Tensor>> {
    let x = call.numeric(0)?;
    let pool = Pool::of(call, x)?;
    let windows = pool.windows(x, lowest(x.element()))?;
    let greatest = windows.reduce(Fold::Max, pool.axes())?;
    if !call.has_output(1) {
        return Ok(vec![greatest]);
    }
    let mut places = Tensor::iota(x.shape())?;
    if call.flag("storage_order", false)? {
        let reversed: Vec<usize> = (0..2).chain((2..x.rank()).rev()).collect();
        places = Tensor::iota(x.transpose(&reversed).shape())?.transpose(&reversed);
    }
    // The first of a window's greatest elements, which is never padding.
    let places = pool.windows(&places, -1)?;
    let is_greatest =
        windows.binary(Binary::Less, &greatest.reshape(&pool.axes().shrunk_in(windows.shape()))?)?;
    let is_candidate =
        is_greatest.unary(warpbox_tensor::Unary::Invert).and(&places.with(Binary::GreaterEqual, 0))?;
    let best = is_candidate.cast(Element::Int32).reduce(Fold::Argmax, pool.axes())?;
    let window_size = pool.axes().count(windows.shape());
    let chosen =
        places.reshape(&[best.size(), window_size])?.take_along_axis(1, &best.reshape(&[best.size(), 1])?)?;
    Ok(vec![greatest, chosen.reshape(best.shape())?])
}

fn average(call: &Call) -> Result<Tensor> {
    let x = call.reals(0)?;
    let pool = Pool::of(call, x)?;
    let sums = pool.windows(x, 0)?.wide().reduce(Fold::Sum, pool.axes())?;
    // The divisors are the sums of ones. The overhang never counts.
    let ones = Tensor::full(sums.element(), &[&[1, 1], space_of(x)?].concat(), 1)?;
    let filler = Tensor::constant(sums.element(), call.flag("count_include_pad", false)?);
    let counted = padded(&ones, pool.sweeps.iter().map(|sweep| sweep.padding), filler)?;
    let counted =
        padded(&counted, pool.overhangs.iter().map(|more| [0, *more]), Tensor::constant(sums.element(), 0))?;
    let counts = windows(&counted, &pool.sweeps)?.reduce(Fold::Sum, pool.axes())?;
    Ok(sums.over(&counts)?.cast(x.element()))
}

fn order(call: &Call) -> Result<f64> {
    Ok(call.count("p")?.unwrap_or(2) as f64)
}

fn norm(call: &Call) -> Result<Tensor> {
    let x = call.reals(0)?;
    let pool = Pool::of(call, x)?;
    pool.windows(x, 0)?.norm(pool.axes(), order(call)?)
}

fn global(call: &Call, function: impl Fn(&Tensor, Axes) -> Result<Tensor>) -> Result<Tensor> {
    let x = call.reals(0)?;
    let axes: Axes = (2..x.rank()).collect();
    function(x, axes)?.reshape(&axes.shrunk_in(x.shape()))
}

/// The indices are into the shape that the pool was of, as far as the attributes tell it. A larger one is padded.
fn unpool(call: &Call) -> Result<Tensor> {
    let x = call.reals(0)?;
    let space = space_of(x)?;
    let sweeps = Sweep::as_written(call, &kernel_shape(call, space.len())?)?;
    let mut shape = x.shape().to_vec();
    for (length, sweep) in shape[2..].iter_mut().zip(&sweeps) {
        *length = sweep.span(*length).saturating_sub(sweep.padding[0] + sweep.padding[1]);
    }
    let empty = Tensor::full(x.element(), &shape, 0)?;
    let places = call.places(&call.tensor(1)?.reshape(x.shape())?, empty.size())?;
    let unpooled = empty.scatter(&places.nearest_places(empty.size()), x, None)?;
    let Some(wanted) = call.read_integers(2)? else { return Ok(unpooled) };
    if wanted.len() != shape.len() {
        return Err(crate::error::invalid("`output_shape` does not suit the input"));
    }
    let widths: Vec<[i64; 2]> = wanted
        .iter()
        .zip(&shape)
        .map(|(wanted, length)| [0, wanted.saturating_sub(*length as i64)])
        .collect();
    super::shapes::pad_or_crop(&unpooled, &widths, &super::shapes::zeros(x))
}
