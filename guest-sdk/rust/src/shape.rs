//! The grid and block of a launch.

use crate::sys::compute::{Dim3, LaunchShape};

/// A size in one, two or three dimensions: `8`, `(8, 4)` or `(8, 4, 2)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent(pub [u32; 3]);

impl From<u32> for Extent {
    fn from(x: u32) -> Self {
        Self([x, 1, 1])
    }
}

impl From<(u32, u32)> for Extent {
    fn from((x, y): (u32, u32)) -> Self {
        Self([x, y, 1])
    }
}

impl From<(u32, u32, u32)> for Extent {
    fn from(sizes: (u32, u32, u32)) -> Self {
        Self(sizes.into())
    }
}

/// The grid and block of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    grid: Extent,
    block: Extent,
    shared_bytes: u32,
}

impl Shape {
    /// As in CUDA's `<<<grid, block>>>`.
    pub fn new(grid: impl Into<Extent>, block: impl Into<Extent>) -> Self {
        Self { grid: grid.into(), block: block.into(), shared_bytes: 0 }
    }

    /// Enough blocks of 256 threads to give each of `size` elements a thread, and maybe some more.
    /// The blocks are 256, 16 × 16 or 8 × 8 × 4, by the last dimension that is above 1.
    pub fn covering(size: impl Into<Extent>) -> Self {
        let Extent(size) = size.into();
        let block = match size {
            [_, _, depth] if depth > 1 => [8, 8, 4],
            [_, height, _] if height > 1 => [16, 16, 1],
            _ => [256, 1, 1],
        };
        Self::new(Extent([0, 1, 2].map(|axis| size[axis].div_ceil(block[axis]))), Extent(block))
    }

    /// With dynamic shared memory for each block.
    pub fn shared_bytes(self, shared_bytes: u32) -> Self {
        Self { shared_bytes, ..self }
    }
}

impl From<Shape> for LaunchShape {
    fn from(shape: Shape) -> Self {
        let dim3 = |Extent([x, y, z])| Dim3 { x, y, z };
        Self { grid: dim3(shape.grid), block: dim3(shape.block), shared_bytes: shape.shared_bytes }
    }
}

#[cfg(test)]
mod tests {
    use super::Shape;

    #[test]
    fn covering_rounds_up_in_each_dimension() {
        assert_eq!(Shape::covering(257), Shape::new(2, 256));
        assert_eq!(Shape::covering(0), Shape::new(0, 256));
        assert_eq!(Shape::covering(u32::MAX), Shape::new(1 << 24, 256));
        assert_eq!(Shape::covering((32, 17)), Shape::new((2, 2), (16, 16)));
        assert_eq!(Shape::covering((9, 1, 5)), Shape::new((2, 1, 2), (8, 8, 4)));
    }
}
