//! `interface store`. Keys and paths stay in the guest's memory until their length has been checked.

use wasmtime::Result;
use wasmtime::component::{LinkerInstance, Resource, WasmStr};

use super::answer;
use crate::GpuView;
use crate::bindings::Buffer;
use crate::context::placed;

pub(super) fn link<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    interface.func_wrap_async(
        "load-file",
        |mut store, (path, offset, size): (WasmStr, u64, Option<u64>)| {
            Box::new(async move {
                let (place, own) = store.data_mut().gpu().context.detach();
                let path = path.to_str(&store)?;
                let made = placed(place, own.load_file(&path, offset, size)).await;
                store.data_mut().gpu().hand_over(made)
            })
        },
    )?;
    interface.func_wrap_async("put", |mut store, (key, value): (WasmStr, Resource<Buffer>)| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let ((_, own), value) = (gpu.context.detach(), gpu.get(&value)?.clone());
            let key = key.to_str(&store)?;
            answer(own.put(&key, &value).await)
        })
    })?;
    interface.func_wrap("get", |mut store, (key,): (WasmStr,)| {
        let (place, own) = store.data_mut().gpu().context.detach();
        let Some(found) = own.get(&key.to_str(&store)?).transpose() else { return Ok((Ok(None),)) };
        let (handle,) = store.data_mut().gpu().hand_over(found.and_then(|found| Ok((place?, found))))?;
        Ok((handle.map(Some),))
    })?;
    interface.func_wrap("remove", |mut store, (key,): (WasmStr,)| {
        let (_, own) = store.data_mut().gpu().context.detach();
        answer(own.remove(&key.to_str(&store)?))
    })
}
