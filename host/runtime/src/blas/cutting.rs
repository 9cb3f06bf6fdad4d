//! Cuts a product into launches, each with a grid that is allowed, blocks that end soon, and matrices
//! that fit in memory. Most products need only one.

use bytesize::ByteSize;
use warpbox_device::{Code, Gemm, NumberType, Result};

use super::kernels::SMALL_TILE;

const MAX_GRID: u32 = 65_535;
/// How far along `k` a block goes. The short types go further, since each launch rounds its result.
const MAX_DEPTH: u32 = 1 << 14;
const MAX_SHORT_DEPTH: u32 = 1 << 16;
/// Several launches are in memory at once, so that copies in and out overlap the one that runs.
const LAUNCHES_IN_MEMORY: u64 = 3;
const MAX_LAUNCHES: u128 = 1 << 18;

pub(super) struct Cutting {
    /// Along each axis: the length of a launch, and how many there are.
    steps: [u32; 4],
    counts: [u32; 4],
}

impl Cutting {
    /// `capacity` is the memory of the largest device.
    pub fn new(gemm: &Gemm, capacity: u64) -> Result<Self> {
        let is_short = matches!(gemm.product.element, NumberType::F16 | NumberType::Bf16);
        let most =
            [u32::MAX, MAX_GRID * SMALL_TILE, MAX_GRID, if is_short { MAX_SHORT_DEPTH } else { MAX_DEPTH }];
        let mut steps = gemm.cut([0; 4], most).0.sizes().map(|step| step.max(1));
        let bytes = |steps: [u32; 4]| gemm.cut([0; 4], steps).0.spans().iter().sum::<u64>();
        // Allocations are rounded up, so one that would only just fit is cut too.
        if bytes(steps) > capacity - capacity / 8 {
            while bytes(steps) > capacity / LAUNCHES_IN_MEMORY && steps != [1; 4] {
                let halved = |axis: usize| {
                    let mut steps = steps;
                    steps[axis] = steps[axis].div_ceil(2);
                    steps
                };
                let choices = (0..4).filter(|axis| steps[*axis] > 1).map(halved);
                steps = choices.min_by_key(|steps| bytes(*steps)).expect("one step is longer than 1");
            }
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
