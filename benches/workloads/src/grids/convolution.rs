//! A 17 × 17 convolution with a zero border, where a band of rows needs eight more on each side.

use super::Threads;
use crate::check::{Tolerance, sample};
use crate::plan::args;
use crate::random::Random;
use crate::{Check, Plan, Shape, Size, Stream};

pub fn plan(size: Size, threads: Threads) -> Plan {
    let n = size.pick(8192, 64);
    let mut plan = Plan::default();
    let mut random = Random::new();
    let image = random.units(n * n);
    let weights = random.units(17 * 17);
    let wanted = sample(size, n * n, |i| convolved(n, &image, &weights, (i % n) as isize, (i / n) as isize));
    let [image, weights] = [image, weights].map(|values| plan.upload(Stream::MAIN, values));
    let [out] = plan.floats(n * n);
    let (kernel, shape) = threads.choose(size, ("convolve17", Shape::square(n)), "convolve17_stride");
    plan.launch(Stream::MAIN, kernel, shape, args![n, image, weights, out]);
    plan.download(Stream::MAIN, Check::of::<f32>("out", out, Tolerance::relative(1e-5), wanted));
    plan
}

/// Zero outside the image.
pub fn pixel(n: usize, image: &[f32], x: isize, y: isize) -> f64 {
    let x = x.cast_unsigned();
    let y = y.cast_unsigned();
    if x < n && y < n { image[y * n + x].into() } else { 0.0 }
}

/// The weights are a square, centred on the pixel.
pub fn convolved(n: usize, image: &[f32], weights: &[f32], x: isize, y: isize) -> f64 {
    let width = weights.len().isqrt() as isize;
    let under = |k: isize| pixel(n, image, x + k % width - width / 2, y + k / width - width / 2);
    weights.iter().zip(0..).map(|(&weight, k)| f64::from(weight) * under(k)).sum()
}
