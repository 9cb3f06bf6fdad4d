//! `interface tensor-map`.

use warpbox_runtime::{TensorElement, TensorLayout};
use wasmtime::Result;
use wasmtime::component::{LinkerInstance, Resource};

use crate::GpuView;
use crate::bindings::Buffer;
use crate::bindings::tensor_map::{ElementType, Layout};

pub(super) fn link<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    interface.func_wrap("tiled", |mut store, (tensor, layout): (Resource<Buffer>, Layout)| {
        let mut gpu = store.data_mut().gpu();
        let made = gpu.get(&tensor)?.tensor_map(layout.into());
        gpu.hand_over(made.and_then(|map| Ok((gpu.context.handle_permit()?, map))))
    })
}

impl From<Layout> for TensorLayout {
    fn from(layout: Layout) -> Self {
        let Layout {
            dimensions,
            strides,
            tile,
            steps,
            swizzle_bytes,
            l2_promotion_bytes,
            fills_with_nan,
            ..
        } = layout;
        let element = match layout.element {
            ElementType::Uint8 => TensorElement::U8,
            ElementType::Uint16 => TensorElement::U16,
            ElementType::Uint32 => TensorElement::U32,
            ElementType::Int32 => TensorElement::I32,
            ElementType::Uint64 => TensorElement::U64,
            ElementType::Int64 => TensorElement::I64,
            ElementType::Real16 => TensorElement::F16,
            ElementType::Bfloat16 => TensorElement::Bf16,
            ElementType::Real32 => TensorElement::F32,
            ElementType::Tfloat32 => TensorElement::Tf32,
            ElementType::Real64 => TensorElement::F64,
        };
        Self { element, dimensions, strides, tile, steps, swizzle_bytes, l2_promotion_bytes, fills_with_nan }
    }
}
