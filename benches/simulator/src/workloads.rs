//! The scheduling workloads, after GrCUDA's, at their GPU sizes. Instruction counts are estimates.
//!
//! A launch that sums with atomics has one row, since it cannot be split.

use crate::program::{Program, View};

const PARTS: u64 = 16;
const F32: u64 = 4;
/// The elements in a row of a flat array: one block's.
const BLOCK: u64 = 256;

pub fn all() -> [(&'static str, Program); 8] {
    let build = |fill: fn(&mut Program)| {
        let mut program = Program::default();
        fill(&mut program);
        program
    };
    [
        ("VEC", build(vec)),
        ("B&S", build(black_scholes)),
        ("ML", build(ml)),
        ("CG", build(cg)),
        ("MUL", build(mul)),
        ("IMG", build(img)),
        ("HITS", build(hits)),
        ("DL", build(dl)),
    ]
}

/// Each part of a matrix in its own buffer, with its rows of the whole.
fn parts(p: &mut Program, bytes: u64) -> Vec<(View, impl Fn(View) -> View + use<>)> {
    (0..PARTS).map(|i| (p.input(bytes / PARTS), move |whole: View| whole.band(i..i + 1, PARTS))).collect()
}

fn vec(p: &mut Program) {
    let n = (1 << 27) / PARTS;
    for _ in 0..PARTS {
        let x = p.input(n * F32);
        let y = p.input(n * F32);
        let sum = p.zeros(F32);
        p.clear(sum);
        p.launch("square", n / BLOCK, 10 * n).updates(x);
        p.launch("square", n / BLOCK, 10 * n).updates(y);
        p.launch("sum", 1, 20 * n).reads(x).reads(y).updates(sum);
        p.outputs.push(sum);
    }
}

fn black_scholes(p: &mut Program) {
    let n = 1 << 22;
    for _ in 0..24 {
        let prices = p.input(8 * n);
        let calls = p.zeros(8 * n);
        p.launch("price", n / BLOCK, 500 * n).reads(prices).writes(calls);
        p.outputs.push(calls);
    }
}

fn ml(p: &mut Program) {
    let n = 1 << 17;
    let features = 1024;
    let classes = 16;
    let rows = n / PARTS;
    let cells = n / PARTS * features;
    let scores = n * classes;
    let x = parts(p, n * features * F32);
    let [w, v] = [(); 2].map(|()| p.input(features * classes * F32));
    let [ridge_bias, bayes_bias] = [(); 2].map(|()| p.input(classes * F32));
    let [r, b] = [(); 2].map(|()| p.zeros(scores * F32));
    let [top, total, answer] = [(); 3].map(|()| p.zeros(n * F32));
    let moments = p.zeros(2 * features * F32);
    let sums: Vec<View> = x.iter().map(|_| p.zeros(2 * features * F32)).collect();
    p.clear(moments);
    for ((x, _), sums) in x.iter().zip(&sums) {
        p.launch("columns", 1, 6 * cells).reads(*x).writes(*sums);
    }
    for sums in sums {
        p.launch("merge", 1, 30 * features).reads(sums).updates(moments);
    }
    for (x, band_of) in &x {
        let z = p.zeros(cells * F32);
        p.launch("standardise", rows, 20 * cells).reads(*x).reads_all(moments).writes(z);
        p.launch("ridge", rows, 4 * cells * classes).reads(z).reads_all(w).writes(band_of(r));
    }
    p.launch("bias", n, 10 * scores).reads_all(ridge_bias).updates(r);
    p.launch("softmax", n, 30 * scores).updates(r);
    for (x, band_of) in &x {
        p.launch("bayes", rows, 4 * cells * classes)
            .reads(*x)
            .reads_all(v)
            .reads_all(bayes_bias)
            .writes(band_of(b));
    }
    p.launch("max", n, 4 * scores).reads(b).writes(top);
    p.launch("log-sum-exp", n, 15 * scores).reads(b).reads(top).writes(total);
    p.launch("exp", n, 20 * scores).reads(total).updates(b);
    p.launch("softmax", n, 30 * scores).updates(b);
    p.launch("argmax", n, 6 * scores).reads(r).reads(b).writes(answer);
    p.outputs.push(answer);
}

fn cg(p: &mut Program) {
    let n = 8192;
    let rows = n / PARTS;
    let a = parts(p, n * n * F32);
    let [b, x] = [(); 2].map(|()| p.input(n * F32));
    let [r, direction, y] = [(); 3].map(|()| p.zeros(n * F32));
    let scalar = p.zeros(F32);
    let dot = |p: &mut Program, vectors: &[View]| {
        p.clear(scalar);
        vectors
            .iter()
            .fold(p.launch("dot", 1, 15 * n), |launch, vector| launch.reads(*vector))
            .updates(scalar);
        p.read(scalar);
    };
    for (a, band_of) in &a {
        p.launch("diagonal", rows, 10 * rows).updates(*a);
        p.launch("residual", rows, 4 * rows * n).reads(*a).reads_all(x).reads(band_of(b)).writes(band_of(r));
    }
    p.launch("copy", n / BLOCK, 8 * n).reads(r).writes(direction);
    dot(p, &[r]);
    for _ in 0..50 {
        for (a, band_of) in &a {
            p.launch("product", rows, 4 * rows * n).reads(*a).reads_all(direction).writes(band_of(y));
        }
        dot(p, &[direction, y]);
        p.launch("axpy", n / BLOCK, 10 * n).reads(direction).updates(x);
        p.launch("axpy", n / BLOCK, 10 * n).reads(y).updates(r);
        dot(p, &[r]);
        p.launch("axpy", n / BLOCK, 10 * n).reads(r).updates(direction);
    }
    p.outputs.push(x);
}

fn mul(p: &mut Program) {
    let n = 16384;
    let rows = n / PARTS;
    let y = p.input(n * F32);
    let z = p.zeros(n * F32);
    for (a, band_of) in parts(p, n * n * F32) {
        let part = p.zeros(rows * F32);
        p.launch("product", rows / BLOCK, 4 * rows * n).reads(a).reads_all(y).writes(part);
        p.launch("copy", rows / BLOCK, 8 * rows).reads(part).writes(band_of(z));
    }
    p.outputs.push(z);
}

fn img(p: &mut Program) {
    let side = 8192;
    let n = 8192 * 8192;
    let image = p.input(n * F32);
    let [a, b, c, fine, coarse, sharp, blend, out] = [(); 8].map(|()| p.zeros(n * F32));
    let [least, most] = [(); 2].map(|()| p.zeros(F32));
    for (name, width, blurred) in [("blur 3", 3, a), ("blur 5", 5, b), ("blur 3", 3, c)] {
        p.launch(name, side, 8 * width * width * n).reads_around(image, width / 2).writes(blurred);
    }
    for (blurred, edges) in [(a, fine), (b, coarse)] {
        p.launch("sobel", side, 90 * n).reads_around(blurred, 1).writes(edges);
    }
    for bound in [least, most] {
        p.clear(bound);
        p.launch("bound", 1, 15 * n).reads(coarse).updates(bound);
    }
    p.launch("extend", side, 25 * n).reads_all(least).reads_all(most).updates(coarse);
    p.launch("unsharp", side, 15 * n).reads(image).reads(c).writes(sharp);
    p.launch("combine", side, 15 * n).reads(sharp).reads(b).reads(coarse).writes(blend);
    p.launch("combine", side, 15 * n).reads(blend).reads(a).reads(fine).writes(out);
    p.outputs.push(out);
}

fn hits(p: &mut Program) {
    let n = 1 << 24;
    let sector = 32;
    let mut side =
        || (p.input(n * F32), p.input(3 * n * F32), p.input(n * F32), p.zeros(n * F32), p.zeros(F32));
    let sides = [side(), side()];
    for _ in 0..5 {
        for ((starts, edges, _, next, _), (_, _, other, ..)) in sides.into_iter().zip([sides[1], sides[0]]) {
            let product = p.launch("product", n / BLOCK, 40 * n).gathers(3 * n * sector);
            product.reads_around(starts, 1).reads_all(edges).reads_all(other).writes(next);
        }
        for (.., next, sum) in sides {
            p.clear(sum);
            p.launch("sum", 1, 15 * n).reads(next).updates(sum);
        }
        for (_, _, scores, next, sum) in sides {
            p.launch("divide", n / BLOCK, 20 * n).reads(next).reads_all(sum).writes(scores);
        }
    }
    p.outputs.extend(sides.map(|(_, _, scores, ..)| scores));
}

fn dl(p: &mut Program) {
    let side = 8000;
    let first = 3999;
    let pooled = 799;
    let second = 399;
    let features = second * second * 16;
    let [narrow, wide, weights] = [9 * 8, 9 * 8 * 16, 2 * features].map(|count| p.input(count * F32));
    let [left, right] = [(); 2].map(|()| {
        let image = p.input(side * side * F32);
        let [a, b, c] = [first * first * 8, pooled * pooled * 8, features].map(|count| p.zeros(count * F32));
        p.launch("convolve 1", first, first * first * 8 * 9 * 5)
            .reads_around(image, 1)
            .reads_all(narrow)
            .writes(a);
        p.launch("pool", pooled, pooled * pooled * 8 * 25 * 4).reads(a).writes(b);
        p.launch("convolve 8", second, features * 8 * 9 * 5).reads_around(b, 1).reads_all(wide).writes(c);
        c
    });
    let joined = p.zeros(2 * features * F32);
    let score = p.zeros(F32);
    p.launch("concatenate", 1, 12 * features).reads(left).reads(right).writes(joined);
    p.clear(score);
    p.launch("dot", 1, 30 * features).reads(joined).reads(weights).updates(score);
    p.outputs.push(score);
}

#[test]
fn the_launch_counts_are_those_of_the_real_workloads() {
    let is_launch = |step: &&_| matches!(step, crate::program::Step::Launch(_));
    let counts = all().map(|(_, program)| program.steps.iter().filter(is_launch).count());
    assert_eq!(counts, [48, 24, 87, 1084, 32, 11, 30, 8]);
}
