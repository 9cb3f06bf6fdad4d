//! CG: conjugate gradients, with a matrix in parts and a host that reads two scalars in each round.
//! It stresses latency and broadcast.

use super::{PARTS, part_streams};
use crate::check::{Tolerance, sample};
use crate::plan::args;
use crate::random::Random;
use crate::{Arg, Check, Plan, Shape, Size, Stream};

pub fn plan(size: Size) -> Plan {
    let (n, rounds): (usize, _) = size.pick((8192, 50), (64, 3));
    let rows = n / PARTS;
    let line = Shape::line(n);
    let mut plan = Plan::default();
    let main = Stream::MAIN;
    let side = Stream::of(0, 1);
    // Each row of the matrix is a window on this.
    let band: Vec<f32> = (0..2 * n - 1).map(|k| 1.0 / (1 + k.abs_diff(n - 1)) as f32).collect();
    let b = Random::new().units(n);
    let solution = solve(&band, &b, rounds);

    let b = plan.upload(main, b);
    let diagonal = plan.upload(main, vec![band[n - 1]; n]);
    let [x, r, p, y] = plan.floats(n);
    let [s_out, t_out] = plan.floats(1);
    plan.fill(main, x, 1.0);
    plan.broadcast(main, [b, diagonal, x]);
    plan.fork(main, part_streams(0));
    let mut parts = Vec::new();
    for stream in part_streams(0) {
        let first = stream.part * rows;
        let values: Vec<&[f32]> = (first..first + rows).map(|row| &band[n - 1 - row..][..n]).collect();
        let a = plan.upload(stream, values.concat());
        plan.launch(stream, "raise_diagonal", Shape::line(rows), args![rows, first, n, diagonal, a]);
        plan.launch(stream, "residual", Shape::blocks(rows), args![first, n, a, x, b, r]);
        plan.send(stream, main, r, first, rows);
        parts.push((stream, first, a));
    }
    plan.join(main, part_streams(0));
    plan.launch(main, "copy_rows", line, args![n, 0, r, p]);
    plan.launch(main, "dot", Shape::blocks(1), args![n, r, r, t_out]);
    let mut t = plan.fetch(main, t_out);

    for _ in 0..rounds {
        plan.broadcast(main, [p]);
        plan.fork(main, part_streams(0));
        for &(stream, first, a) in &parts {
            plan.launch(stream, "product_by_blocks", Shape::blocks(rows), args![first, n, a, p, y]);
            plan.send(stream, main, y, first, rows);
        }
        plan.join(main, part_streams(0));
        plan.launch(main, "dot", Shape::blocks(1), args![n, p, y, s_out]);
        // The host has waited for all before this, so the side stream need not.
        let step = Arg::Ratio(t, plan.fetch(main, s_out));
        plan.launch(side, "add_multiple", line, args![n, 1.0, step, p, x]);
        plan.launch(main, "add_multiple", line, args![n, -1.0, step, y, r]);
        plan.launch(main, "dot", Shape::blocks(1), args![n, r, r, t_out]);
        plan.join(main, [side]);
        let next = plan.fetch(main, t_out);
        plan.launch(main, "scale_and_add", line, args![n, Arg::Ratio(next, t), r, p]);
        t = next;
    }
    plan.download(
        main,
        Check::of::<f32>("x", x, Tolerance::absolute(2e-4), sample(size, n, |i| solution[i])),
    );
    plan
}

/// Of vectors whose length is a multiple of four. Separate sums keep the processor busy.
fn dot(x: &[f64], y: &[f64]) -> f64 {
    let pairs = x.as_chunks::<4>().0.iter().zip(y.as_chunks::<4>().0);
    pairs.fold([0.0; 4], |sums, (x, y)| std::array::from_fn(|k| sums[k] + x[k] * y[k])).iter().sum()
}

fn solve(band: &[f32], b: &[f32], rounds: usize) -> Vec<f64> {
    let n = b.len();
    let mut band: Vec<f64> = band.iter().map(|&value| value.into()).collect();
    band[n - 1] += 0.01;
    let times = |x: &[f64]| (0..n).map(|row| dot(&band[n - 1 - row..][..n], x)).collect::<Vec<_>>();
    let plus = |x: &[f64], factor: f64, y: &[f64]| -> Vec<f64> {
        x.iter().zip(y).map(|(x, y)| x + factor * y).collect()
    };
    let mut x = vec![1.0; n];
    let mut r = plus(&b.iter().map(|&value| value.into()).collect::<Vec<_>>(), -1.0, &times(&x));
    let mut p = r.clone();
    for _ in 0..rounds {
        let t = dot(&r, &r);
        let y = times(&p);
        let step = t / dot(&p, &y);
        x = plus(&x, step, &p);
        r = plus(&r, -step, &y);
        p = plus(&r, dot(&r, &r) / t, &p);
    }
    x
}
