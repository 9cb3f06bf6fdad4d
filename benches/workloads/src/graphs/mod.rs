//! Programs of many launches, for placement and ordering. All but `tiny` follow the dependency graphs
//! of GrCUDA's benchmarks.

pub mod bs;
pub mod cg;
pub mod dl;
pub mod hits;
pub mod img;
pub mod ml;
pub mod mul;
pub mod tiny;
pub mod vec;

use crate::Stream;

/// A large input is cut into this many bands of rows, each in its own array.
const PARTS: usize = 16;

/// One stream of each part.
fn part_streams(lane: usize) -> impl Iterator<Item = Stream> {
    (0..PARTS).map(move |part| Stream::of(part, lane))
}

fn dot(x: &[f32], y: &[f32]) -> f64 {
    x.iter().zip(y).map(|(&x, &y)| f64::from(x) * f64::from(y)).sum()
}
