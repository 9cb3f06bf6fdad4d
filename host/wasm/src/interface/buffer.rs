//! `resource buffer`. Bytes go straight between the guest's memory and the device's staging.

use warpbox_runtime::{Pending, Recording};
use wasmtime::component::{LinkerInstance, Resource, WasmList};
use wasmtime::{Result, StoreContextMut};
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
            let made = match &mut context.recording {
                Some(plan) => permit.and_then(|permit| Ok((permit, plan.zeroed(size)?))),
                None => with_permit(permit, storage.zeroed(size)).await,
            };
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
                match record_bytes(&mut store, &data, |plan, data| plan.write(&buffer, offset, data)) {
                    Some(outcome) => answer(outcome),
                    None => answer(buffer.write(offset, data.as_le_slice(&store)).await),
                }
            })
        },
    )?;
    compute.func_wrap_async("[method]buffer.fill", |mut store, (this, pattern): (This, WasmList<u8>)| {
        Box::new(async move {
            let buffer = store.data_mut().gpu().get(&this)?.clone();
            match record_bytes(&mut store, &pattern, |plan, pattern| plan.fill(&buffer, pattern)) {
                Some(outcome) => answer(outcome),
                None => answer(buffer.fill(pattern.as_le_slice(&store)).await),
            }
        })
    })?;
    compute.func_wrap_async("[method]buffer.copy-from", |mut store, (this, source): (This, This)| {
        Box::new(async move {
            let mut gpu = store.data_mut().gpu();
            if let Some(outcome) =
                gpu.record(|plan, gpu| answer(plan.copy(gpu.get(&this)?, gpu.get(&source)?)))
            {
                return outcome;
            }
            let buffer = gpu.get(&this)?;
            let source = gpu.get(&source)?;
            answer(buffer.copy_from(source).await)
        })
    })
}

/// As [`GpuContextView::record`](crate::GpuContextView), for a call with bytes in the guest's memory.
fn record_bytes<T: GpuView, R>(
    store: &mut StoreContextMut<T>,
    bytes: &WasmList<u8>,
    record: impl FnOnce(&mut Recording, &[u8]) -> R,
) -> Option<R> {
    let mut recording = store.data_mut().gpu().context.recording.take()?;
    let outcome = record(&mut recording, bytes.as_le_slice(&*store));
    store.data_mut().gpu().context.recording = Some(recording);
    Some(outcome)
}

fn link_waiters<T: GpuView>(compute: &mut LinkerInstance<T>) -> Result<()> {
    compute.func_wrap_async("[method]buffer.read", |mut store, (this, offset, size): (This, u64, u64)| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let view =
                gpu.context.check_not_recording("read a buffer").and(gpu.get(&this)?.slice(offset, size));
            Ok((Reading::start(view).await,))
        })
    })?;
    compute.func_wrap_async("[method]buffer.wait", |mut store, (this,): (This,)| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let buffer = gpu.get(&this)?;
            if let Err(error) = gpu.context.check_not_recording("wait for a buffer") {
                return answer(Err(error));
            }
            answer(buffer.wait().await)
        })
    })?;
    compute.func_wrap_async("[method]buffer.subscribe", |mut store, (this,): (This,)| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let buffer = gpu.get(&this)?;
            let permit = gpu.context.permit_unless_recording("wait for a buffer");
            let made = with_permit(permit, async { Ok(buffer.pending().await) }).await;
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
