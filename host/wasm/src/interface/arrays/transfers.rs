//! The functions that take arrays from bytes and buffers, and give them to guests and kernels.

use std::time::Instant;

use warpbox_array::element_named;
use wasmtime::Result;
use wasmtime::component::{LinkerInstance, Resource, WasmList};

use super::resolve::{Resolve, This};
use crate::GpuView;
use crate::bindings::{Buffer, Kernel, tensors as wit};
use crate::handle::with_permit;
use crate::interface::reading::Reading;

pub(super) fn link<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    type Source<Data> = (u32, Vec<u64>, Data);
    interface.func_wrap_async(
        "[static]array.from-bytes",
        |mut store, (element, shape, data): Source<WasmList<u8>>| {
            Box::new(async move {
                let context = store.data_mut().gpu().context;
                let permit = context.handle_permit();
                let storage = context.storage();
                let arrays = context.arrays.clone();
                let data = data.as_le_slice(&store);
                let made = with_permit(
                    permit,
                    storage.with_room(|| async {
                        arrays.upload(element_named(element.into())?, &shape, data).await
                    }),
                )
                .await;
                store.data_mut().gpu().hand_over(made)
            })
        },
    )?;
    interface.func_wrap_async(
        "[static]array.from-buffer",
        |mut store, (element, shape, source): Source<Resource<Buffer>>| {
            Box::new(async move {
                let gpu = store.data_mut().gpu();
                // A clone would count as another view, which might write to it.
                let source = gpu.get(&source)?;
                let permit = gpu.context.permit_unless_recording("make an array of a buffer");
                let storage = gpu.context.storage();
                let arrays = gpu.context.arrays.clone();
                let made = with_permit(
                    permit,
                    storage.with_room(|| async {
                        arrays.of_buffer(element_named(element.into())?, &shape, source).await
                    }),
                )
                .await;
                store.data_mut().gpu().hand_over(made)
            })
        },
    )?;
    interface.func_wrap_async(
        "[static]array.take-buffer",
        |mut store, (element, shape, source): Source<Resource<Buffer>>| {
            Box::new(async move {
                let context = store.data_mut().gpu().context;
                let source = context.table.delete(source)?.value;
                let permit = context.permit_unless_recording("make an array of a buffer");
                let storage = context.storage();
                let arrays = context.arrays.clone();
                let made = with_permit(
                    permit,
                    storage.with_room(|| async {
                        arrays.take_buffer(element_named(element.into())?, &shape, &source).await
                    }),
                )
                .await;
                store.data_mut().gpu().hand_over(made)
            })
        },
    )?;
    type Launch = (Resource<Kernel>, Vec<wit::KernelArgument>);
    interface.func_wrap_async("kernel-buffers", |mut store, (kernel, arguments): Launch| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let kernel = gpu.get(&kernel)?;
            let arguments = arguments.resolve(&gpu)?;
            let storage = gpu.context.storage();
            let context = &*gpu.context;
            let mut allowed = context.check_handles(arguments.len());
            if arguments.iter().any(|(parameter, _)| kernel.writes_through(*parameter)) {
                allowed = allowed.and_then(|()| context.check_not_recording("write to an array"));
            }
            let arrays = context.arrays.clone();
            let made = match allowed {
                Ok(()) => storage.with_room(|| arrays.kernel_buffers(kernel, &arguments)).await,
                Err(error) => Err(error),
            };
            store.data_mut().gpu().hand_over_all(made)
        })
    })?;
    interface.func_wrap_async("[method]array.read", |mut store, (this, start, count): (This, u64, u64)| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let began = Instant::now();
            let this = this.resolve(&gpu)?;
            let storage = gpu.context.storage();
            let arrays = &*gpu.context.arrays;
            let reading =
                Reading::start(storage.with_room(|| arrays.elements(&this, start, count)).await).await;
            Ok((reading.then(move || this.charge(began.elapsed())),))
        })
    })
}
