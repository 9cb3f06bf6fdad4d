//! `resource kernel` and `resource timing`.

use smallvec::SmallVec;
use warpbox_runtime::{Arg, Pointer};
use wasmtime::Result;
use wasmtime::component::{LinkerInstance, Resource};

use super::answer;
use crate::bindings::{Kernel, Timing, nanoseconds, wit};
use crate::context::placed;
use crate::{GpuContextView, GpuView};

type Call = (Resource<Kernel>, wit::LaunchShape, Vec<wit::Arg>);

pub(super) fn link<T: GpuView>(compute: &mut LinkerInstance<T>) -> Result<()> {
    compute.func_wrap("[method]kernel.parameters", |mut store, (this,): (Resource<Kernel>,)| {
        Ok((store
            .data_mut()
            .gpu()
            .get(&this)?
            .parameters()
            .into_iter()
            .map(wit::Parameter::from)
            .collect::<Vec<_>>(),))
    })?;
    compute.func_wrap_async("[method]kernel.launch", |mut store, (this, shape, args): Call| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let (kernel, args) = (gpu.get(&this)?, resolve(&gpu, &args)?);
            answer(kernel.launch(shape.into(), &args).await)
        })
    })?;
    compute.func_wrap_async("[method]kernel.launch-timed", |mut store, (this, shape, args): Call| {
        Box::new(async move {
            let mut gpu = store.data_mut().gpu();
            let (kernel, args) = (gpu.get(&this)?, resolve(&gpu, &args)?);
            let made = placed(gpu.context.place(), kernel.launch_timed(shape.into(), &args)).await;
            drop(args);
            gpu.hand_over(made)
        })
    })?;
    compute.func_wrap_async("[method]timing.elapsed-ns", |mut store, (this,): (Resource<Timing>,)| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let timing = gpu.get(&this)?;
            answer(timing.elapsed().await.map(nanoseconds))
        })
    })
}

fn resolve<'a>(gpu: &'a GpuContextView, args: &'a [wit::Arg]) -> Result<SmallVec<[Arg<'a>; 8]>> {
    let pointer = |pointer: &wit::Pointer| {
        wasmtime::error::Ok(Pointer { target: gpu.get(&pointer.target)?, offset: pointer.offset })
    };
    let one = |arg: &'a wit::Arg| {
        Ok(match arg {
            wit::Arg::Buffer(buffer) => gpu.get(buffer)?.into(),
            wit::Arg::Pointer(value) => Arg::Pointer(pointer(value)?),
            wit::Arg::NullPointer => Arg::Null,
            wit::Arg::Int8(value) => Arg::I8(*value),
            wit::Arg::Uint8(value) => Arg::U8(*value),
            wit::Arg::Int16(value) => Arg::I16(*value),
            wit::Arg::Uint16(value) => Arg::U16(*value),
            wit::Arg::Int32(value) => Arg::I32(*value),
            wit::Arg::Uint32(value) => Arg::U32(*value),
            wit::Arg::Int64(value) => Arg::I64(*value),
            wit::Arg::Uint64(value) => Arg::U64(*value),
            wit::Arg::Real32(value) => Arg::F32(*value),
            wit::Arg::Real64(value) => Arg::F64(*value),
            wit::Arg::Packed(packed) => {
                let fields = packed.pointers.iter().map(|field| Ok((field.position, pointer(&field.value)?)));
                Arg::Packed(&packed.bytes, fields.collect::<Result<_>>()?)
            }
            wit::Arg::Descriptor(descriptor) => Arg::Descriptor(gpu.get(descriptor)?),
        })
    };
    args.iter().map(one).collect()
}
