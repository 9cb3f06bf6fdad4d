//! DL: two small convolutional networks, whose features one dense layer joins. It stresses sharing a
//! GPU.

use super::dot;
use crate::check::{Tolerance, sample};
use crate::plan::args;
use crate::random::Random;
use crate::{Check, Plan, Shape, Size, Stream};

const POOL: usize = 5;

/// The side of a convolution's output.
fn after_layer(side: usize) -> usize {
    (side - 3) / 2 + 1
}

pub fn plan(size: Size) -> Plan {
    let side = size.pick(8000, 80);
    let wide = after_layer(side);
    let pooled = after_layer(side) / POOL;
    let narrow = after_layer(pooled);
    let len = narrow * narrow * 16;
    let mut plan = Plan::default();
    let mut random = Random::new();
    let streams = [Stream::MAIN, Stream::of(0, 1)];
    let mut wanted = Vec::new();
    let [left, right] = streams.map(|stream| {
        let image = random.units(side * side);
        let [w1, w2] = [9 * 8, 9 * 8 * 16].map(|count| random.values(count, |u| 2.0 * u - 1.0));
        wanted.extend(features(side, &image, &w1, &w2));

        let [w1, w2, image] = [w1, w2, image].map(|values| plan.upload(stream, values));
        let [first, means, out] =
            [wide * wide * 8, pooled * pooled * 8, len].map(|len| plan.array::<f32>(len));
        plan.launch(stream, "first_layer", Shape::square(wide), args![side, wide, image, w1, first]);
        plan.launch(stream, "mean_pool", Shape::square(pooled), args![wide, pooled, first, means]);
        plan.launch(stream, "second_layer", Shape::square(narrow), args![pooled, narrow, means, w2, out]);
        out
    });
    let dense = random.values(2 * len, |u| 2.0 * u - 1.0);
    // The terms cancel, so the error is measured against their norm.
    let score = dot(&wanted, &dense);
    let norm = dot(&wanted, &wanted).sqrt();

    let main = streams[0];
    let [joined] = plan.floats(2 * len);
    let [total] = plan.floats(1);
    let dense = plan.upload(main, dense);
    plan.fill(main, total, 0.0);
    plan.join(main, streams);
    plan.launch(main, "concatenate", Shape::line(len), args![len, left, right, joined]);
    plan.launch(main, "sum_products", Shape::reducing(2 * len), args![2 * len, joined, dense, total]);
    plan.download(main, Check::of::<f32>("score", total, Tolerance::absolute(1e-4 * norm), vec![(0, score)]));
    let wanted = sample(size, 2 * len, |i| wanted[i].into());
    plan.checks.push(Check::of::<f32>("features", joined, Tolerance::absolute(1e-4), wanted));
    plan
}

/// One position of a convolution and its ReLU.
fn layer<const IN: usize, const OUT: usize>(
    side: usize,
    input: &[f32],
    weights: &[f32],
    (x, y): (usize, usize),
) -> [f32; OUT] {
    let mut sums = [0.0; OUT];
    for (j, weights) in weights.as_chunks::<OUT>().0.chunks_exact(3 * IN).enumerate() {
        for (value, weights) in input[((2 * y + j) * side + 2 * x) * IN..][..3 * IN].iter().zip(weights) {
            for (sum, weight) in sums.iter_mut().zip(weights) {
                *sum += value * weight;
            }
        }
    }
    sums.map(|sum| (sum + sum.abs()) / 2.0)
}

fn positions(side: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..side).flat_map(move |y| (0..side).map(move |x| (x, y)))
}

fn features(side: usize, image: &[f32], w1: &[f32], w2: &[f32]) -> Vec<f32> {
    let pooled = after_layer(side) / POOL;
    let mean = |(x, y)| {
        let window =
            positions(POOL).map(|(i, j)| layer::<1, 8>(side, image, w1, (POOL * x + i, POOL * y + j)));
        let sums = window.fold([0.0; 8], |sums, values| std::array::from_fn(|c| sums[c] + values[c]));
        sums.map(|sum| sum / (POOL * POOL) as f32)
    };
    let means: Vec<f32> = positions(pooled).flat_map(mean).collect();
    positions(after_layer(pooled)).flat_map(|at| layer::<8, 16>(pooled, &means, w2, at)).collect()
}
