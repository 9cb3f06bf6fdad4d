//! C = AB, where a band of rows needs all of B.

use super::Threads;
use crate::check::{Tolerance, sample};
use crate::plan::args;
use crate::random::Random;
use crate::{Check, Plan, Shape, Size, Stream};

pub fn plan(size: Size, threads: Threads) -> Plan {
    let n = size.pick(4096, 64);
    let mut plan = Plan::default();
    let mut random = Random::new();
    let a = random.units(n * n);
    let b = random.units(n * n);
    let wanted = sample(size, n * n, |i| {
        (0..n).map(|k| f64::from(a[i / n * n + k]) * f64::from(b[k * n + i % n])).sum()
    });
    let [a, b] = [a, b].map(|values| plan.upload(Stream::MAIN, values));
    let [c] = plan.floats(n * n);
    let (kernel, shape) = threads.choose(size, ("matmul", Shape::square(n)), "matmul_stride");
    plan.launch(Stream::MAIN, kernel, shape, args![n, a, b, c]);
    plan.download(Stream::MAIN, Check::of::<f32>("C", c, Tolerance::relative(2e-5), wanted));
    plan
}
