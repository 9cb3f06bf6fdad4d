//! `interface arrays` and `interface offload`.

mod kinds;
pub(super) mod offload;

use std::time::Instant;

use warpbox_array::{Array, Operand, Subscript};
use wasmtime::Result;
use wasmtime::component::{LinkerInstance, Resource, WasmList};

use super::reading::Reading;
use super::{answer, resource};
use crate::bindings::{self, Buffer, arrays as wit};
use crate::handle::with_permit;
use crate::{GpuContextView, GpuView};

type This = Resource<bindings::Array>;

/// An operand that does not borrow from the guest's table.
enum Held {
    Array(Array),
    Number(Operand<'static>),
}

impl Held {
    fn get(&self) -> Operand<'_> {
        match self {
            Self::Array(array) => Operand::Array(array),
            Self::Number(number) => *number,
        }
    }
}

/// Turns a parameter into what the array crate takes.
trait Resolve {
    type Resolved;

    fn resolve(self, gpu: &GpuContextView) -> Result<Self::Resolved>;
}

impl Resolve for This {
    type Resolved = Array;

    fn resolve(self, gpu: &GpuContextView) -> Result<Array> {
        gpu.get(&self).cloned()
    }
}

impl Resolve for wit::Operand {
    type Resolved = Held;

    fn resolve(self, gpu: &GpuContextView) -> Result<Held> {
        Ok(match self {
            Self::Array(array) => Held::Array(array.resolve(gpu)?),
            Self::Boolean(value) => Held::Number(Operand::Boolean(value)),
            Self::Integer(value) => Held::Number(Operand::Integer(value)),
            Self::Real(value) => Held::Number(Operand::Real(value)),
        })
    }
}

impl Resolve for wit::Subscript {
    type Resolved = Subscript;

    fn resolve(self, _: &GpuContextView) -> Result<Subscript> {
        Ok(match self {
            Self::At(index) => Subscript::At(index),
            Self::Span(wit::Span { start, stop, step }) => Subscript::Span { start, stop, step },
            Self::NewAxis => Subscript::NewAxis,
            Self::Ellipsis => Subscript::Ellipsis,
        })
    }
}

impl<R: Resolve> Resolve for Vec<R> {
    type Resolved = Vec<R::Resolved>;

    fn resolve(self, gpu: &GpuContextView) -> Result<Self::Resolved> {
        self.into_iter().map(|item| item.resolve(gpu)).collect()
    }
}

/// Links functions that give a new handle. Parameters marked `=>` are resolved. Any of them may have to compute,
/// and so to make room for results.
macro_rules! makers {
    ($interface:ident, $arrays:ident; $($name:literal ($($parameter:ident: $ty:ty $(=> $resolve:ident)?),*) $make:expr;)*) => {$(
        $interface.func_wrap_async($name, |mut store, ($($parameter,)*): ($($ty,)*)| {
            Box::new(async move {
                let gpu = store.data_mut().gpu();
                $($(let $parameter = $parameter.$resolve(&gpu)?;)?)*
                let permit = gpu.context.handle_permit();
                let storage = gpu.context.storage();
                let $arrays = gpu.context.arrays.clone();
                let made = with_permit(permit, storage.with_room(|| $make)).await;
                store.data_mut().gpu().hand_over(made)
            })
        })?;
    )*};
}

pub(super) fn link<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    resource::<T, bindings::Array>(interface, "array")?;
    link_operations(interface)?;
    link_transfers(interface)?;
    interface.func_wrap("[method]array.element", |mut store, (this,): (This,)| {
        Ok((wit::ElementType::from(store.data_mut().gpu().get(&this)?.element()),))
    })?;
    interface.func_wrap("[method]array.shape", |mut store, (this,): (This,)| {
        Ok((store.data_mut().gpu().get(&this)?.shape().to_vec(),))
    })?;
    interface.func_wrap_async("evaluate", |mut store, (list,): (Vec<This>,)| {
        Box::new(async move {
            let gpu = store.data_mut().gpu();
            let list = list.resolve(&gpu)?;
            let storage = gpu.context.storage();
            let arrays = &*gpu.context.arrays;
            answer(storage.with_room(|| arrays.evaluate(&list)).await)
        })
    })
}

