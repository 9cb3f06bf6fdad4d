//! `interface blas`.

use warpbox_runtime::{Matrix, NumberType, Product};
use wasmtime::Result;
use wasmtime::component::LinkerInstance;

use super::answer;
use crate::GpuView;
use crate::bindings::blas as wit;

type Arguments = (wit::Product, wit::Matrix, wit::Matrix, wit::Matrix);

pub(super) fn link<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    interface.func_wrap_async("gemm", |mut store, (product, a, b, c): Arguments| {
        Box::new(async move {
            let mut gpu = store.data_mut().gpu();
            let buffers = [gpu.get(&a.data)?.clone(), gpu.get(&b.data)?.clone(), gpu.get(&c.data)?.clone()];
            let [a, b, c] = [(0, a), (1, b), (2, c)].map(|(index, matrix)| Matrix {
                data: &buffers[index],
                transposed: matrix.transposed,
                row_stride: matrix.row_stride,
                batch_stride: matrix.batch_stride,
            });
            if let Some(outcome) = gpu.record(|plan, _| plan.gemm(product.into(), a, b, c)) {
                return answer(outcome);
            }
            answer(gpu.context.tenant().gemm(product.into(), a, b, c).await)
        })
    })
}

impl From<wit::Product> for Product {
    fn from(wit::Product { element, m, n, k, batches, alpha, beta }: wit::Product) -> Self {
        let element = match element {
            wit::NumberType::Real16 => NumberType::F16,
            wit::NumberType::Bfloat16 => NumberType::Bf16,
            wit::NumberType::Real32 => NumberType::F32,
            wit::NumberType::Real64 => NumberType::F64,
        };
        Self { element, m, n, k, batches, alpha, beta }
    }
}
