//! The Rust API of Warpbox: a [`Runtime`] owns a device, and each [`Tenant`] of it has its own
//! buffers, modules and limits.
//!
//! A tenant's program is sequential. Calls that start work return once it is queued, and the work
//! runs in any order that gives the sequential result. The futures here need no particular executor.

mod arguments;
mod buffer;
mod config;
mod download;
mod engine;
mod job;
mod kernel;
mod limits;
mod module;
mod output;
mod record;
mod runtime;
mod signal;
mod storage;
mod tenant;

pub use arguments::{Arg, Packed, Pointer};
pub use buffer::{Buffer, Pending};
pub use config::{Config, DeviceChoice};
pub use download::Download;
pub use kernel::{Kernel, Parameter, Timing};
pub use limits::{DeviceLimits, Limits, check_size};
pub use module::{Module, compile_error, only_kernel};
pub use record::Stats;
pub use runtime::Runtime;
pub use tenant::Tenant;
pub use warpbox_compile::{CudaOptions, HELPER_ARGUMENT, run_helper};
pub use warpbox_cuda::ENVIRONMENT as CUDA_ENVIRONMENT;
pub use warpbox_device::{Code, Error, Result, Shape, Variant};
pub use warpbox_ptx::ParameterKind;
