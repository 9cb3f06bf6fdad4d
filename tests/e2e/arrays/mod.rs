//! Arrays and offloading, through the array crate and through a guest.

mod expressions;
mod fusion;
mod guests;
mod maths;
mod model;
mod refusals;

use std::ops::Deref;
use std::sync::{Arc, RwLockReadGuard};

use pollster::block_on;
use warpbox_array::{Array, Arrays, Binary, Element, Operand, Reduction, Subscript, Unary};
use warpbox_runtime::{Limits, Runtime, Tenant};

/// A tenant's arrays, with short forms of calls that must succeed. They take and give every element as an `f64`.
struct Desk {
    arrays: Arrays,
    tenant: Arc<Tenant>,
    _turn: RwLockReadGuard<'static, ()>,
}

impl Deref for Desk {
    type Target = Arrays;

    fn deref(&self) -> &Arrays {
        &self.arrays
    }
}

fn span(start: impl Into<Option<i64>>, stop: impl Into<Option<i64>>) -> Subscript {
    Subscript::Span { start: start.into(), stop: stop.into(), step: 1 }
}

impl Desk {
    fn on(runtime: &Runtime, limits: Limits) -> Self {
        let tenant = Arc::new(runtime.tenant(limits));
        Self { arrays: Arrays::new(tenant.clone()), tenant, _turn: crate::support::among_others() }
    }

    fn new() -> Self {
        Self::on(crate::support::rig::runtime(), Limits::default())
    }

    fn put(&self, element: Element, shape: &[u64], values: &[f64]) -> Array {
        let bytes = |value: &f64| match element {
            Element::Boolean => vec![*value as u8],
            Element::Int32 => (*value as i32).to_le_bytes().into(),
            Element::Real32 => (*value as f32).to_le_bytes().into(),
            Element::Real64 => value.to_le_bytes().into(),
        };
        block_on(self.upload(element, shape, &values.iter().flat_map(bytes).collect::<Vec<_>>())).unwrap()
    }

    fn vector(&self, values: &[f64]) -> Array {
        self.put(Element::Real64, &[values.len() as u64], values)
    }

    fn get(&self, array: &Array) -> Vec<f64> {
        let buffer = block_on(self.buffer(array)).unwrap_or_else(|error| panic!("{error}"));
        let number = |bytes: &[u8]| match array.element() {
            Element::Boolean => bytes[0].into(),
            Element::Int32 => bytemuck::pod_read_unaligned::<i32>(bytes).into(),
            Element::Real32 => bytemuck::pod_read_unaligned::<f32>(bytes).into(),
            Element::Real64 => bytemuck::pod_read_unaligned(bytes),
        };
        let bytes = block_on(buffer.read(0, buffer.size())).unwrap_or_else(|error| panic!("{error}"));
        bytes.chunks(array.element().bytes() as usize).map(number).collect()
    }

    fn one(&self, operation: Unary, a: &Array) -> Array {
        block_on(self.unary(operation, Operand::Array(a))).unwrap()
    }

    fn two(&self, operation: Binary, a: &Array, b: &Array) -> Array {
        block_on(self.binary(operation, Operand::Array(a), Operand::Array(b))).unwrap()
    }

    fn by(&self, operation: Binary, a: &Array, number: f64) -> Array {
        block_on(self.binary(operation, Operand::Array(a), Operand::Real(number))).unwrap()
    }

    fn part(&self, a: &Array, subscripts: &[Subscript]) -> Array {
        block_on(self.index(a, subscripts)).unwrap()
    }

    fn along(&self, operation: Reduction, a: &Array, axes: Option<&[i32]>) -> Array {
        block_on(self.reduce(a, operation, axes, false)).unwrap()
    }

    fn launches(&self) -> u64 {
        self.tenant.usage().launches
    }
}
