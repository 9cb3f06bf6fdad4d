//! Operators that scale values by their statistics. All work in float32 or more.

use warpbox_tensor::{Axes, Binary, Element, Fold, Padding, Tensor, Unary};

use super::arithmetic::Arithmetic;
use crate::call::Operator::{self, One, Several};
use crate::call::{Call, check_least_rank, required};
use crate::error::Result;

pub(super) fn find(name: &str) -> Option<Operator> {
    Some(match name {
        "LayerNormalization" => Several(by_layer),
        "RMSNormalization" => One(by_root_mean_square),
        "BatchNormalization" => Several(by_batch),
        "InstanceNormalization" => One(|call| by_groups(call, None)),
        "GroupNormalization" => {
            One(|call| by_groups(call, Some(required(call.count("num_groups")?, "num_groups")?)))
        }
        "MeanVarianceNormalization" => One(by_axes),
        "LpNormalization" => One(by_norm),
        "LRN" => One(by_neighbours),
        _ => return None,
    })
}

fn epsilon(call: &Call) -> Result<f64> {
    Ok(call.real("epsilon")?.unwrap_or(1e-5))
}

/// With a length of 1 on the axes.
fn mean(x: &Tensor, axes: Axes) -> Result<Tensor> {
    x.mean(axes)?.reshape(&axes.shrunk_in(x.shape()))
}

fn inverse_root(x: &Tensor, epsilon: f64) -> Tensor {
    x.shifted(epsilon).unary(Unary::Sqrt).unary(Unary::Reciprocal)
}

struct Moments {
    mean: Tensor,
    centred: Tensor,
    variance: Tensor,
}

impl Moments {
    fn of(x: &Tensor, axes: Axes) -> Result<Self> {
        let wide = x.wide().dense();
        let mean_value = mean(&wide, axes)?;
        let centred = wide.minus(&mean_value)?;
        let variance = mean(&centred.unary(Unary::Square), axes)?;
        Ok(Self { mean: mean_value, centred, variance })
    }

    fn standardized(&self, epsilon: f64) -> Result<Tensor> {
        self.centred.times(&inverse_root(&self.variance, epsilon))
    }
}

/// An input of reals, in the type and with the shape of `x`.
fn spread(call: &Call, place: usize, x: &Tensor) -> Result<Tensor> {
    call.reals(place)?.cast(x.element()).broadcast_to(x.shape())
}

/// The axes from `axis` on.
fn last_axes(call: &Call, x: &Tensor) -> Result<Axes> {
    Ok((call.axis(-1, x.rank())?..x.rank()).collect())
}

fn by_layer(call: &Call) -> Result<Vec<Tensor>> {
    let x = call.reals(0)?;
    // The compiler's own is quicker for a short type, since it keeps its sums in float32.
    if x.element().is_half() && call.output_count() == 1 && call.axis(-1, x.rank())? == x.rank() - 1 {
        let wide = x.wide();
        let biases = match call.optional(2)? {
            Some(_) => spread(call, 2, &wide)?,
            None => Tensor::constant(wide.element(), 0),
        };
        return Ok(vec![x.layer_norm(x.rank() - 1, &spread(call, 1, &wide)?, &biases, epsilon(call)?)?]);
    }
    let moments = Moments::of(x, last_axes(call, x)?)?;
    let scale = inverse_root(&moments.variance, epsilon(call)?);
    let mut result = moments.centred.times(&scale)?;
    result = result.times(&spread(call, 1, &result)?)?;
    if call.optional(2)?.is_some() {
        result = result.plus(&spread(call, 2, &result)?)?;
    }
    let stashed = call.element("stash_type")?.unwrap_or(Element::Float32);
    Ok(vec![result.cast(x.element()), moments.mean.cast(stashed), scale.cast(stashed)])
}

fn by_root_mean_square(call: &Call) -> Result<Tensor> {
    let x = call.reals(0)?;
    let wide = x.wide().dense();
    let mean_square = mean(&wide.unary(Unary::Square), last_axes(call, x)?)?;
    let result = wide.times(&inverse_root(&mean_square, epsilon(call)?))?;
    Ok(result.times(&spread(call, 1, &result)?)?.cast(call.tensor(1)?.element()))
}

