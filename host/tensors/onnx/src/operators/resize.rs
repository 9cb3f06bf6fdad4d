//! Resizing, one axis at a time. Each place of the result is a weighted sum of a few neighbours in the input.

use warpbox_tensor::{Axes, Binary, Element, Fold, Tensor, Unary, check_shape};

use super::arithmetic::{Arithmetic, counting};
use crate::call::Operator::{self, One};
use crate::call::{Call, lengths, named_axes};
use crate::error::{Result, invalid};

/// No more neighbours than this are added as separate terms, which one kernel then does with what surrounds it.
const MAX_UNROLLED_TAPS: u64 = 4;

pub(super) fn find(name: &str) -> Option<Operator> {
    matches!(name, "Resize" | "Upsample").then_some(One(resize))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Filter {
    Nearest,
    Linear,
    /// With the coefficient `a` of Keys's kernel.
    Cubic(f64),
}

/// How a place of the result is found in the input.
#[derive(Clone, Copy, PartialEq)]
enum Transform {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    TensorflowHalfPixel,
    AlignCorners,
    Asymmetric,
    Crop,
}

const TRANSFORMS: [(&str, Transform); 7] = [
    ("half_pixel", Transform::HalfPixel),
    ("half_pixel_symmetric", Transform::HalfPixelSymmetric),
    ("pytorch_half_pixel", Transform::PytorchHalfPixel),
    ("tf_half_pixel_for_nn", Transform::TensorflowHalfPixel),
    ("align_corners", Transform::AlignCorners),
    ("asymmetric", Transform::Asymmetric),
    ("tf_crop_and_resize", Transform::Crop),
];

/// What happens to one axis.
struct Stretch {
    axis: usize,
    from: u64,
    to: u64,
    /// `from` times the scale. It is `to`, before that is rounded.
    exact_to: f64,
    /// The part of the axis that a crop takes, from 0 to 1.
    region: [f64; 2],
}

impl Filter {
    /// How far its weights reach.
    pub fn radius(self) -> u64 {
        if matches!(self, Self::Cubic(_)) { 2 } else { 1 }
    }

    /// The weight of a neighbour at each of these offsets.
    pub fn weights(self, offsets: &Tensor) -> Result<Tensor> {
        let distance = offsets.unary(Unary::Absolute);
        let Self::Cubic(a) = self else { return Ok(distance.complement().with(Binary::Maximum, 0)) };
        let near =
            distance.scaled(a + 2.0).shifted(-a - 3.0).times(&distance.unary(Unary::Square))?.shifted(1);
        let far = distance.shifted(-5).times(&distance)?.shifted(8).times(&distance)?.shifted(-4).scaled(a);
        distance
            .with(Binary::LessEqual, 1)
            .select(&near, &far.only_where(&distance.with(Binary::Less, 2), 0)?)
    }
}

impl Stretch {
    fn scale(&self) -> f64 {
        self.exact_to / self.from as f64
    }

    /// Where each place of the result lies in the input, as float64.
    fn origins(&self, transform: Transform) -> Result<Tensor> {
        let places = Tensor::iota(&[self.to])?.cast(Element::Float64);
        let from = self.from as f64;
        // Multiplying first leaves a result that should be whole exactly so.
        let unscaled = |places: Tensor| places.scaled(from).with(Binary::Divide, self.exact_to);
        let spread_over = |length: f64| places.scaled(length).with(Binary::Divide, self.exact_to - 1.0);
        let centres = unscaled(places.shifted(0.5));
        let [start, end] = self.region.map(|share| share * (from - 1.0));
        let is_single = self.exact_to == 1.0;
        Ok(match transform {
            Transform::PytorchHalfPixel if self.to == 1 => places,
            Transform::AlignCorners if is_single => places,
            Transform::Crop if is_single => places.shifted((start + end) / 2.0),
            Transform::HalfPixel | Transform::PytorchHalfPixel => centres.shifted(-0.5),
            Transform::HalfPixelSymmetric => {
                centres.shifted(from / 2.0 * (1.0 - self.to as f64 / self.exact_to) - 0.5)
            }
            Transform::TensorflowHalfPixel => centres,
            Transform::AlignCorners => spread_over(from - 1.0),
            Transform::Asymmetric => unscaled(places.clone()),
            Transform::Crop => spread_over(end - start).shifted(start),
        })
    }
}

fn read_reals(call: &Call, place: usize) -> Result<Option<Vec<f64>>> {
    let Some(given) = call.optional(place)?.filter(|given| given.size() > 0) else { return Ok(None) };
    Ok(Some(call.read(given)?.iter().map(|number| number.as_real()).collect()))
}

/// Before opset 11, there are only scales.
fn stretches(call: &Call, x: &Tensor) -> Result<Vec<Stretch>> {
    let axes = match call.integers("axes")? {
        Some(named) => named_axes(named, x.rank())?,
        None => (0..x.rank()).collect(),
    };
    let is_old = call.opset() < 11;
    let scales = match call.real_list("scales")? {
        Some(scales) => Some(scales.iter().map(|scale| f64::from(*scale)).collect()),
        None => read_reals(call, if is_old { 1 } else { 2 })?,
    };
    let sizes =
        call.read_integers(3)?.filter(|sizes| !sizes.is_empty()).as_deref().map(lengths).transpose()?;
    let is_crop = call.choice("coordinate_transformation_mode", &TRANSFORMS)? == Transform::Crop;
    let regions = if is_crop { read_reals(call, 1)? } else { None };
    let count = sizes.as_ref().map(Vec::len).or(scales.as_ref().map(Vec::len));
    if count != Some(axes.len()) || regions.as_ref().is_some_and(|regions| regions.len() != 2 * axes.len()) {
        return Err(invalid("each axis needs a scale or a size, and both ends of a region if any has"));
    }

    let from = |place: usize| x.shape()[axes[place]] as f64;
    let policies = [
        ("stretch", None),
        ("not_larger", Some(f64::min as fn(f64, f64) -> f64)),
        ("not_smaller", Some(f64::max)),
    ];
    let policy = call.choice("keep_aspect_ratio_policy", &policies)?;
    let ratios = sizes.iter().flatten().enumerate().map(|(place, size)| *size as f64 / from(place));
    let common_scale = policy.and_then(|choose| ratios.reduce(choose));
    let mut stretches = Vec::new();
    for (place, axis) in axes.iter().copied().enumerate() {
        let (exact_to, to) = match (common_scale, &sizes, &scales) {
            (Some(scale), _, _) => (scale * from(place), (scale * from(place)).round()),
            (None, Some(sizes), _) => (sizes[place] as f64, sizes[place] as f64),
            // The product is rounded to float32 first, so that a scale such as 0.7 gives what its writer meant.
            (None, None, scales) => {
                let exact_to = scales.as_ref().map_or(1.0, |scales| scales[place]) * from(place);
                (exact_to, f64::from(exact_to as f32).floor())
            }
        };
        check_shape(&[to as u64])?;
        let region =
            regions.as_ref().map_or([0.0, 1.0], |regions| [regions[place], regions[axes.len() + place]]);
        stretches.push(Stretch { axis, from: x.shape()[axis], to: to as u64, exact_to, region });
    }
    stretches.retain(|stretch| stretch.exact_to != stretch.from as f64 || stretch.region != [0.0, 1.0]);
    Ok(stretches)
}

fn resize(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let cubic = Filter::Cubic(call.real("cubic_coeff_a")?.unwrap_or(-0.75));
    let filters = [
        ("nearest", Filter::Nearest),
        ("linear", Filter::Linear),
        ("bilinear", Filter::Linear),
        ("cubic", cubic),
    ];
    let filter = call.choice("mode", &filters)?;
    let is_old = call.opset() < 11;
    let transform = if is_old {
        Transform::Asymmetric
    } else {
        call.choice("coordinate_transformation_mode", &TRANSFORMS)?
    };

    let mut resized =
        if filter == Filter::Nearest { x.clone() } else { x.cast(x.element().promoted(Element::Float32)) };
    for stretch in stretches(call, x)? {
        let origins = stretch.origins(transform)?;
        resized = if filter == Filter::Nearest {
            resized.take(stretch.axis, &nearest(call, &stretch, &origins)?.nearest_places(stretch.from))?
        } else {
            interpolate(call, &resized, filter, &stretch, &origins)?
        };
        if transform == Transform::Crop {
            let last = stretch.from as f64 - 1.0;
            let is_inside =
                origins.with(Binary::GreaterEqual, 0).and(&origins.with(Binary::LessEqual, last))?;
            let outside = call.real("extrapolation_value")?.unwrap_or(0.0);
            resized = resized.only_where(&is_inside.along(stretch.axis, x.rank())?, outside)?;
        }
    }
    let element = x.element();
    if resized.element().is_real() && !element.is_real() {
        resized = resized.unary(Unary::Round).clamped(element.least(), element.most());
    }
    Ok(resized.cast(element))
}

fn nearest(call: &Call, stretch: &Stretch, origins: &Tensor) -> Result<Tensor> {
    let modes = [
        ("round_prefer_floor", (-0.5, Unary::Ceil)),
        ("round_prefer_ceil", (0.5, Unary::Floor)),
        ("floor", (0.0, Unary::Floor)),
        ("ceil", (0.0, Unary::Ceil)),
    ];
    let (shift, rounding) = match call.opset() {
        ..11 if stretch.scale() < 1.0 => (0.0, Unary::Ceil),
        ..11 => (0.0, Unary::Floor),
        _ => call.choice("nearest_mode", &modes)?,
    };
    Ok(origins.shifted(shift).unary(rounding))
}

fn interpolate(
    call: &Call,
    x: &Tensor,
    filter: Filter,
    stretch: &Stretch,
    origins: &Tensor,
) -> Result<Tensor> {
    // Against aliasing, the filter is widened by as much as the axis shrinks.
    let narrowing =
        if call.flag("antialias", false)? && stretch.to > 0 { stretch.scale().min(1.0) } else { 1.0 };
    let reach = (filter.radius() as f64 / narrowing).ceil();
    let taps = (2.0 * reach) as u64;
    let origins = origins.with_axis(1, 1)?;
    let neighbours = origins
        .unary(Unary::Floor)
        .plus(&counting(taps, 1, 2)?.cast(Element::Float64).shifted(1.0 - reach))?;
    let mut weights = filter.weights(&neighbours.minus(&origins)?.scaled(narrowing))?;
    if call.flag("exclude_outside", false)? {
        weights = weights.only_where(&neighbours.is_below(stretch.from)?, 0)?;
    }
    let totals = weights.reduce_keeping_axes(Fold::Sum, Axes::only(1))?;
    let weights = weights.over(&totals.only_where(&totals.with(Binary::NotEqual, 0), 1)?)?.cast(x.element());
    let places = neighbours.nearest_places(stretch.from);

    let axis = stretch.axis;
    if (1..=MAX_UNROLLED_TAPS).contains(&taps) {
        let term =
            |tap: u64| x.take(axis, &places.at(1, tap))?.times(&weights.at(1, tap).along(axis, x.rank())?);
        return (1..taps).try_fold(term(0)?, |sum, tap| sum.plus(&term(tap)?));
    }
    let mut shape = vec![1; x.rank() + 1];
    shape[axis..axis + 2].copy_from_slice(weights.shape());
    x.take(axis, &places)?.times(&weights.reshape(&shape)?)?.reduce(Fold::Sum, Axes::only(axis + 1))
}
