//! Links each function of the WIT.

mod buffer;
mod kernel;
mod module;
mod reading;

use wasmtime::component::{Linker, LinkerInstance, Resource, ResourceType, WasmStr};
use wasmtime::{Result, StoreContextMut};

use crate::GpuView;
use crate::bindings::{Answer, Buffer, Kernel, Module, Timing, wit};

/// Adds `warpbox:gpu` to a linker that has WASI 0.2. Guests must be called with the `async` methods.
///
/// wasmtime traps on a call that passes more than 128 MiB, so raise `Store::set_hostcall_fuel` for
/// guests that write more than that at once.
pub fn add_to_linker<T: GpuView>(linker: &mut Linker<T>) -> Result<()> {
    let mut compute = linker.instance("warpbox:gpu/compute@0.1.0")?;
    resource::<T, Buffer>(&mut compute, "buffer")?;
    resource::<T, Module>(&mut compute, "module")?;
    resource::<T, Kernel>(&mut compute, "kernel")?;
    resource::<T, Timing>(&mut compute, "timing")?;
    resource::<T, wit::Descriptor>(&mut compute, "descriptor")?;
    buffer::link(&mut compute)?;
    module::link(&mut compute)?;
    kernel::link(&mut compute)?;
    compute.func_wrap("limits", |mut store, ()| {
        Ok((wit::DeviceLimits::from(store.data_mut().gpu().context.tenant().device_limits()),))
    })?;
    compute.func_wrap_async("synchronize", |mut store, ()| {
        Box::new(async move { answer(store.data_mut().gpu().context.tenant().synchronize().await) })
    })?;
    link_store(&mut linker.instance("warpbox:gpu/store@0.1.0")?)
}

fn resource<T: GpuView, R: Send + 'static>(instance: &mut LinkerInstance<T>, name: &str) -> Result<()> {
    instance.resource(name, ResourceType::host::<R>(), |mut store: StoreContextMut<T>, index| {
        store.data_mut().gpu().table.delete(Resource::<R>::new_own(index))?;
        Ok(())
    })
}

fn answer<V>(result: warpbox_runtime::Result<V>) -> Result<(Answer<V>,)> {
    Ok((result.map_err(Into::into),))
}

/// `store` keeps data between invocations of a served function, and this host has none. It is
/// linked so that guests which import the whole world can start.
fn link_store<T: GpuView>(store: &mut LinkerInstance<T>) -> Result<()> {
    fn absent<V>() -> Result<(Answer<V>,)> {
        answer(Err(warpbox_runtime::Code::Unsupported
            .because("this host has no `store`; read the file in the guest, and write it to a buffer")))
    }
    store.func_wrap("load-file", |_, _: (WasmStr, u64, Option<u64>)| absent::<Resource<Buffer>>())?;
    store.func_wrap("put", |_, _: (WasmStr, Resource<Buffer>)| absent::<()>())?;
    store.func_wrap("get", |_, _: (WasmStr,)| absent::<Option<Resource<Buffer>>>())?;
    store.func_wrap("remove", |_, _: (WasmStr,)| absent::<()>())
}
