//! The operators of networks that find objects in images.

use warpbox_tensor::{Axes, Binary, Fold, Number, Tensor, Unary};

use super::arithmetic::{Arithmetic, counting};
use super::resize::Filter;
use super::sampling::{Outside, sample};
use crate::call::Operator::{self, One};
use crate::call::{Call, shape_of};
use crate::error::{Code, Result, invalid};

/// The host compares no more pairs of boxes for one node, which takes some tenths of a second.
const MAX_COMPARISONS: u64 = 1 << 26;

pub(super) fn find(name: &str) -> Option<Operator> {
    Some(One(match name {
        "RoiAlign" => align_regions,
        "NonMaxSuppression" => suppress,
        _ => return None,
    }))
}

/// The samples of each region along one axis, each as (regions, bins, samples in a bin).
struct Samples {
    coordinates: Tensor,
    /// A region may have fewer samples in a bin than the largest has.
    is_used: Tensor,
    /// One that is more than a pixel outside the image counts as zero.
    is_near: Tensor,
}

impl Samples {
    /// `axis` is 0 for the height, and 1 for the width.
    fn of(call: &Call, regions: &Tensor, axis: usize, length: u64) -> Result<Self> {
        let bins = call.count(["output_height", "output_width"][axis])?.unwrap_or(1);
        let modes = [("half_pixel", true), ("output_half_pixel", false)];
        let is_centred = call.opset() >= 16 && call.choice("coordinate_transformation_mode", &modes)?;
        let scale = call.real("spatial_scale")?.unwrap_or(1.0);
        // A region is its left, top, right and bottom.
        let edge = |place: usize| {
            regions.at(1, place as u64).scaled(scale).shifted(if is_centred { -0.5 } else { 0.0 }).along(0, 3)
        };
        let start = edge(1 - axis)?;
        let extent = edge(3 - axis)?.minus(&start)?;
        let bin_size =
            if is_centred { extent } else { extent.with(Binary::Maximum, 1) }.with(Binary::Divide, bins);

        let counts = match call.integer("sampling_ratio")?.filter(|ratio| *ratio > 0) {
            Some(ratio) => Tensor::constant(regions.element(), ratio),
            None => bin_size.unary(Unary::Ceil),
        };
        let most = match counts.as_constant() {
            Some(count) => count,
            None => call.read_one(&counts.reduce(Fold::Max, Axes::all(3))?)?,
        };
        let in_bin = counting((most.as_real() as u64).max(1), 2, 3)?.cast(regions.element());
        let shares =
            counting(bins, 1, 3)?.cast(regions.element()).plus(&in_bin.shifted(0.5).over(&counts)?)?;
        let coordinates = start.plus(&shares.times(&bin_size)?)?;
        Ok(Self {
            is_used: in_bin.binary(Binary::Less, &counts)?.broadcast_to(coordinates.shape())?,
            is_near: coordinates
                .with(Binary::GreaterEqual, -1)
                .and(&coordinates.with(Binary::LessEqual, length))?,
            coordinates: coordinates.clamped(0, length.saturating_sub(1)),
        })
    }
}

fn align_regions(call: &Call) -> Result<Tensor> {
    let x = call.reals(0)?;
    let [batch, _, height, width] = shape_of(x)?;
    let count = call.tensor(2)?.size();
    let regions = call.like(1, x)?.wide().reshape(&[count, 4])?;
    let images = call.places(call.tensor(2)?, batch)?.along(0, 5)?;
    let down = Samples::of(call, &regions, 0, height)?;
    let across = Samples::of(call, &regions, 1, width)?;
    // Both as (regions, rows, samples, columns, samples), and then for each channel.
    let tall = |tensor: &Tensor| tensor.with_axis(3, 1)?.with_axis(3, 1);
    let wide = |tensor: &Tensor| tensor.with_axis(1, 1)?.with_axis(1, 1);
    let is_used = tall(&down.is_used)?.and(&wide(&across.is_used)?)?.with_axis(5, 1)?;
    let is_near = tall(&down.is_near)?.and(&wide(&across.is_near)?)?.with_axis(5, 1)?;
    let coordinates = [tall(&down.coordinates)?, wide(&across.coordinates)?];
    let in_bin: Axes = [2, 4].into_iter().collect();

    let pooled = if call.choice("mode", &[("avg", true), ("max", false)])? {
        let samples = sample(&x.wide(), &images, &coordinates, Filter::Linear, Outside::Border)?;
        let counts = is_used.cast(samples.element()).reduce(Fold::Sum, in_bin)?.with(Binary::Maximum, 1);
        samples.only_where(&is_used.and(&is_near)?, 0)?.reduce(Fold::Sum, in_bin)?.over(&counts)?
    } else {
        let samples = greatest_term(&x.wide(), &images, &coordinates)?.only_where(&is_near, 0)?;
        let greatest = samples.only_where(&is_used, f64::NEG_INFINITY)?.reduce(Fold::Max, in_bin)?;
        greatest.only_where(&is_used.reduce(Fold::Max, in_bin)?, 0)?
    };
    Ok(pooled.move_axis(3, 1).cast(x.element()))
}

