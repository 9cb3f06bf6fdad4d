//! VEC: each part squares two vectors and sums their differences. It stresses overlapping copies.

use super::{PARTS, dot};
use crate::check::Tolerance;
use crate::plan::args;
use crate::random::Random;
use crate::{Check, Plan, Shape, Size, Stream};

pub fn plan(size: Size) -> Plan {
    let n = size.pick(1 << 27, 4096) / PARTS;
    let mut plan = Plan::default();
    let mut random = Random::new();
    let mut sums = Vec::new();
    for part in 0..PARTS {
        let first = Stream::of(part, 0);
        let second = Stream::of(part, 1);
        let x = random.units(n);
        let y = random.values(n, |u| 2.0 * u);
        let wanted = dot(&x, &x) - dot(&y, &y);
        let [x_squared, y_squared] = plan.floats(n);
        let [sum] = plan.floats(1);
        plan.fill(first, sum, 0.0);
        for (stream, values, squared) in [(first, x, x_squared), (second, y, y_squared)] {
            let values = plan.upload(stream, values);
            plan.launch(stream, "square", Shape::line(n), args![n, values, squared]);
        }
        plan.join(first, [second]);
        plan.launch(first, "sum_differences", Shape::reducing(n), args![n, x_squared, y_squared, sum]);
        sums.push((first, Check::of::<f32>("sum", sum, Tolerance::relative(1e-4), vec![(0, wanted)])));
    }
    for (stream, check) in sums {
        plan.download(stream, check);
    }
    plan
}
