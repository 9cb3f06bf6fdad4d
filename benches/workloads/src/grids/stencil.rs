//! Each step sets a cell to the mean of its four neighbours, so bands of rows trade one row each step.

use super::Threads;
use crate::check::{Tolerance, sample};
use crate::plan::args;
use crate::random::Random;
use crate::{Check, Plan, Shape, Size, Stream};

pub fn plan(size: Size, threads: Threads) -> Plan {
    let (n, steps) = size.pick((8192, 100), (64, 4));
    let mut plan = Plan::default();
    let start = Random::new().units(n * n);
    let wanted = sample(size, n * n, |i| relaxed(n, &start, steps, i % n, i / n));
    let (kernel, shape) = threads.choose(size, ("stencil", Shape::square(n)), "stencil_stride");
    let mut latest = plan.upload(Stream::MAIN, start);
    for next in plan.floats::<2>(n * n).into_iter().cycle().take(steps) {
        plan.launch(Stream::MAIN, kernel, shape, args![n, latest, next]);
        latest = next;
    }
    plan.download(Stream::MAIN, Check::of::<f32>("cells", latest, Tolerance::absolute(1e-5), wanted));
    plan
}

/// One cell, from the window that can reach it. The window's own edge stays fixed, as the grid's does;
/// where that is wrong, the error needs one more step than there are to get to the cell.
fn relaxed(n: usize, start: &[f32], steps: usize, x: usize, y: usize) -> f64 {
    let [columns, rows] = [x, y].map(|centre| centre.saturating_sub(steps)..n.min(centre + steps + 1));
    let width = columns.len();
    let height = rows.len();
    let window = rows.clone().flat_map(|row| &start[row * n..][columns.clone()]);
    let mut cells: Vec<f64> = window.map(|&cell| cell.into()).collect();
    let mut next = cells.clone();
    for _ in 0..steps {
        for row in 1..height - 1 {
            for i in row * width + 1..(row + 1) * width - 1 {
                next[i] = (cells[i - 1] + cells[i + 1] + cells[i - width] + cells[i + width]) / 4.0;
            }
        }
        std::mem::swap(&mut cells, &mut next);
    }
    cells[(y - rows.start) * width + x - columns.start]
}
