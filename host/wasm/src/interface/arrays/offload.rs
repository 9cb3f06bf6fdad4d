//! `interface offloading`.

use warpbox_array::{Call, Plan, Side, Tolerance};
use wasmtime::Result;
use wasmtime::component::LinkerInstance;

use super::answer;
use super::resolve::{Resolve, This};
use crate::GpuView;
use crate::bindings::offloading as wit;

pub(crate) fn link<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    interface.func_wrap_async(
        "begin",
        |mut store, (name, call, inputs): (String, wit::Call, Vec<This>)| {
            Box::new(async move {
                let gpu = store.data_mut().gpu();
                let wit::Call { size, upload_bytes, download_bytes } = call;
                let inputs = inputs.resolve(&gpu)?;
                let arrays = &*gpu.context.arrays;
                let calls = &gpu.context.calls;
                let storage = gpu.context.storage();
                let call = Call { size, upload_bytes, download_bytes };
                let plan = storage.with_room(|| calls.begin(arrays, &name, call, &inputs)).await;
                answer(plan.map(|Plan { side, ticket, repeats }| wit::Plan {
                    side: if side == Side::Cpu { wit::Side::Cpu } else { wit::Side::Gpu },
                    ticket,
                    repeats,
                }))
            })
        },
    )?;
    interface.func_wrap_async("finish", |mut store, (ticket, results): (u64, Vec<This>)| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let results = results.resolve(&gpu)?;
            let storage = gpu.context.storage();
            let arrays = &*gpu.context.arrays;
            let calls = &gpu.context.calls;
            answer(storage.with_room(|| calls.finish(arrays, ticket, &results)).await)
        })
    })?;
    interface.func_wrap("begin-exact", |mut store, ()| {
        store.data_mut().gpu().context.arrays.begin_exact();
        Ok(())
    })?;
    interface.func_wrap_async("end-exact", |mut store, (results,): (Vec<This>,)| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let results = results.resolve(&gpu)?;
            let storage = gpu.context.storage();
            let arrays = &*gpu.context.arrays;
            let outcome = storage.with_room(|| arrays.check_exact(&results)).await;
            arrays.end_exact();
            answer(outcome)
        })
    })?;
    type Comparison = (String, This, This, Option<wit::Tolerance>);
    interface.func_wrap_async("compare", |mut store, (name, cpu, twin, tolerance): Comparison| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let cpu = cpu.resolve(&gpu)?;
            let twin = twin.resolve(&gpu)?;
            let arrays = &*gpu.context.arrays;
            let tolerance =
                tolerance.map(|wit::Tolerance { relative, absolute }| Tolerance { relative, absolute });
            let storage = gpu.context.storage();
            answer(storage.with_room(|| arrays.compare(&name, &cpu, &twin, tolerance)).await)
        })
    })
}
