//! Buffers and CUDA kernels for Rust programs that run on Warpbox. Build for `wasm32-wasip2`.
//!
//! ```no_run
//! use warpbox::{Buffer, Module, Shape};
//!
//! let source = "__global__ void twice(int n, float* x) {
//!     int i = blockIdx.x * blockDim.x + threadIdx.x;
//!     if (i < n) x[i] *= 2;
//! }";
//! let twice = Module::from_cuda(source)?.kernel("twice")?;
//! let x = Buffer::from_slice(&[1.0f32, 2.0, 3.0])?;
//! twice.launch(Shape::covering(3), (3, &x))?;
//! assert_eq!(x.to_vec()?, [2.0, 4.0, 6.0]);
//! # Ok::<(), warpbox::Error>(())
//! ```
//!
//! The program is sequential. Launches, writes, fills and copies return at once; the host runs them
//! in any order that gives the sequential result, and a read waits only for the work that it needs.

mod args;
pub mod array;
pub mod blas;
mod buffer;
pub mod compile;
mod element;
mod error;
#[cfg(feature = "http")]
pub mod http;
mod kernel;
mod lowering;
pub mod model;
pub mod offload;
mod plan;
mod range;
mod shape;
pub mod store;
pub mod tensor_map;
mod values;

/// The raw bindings of the WIT, for what this crate does not wrap.
#[allow(unsafe_code, clippy::all, clippy::undocumented_unsafe_blocks)]
pub mod sys {
    wit_bindgen::generate!({ path: "wit", world: "warpbox:gpu/imports", generate_all });

    pub use self::warpbox::gpu::{blas, compute, models, offloading, plans, store, tensor_map, tensors};
}

pub use args::{Args, Argument, Null, Packed, Pointer};
pub use array::Array;
pub use buffer::{Buffer, Pending};
pub use bytemuck::{self, Pod};
pub use compile::{Compiled, compile};
pub use error::{Error, ErrorCode, Result};
#[cfg(feature = "half")]
pub use half;
pub use kernel::{CudaOptions, Kernel, Module, Timing};
pub use lowering::Arg;
pub use model::Model;
pub use plan::{Inputs, NumberInput, Plan};
pub use shape::{Extent, Shape};
pub use sys::compute::{DeviceLimits, Parameter, ParameterKind, limits};
pub use values::Values;

/// Waits for all the program's work, and returns the first failure that no call has returned yet.
pub fn synchronize() -> Result<()> {
    Ok(sys::compute::synchronize()?)
}
