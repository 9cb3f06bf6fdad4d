//! `resource buffer`. Bytes go straight between the guest's memory and the device's staging.

use warpbox_runtime::Pending;
use wasmtime::Result;
use wasmtime::component::{LinkerInstance, Resource, WasmList};
use wasmtime_wasi::p2::{Pollable, subscribe};

use super::answer;
use super::reading::Reading;
use crate::GpuView;
use crate::bindings::Buffer;
use crate::handle::{Handle, with_permit};

type This = Resource<Buffer>;

#[wasmtime_wasi::async_trait]
impl Pollable for Handle<Pending> {
    async fn ready(&mut self) {
        self.value.over().await;
    }
}

pub(super) fn link<T: GpuView>(compute: &mut LinkerInstance<T>) -> Result<()> {
    link_makers(compute)?;
    link_writers(compute)?;
    link_waiters(compute)?;
    compute.func_wrap("[method]buffer.size", |mut store, (this,): (This,)| {
        Ok((store.data_mut().gpu().get(&this)?.size(),))
    })
}

fn link_makers<T: GpuView>(compute: &mut LinkerInstance<T>) -> Result<()> {
    compute.func_wrap_async("[static]buffer.zeroed", |mut store, (size,): (u64,)| {
        Box::new(async move {
            let context = store.data_mut().gpu().context;
            let permit = context.handle_permit();
            let storage = context.storage();
            let made = with_permit(permit, storage.zeroed(size)).await;
            store.data_mut().gpu().hand_over(made)
        })
    })?;
    compute.func_wrap_async("[static]buffer.from-bytes", |mut store, (data,): (WasmList<u8>,)| {
        Box::new(async move {
            let context = store.data_mut().gpu().context;
            let permit = context.handle_permit();
            let storage = context.storage();
            let data = data.as_le_slice(&store);
            let made =
                with_permit(permit, storage.with_room(|| storage.tenant.buffer_from_bytes(data))).await;
            store.data_mut().gpu().hand_over(made)
        })
    })?;
    compute.func_wrap("[method]buffer.slice", |mut store, (this, offset, size): (This, u64, u64)| {
        let mut gpu = store.data_mut().gpu();
        let view = gpu.get(&this)?.slice(offset, size);
        gpu.hand_over(view.and_then(|view| Ok((gpu.context.handle_permit()?, view))))
    })?;
    compute.func_wrap("[method]buffer.read-only", |mut store, (this,): (This,)| {
        let mut gpu = store.data_mut().gpu();
        let view = gpu.get(&this)?.read_only();
        gpu.hand_over(gpu.context.handle_permit().map(|permit| (permit, view)))
    })
}

fn link_writers<T: GpuView>(compute: &mut LinkerInstance<T>) -> Result<()> {
    compute.func_wrap_async(
        "[method]buffer.write",
        |mut store, (this, offset, data): (This, u64, WasmList<u8>)| {
            Box::new(async move {
                let buffer = store.data_mut().gpu().get(&this)?.clone();
                let data = data.as_le_slice(&store);
                answer(buffer.write(offset, data).await)
            })
        },
    )?;
    compute.func_wrap_async("[method]buffer.fill", |mut store, (this, pattern): (This, WasmList<u8>)| {
        Box::new(async move {
            let buffer = store.data_mut().gpu().get(&this)?.clone();
            let pattern = pattern.as_le_slice(&store);
            answer(buffer.fill(pattern).await)
        })
    })?;
    compute.func_wrap_async("[method]buffer.copy-from", |mut store, (this, source): (This, This)| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let buffer = gpu.get(&this)?;
            let source = gpu.get(&source)?;
            answer(buffer.copy_from(source).await)
        })
    })
}

fn link_waiters<T: GpuView>(compute: &mut LinkerInstance<T>) -> Result<()> {
    compute.func_wrap_async("[method]buffer.read", |mut store, (this, offset, size): (This, u64, u64)| {
        Box::new(async move {
            let view = store.data_mut().gpu().get(&this)?.slice(offset, size);
            Ok((Reading::start(view).await,))
        })
    })?;
    compute.func_wrap_async("[method]buffer.wait", |mut store, (this,): (This,)| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let buffer = gpu.get(&this)?;
            answer(buffer.wait().await)
        })
    })?;
    compute.func_wrap_async("[method]buffer.subscribe", |mut store, (this,): (This,)| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let buffer = gpu.get(&this)?;
            let made = with_permit(gpu.context.handle_permit(), async { Ok(buffer.pending().await) }).await;
            answer(match made {
                Ok((permit, pending)) => {
                    let pending = gpu.table.push(Handle::new(permit, pending))?;
                    Ok(subscribe(gpu.table, pending)?)
                }
                Err(error) => Err(error),
            })
        })
    })
}
