//! MUL: a matrix in parts, times one vector that every part reads. It stresses locality.

use super::{PARTS, dot, part_streams};
use crate::check::{Tolerance, sample};
use crate::plan::args;
use crate::random::Random;
use crate::{Check, Plan, Shape, Size, Stream};

pub fn plan(size: Size) -> Plan {
    let n = size.pick(16384, 64);
    let rows = n / PARTS;
    let mut plan = Plan::default();
    let mut random = Random::new();
    let parts = [(); PARTS].map(|()| random.units(rows * n));
    let y = random.units(n);
    let wanted = sample(size, n, |row| dot(&parts[row / rows][row % rows * n..][..n], &y));

    let y = plan.upload(Stream::MAIN, y);
    let [z] = plan.floats(n);
    plan.broadcast(Stream::MAIN, [y]);
    plan.fork(Stream::MAIN, part_streams(0));
    for (stream, part) in part_streams(0).zip(parts) {
        let a = plan.upload(stream, part);
        let [band] = plan.floats(rows);
        plan.launch(stream, "product_by_threads", Shape::thin_line(rows), args![rows, n, a, y, band]);
        plan.launch(stream, "copy_rows", Shape::line(rows), args![rows, stream.part * rows, band, z]);
        plan.send(stream, Stream::MAIN, z, stream.part * rows, rows);
    }
    plan.join(Stream::MAIN, part_streams(0));
    plan.download(Stream::MAIN, Check::of::<f32>("z", z, Tolerance::relative(1e-4), wanted));
    plan
}
