//! Workloads, each described once as a [`Plan`]. The guest runs a plan's steps in order and ignores
//! its streams; `warpbox-race` runs the same steps on those streams, as a hand-scheduled baseline.

mod check;
mod graphs;
mod grids;
mod plan;
mod random;
mod round;

pub use check::Check;
pub use plan::{Arg, Array, Event, Launch, Plan, Scalar, Shape, Step, Stream};
pub use random::Random;
pub use round::Round;

use grids::Threads::{PerElement, Striding};

/// How often the workload `tiny` repeats its sequence at [`Size::Full`].
pub const TINY_REPEATS: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    /// Small enough for the CPU device. Every element of a result is checked.
    Test,
    /// For a GPU. A sample of each result is checked.
    Full,
}

impl Size {
    fn pick<T>(self, full: T, test: T) -> T {
        if self == Self::Full { full } else { test }
    }
}

type Describe = fn(Size) -> Plan;

const WORKLOADS: [(&str, Describe); 20] = [
    ("vec", graphs::vec::plan),
    ("bs", graphs::bs::plan),
    ("ml", graphs::ml::plan),
    ("cg", graphs::cg::plan),
    ("mul", graphs::mul::plan),
    ("img", graphs::img::plan),
    ("hits", graphs::hits::plan),
    ("dl", graphs::dl::plan),
    ("tiny", graphs::tiny::plan),
    ("matmul", |size| grids::matmul::plan(size, PerElement)),
    ("matmul-stride", |size| grids::matmul::plan(size, Striding)),
    ("stencil", |size| grids::stencil::plan(size, PerElement)),
    ("stencil-stride", |size| grids::stencil::plan(size, Striding)),
    ("convolution", |size| grids::convolution::plan(size, PerElement)),
    ("convolution-stride", |size| grids::convolution::plan(size, Striding)),
    ("nbody", |size| grids::nbody::plan(size, PerElement)),
    ("nbody-stride", |size| grids::nbody::plan(size, Striding)),
    ("black-scholes", |size| grids::black_scholes::plan(size, PerElement)),
    ("black-scholes-stride", |size| grids::black_scholes::plan(size, Striding)),
    ("black-scholes-pipeline", grids::black_scholes::pipeline),
];

/// Makes a workload's inputs and its CPU reference, which takes seconds at [`Size::Full`].
pub fn plan(name: &str, size: Size) -> Result<Plan, String> {
    match WORKLOADS.iter().find(|(known, _)| *known == name) {
        Some((_, describe)) => Ok(describe(size)),
        None => {
            Err(format!("no workload is called `{name}`; try {}", WORKLOADS.map(|(name, _)| name).join(", ")))
        }
    }
}
