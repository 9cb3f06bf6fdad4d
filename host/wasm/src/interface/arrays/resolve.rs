//! Turns the WIT's parameters into what the array crate takes, which borrows nothing from the guest's table.

use warpbox_array::{Array, Compiled, Operand, Subscript};
use wasmtime::component::Resource;
use wasmtime::{Result, ensure};

use crate::GpuContextView;
use crate::bindings::{self, tensors as wit};

/// A guest cannot have more arrays. A longer list is refused before it is resolved, which makes each item far larger.
const MAX_ITEMS: usize = 1 << 18;

pub(super) type This = Resource<bindings::Array>;

pub(super) trait Resolve {
    type Resolved;

    fn resolve(self, gpu: &GpuContextView) -> Result<Self::Resolved>;
}

impl Resolve for This {
    type Resolved = Array;

    fn resolve(self, gpu: &GpuContextView) -> Result<Array> {
        gpu.get(&self).cloned()
    }
}

impl Resolve for Resource<bindings::Compiled> {
    type Resolved = Compiled;

    fn resolve(self, gpu: &GpuContextView) -> Result<Compiled> {
        gpu.get(&self).cloned()
    }
}

impl Resolve for wit::Operand {
    type Resolved = Operand;

    fn resolve(self, gpu: &GpuContextView) -> Result<Operand> {
        Ok(match self {
            Self::Array(array) => Operand::Array(array.resolve(gpu)?),
            Self::Boolean(value) => Operand::Boolean(value),
            Self::Integer(value) => Operand::Integer(value.into()),
            Self::Natural(value) => Operand::Integer(value.into()),
            Self::Real(value) => Operand::Real(value),
            Self::Text(text) => Operand::Text(text),
        })
    }
}

impl Resolve for wit::Subscript {
    type Resolved = Subscript;

    fn resolve(self, gpu: &GpuContextView) -> Result<Subscript> {
        Ok(match self {
            Self::At(index) => Subscript::At(index),
            Self::Span(wit::Span { start, stop, step }) => Subscript::Span { start, stop, step },
            Self::NewAxis => Subscript::NewAxis,
            Self::Ellipsis => Subscript::Ellipsis,
            Self::Array(array) => Subscript::Array(array.resolve(gpu)?),
        })
    }
}

impl Resolve for wit::KernelArgument {
    type Resolved = (usize, Array);

    fn resolve(self, gpu: &GpuContextView) -> Result<Self::Resolved> {
        Ok((self.parameter as usize, self.array.resolve(gpu)?))
    }
}

impl<R: Resolve> Resolve for Vec<R> {
    type Resolved = Vec<R::Resolved>;

    fn resolve(self, gpu: &GpuContextView) -> Result<Self::Resolved> {
        ensure!(
            self.len() <= MAX_ITEMS,
            "a call has a list of {} arrays or numbers, and the most is {MAX_ITEMS}",
            self.len()
        );
        self.into_iter().map(|item| item.resolve(gpu)).collect()
    }
}
