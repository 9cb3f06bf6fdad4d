//! The WIT's types, and their counterparts in the runtime.

use warpbox_runtime as runtime;

pub(crate) use self::generated::warpbox::gpu::compute as wit;
pub(crate) use self::generated::warpbox::gpu::tensor_map;
pub(crate) use self::generated::warpbox::gpu::{blas, models, offloading, tensors};
use crate::handle::Handle;

pub type Array = Handle<warpbox_array::Array>;
pub type Buffer = Handle<runtime::Buffer>;
pub type Compiled = Handle<warpbox_array::Compiled>;
pub type Descriptor = Handle<runtime::Descriptor>;
pub type Model = Handle<warpbox_model::Model>;
pub type Module = Handle<runtime::Module>;
pub type Kernel = Handle<runtime::Kernel>;
pub type Plan = Handle<runtime::Plan>;
pub type Timing = Handle<runtime::Timing>;

/// Only its types are used. The functions are linked by hand, so that bulk data is copied just once.
mod generated {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "warpbox:gpu/imports",
        with: {
            "wasi:io": wasmtime_wasi::p2::bindings::io,
            "warpbox:gpu/tensors.array": super::Array,
            "warpbox:gpu/tensors.compiled": super::Compiled,
            "warpbox:gpu/compute.buffer": super::Buffer,
            "warpbox:gpu/compute.descriptor": super::Descriptor,
            "warpbox:gpu/compute.module": super::Module,
            "warpbox:gpu/compute.kernel": super::Kernel,
            "warpbox:gpu/compute.timing": super::Timing,
            "warpbox:gpu/models.model": super::Model,
            "warpbox:gpu/plans.plan": super::Plan,
        },
        imports: { default: async | trappable },
    });
}

pub(crate) type Answer<T> = Result<T, wit::Error>;

impl From<runtime::Error> for wit::Error {
    fn from(error: runtime::Error) -> Self {
        macro_rules! same {
            ($($name:ident)*) => {
                match error.code() {
                    $(runtime::Code::$name => wit::ErrorCode::$name,)*
                    _ => wit::ErrorCode::Other,
                }
            };
        }
        let code = same!(InvalidArgument NotFound CompileFailed KernelRejected KernelFault TimedOut QuotaExceeded
            OutOfMemory DeviceLost Unsupported AccessDenied Cancelled);
        let details = error.details().map(|(name, value)| (name.into(), value.into())).collect();
        Self { code, message: error.message().into(), details }
    }
}

impl From<wit::LaunchShape> for runtime::Shape {
    fn from(wit::LaunchShape { grid, block, shared_bytes }: wit::LaunchShape) -> Self {
        Self { grid: [grid.x, grid.y, grid.z], block: [block.x, block.y, block.z], shared_bytes }
    }
}

impl From<wit::CudaOptions> for runtime::CudaOptions {
    fn from(wit::CudaOptions { compiler_flags, headers, instantiations }: wit::CudaOptions) -> Self {
        Self { compiler_flags, headers, instantiations }
    }
}

impl From<runtime::Parameter> for wit::Parameter {
    fn from(parameter: runtime::Parameter) -> Self {
        let kind = match parameter.kind {
            runtime::ParameterKind::Pointer => wit::ParameterKind::Pointer,
            runtime::ParameterKind::Integer => wit::ParameterKind::Integer,
            runtime::ParameterKind::Floating => wit::ParameterKind::Floating,
            _ => wit::ParameterKind::Bytes,
        };
        Self { kind, size: parameter.size }
    }
}

/// The type that an `element` of the WIT's `typed-arg` names. It is `None` for bytes.
pub(crate) fn element_type(code: u32) -> runtime::Result<Option<runtime::ElementType>> {
    use runtime::ElementType::*;
    const FROM_ONE: [runtime::ElementType; 13] =
        [Bool, Int8, Uint8, Int16, Uint16, Int32, Uint32, Int64, Uint64, Float16, Bfloat16, Float32, Float64];
    let Some(index) = code.checked_sub(1) else { return Ok(None) };
    match FROM_ONE.get(index as usize) {
        Some(element) => Ok(Some(*element)),
        None => Err(runtime::Code::Unsupported.because(format!(
            "this host knows no element type {code}; upgrade it, or pass the data as bytes"
        ))),
    }
}

/// The WIT's `element` for a type.
pub(crate) fn element_code(element: warpbox_array::Element) -> u32 {
    element as u32 + 1
}

impl From<runtime::DeviceLimits> for wit::DeviceLimits {
    fn from(limits: runtime::DeviceLimits) -> Self {
        Self {
            compute_capability: limits.compute_capability,
            multiprocessors: limits.multiprocessors,
            max_threads_per_block: limits.max_threads_per_block,
            max_shared_bytes: limits.max_shared_bytes,
            memory_quota_bytes: limits.memory_quota_bytes,
            kernel_timeout_ns: nanoseconds(limits.kernel_timeout),
            dedicated: limits.dedicated,
            accelerated: limits.accelerated,
        }
    }
}

pub(crate) fn nanoseconds(time: std::time::Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}
