//! MUL: a matrix in parts, times one vector that every part reads. It stresses locality.

use super::{PARTS, dot, part_streams};
use crate::check::{Tolerance, sample};
use crate::plan::args;
use crate::random::Random;
use crate::{Check, Plan, Shape, Size, Stream};

pub fn plan(size: Size) -> Plan {
    let n = size.pick(16384, 64);
    let (rows, mut plan, mut random) = (n / PARTS, Plan::default(), Random::new());
    let (parts, y) = ([(); PARTS].map(|()| random.units(rows * n)), random.units(n));
    let wanted = sample(size, n, |row| dot(&parts[row / rows][row % rows * n..][..n], &y));

    let (y, [z]) = (plan.upload(Stream::MAIN, y), plan.floats(n));
    plan.fork(Stream::MAIN, part_streams(0));
    for (stream, part) in part_streams(0).zip(parts) {
        let (a, [band]) = (plan.upload(stream, part), plan.floats(rows));
        plan.launch(stream, "product_by_threads", Shape::thin_line(rows), args![rows, n, a, y, band]);
        plan.launch(stream, "copy_rows", Shape::line(rows), args![rows, stream.part * rows, band, z]);
    }
    plan.join(Stream::MAIN, part_streams(0));
    plan.download(Stream::MAIN, Check::of::<f32>("z", z, Tolerance::relative(1e-4), wanted));
    plan
}
