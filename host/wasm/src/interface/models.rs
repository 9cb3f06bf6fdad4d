//! `interface models`.

use warpbox_array::element_named;
use warpbox_model::{Dimension, HostTensor, Port, Tensor};
use wasmtime::Result;
use wasmtime::component::{LinkerInstance, Resource, WasmList, WasmStr};

use super::{answer, resource};
use crate::bindings::{Array, Model, element_code, models as wit};
use crate::handle::with_permit;
use crate::{GpuContext, GpuView};

type This = Resource<Model>;

/// Completes "cannot", for a call that is made while a plan is being recorded.
const RUNNING: &str = "run a model";

impl From<&Port> for wit::Port {
    fn from(port: &Port) -> Self {
        let dimension = |dimension: &Dimension| match dimension {
            Dimension::Fixed(length) => wit::Dimension::Fixed(*length),
            Dimension::Free(name) => wit::Dimension::Free(name.clone()),
        };
        Self {
            name: port.name.clone(),
            element: port.element.map_or(0, element_code),
            shape: port.shape.as_ref().map(|shape| shape.iter().map(dimension).collect()),
        }
    }
}

impl From<HostTensor> for wit::Tensor {
    fn from(HostTensor { element, shape, data }: HostTensor) -> Self {
        Self { element: element_code(element), shape: shape.to_vec(), data }
    }
}

fn named_tensor(
    (name, wit::Tensor { element, shape, data }): (String, wit::Tensor),
) -> warpbox_runtime::Result<(String, Tensor)> {
    let tensor = HostTensor { element: element_named(element.into())?, shape: shape.into(), data };
    Ok((name, tensor.into_tensor()?))
}

pub(super) fn link<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    resource::<T, Model>(interface, "model")?;
    interface.func_wrap_async("[static]model.open", |mut store, (path,): (WasmStr,)| {
        Box::new(async move {
            let context = store.data_mut().gpu().context;
            let permit = context.handle_permit();
            let storage = context.storage();
            let path = path.to_str(&store)?;
            let made = with_permit(permit, storage.open_model(&path)).await;
            store.data_mut().gpu().hand_over(made)
        })
    })?;
    interface.func_wrap_async("[static]model.from-bytes", |mut store, (onnx,): (WasmList<u8>,)| {
        Box::new(async move {
            let context = store.data_mut().gpu().context;
            let permit = context.handle_permit();
            let storage = context.storage();
            let made = with_permit(permit, storage.model_of_bytes(onnx.as_le_slice(&store))).await;
            store.data_mut().gpu().hand_over(made)
        })
    })?;
    interface.func_wrap("[method]model.inputs", |mut store, (this,): (This,)| {
        Ok((store.data_mut().gpu().get(&this)?.inputs().iter().map(wit::Port::from).collect::<Vec<_>>(),))
    })?;
    interface.func_wrap("[method]model.outputs", |mut store, (this,): (This,)| {
        Ok((store.data_mut().gpu().get(&this)?.outputs().iter().map(wit::Port::from).collect::<Vec<_>>(),))
    })?;
    link_calls(interface)
}

fn link_calls<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    type Inputs<Data> = (This, Vec<(String, Data)>);
    interface.func_wrap_async(
        "[method]model.run",
        |mut store, (this, inputs): Inputs<Resource<Array>>| {
            Box::new(async move {
                let gpu = store.data_mut().gpu();
                let model = gpu.get(&this)?;
                // One more than the model has is enough to say which is wrong.
                let resolve = |(name, array): (String, Resource<Array>)| Ok((name, gpu.get(&array)?.clone()));
                let inputs: Vec<_> =
                    inputs.into_iter().take(model.inputs().len() + 1).map(resolve).collect::<Result<_>>()?;
                let allowed = gpu.context.check_not_recording(RUNNING);
                let storage = gpu.context.storage();
                let arrays = gpu.context.arrays.clone();
                let run = || async {
                    allowed.clone()?;
                    let tensor = |(name, array): &(String, _)| Ok((name.clone(), arrays.tensor(array)?));
                    let tensors = inputs.iter().map(tensor).collect::<warpbox_runtime::Result<_>>()?;
                    arrays.of_tensors(&model.run(arrays.runner(), tensors).await?)
                };
                let made = storage.with_room(run).await;
                store.data_mut().gpu().hand_over_all(made)
            })
        },
    )?;
    interface.func_wrap_async("[method]model.infer", |mut store, (this, inputs): Inputs<wit::Tensor>| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let model = gpu.get(&this)?;
            let inputs = inputs.into_iter().take(model.inputs().len() + 1).map(named_tensor).collect();
            let outputs = infer(gpu.context, model.clone(), inputs).await;
            answer(outputs.map(|outputs| outputs.into_iter().map(wit::Tensor::from).collect::<Vec<_>>()))
        })
    })?;
    interface.func_wrap_async("[method]model.prepare", |mut store, (this,): (This,)| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let model = gpu.get(&this)?;
            let storage = gpu.context.storage();
            let arrays = gpu.context.arrays.clone();
            answer(storage.with_room(|| model.prepare(arrays.runner())).await)
        })
    })
}

/// For inputs in the host's memory, or the reason why they are not good.
pub(super) fn infer(
    context: &GpuContext,
    model: warpbox_model::Model,
    inputs: warpbox_runtime::Result<Vec<(String, Tensor)>>,
) -> impl Future<Output = warpbox_runtime::Result<Vec<HostTensor>>> + use<> {
    let inputs = context.check_not_recording(RUNNING).and(inputs);
    let storage = context.storage();
    let arrays = context.arrays.clone();
    async move {
        let inputs = inputs?;
        storage.with_room(|| model.infer(arrays.runner(), inputs.clone())).await
    }
}
