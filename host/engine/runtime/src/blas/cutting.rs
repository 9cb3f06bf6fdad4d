//! Cuts a product into launches, each with a grid that is allowed, blocks that end soon, and matrices
//! that fit in memory. Most products need only one.

use bytesize::ByteSize;
use warpbox_device::{Code, Gemm, Result};

use super::sums;
use crate::product_kernels::SMALL_TILE;

const MAX_GRID: u32 = 65_535;
/// How far along `k` a block goes. The short types go further, since cutting them takes scratch memory.
const MAX_DEPTH: u32 = 1 << 14;
const MAX_SHORT_DEPTH: u32 = 1 << 16;
/// Several launches are in memory at once, so that copies in and out overlap the one that runs.
const LAUNCHES_IN_MEMORY: u64 = 3;
const MAX_LAUNCHES: u128 = 1 << 18;

/// The length of a launch along each axis: `n`, `m`, the batch, and `k`.
type Steps = [u32; 4];

fn halved(mut steps: Steps, axis: usize) -> Steps {
    steps[axis] = steps[axis].div_ceil(2);
    steps
}

/// Shortens the steps until several launches fit a device at once, unless one that long fits as it is.
fn fit(mut steps: Steps, capacity: u64, bytes: impl Fn(Steps) -> u64) -> Steps {
    // Allocations are rounded up, so one that would only just fit is cut too.
    if bytes(steps) <= capacity - capacity / 8 {
        return steps;
    }
    while bytes(steps) > capacity / LAUNCHES_IN_MEMORY && steps != [1; 4] {
        let choices = (0..4).filter(|axis| steps[*axis] > 1).map(|axis| halved(steps, axis));
        steps = choices.min_by_key(|steps| bytes(*steps)).expect("one step is longer than 1");
    }
    steps
}

pub(super) struct Cutting {
    steps: Steps,
    /// How many launches there are along each axis.
    counts: [u32; 4],
}

impl Cutting {
    /// `capacity` is the memory of the largest device.
    pub fn new(gemm: &Gemm, capacity: u64) -> Result<Self> {
        let depth = if sums::is_short(gemm) { MAX_SHORT_DEPTH } else { MAX_DEPTH };
        let most = [u32::MAX, MAX_GRID * SMALL_TILE, MAX_GRID, depth];
        let longest = gemm.cut([0; 4], most).0.sizes().map(|step| step.max(1));
        let matrix_bytes = |steps: Steps| gemm.cut([0; 4], steps).0.spans().iter().sum::<u64>();
        let mut steps = fit(longest, capacity, matrix_bytes);
        if sums::is_short(gemm) && steps[3] < gemm.product.k {
            let sum_bytes = |steps: Steps| sums::bytes(&gemm.cut([0; 4], steps).0);
            let mut longest = longest;
            // Squarish pieces of `c` read the inputs least often.
            while sum_bytes(longest) > sums::MAX_BYTES {
                let axis = (0..3).max_by_key(|axis| longest[*axis]).expect("there are three");
                longest = halved(longest, axis);
            }
            steps = fit(longest, capacity, |steps| matrix_bytes(steps) + sum_bytes(steps));
        }
        let counts = std::array::from_fn(|axis| gemm.sizes()[axis].div_ceil(steps[axis]).max(1));
        let count: u128 = counts.into_iter().map(u128::from).product();
        if count > MAX_LAUNCHES {
            return Err(Code::InvalidArgument.because(format!(
                "this matrix product would take {count} launches on a device with {}, and the most is \
                 {MAX_LAUNCHES}; make it in several calls",
                ByteSize(capacity)
            )));
        }
        Ok(Self { steps, counts })
    }

    pub fn count(&self) -> u32 {
        self.counts.iter().product()
    }

    /// How many launches add to each part of `c`.
    pub fn count_along_k(&self) -> u32 {
        self.counts[3]
    }

    /// A launch's product, and the offsets of its matrices. Those that add to one part of `c` are in a row.
    pub fn get(&self, gemm: &Gemm, mut index: u32) -> (Gemm, [u64; 3]) {
        let mut first = [0; 4];
        for axis in [3, 0, 1, 2] {
            first[axis] = index % self.counts[axis] * self.steps[axis];
            index /= self.counts[axis];
        }
        gemm.cut(first, self.steps)
    }
}
