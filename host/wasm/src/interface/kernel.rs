//! `resource kernel` and `resource timing`.

use wasmtime::Result;
use wasmtime::component::{LinkerInstance, Resource};

use super::answer;
use super::arguments::{resolve, resolve_typed};
use crate::GpuView;
use crate::bindings::{Kernel, Timing, nanoseconds, wit};
use crate::handle::with_permit;

type LaunchArgs = (Resource<Kernel>, wit::LaunchShape, Vec<wit::Arg>);
type TypedLaunchArgs = (Resource<Kernel>, wit::LaunchShape, Vec<wit::TypedArg>);

pub(super) fn link<T: GpuView>(compute: &mut LinkerInstance<T>) -> Result<()> {
    compute.func_wrap("[method]kernel.parameters", |mut store, (this,): (Resource<Kernel>,)| {
        let parameters = store.data_mut().gpu().get(&this)?.parameters();
        Ok((parameters.into_iter().map(wit::Parameter::from).collect::<Vec<_>>(),))
    })?;
    compute.func_wrap_async("[method]kernel.launch", |mut store, (this, shape, args): LaunchArgs| {
        Box::new(async move {
            let mut gpu = store.data_mut().gpu();
            let recorded = gpu.record(|plan, gpu| {
                answer(plan.launch(gpu.get(&this)?, shape.into(), &resolve(gpu, &args)?))
            });
            if let Some(outcome) = recorded {
                return outcome;
            }
            let kernel = gpu.get(&this)?;
            let args = resolve(&gpu, &args)?;
            answer(kernel.launch(shape.into(), &args).await)
        })
    })?;
    compute.func_wrap_async(
        "[method]kernel.launch-timed",
        |mut store, (this, shape, args): LaunchArgs| {
            Box::new(async move {
                let mut gpu = store.data_mut().gpu();
                let kernel = gpu.get(&this)?;
                let args = resolve(&gpu, &args)?;
                let made = with_permit(
                    gpu.context.permit_unless_recording("time a launch"),
                    kernel.launch_timed(shape.into(), &args),
                )
                .await;
                drop(args);
                gpu.hand_over(made)
            })
        },
    )?;
    compute.func_wrap_async(
        "[method]kernel.launch-typed",
        |mut store, (this, shape, args): TypedLaunchArgs| {
            Box::new(async move {
                let mut gpu = store.data_mut().gpu();
                let recorded = gpu.record(|plan, gpu| match resolve_typed(gpu, &args) {
                    Ok(args) => answer(plan.launch_typed(gpu.get(&this)?, shape.into(), &args)),
                    Err(failure) => answer(Err(failure.or_trap()?)),
                });
                if let Some(outcome) = recorded {
                    return outcome;
                }
                let kernel = gpu.get(&this)?;
                let args = match resolve_typed(&gpu, &args) {
                    Ok(args) => args,
                    Err(failure) => return answer(Err(failure.or_trap()?)),
                };
                answer(kernel.launch_typed(shape.into(), &args).await)
            })
        },
    )?;
    compute.func_wrap_async(
        "[method]kernel.launch-typed-timed",
        |mut store, (this, shape, args): TypedLaunchArgs| {
            Box::new(async move {
                let mut gpu = store.data_mut().gpu();
                let kernel = gpu.get(&this)?;
                let args = match resolve_typed(&gpu, &args) {
                    Ok(args) => args,
                    Err(failure) => return answer(Err(failure.or_trap()?)),
                };
                let made = with_permit(
                    gpu.context.permit_unless_recording("time a launch"),
                    kernel.launch_typed_timed(shape.into(), &args),
                )
                .await;
                drop(args);
                gpu.hand_over(made)
            })
        },
    )?;
    compute.func_wrap_async("[method]timing.elapsed-ns", |mut store, (this,): (Resource<Timing>,)| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let timing = gpu.get(&this)?;
            answer(timing.elapsed().await.map(nanoseconds))
        })
    })
}
