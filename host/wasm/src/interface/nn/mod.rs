//! `wasi:nn`, the standard interface for models, over the same ones as `interface models`.
//!
//! Its errors are resources. So a guest that is at its limit of handles traps here, where it would otherwise get a value.

mod types;

use warpbox_model::Model;
use warpbox_runtime::{Code, Error};
use wasmtime::Result;
use wasmtime::component::{Linker, LinkerInstance, Resource, WasmStr};

use self::types::{Encoding, ErrorCode, StandardTensor, Target, TensorType};
use super::models::infer;
use super::resource;
use crate::handle::Handle;
use crate::store::Storage;
use crate::{GpuContextView, GpuView};

const VERSION: &str = "0.2.0-rc-2024-10-28";

/// Each of these has a type of its own, so that one cannot be passed for another.
struct Graph(Model);
struct Context(Model);
/// The constructor cannot fail, so a tensor that there is no room for fails where it is used.
struct Tensor(warpbox_runtime::Result<StandardTensor>);

type Own<T> = Resource<Handle<T>>;
type Answer<T> = std::result::Result<T, Own<Error>>;
type Named = Vec<(String, Own<Tensor>)>;

impl GpuContextView<'_> {
    fn give<T: Send + 'static>(&mut self, value: T) -> Result<Own<T>> {
        let permit = self.context.handle_permit()?;
        Ok(self.context.table.push(Handle::new(permit, value))?)
    }

    fn give_or_refuse<T: Send + 'static>(
        &mut self,
        made: warpbox_runtime::Result<T>,
    ) -> Result<(Answer<Own<T>>,)> {
        Ok((match made {
            Ok(value) => Ok(self.give(value)?),
            Err(error) => Err(self.give(error)?),
        },))
    }

    fn tensor(&self, handle: &Own<Tensor>) -> Result<&StandardTensor> {
        Ok(self.get(handle)?.0.as_ref().map_err(Error::clone)?)
    }
}

pub(super) fn link<T: GpuView>(linker: &mut Linker<T>) -> Result<()> {
    link_errors(&mut linker.instance(&format!("wasi:nn/errors@{VERSION}"))?)?;
    link_tensors(&mut linker.instance(&format!("wasi:nn/tensor@{VERSION}"))?)?;
    link_inference(&mut linker.instance(&format!("wasi:nn/inference@{VERSION}"))?)?;
    link_graphs(&mut linker.instance(&format!("wasi:nn/graph@{VERSION}"))?)
}

fn link_errors<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    resource::<T, Handle<Error>>(interface, "error")?;
    interface.func_wrap("[method]error.code", |mut store, (this,): (Own<Error>,)| {
        Ok((ErrorCode::from(store.data_mut().gpu().get(&this)?),))
    })?;
    interface.func_wrap("[method]error.data", |mut store, (this,): (Own<Error>,)| {
        Ok((store.data_mut().gpu().get(&this)?.message().to_owned(),))
    })
}

fn link_tensors<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    resource::<T, Handle<Tensor>>(interface, "tensor")?;
    interface.func_wrap(
        "[constructor]tensor",
        |mut store, (dimensions, ty, data): (Vec<u32>, TensorType, Vec<u8>)| {
            let mut gpu = store.data_mut().gpu();
            let tensor = StandardTensor::new(gpu.context.tenant(), dimensions, ty, data);
            Ok((gpu.give(Tensor(tensor))?,))
        },
    )?;
    interface.func_wrap("[method]tensor.dimensions", |mut store, (this,): (Own<Tensor>,)| {
        Ok((store.data_mut().gpu().tensor(&this)?.dimensions.clone(),))
    })?;
    interface.func_wrap("[method]tensor.ty", |mut store, (this,): (Own<Tensor>,)| {
        Ok((store.data_mut().gpu().tensor(&this)?.ty,))
    })?;
    interface.func_wrap("[method]tensor.data", |mut store, (this,): (Own<Tensor>,)| {
        Ok((store.data_mut().gpu().tensor(&this)?.data.clone(),))
    })
}

fn link_inference<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    resource::<T, Handle<Context>>(interface, "graph-execution-context")?;
    interface.func_wrap_async(
        "[method]graph-execution-context.compute",
        |mut store, (this, given): (Own<Context>, Named)| {
            Box::new(async move {
                let mut gpu = store.data_mut().gpu();
                let model = gpu.get(&this)?.0.clone();
                let mut inputs = Vec::new();
                for (name, handle) in given {
                    let Tensor(tensor) = gpu.context.table.delete(handle)?.value;
                    inputs.push(tensor.and_then(|tensor| tensor.into_input(name, model.inputs())));
                }
                let outputs = infer(gpu.context, model.clone(), inputs.into_iter().collect()).await;
                let standard = |output| StandardTensor::of_output(gpu.context.tenant(), output);
                let outputs: Vec<StandardTensor> =
                    match outputs.and_then(|outputs| outputs.into_iter().map(standard).collect()) {
                        Ok(outputs) => outputs,
                        Err(error) => return Ok((Answer::Err(gpu.give(error)?),)),
                    };
                let mut named: Named = Vec::new();
                for (port, output) in model.outputs().iter().zip(outputs) {
                    named.push((port.name.clone(), gpu.give(Tensor(Ok(output)))?));
                }
                Ok((Ok(named),))
            })
        },
    )
}

fn link_graphs<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    resource::<T, Handle<Graph>>(interface, "graph")?;
    // A model runs on the host's devices, whichever target it is for.
    interface.func_wrap_async(
        "load",
        |mut store, (parts, encoding, _): (Vec<Vec<u8>>, Encoding, Target)| {
            Box::new(async move {
                let storage = store.data_mut().gpu().context.storage();
                let model = match (encoding, &parts[..]) {
                    (Encoding::Onnx | Encoding::Autodetect, [onnx]) => storage.model_of_bytes(onnx).await,
                    _ => Err(Code::InvalidArgument
                        .because("this host loads only ONNX models, each in one part; convert the model")
                        .with("kind", "encoding")),
                };
                store.data_mut().gpu().give_or_refuse(model.map(Graph))
            })
        },
    )?;
    interface.func_wrap_async("load-by-name", |mut store, (name,): (WasmStr,)| {
        Box::new(async move {
            let storage = store.data_mut().gpu().context.storage();
            let model = open_by_name(&storage, &name.to_str(&store)?).await;
            store.data_mut().gpu().give_or_refuse(model.map(Graph))
        })
    })?;
    interface.func_wrap("[method]graph.init-execution-context", |mut store, (this,): (Own<Graph>,)| {
        let mut gpu = store.data_mut().gpu();
        let context = Context(gpu.get(&this)?.0.clone());
        gpu.give_or_refuse(Ok(context))
    })
}

/// A name is a file's path, perhaps without `.onnx`, or that of a folder with a `model.onnx`.
async fn open_by_name(storage: &Storage, name: &str) -> warpbox_runtime::Result<Model> {
    for ending in ["", ".onnx", "/model.onnx"] {
        let path = format!("{name}{ending}");
        if storage.has_file(&path).await {
            return storage.open_model(&path).await;
        }
    }
    // This says why there is no such file.
    storage.open_model(name).await
}
