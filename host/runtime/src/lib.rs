//! The Rust API of Warpbox: a [`Runtime`] owns some devices, and each [`Tenant`] of it has its own
//! buffers, modules and limits.
//!
//! A tenant's program is sequential. Calls that start work return once it is queued, and the work
//! runs in any order that gives the sequential result. The futures here need no particular executor.

mod account;
mod blas;
mod buffer;
mod config;
mod context;
mod devices;
mod download;
mod engine;
mod job;
mod launch;
#[doc(hidden)]
pub mod lending;
mod library;
mod limits;
mod mirror;
mod module;
mod output;
mod record;
mod runtime;
mod share;
mod signal;
mod stats;
mod storage;
mod tenant;

pub use blas::Matrix;
pub use buffer::{Buffer, Pending};
pub use config::Config;
pub use devices::DeviceChoice;
pub use download::Download;
pub use launch::{Arg, Descriptor, Kernel, Packed, Parameter, Pointer, Split, Timing};
pub use limits::{DeviceLimits, Limits, check_size};
pub use module::{Module, compile_error, only_kernel};
pub use runtime::Runtime;
pub use share::Usage;
pub use stats::Stats;
pub use tenant::Tenant;
pub use warpbox_compile::{CudaOptions, HELPER_ARGUMENT, run_helper};
pub use warpbox_cuda::ENVIRONMENT as CUDA_ENVIRONMENT;
pub use warpbox_device::{
    Code, Error, Isolation, NumberType, Product, Result, Shape, TensorElement, TensorLayout, Variant,
};
pub use warpbox_ptx::ParameterKind;
pub use warpbox_remote::Compression;
pub use warpbox_sched::fleet::Policy;