fn by_batch(call: &Call) -> Result<Vec<Tensor>> {
    let x = call.reals(0)?;
    let wide = x.wide();
    // An input with one axis has one channel. Before opset 9, the statistics may be for each place of a channel too.
    let is_spatial = call.flag("spatial", true)?;
    let per_channel = |place: usize| {
        let given = call.reals(place)?.cast(wide.element());
        let spread = if is_spatial { given.along(1, x.rank())? } else { given };
        spread.broadcast_to(x.shape())?;
        Result::Ok(spread)
    };
    let mut statistics = [per_channel(3)?, per_channel(4)?];
    let mut updated = Vec::new();
    if call.flag("training_mode", false)? {
        let moments = Moments::of(x, (0..x.rank()).filter(|axis| *axis != 1).collect())?;
        let momentum = call.real("momentum")?.unwrap_or(0.9);
        for (running, current) in statistics.iter_mut().zip([moments.mean, moments.variance]) {
            let blended = running.scaled(momentum).plus(&current.scaled(1.0 - momentum))?;
            updated.push(blended.flatten()?.cast(call.tensor(3)?.element()));
            *running = current;
        }
    }
    let [mean, variance] = statistics;
    let scale = per_channel(1)?.times(&inverse_root(&variance, epsilon(call)?))?;
    let result = wide.minus(&mean)?.times(&scale)?.plus(&per_channel(2)?)?;
    Ok([result.cast(x.element())].into_iter().chain(updated).collect())
}

/// With no count of groups, each channel is one.
fn by_groups(call: &Call, groups: Option<u64>) -> Result<Tensor> {
    let x = call.reals(0)?;
    check_least_rank(x, 2)?;
    let [batch, channels] = [0, 1].map(|axis| x.shape()[axis]);
    let groups = groups.unwrap_or(channels).max(1);
    let group_size = channels / groups * x.shape()[2..].iter().product::<u64>();
    let moments = Moments::of(&x.reshape(&[batch, groups, group_size])?, Axes::only(2))?;
    let standardized = moments.standardized(epsilon(call)?)?.reshape(x.shape())?;
    // Before opset 21, there is a scale and a bias for each group.
    let per_channel = |place: usize| {
        let given = call.like(place, x)?.wide().flatten()?;
        let repeats = if given.size() == groups { channels / groups } else { 1 };
        given.repeat(0, repeats)?.reshape(&[channels])?.along(1, x.rank())
    };
    Ok(standardized.times(&per_channel(1)?)?.plus(&per_channel(2)?)?.cast(x.element()))
}

fn by_axes(call: &Call) -> Result<Tensor> {
    /// The standard's definition adds it to the deviation.
    const EPSILON: f64 = 1e-9;
    let x = call.reals(0)?;
    let moments = Moments::of(x, Axes::named(call.integers("axes")?.unwrap_or(&[0, 2, 3]), x.rank())?)?;
    Ok(moments.centred.over(&moments.variance.unary(Unary::Sqrt).shifted(EPSILON))?.cast(x.element()))
}

/// A line of zeros stays so.
fn by_norm(call: &Call) -> Result<Tensor> {
    let x = call.reals(0)?;
    let axes = Axes::only(call.axis(-1, x.rank())?);
    let wide = x.wide();
    let norm = wide.norm(axes, call.count("p")?.unwrap_or(2) as f64)?.reshape(&axes.shrunk_in(x.shape()))?;
    Ok(wide.over(&norm)?.only_where(&norm.with(Binary::NotEqual, 0), 0)?.cast(x.element()))
}

/// By the squares of neighbouring channels.
fn by_neighbours(call: &Call) -> Result<Tensor> {
    let x = call.reals(0)?;
    check_least_rank(x, 2)?;
    let size = required(call.count("size")?, "size")?;
    let wide = x.wide();
    let mut widths = vec![[0; 2]; x.rank()];
    widths[1] = [(size - 1) / 2, size / 2];
    let squares =
        wide.unary(Unary::Square).pad(&widths, &Padding::Constant(Tensor::constant(wide.element(), 0)))?;
    let neighbours = squares.with_layout(squares.layout().clone().windows(1, size, 1, 1)?);
    let sums = neighbours.reduce(Fold::Sum, Axes::only(x.rank()))?;
    let base = sums
        .scaled(call.real("alpha")?.unwrap_or(1e-4) / size as f64)
        .shifted(call.real("bias")?.unwrap_or(1.0));
    Ok(wide.over(&base.with(Binary::Power, call.real("beta")?.unwrap_or(0.75)))?.cast(x.element()))
}
