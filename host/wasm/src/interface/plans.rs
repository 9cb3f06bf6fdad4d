//! `interface plans`. The calls that a recording takes in are linked with their own interfaces.

use warpbox_runtime::{Code, Error, Recording};
use wasmtime::Result;
use wasmtime::component::{LinkerInstance, Resource, WasmStr};

use super::arguments::resolve_typed;
use super::{answer, resource};
use crate::bindings::{Plan, element_type, wit};
use crate::{GpuContext, GpuView};

fn not_recording() -> Error {
    Code::InvalidArgument.because("no plan is being recorded; start one first")
}

fn recording(context: &mut GpuContext) -> warpbox_runtime::Result<&mut Recording> {
    context.recording.as_mut().ok_or_else(not_recording)
}

pub(super) fn link<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    resource::<T, Plan>(interface, "plan")?;
    link_recording(interface)?;
    link_keeping(interface)?;
    interface.func_wrap_async(
        "[method]plan.run",
        |mut store, (this, args): (Resource<Plan>, Vec<wit::TypedArg>)| {
            Box::new(async move {
                let gpu = store.data_mut().gpu();
                if let Err(error) = gpu.context.check_not_recording("run a plan") {
                    return answer(Err(error));
                }
                let plan = gpu.get(&this)?;
                match resolve_typed(&gpu, &args) {
                    Ok(args) => answer(gpu.context.storage().with_room(|| plan.run(&args)).await),
                    Err(failure) => answer(Err(failure.or_trap()?)),
                }
            })
        },
    )
}

fn link_recording<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    interface.func_wrap("start", |mut store, ()| {
        let context = store.data_mut().gpu().context;
        let checked = context.check_not_recording("start another plan");
        answer(checked.map(|()| context.recording = Some(context.tenant().record())))
    })?;
    interface.func_wrap("buffer-input", |mut store, (size, element): (u64, u32)| {
        let mut gpu = store.data_mut().gpu();
        let permit = gpu.context.handle_permit();
        let made = permit.and_then(|permit| {
            Ok((permit, recording(gpu.context)?.buffer_input(size, element_type(element)?)?))
        });
        gpu.hand_over(made)
    })?;
    interface.func_wrap("number-input", |mut store, ()| {
        let mut gpu = store.data_mut().gpu();
        let permit = gpu.context.handle_permit();
        let made = permit.and_then(|permit| Ok((permit, recording(gpu.context)?.number_input()?)));
        gpu.hand_over(made)
    })?;
    interface.func_wrap("finish", |mut store, ()| {
        let mut gpu = store.data_mut().gpu();
        let recording = gpu.context.recording.take().ok_or_else(not_recording);
        let made = recording.and_then(|recording| Ok((gpu.context.handle_permit()?, recording.finish())));
        gpu.hand_over(made)
    })?;
    interface.func_wrap("abandon", |mut store, ()| {
        store.data_mut().gpu().context.recording = None;
        Ok(())
    })
}

fn link_keeping<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    interface.func_wrap_async("put", |mut store, (key, value): (WasmStr, Resource<Plan>)| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            if let Err(error) = gpu.context.check_not_recording("store a plan") {
                return answer(Err(error));
            }
            let storage = gpu.context.storage();
            let plan = gpu.get(&value)?.clone();
            let key = key.to_str(&store)?;
            answer(storage.put_plan(&key, &plan).await)
        })
    })?;
    interface.func_wrap("get", |mut store, (key,): (WasmStr,)| {
        let context = store.data_mut().gpu().context;
        let permit = context.handle_permit();
        let storage = context.storage();
        let found = storage.get_plan(&key.to_str(&store)?);
        store.data_mut().gpu().hand_over_found(permit, found)
    })
}
