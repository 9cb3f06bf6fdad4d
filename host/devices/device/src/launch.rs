//! A launch, and the parts that its grid is run in.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use warpbox_ptx::{Binding, LaunchParams, Proof};

use crate::{ALIGNMENT, Program, StandIn, TensorMap};

/// The grid and block of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Dynamic shared memory for each block.
    pub shared_bytes: u32,
}

impl Shape {
    /// The number of threads in a block.
    pub fn threads(&self) -> u64 {
        self.block.iter().fold(1, |product: u64, &n| product.saturating_mul(n.into()))
    }

    /// What to prove of a part of a launch with this shape.
    pub fn launch_params<'a>(
        &self,
        part: Part,
        params: &'a [u8],
        bindings: &'a [Binding],
    ) -> LaunchParams<'a> {
        let Self { grid, block, shared_bytes } = *self;
        LaunchParams {
            params,
            bindings,
            grid,
            block,
            shared_bytes,
            first_block: part.first,
            blocks: part.blocks,
        }
    }

    pub fn whole(&self) -> Part {
        Part { first: [0; 3], blocks: self.grid }
    }
}

/// Which code runs a launch. The results are the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Variant {
    /// The leanest that is ready. Better ones are compiled in the background.
    #[default]
    Auto,
    /// The one with every check.
    Checked,
    /// The one without any check that the launch's proof makes needless. The launch waits for it.
    Lean,
}

impl std::str::FromStr for Variant {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        match text {
            "auto" => Ok(Self::Auto),
            "checked" => Ok(Self::Checked),
            "lean" => Ok(Self::Lean),
            _ => Err("expected `auto`, `checked` or `lean`"),
        }
    }
}

/// A launch whose shape and arguments have been checked against its kernel and device.
#[derive(Clone)]
pub struct Launch {
    pub program: Program,
    pub shape: Shape,
    /// The kernel's own parameters, with their pointers filled in.
    pub params: SmallVec<[u8; 64]>,
    /// In order of position.
    pub bindings: SmallVec<[Binding; 4]>,
    /// The position of each parameter that takes a tensor map. The pointer to its tensor lies there.
    pub tensor_maps: Vec<(u32, Arc<TensorMap>)>,
    /// The address of the module's variables.
    pub data: u64,
    /// Whether it is sure to end within microseconds, so that waiting behind it costs nothing.
    pub is_brief: bool,
    /// Whether the blocks of other launches should start before its own.
    pub is_bulk: bool,
    /// It must hold for every part that is run.
    pub proof: Arc<Proof>,
    pub variant: Variant,
    /// The scheduler enforces this, unless the device is at the end of a [wire](crate::Device::wire).
    pub time_limit: Duration,
}

impl Launch {
    /// Replaces the addresses that [stood in](StandIn) for real ones. A storage that the launch does not touch needs
    /// no origin: it keeps its stand-in, at which the guard admits nothing.
    pub fn relocate(&mut self, origin: impl Fn(usize) -> Option<u64>) {
        let real = |address: u64| StandIn::relocate(address, &origin);
        for binding in &mut self.bindings {
            let word =
                self.params[binding.position as usize..].first_chunk_mut().expect("a pointer lies there");
            *word = real(u64::from_le_bytes(*word)).to_le_bytes();
            binding.address = real(binding.address);
        }
        self.data = real(self.data);
        // A view that starts far before its window can wrap round, which no proof allows for.
        let wraps = |address: u64, size| address < ALIGNMENT || address.checked_add(size).is_none();
        if self.bindings.iter().any(|binding| wraps(binding.address, binding.size)) {
            self.variant = Variant::Checked;
        }
    }
}

/// A box of blocks within a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Part {
    pub first: [u32; 3],
    pub blocks: [u32; 3],
}

impl Part {
    pub fn len(&self) -> u64 {
        self.blocks.iter().map(|&n| u64::from(n)).product()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The layers in this range along an axis, counted from its own first.
    pub fn layers(mut self, axis: usize, range: std::ops::Range<u32>) -> Self {
        self.first[axis] += range.start;
        self.blocks[axis] = range.end - range.start;
        self
    }
}

/// A box cut into boxes that follow one another in block order.
#[derive(Clone, Copy, Debug)]
pub struct Parts {
    origin: [u32; 3],
    grid: [u32; 3],
    step: [u32; 3],
}

impl Parts {
    /// Parts of at most `most` blocks, for a box that is not empty.
    pub fn new(Part { first: origin, blocks: grid }: Part, most: u64) -> Self {
        debug_assert!(!grid.contains(&0), "the box is not empty");
        let mut room = most;
        let step = grid.map(|length| {
            let step = room.clamp(1, length.into());
            room /= u64::from(length);
            // Even steps, so that the last part is no sliver.
            length.div_ceil(length.div_ceil(step as u32))
        });
        Self { origin, grid, step }
    }

    fn along(&self, axis: usize) -> u64 {
        self.grid[axis].div_ceil(self.step[axis]).into()
    }

    pub fn count(&self) -> u64 {
        self.along(0) * self.along(1) * self.along(2)
    }

    pub fn get(&self, mut index: u64) -> Part {
        let first = [0, 1, 2].map(|axis| {
            let position = index % self.along(axis);
            index /= self.along(axis);
            position as u32 * self.step[axis]
        });
        Part {
            first: [0, 1, 2].map(|axis| self.origin[axis] + first[axis]),
            blocks: [0, 1, 2].map(|axis| self.step[axis].min(self.grid[axis] - first[axis])),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_cover_each_block_once_and_in_order() {
        for grid in [[1, 1, 1], [7, 1, 1], [5, 4, 3], [1, 9, 2], [16, 3, 5]] {
            for most in [1, 2, 5, 6, 19, 20, 21, 1000] {
                let parts = Parts::new(Part { first: [0; 3], blocks: grid }, most);
                let mut next = 0;
                for Part { first, blocks } in (0..parts.count()).map(|index| parts.get(index)) {
                    assert!(Part { first, blocks }.len() <= most);
                    for z in first[2]..first[2] + blocks[2] {
                        for y in first[1]..first[1] + blocks[1] {
                            assert_eq!((z * grid[1] + y) * grid[0] + first[0], next);
                            next += blocks[0];
                        }
                    }
                }
                assert_eq!(next, grid.iter().product::<u32>());
            }
        }
    }

    #[test]
    fn the_largest_grid_does_not_overflow() {
        let grid = [i32::MAX as u32, 65535, 65535];
        let parts = Parts::new(Part { first: [0; 3], blocks: grid }, 1 << 16);
        let last = parts.get(parts.count() - 1);
        assert_eq!([0, 1, 2].map(|axis| last.first[axis] + last.blocks[axis]), grid);
    }
}
