//! The acceleration of each body by all the others.

use super::Threads;
use crate::check::{Tolerance, sample};
use crate::plan::args;
use crate::random::Random;
use crate::{Check, Plan, Shape, Size, Stream};

pub fn plan(size: Size, threads: Threads) -> Plan {
    let n = size.pick(1 << 17, 256);
    let mut plan = Plan::default();
    let bodies = Random::new().units(4 * n);
    let wanted = sample(size, 3 * n, |i| acceleration(bodies.as_chunks().0, i / 3, i % 3));
    let bodies = plan.upload(Stream::MAIN, bodies);
    let [out] = plan.floats(3 * n);
    let (kernel, shape) = threads.choose(size, ("nbody", Shape::thin_line(n)), "nbody_stride");
    plan.launch(Stream::MAIN, kernel, shape, args![n, bodies, out]);
    // The terms are about 1 each, and may cancel.
    let tolerance = Tolerance::absolute(1e-4 * n as f64);
    plan.download(Stream::MAIN, Check::of::<f32>("accelerations", out, tolerance, wanted));
    plan
}

/// A body is its position and then its mass.
fn acceleration(bodies: &[[f32; 4]], body: usize, axis: usize) -> f64 {
    let pull = |other: &[f32; 4]| {
        let apart = [0, 1, 2].map(|k| f64::from(other[k]) - f64::from(bodies[body][k]));
        let square = apart.iter().map(|d| d * d).sum::<f64>() + 0.01;
        f64::from(other[3]) * apart[axis] / (square * square.sqrt())
    };
    bodies.iter().map(pull).sum()
}
