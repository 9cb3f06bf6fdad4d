//! `interface store`. Keys and paths stay in the guest's memory until their length has been checked.

use wasmtime::Result;
use wasmtime::component::{LinkerInstance, Resource, WasmStr};

use super::answer;
use crate::GpuView;
use crate::bindings::Buffer;
use crate::handle::with_permit;

pub(super) fn link<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    interface.func_wrap_async(
        "load-file",
        |mut store, (path, offset, size): (WasmStr, u64, Option<u64>)| {
            Box::new(async move {
                let context = store.data_mut().gpu().context;
                let permit = context.handle_permit();
                let storage = context.storage();
                let path = path.to_str(&store)?;
                let made = with_permit(permit, storage.load_file(&path, offset, size)).await;
                store.data_mut().gpu().hand_over(made)
            })
        },
    )?;
    interface.func_wrap_async("put", |mut store, (key, value): (WasmStr, Resource<Buffer>)| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            if let Err(error) = gpu.context.check_not_recording("store a buffer") {
                return answer(Err(error));
            }
            let storage = gpu.context.storage();
            let value = gpu.get(&value)?.clone();
            let key = key.to_str(&store)?;
            answer(storage.put(&key, &value).await)
        })
    })?;
    interface.func_wrap("get", |mut store, (key,): (WasmStr,)| {
        let context = store.data_mut().gpu().context;
        let permit = context.handle_permit();
        let storage = context.storage();
        let found = storage.get(&key.to_str(&store)?);
        store.data_mut().gpu().hand_over_found(permit, found)
    })?;
    interface.func_wrap("remove", |mut store, (key,): (WasmStr,)| {
        let storage = store.data_mut().gpu().context.storage();
        answer(storage.remove(&key.to_str(&store)?))
    })
}
