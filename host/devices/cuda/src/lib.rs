//! The CUDA device. Internal to Warpbox: this API may change in any release.
//!
//! The driver is loaded when a device is opened, so nothing here needs CUDA to build. Each device's worker
//! thread puts operations on streams and watches them finish. It must never block, since it also
//! delivers cancellations; so calls that wait for running kernels are made only when none runs.

mod activity;
mod blas;
mod command;
mod device;
mod driver;
mod graphs;
mod lane;
mod memory;
mod outbox;
mod program;
mod survey;
#[cfg(test)]
mod tests;
mod unguarded;
mod watchdog;
mod worker;

pub use device::{Cuda, Options};
pub use driver::{ComputeMode, Cublas, Driver, GpuInfo};
pub use survey::Survey;

/// What the driver must find in the environment when it starts, for every stream to get a hardware
/// queue of its own, and for cuBLAS to load only the kernels that it uses: all of them would hold
/// launches up for seconds. Ours are loaded as they are looked up, and so never by a launch. Each queue
/// adds about 15 ms to starting the driver.
pub const ENVIRONMENT: &[(&str, &str)] =
    &[("CUDA_DEVICE_MAX_CONNECTIONS", "24"), ("CUDA_MODULE_LOADING", "LAZY")];
