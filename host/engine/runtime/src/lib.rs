//! The Rust API of Warpbox: a [`Runtime`] owns some devices, and each [`Tenant`] of it has its own
//! buffers, modules and limits.
//!
//! A [`Tenant`] value runs one sequential program, and [`Tenant::invocation`] gives another for the same
//! user. Calls that start work return once it is queued, and the work runs in any order that gives the
//! sequential result. The futures here need no particular executor.

mod blas;
mod blocking;
mod buffer;
mod clock;
mod code_memory;
mod config;
mod context;
mod devices;
mod download;
mod engine;
mod host_copy;
mod invocation;
mod job;
mod launch;
#[doc(hidden)]
pub mod lending;
mod library;
mod limits;
mod mirror;
mod module;
mod module_code;
mod output;
mod pace;
mod record;
mod runtime;
mod signal;
mod stats;
mod storage;
mod tenant;
mod tenant_state;

pub use blas::Matrix;
#[doc(hidden)]
pub use blocking::poll_on_this_thread;
pub use buffer::{Buffer, Pending};
pub use config::Config;
pub use devices::DeviceChoice;
pub use download::Download;
pub use launch::{
    Arg, Descriptor, Kernel, Number, Packed, Parameter, Pointer, Split, Timing, TypedArg, TypedPointer,
    convert_arguments,
};
pub use limits::{DeviceLimits, Limits, check_size};
pub use module::{Module, only_kernel};
pub use runtime::Runtime;
pub use stats::Stats;
pub use tenant::Tenant;
pub use tenant_state::Usage;
#[doc(hidden)]
pub use warpbox_compile::with_processor_time;
pub use warpbox_compile::{CudaOptions, HELPER_ARGUMENT, run_helper};
pub use warpbox_cuda::ENVIRONMENT as CUDA_ENVIRONMENT;
pub use warpbox_device::{
    Code, Error, Isolation, NumberType, Product, Result, Shape, TensorElement, TensorLayout, Variant,
};
#[doc(hidden)]
pub use warpbox_ptx::Interrupt;
pub use warpbox_ptx::{ElementType, ParameterKind};
pub use warpbox_remote::Compression;
pub use warpbox_sched::fleet::Policy;