fn link_operations<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    makers! { interface, arrays;
        "[static]array.full" (element: Option<wit::ElementType>, shape: Vec<u64>, value: wit::Operand => resolve)
            arrays.full(element.map(Into::into), &shape, value.get());
        "[static]array.arange" (element: wit::ElementType, start: f64, step: f64, length: u64)
            arrays.arange(element.into(), start, step, length);
        "[method]array.cast" (this: This => resolve, element: wit::ElementType)
            arrays.cast(&this, element.into());
        "[method]array.index" (this: This => resolve, subscripts: Vec<wit::Subscript> => resolve)
            arrays.index(&this, &subscripts);
        "[method]array.reshape" (this: This => resolve, shape: Vec<i64>)
            arrays.reshape(&this, &shape);
        "[method]array.transpose" (this: This => resolve, axes: Option<Vec<i32>>)
            arrays.transpose(&this, axes.as_deref());
        "[method]array.with-slice" (this: This => resolve, subscripts: Vec<wit::Subscript> => resolve, value: wit::Operand => resolve)
            arrays.with_slice(&this, &subscripts, value.get());
        "[method]array.with-mask" (this: This => resolve, mask: This => resolve, value: wit::Operand => resolve)
            arrays.with_mask(&this, &mask, value.get());
        "[method]array.reduce" (this: This => resolve, operation: wit::Reduction, axes: Option<Vec<i32>>, keeps_axes: bool)
            arrays.reduce(&this, operation.into(), axes.as_deref(), keeps_axes);
        "[method]array.to-buffer" (this: This => resolve)
            arrays.buffer(&this);
        "unary" (operation: wit::UnaryOperation, a: wit::Operand => resolve)
            arrays.unary(operation.into(), a.get());
        "binary" (operation: wit::BinaryOperation, a: wit::Operand => resolve, b: wit::Operand => resolve)
            arrays.binary(operation.into(), a.get(), b.get());
        "select" (condition: wit::Operand => resolve, yes: wit::Operand => resolve, no: wit::Operand => resolve)
            arrays.select(condition.get(), yes.get(), no.get());
        "matmul" (a: This => resolve, b: This => resolve)
            arrays.matmul(&a, &b);
        "concatenate" (parts: Vec<This> => resolve, axis: i32)
            arrays.concatenate(&parts, axis);
    }
    Ok(())
}

fn link_transfers<T: GpuView>(interface: &mut LinkerInstance<T>) -> Result<()> {
    type Source<Data> = (wit::ElementType, Vec<u64>, Data);
    interface.func_wrap_async(
        "[static]array.from-bytes",
        |mut store, (element, shape, data): Source<WasmList<u8>>| {
            Box::new(async move {
                let context = store.data_mut().gpu().context;
                let permit = context.handle_permit();
                let storage = context.storage();
                let arrays = context.arrays.clone();
                let data = data.as_le_slice(&store);
                let made =
                    with_permit(permit, storage.with_room(|| arrays.upload(element.into(), &shape, data)))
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
                let source = gpu.get(&source)?.clone();
                let permit = gpu.context.permit_unless_recording("make an array of a buffer");
                let storage = gpu.context.storage();
                let arrays = gpu.context.arrays.clone();
                let made = with_permit(
                    permit,
                    storage.with_room(|| arrays.snapshot(element.into(), &shape, &source)),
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
                let made =
                    with_permit(permit, storage.with_room(|| arrays.take(element.into(), &shape, &source)))
                        .await;
                store.data_mut().gpu().hand_over(made)
            })
        },
    )?;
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
