//! `interface offload`.

use warpbox_array::{Call, Plan, Tolerance};
use wasmtime::Result;
use wasmtime::component::LinkerInstance;

use super::{Resolve, This, answer};
use crate::GpuView;
use crate::bindings::offload as wit;

pub(crate) fn link<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    interface.func_wrap_async(
        "begin",
        |mut store, (name, call, inputs): (String, wit::Call, Vec<This>)| {
            Box::new(async move {
                let (gpu, wit::Call { size, upload_bytes, download_bytes }) = (store.data_mut().gpu(), call);
                let (inputs, arrays, calls) =
                    (inputs.resolve(&gpu)?, &*gpu.context.arrays, &gpu.context.calls);
                let ((_, own), call) = (gpu.context.detach(), Call { size, upload_bytes, download_bytes });
                let plan = own.with_room(|| calls.begin(arrays, &name, call, &inputs)).await;
                answer(plan.map(|Plan { side, ticket, repeats }| wit::Plan {
                    side: side.into(),
                    ticket,
                    repeats,
                }))
            })
        },
    )?;
    interface.func_wrap_async("finish", |mut store, (ticket, results): (u64, Vec<This>)| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let (results, (_, own)) = (results.resolve(&gpu)?, gpu.context.detach());
            let (arrays, calls) = (&*gpu.context.arrays, &gpu.context.calls);
            answer(own.with_room(|| calls.finish(arrays, ticket, &results)).await)
        })
    })?;
    type Comparison = (String, This, This, Option<wit::Tolerance>);
    interface.func_wrap_async("compare", |mut store, (name, cpu, twin, tolerance): Comparison| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let (cpu, twin, arrays) = (cpu.resolve(&gpu)?, twin.resolve(&gpu)?, &*gpu.context.arrays);
            let tolerance =
                tolerance.map(|wit::Tolerance { relative, absolute }| Tolerance { relative, absolute });
            let (_, own) = gpu.context.detach();
            answer(own.with_room(|| arrays.compare(&name, &cpu, &twin, tolerance)).await)
        })
    })
}
