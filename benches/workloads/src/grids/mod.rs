//! Programs of one large grid at a time, for splitting and paging.

pub mod black_scholes;
pub mod convolution;
pub mod matmul;
pub mod nbody;
pub mod stencil;

use crate::{Shape, Size};

#[derive(Clone, Copy)]
pub enum Threads {
    PerElement,
    /// A fixed grid loops over the elements, so its blocks' writes interleave.
    Striding,
}

impl Threads {
    /// The kernel and its shape, given those for a thread per element and the kernel that strides.
    fn choose(
        self,
        size: Size,
        each: (&'static str, Shape),
        striding: &'static str,
    ) -> (&'static str, Shape) {
        match self {
            Self::PerElement => each,
            Self::Striding => {
                (striding, Shape { grid: (size.pick(1024, 4), 1), block: (32 * size.pick(8, 1), 1) })
            }
        }
    }
}
