//! The host's side of `wit/arrays.wit` and `wit/offload.wit`, which describe each operation.
//! Internal to Warpbox: this API may change in any release.
//!
//! `graph` notes operations and applies NumPy's rules, `fuse` turns a graph into launches, and `emit` writes
//! their PTX. That is loaded like any guest's, so nothing here is trusted to keep within its buffers.

mod emit;
mod fuse;
mod graph;
mod kinds;
mod offload;
mod pace;

use std::sync::Arc;

use warpbox_runtime::{DeviceLimits, Tenant};

pub use self::graph::{Array, Operand, Subscript};
pub use self::kinds::{Binary, Element, Reduction, Unary};
pub use self::offload::{Call, Calls, Costs, Plan, Side, Tolerance};

/// Makes and computes the arrays of one sequential program.
pub struct Arrays {
    tenant: Arc<Tenant>,
    /// Its quota, or all that the devices have.
    memory_bytes: u64,
    is_accelerated: bool,
    kernels: fuse::Kernels,
    summaries: graph::Summaries,
    /// Each node, and each part of an assembly, holds a clone, which counts them.
    spares: Arc<fuse::Spares>,
}

impl Arrays {
    pub fn new(tenant: Arc<Tenant>) -> Self {
        let DeviceLimits { memory_quota_bytes: memory_bytes, accelerated: is_accelerated, .. } =
            tenant.device_limits();
        // Nothing that the guest has dropped may count towards a quota.
        let spare_bytes = if tenant.limits().gpu_memory.is_some() { 0 } else { memory_bytes / 16 };
        let spares = Arc::new(fuse::Spares::new(spare_bytes));
        let (kernels, summaries) = Default::default();
        Self { tenant, memory_bytes, is_accelerated, kernels, summaries, spares }
    }
}
