//! IMG: sharpens a picture where it has edges, and blurs it elsewhere. It stresses forks and joins.

use crate::check::{Tolerance, sample};
use crate::grids::convolution::{convolved, pixel};
use crate::plan::args;
use crate::random::Random;
use crate::{Check, Plan, Shape, Size, Stream};

/// A Gaussian blur.
#[derive(Clone, Copy)]
struct Blur {
    width: usize,
    deviation: f32,
}

const BLURS: [Blur; 3] = [
    Blur { width: 3, deviation: 1.0 },
    Blur { width: 5, deviation: 10.0 },
    Blur { width: 3, deviation: 5.0 },
];

pub fn plan(size: Size) -> Plan {
    let n = size.pick(8192, 32);
    let len = n * n;
    let mut plan = Plan::default();
    let square = Shape::square(n);
    let line = Shape::line(len);
    let reducing = Shape::reducing(len);
    let image = Random::new().units(len);
    let wanted = reference(size, n, &image);

    let [fine, coarse, sharp, low, high] = [0, 1, 2, 3, 4].map(|lane| Stream::of(0, lane));
    let [a, b, c, fine_edges, coarse_edges, s, t, out] = plan.floats(len);
    let [least, most] = plan.floats(1);
    let [for_a, for_b, for_c] = BLURS.map(|blur| plan.upload(coarse, weights(blur)));
    let image = plan.upload(coarse, image);
    plan.fork(coarse, [fine, sharp]);
    plan.fill(low, least, f32::INFINITY);
    plan.fill(high, most, 0.0);
    plan.launch(fine, "convolve3", square, args![n, image, for_a, a]);
    plan.launch(coarse, "convolve5", square, args![n, image, for_b, b]);
    plan.launch(sharp, "convolve3", square, args![n, image, for_c, c]);
    plan.launch(fine, "sobel", square, args![n, a, fine_edges]);
    plan.launch(coarse, "sobel", square, args![n, b, coarse_edges]);
    plan.fork(coarse, [low, high]);
    plan.launch(low, "minimum", reducing, args![len, coarse_edges, least]);
    plan.launch(high, "maximum", reducing, args![len, coarse_edges, most]);
    plan.join(coarse, [low, high]);
    plan.launch(coarse, "stretch", line, args![len, least, most, coarse_edges]);
    plan.launch(sharp, "sharpen", line, args![len, image, c, s]);
    plan.join(coarse, [sharp]);
    plan.launch(coarse, "blend", line, args![len, s, b, coarse_edges, t]);
    plan.join(coarse, [fine]);
    plan.launch(coarse, "blend", line, args![len, t, a, fine_edges, out]);
    plan.download(coarse, Check::of::<f32>("out", out, Tolerance::absolute(1e-4), wanted));
    plan
}

/// Normalised, along one axis.
fn gaussian(Blur { width, deviation }: Blur) -> Vec<f32> {
    let bell = (0..width).map(|k| (-0.5 * (k.abs_diff(width / 2) as f32 / deviation).powi(2)).exp());
    let total: f32 = bell.clone().sum();
    bell.map(|weight| weight / total).collect()
}

fn weights(blur: Blur) -> Vec<f32> {
    let line = gaussian(blur);
    line.iter().flat_map(|down| line.iter().map(move |across| down * across)).collect()
}

/// The whole image, one axis at a time.
fn blurred(n: usize, image: &[f32], blur: Blur) -> Vec<f32> {
    let line = gaussian(blur);
    let radius = blur.width / 2;
    let mut out = vec![0.0; n * n];
    let add = |to: &mut [f32], weight: f32, from: &[f32]| {
        for (to, from) in to.iter_mut().zip(from) {
            *to += weight * from;
        }
    };
    for (y, row) in out.chunks_mut(n).enumerate() {
        let mut padded = vec![0.0; n + 2 * radius];
        for from in y.saturating_sub(radius)..n.min(y + radius + 1) {
            add(&mut padded[radius..], line[from + radius - y], &image[from * n..][..n]);
        }
        for (k, &weight) in line.iter().enumerate() {
            add(row, weight, &padded[k..]);
        }
    }
    out
}

fn sobel(at: impl Fn(isize, isize) -> f64, x: isize, y: isize) -> f64 {
    let across = |k| at(x + 1, y + k) - at(x - 1, y + k);
    let down = |k| at(x + k, y + 1) - at(x + k, y - 1);
    ((across(-1) + 2.0 * across(0) + across(1)).powi(2) + (down(-1) + 2.0 * down(0) + down(1)).powi(2)).sqrt()
}

fn reference(size: Size, n: usize, image: &[f32]) -> Vec<(usize, f64)> {
    let side = 0..n as isize;
    let b = blurred(n, image, BLURS[1]);
    let coarse_edge = |x, y| sobel(|x, y| pixel(n, &b, x, y), x, y);
    let mut least = f64::INFINITY;
    let mut most = 0.0;
    for y in side.clone() {
        for edge in side.clone().map(|x| coarse_edge(x, y)) {
            least = if edge < least { edge } else { least };
            most = if edge > most { edge } else { most };
        }
    }
    let [for_a, _, for_c] = BLURS.map(weights);
    let a =
        |x, y| if side.contains(&x) && side.contains(&y) { convolved(n, image, &for_a, x, y) } else { 0.0 };
    sample(size, n * n, |i| {
        let x = (i % n) as isize;
        let y = (i / n) as isize;
        let fine = sobel(a, x, y);
        let coarse = (5.0 * (coarse_edge(x, y) - least) / (most - least)).min(1.0);
        let s = (1.5 * f64::from(image[i]) - 0.5 * convolved(n, image, &for_c, x, y)).clamp(0.0, 1.0);
        let t = s * coarse + f64::from(b[i]) * (1.0 - coarse);
        t * fine + a(x, y) * (1.0 - fine)
    })
}
