//! ONNX models, which the host compiles to guarded kernels.
//!
//! ```no_run
//! use warpbox::{Array, Model};
//!
//! let model = Model::open("model.onnx")?;
//! let ids = Array::from_slice(&[101i64, 7592, 102]).reshape(&[1, 3]);
//! let logits = model.run(&[("input_ids", &ids)])?.get::<f32>("logits");
//! println!("{:?}", logits.argmax(-1).to_vec()?);
//! # Ok::<(), warpbox::Error>(())
//! ```

use std::cell::OnceCell;
use std::rc::Rc;

use crate::array::{AnyArray, Element};
pub use crate::sys::models::{Dimension, Port, Tensor};
use crate::sys::{models, tensors};
use crate::{Array, Error, Result};

/// A tenant's requests share each model, so opening one that is loaded costs nothing.
#[derive(Debug)]
pub struct Model {
    raw: models::Model,
    inputs: OnceCell<Vec<Port>>,
    outputs: OnceCell<Rc<[Port]>>,
}

impl Model {
    /// Opens a file that was deployed with the function, or is in a directory that `--dir` granted. Its weights never
    /// pass through the guest's memory.
    pub fn open(path: &str) -> Result<Self> {
        Ok(Self::from_raw(models::Model::open(path)?))
    }

    /// For a model that has no external data.
    pub fn from_bytes(onnx: &[u8]) -> Result<Self> {
        Ok(Self::from_raw(models::Model::from_bytes(onnx)?))
    }

    fn from_raw(raw: models::Model) -> Self {
        Self { raw, inputs: OnceCell::new(), outputs: OnceCell::new() }
    }

    pub fn inputs(&self) -> &[Port] {
        self.inputs.get_or_init(|| self.raw.inputs())
    }

    pub fn outputs(&self) -> &[Port] {
        self.shared_outputs()
    }

    fn shared_outputs(&self) -> &Rc<[Port]> {
        self.outputs.get_or_init(|| self.raw.outputs().into())
    }

    /// Loads the weights, and compiles the kernels that usual shapes need, so that later calls start sooner.
    pub fn prepare(&self) -> Result<()> {
        Ok(self.raw.prepare()?)
    }

    /// Takes each input by its name, with the type that the model declares. The outputs stay on the device.
    pub fn run(&self, inputs: &[(&str, &dyn AnyArray)]) -> Result<Outputs> {
        let mut handles = Vec::with_capacity(inputs.len());
        for (name, array) in inputs {
            handles.push((name.to_string(), array.raw()?));
        }
        let arrays = self.raw.run(&handles)?;
        Ok(Outputs { ports: self.shared_outputs().clone(), arrays })
    }

    /// The same for data in the guest's memory, whose types need not be known when the guest is built. It waits for
    /// the outputs, which come in the order of [`outputs`](Self::outputs).
    pub fn infer(&self, inputs: &[(String, Tensor)]) -> Result<Vec<Tensor>> {
        Ok(self.raw.infer(inputs)?)
    }
}

/// What [`Model::run`] gives.
#[derive(Debug)]
pub struct Outputs {
    ports: Rc<[Port]>,
    arrays: Vec<tensors::Array>,
}

impl Outputs {
    /// The output with this name, or at this place. If there is none, or its elements are not `T`, the array holds
    /// an error.
    pub fn get<T: Element>(&self, key: impl OutputKey) -> Array<T> {
        match key.place_in(&self.ports).and_then(|place| self.arrays.get(place)) {
            Some(array) => Array::copy_of(array),
            None => {
                let names: Vec<&str> = self.ports.iter().map(|port| port.name.as_str()).collect();
                let message = format!("the model has no output {key:?}; its outputs are {names:?}");
                Array::new(Err(Error::invalid(message)))
            }
        }
    }
}

/// An output's name, or its place counted from 0.
pub trait OutputKey: std::fmt::Debug {
    #[doc(hidden)]
    fn place_in(&self, ports: &[Port]) -> Option<usize>;
}

impl OutputKey for usize {
    fn place_in(&self, _: &[Port]) -> Option<usize> {
        Some(*self)
    }
}

impl OutputKey for &str {
    fn place_in(&self, ports: &[Port]) -> Option<usize> {
        ports.iter().position(|port| port.name == *self)
    }
}

impl Tensor {
    /// `values` are in row-major order.
    pub fn new<T: Element>(shape: &[u64], values: &[T]) -> Self {
        Self { element: T::code(), shape: shape.to_vec(), data: bytemuck::cast_slice(values).to_vec() }
    }

    /// Its elements, which must be of this type.
    pub fn into_vec<T: Element>(self) -> Result<Vec<T>> {
        if self.element != T::code() || !self.data.len().is_multiple_of(size_of::<T>()) {
            return Err(Error::invalid(format!(
                "the tensor's elements are not {}",
                std::any::type_name::<T>()
            )));
        }
        Ok(T::decode(self.data))
    }
}