/// The standard's maximum is of the four weighted terms of each sample, and not of their sum.
fn greatest_term(x: &Tensor, images: &Tensor, coordinates: &[Tensor; 2]) -> Result<Tensor> {
    let mut greatest = Tensor::constant(x.element(), f64::NEG_INFINITY);
    for offsets in [[0, 0], [0, 1], [1, 0], [1, 1]] {
        let corner = [0, 1].map(|axis| coordinates[axis].unary(Unary::Floor).shifted(offsets[axis]));
        let weight = |axis: usize| Filter::Linear.weights(&corner[axis].minus(&coordinates[axis])?);
        let pixel = sample(x, images, &corner, Filter::Nearest, Outside::Border)?;
        greatest = greatest
            .binary(Binary::Maximum, &pixel.times(&weight(0)?.times(&weight(1)?)?.with_axis(5, 1)?)?)?;
    }
    Ok(greatest)
}

/// Its least and greatest coordinates on each of two axes.
struct Area([[f32; 2]; 2]);

impl Area {
    fn new(numbers: &[Number], is_centred: bool) -> Self {
        let sides = [0, 1].map(|axis| {
            let [first, second] = [axis, axis + 2].map(|place| numbers[place].as_real() as f32);
            if is_centred {
                [first - second / 2.0, first + second / 2.0]
            } else {
                [first.min(second), first.max(second)]
            }
        });
        Self(sides)
    }

    fn size(&self) -> f32 {
        self.0.iter().map(|[least, most]| (most - least).max(0.0)).product()
    }

    /// Their intersection over their union.
    fn overlap(&self, other: &Self) -> f32 {
        let common = Self(
            [0, 1].map(|axis| [self.0[axis][0].max(other.0[axis][0]), self.0[axis][1].min(other.0[axis][1])]),
        );
        common.size() / (self.size() + other.size() - common.size())
    }
}

/// It is sequential, and decides a shape, so the host does it.
fn suppress(call: &Call) -> Result<Tensor> {
    let [batch, classes, count] = shape_of(call.reals(1)?)?;
    if call.reals(0)?.shape() != [batch, count, 4] {
        return Err(invalid("there must be a box of four numbers for each score of a class"));
    }
    let single = |place: usize| {
        call.optional(place)?.map(|tensor| call.read_one(tensor).map(Number::as_real)).transpose()
    };
    let most_kept = single(2)?.unwrap_or(0.0) as usize;
    let most_overlap = single(3)?.unwrap_or(0.0) as f32;
    let least_score = single(4)?.unwrap_or(f64::NEG_INFINITY);
    let is_centred = call.flag("center_point_box", false)?;
    let areas: Vec<Area> =
        call.read(call.tensor(0)?)?.chunks(4).map(|numbers| Area::new(numbers, is_centred)).collect();
    let scores = call.read(call.tensor(1)?)?;

    let mut chosen: Vec<u64> = Vec::new();
    let mut comparisons = 0;
    for (list, scores) in (0..).zip(scores.chunks(count.max(1) as usize)) {
        let areas = &areas[(list / classes * count) as usize..];
        let score = |place: &usize| scores[*place].as_real();
        let mut candidates: Vec<usize> =
            (0..scores.len()).filter(|place| score(place) > least_score).collect();
        candidates.sort_by(|a, b| score(b).total_cmp(&score(a)));
        let mut kept: Vec<usize> = Vec::new();
        for candidate in candidates {
            if kept.len() == most_kept {
                break;
            }
            comparisons += kept.len() as u64;
            if comparisons > MAX_COMPARISONS {
                let message = format!(
                    "more than {MAX_COMPARISONS} pairs of boxes are compared; raise the score's threshold"
                );
                return Err(Code::QuotaExceeded.because(message).with("limit", "model"));
            }
            if !kept.iter().any(|other| areas[candidate].overlap(&areas[*other]) > most_overlap) {
                kept.push(candidate);
                chosen.extend([list / classes, list % classes, candidate as u64]);
            }
        }
    }
    let rows = chosen.len() as u64 / 3;
    Tensor::of_integers(chosen)?.reshape(&[rows, 3])
}
