//! `interface tensors` and `interface offloading`.

pub(super) mod offload;
mod resolve;
mod transfers;

use warpbox_array::Placement;
use wasmtime::Result;
use wasmtime::component::{LinkerInstance, Resource};

use self::resolve::{Resolve, This};
use super::{answer, resource};
use crate::GpuView;
use crate::bindings::{self, element_code, tensors as wit};
use crate::handle::with_permit;

/// Links functions that may have to compute, and so to make room for results. Parameters marked `=>` are resolved. Each
/// gives `one` new handle, `several`, or `nothing`.
macro_rules! functions {
    ($interface:ident, $arrays:ident; $($name:literal ($($parameter:ident: $ty:ty $(=> $resolve:ident)?),*) -> $gives:ident $call:expr;)*) => {$(
        $interface.func_wrap_async($name, |mut store, ($($parameter,)*): ($($ty,)*)| {
            Box::new(async move {
                let gpu = store.data_mut().gpu();
                $($(let $parameter = $parameter.$resolve(&gpu)?;)?)*
                let storage = gpu.context.storage();
                let $arrays = gpu.context.arrays.clone();
                functions!(@$gives store, storage.with_room(|| $call))
            })
        })?;
    )*};
    (@one $store:ident, $work:expr) => {{
        let permit = $store.data_mut().gpu().context.handle_permit();
        let made = with_permit(permit, $work).await;
        $store.data_mut().gpu().hand_over(made)
    }};
    (@several $store:ident, $work:expr) => {{
        let made = $work.await;
        $store.data_mut().gpu().hand_over_all(made)
    }};
    (@nothing $store:ident, $work:expr) => {
        answer($work.await)
    };
}

pub(super) fn link<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    resource::<T, bindings::Array>(interface, "array")?;
    resource::<T, bindings::Compiled>(interface, "compiled")?;
    functions! { interface, arrays;
        "apply" (operation: String, operands: Vec<wit::Operand> => resolve, options: Vec<i64>) -> one
            arrays.apply(&operation, &operands, &options);
        "apply-many" (operation: String, operands: Vec<wit::Operand> => resolve, options: Vec<i64>) -> several
            arrays.apply_many(&operation, &operands, &options);
        "evaluate" (list: Vec<This> => resolve) -> nothing
            arrays.evaluate(&list);
        "[method]array.index" (this: This => resolve, subscripts: Vec<wit::Subscript> => resolve) -> one
            arrays.index(&this, &subscripts);
        "[method]array.assign"
            (this: This => resolve, subscripts: Vec<wit::Subscript> => resolve, value: wit::Operand => resolve, combine: Option<String>)
            -> nothing
            arrays.assign(&this, &subscripts, &value, combine.as_deref());
        "[method]array.to-buffer" (this: This => resolve) -> one
            arrays.buffer(&this);
        "[method]compiled.call" (this: Resource<bindings::Compiled> => resolve, arguments: Vec<This> => resolve) -> several
            arrays.call(&this, &arguments);
    }
    link_descriptions(interface)?;
    link_tracing(interface)?;
    transfers::link(interface)
}

fn link_descriptions<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    interface.func_wrap("[method]array.element", |mut store, (this,): (This,)| {
        Ok((element_code(store.data_mut().gpu().get(&this)?.element()),))
    })?;
    interface.func_wrap("[method]array.shape", |mut store, (this,): (This,)| {
        Ok((store.data_mut().gpu().get(&this)?.shape().to_vec(),))
    })?;
    interface.func_wrap("[method]array.placement", |mut store, (this,): (This,)| {
        let Placement { memory, offset, strides, is_writable } =
            store.data_mut().gpu().get(&this)?.placement();
        Ok((wit::Placement { memory, offset, strides, writable: is_writable },))
    })
}

fn link_tracing<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    interface.func_wrap("begin-trace", |mut store, (arguments,): (Vec<This>,)| {
        let mut gpu = store.data_mut().gpu();
        let arguments = arguments.resolve(&gpu)?;
        let room = gpu.context.check_handles(arguments.len());
        let placeholders = room.and_then(|()| gpu.context.arrays.begin_trace(&arguments));
        gpu.hand_over_all(placeholders)
    })?;
    interface.func_wrap("finish-trace", |mut store, (results,): (Vec<This>,)| {
        let mut gpu = store.data_mut().gpu();
        let results = results.resolve(&gpu)?;
        let compiled = gpu.context.arrays.finish_trace(&results);
        let made = gpu.context.handle_permit().and_then(|permit| Ok((permit, compiled?)));
        gpu.hand_over(made)
    })?;
    interface.func_wrap("abandon-trace", |mut store, ()| {
        store.data_mut().gpu().context.arrays.abandon_trace();
        Ok(())
    })
}
