//! Links each function of the WIT.
//!
//! Each looks up its handles in the guest's table, calls the runtime, and returns the runtime's error as a value.
//! One that makes a resource takes a handle permit first, so that a guest at its limit causes no work.

mod arguments;
mod arrays;
mod blas;
mod buffer;
mod kernel;
mod missing;
mod models;
mod module;
mod nn;
mod plans;
mod reading;
mod store;
mod tensor_map;

use wasmtime::component::{Linker, LinkerInstance, Resource, ResourceType};
use wasmtime::{Result, StoreContextMut};

pub use self::missing::instantiate_pre;
use crate::GpuView;
use crate::bindings::{Answer, Buffer, Descriptor, Kernel, Module, Timing, wit};

/// Adds `warpbox:gpu` and `wasi:nn` to a linker that has WASI 0.2. Guests must be called with the `async` methods.
///
/// wasmtime traps on a call that passes more than 128 MiB, so raise `Store::set_hostcall_fuel` for
/// guests that write more than that at once.
pub fn add_to_linker<T: GpuView>(linker: &mut Linker<T>) -> Result<()> {
    arrays::link(&mut linker.instance("warpbox:gpu/tensors@0.1.0")?)?;
    arrays::offload::link(&mut linker.instance("warpbox:gpu/offloading@0.1.0")?)?;
    blas::link(&mut linker.instance("warpbox:gpu/blas@0.1.0")?)?;
    models::link(&mut linker.instance("warpbox:gpu/models@0.1.0")?)?;
    nn::link(linker)?;
    plans::link(&mut linker.instance("warpbox:gpu/plans@0.1.0")?)?;
    tensor_map::link(&mut linker.instance("warpbox:gpu/tensor-map@0.1.0")?)?;
    let mut compute = linker.instance("warpbox:gpu/compute@0.1.0")?;
    resource::<T, Buffer>(&mut compute, "buffer")?;
    resource::<T, Module>(&mut compute, "module")?;
    resource::<T, Kernel>(&mut compute, "kernel")?;
    resource::<T, Timing>(&mut compute, "timing")?;
    resource::<T, Descriptor>(&mut compute, "descriptor")?;
    buffer::link(&mut compute)?;
    module::link(&mut compute)?;
    kernel::link(&mut compute)?;
    compute.func_wrap("limits", |mut store, ()| {
        Ok((wit::DeviceLimits::from(store.data_mut().gpu().context.tenant().device_limits()),))
    })?;
    compute.func_wrap_async("synchronize", |mut store, ()| {
        Box::new(async move {
            let context = store.data_mut().gpu().context;
            if let Err(error) = context.check_not_recording("synchronize") {
                return answer(Err(error));
            }
            answer(context.tenant().synchronize().await)
        })
    })?;
    store::link(&mut linker.instance("warpbox:gpu/store@0.1.0")?)
}

fn resource<T: GpuView, R: Send + 'static>(instance: &mut LinkerInstance<T>, name: &str) -> Result<()> {
    instance.resource(name, ResourceType::host::<R>(), |mut store: StoreContextMut<T>, index| {
        store.data_mut().gpu().context.table.delete(Resource::<R>::new_own(index))?;
        Ok(())
    })
}

fn answer<V>(result: warpbox_runtime::Result<V>) -> Result<(Answer<V>,)> {
    Ok((result.map_err(Into::into),))
}
