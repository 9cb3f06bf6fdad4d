//! Where arrays come from, and how their elements get out.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use warpbox_runtime::{Buffer, Result};

use super::{Array, Op, Operand, State, Text, invalid, shape};
use crate::{Arrays, Binary, Element};

fn check_size(element: Element, shape: &[u64], bytes: u64) -> Result<()> {
    match shape::check(shape)? * element.bytes() {
        wanted if wanted == bytes => Ok(()),
        wanted => Err(invalid(format!(
            "an array of {element} with shape {} takes {wanted} bytes, but was given {bytes}",
            Text(shape)
        ))),
    }
}

impl Arrays {
    pub async fn upload(&self, element: Element, shape: &[u64], data: &[u8]) -> Result<Array> {
        check_size(element, shape, data.len() as u64)?;
        let buffer = self.tenant.buffer_from_bytes(data).await?;
        self.node(element, shape, State::Stored(buffer)).map(Array::new)
    }

    pub async fn snapshot(&self, element: Element, shape: &[u64], source: &Buffer) -> Result<Array> {
        check_size(element, shape, source.size())?;
        self.node(element, shape, State::Stored(self.copy_of(source).await?)).map(Array::new)
    }

    pub(crate) async fn copy_of(&self, source: &Buffer) -> Result<Buffer> {
        let copy = self.tenant.zeroed(source.size()).await?;
        copy.copy_from(source).await?;
        Ok(copy)
    }

    /// The caller must not write to `source` again.
    pub async fn take(&self, element: Element, shape: &[u64], source: &Buffer) -> Result<Array> {
        if !source.is_private() {
            return self.snapshot(element, shape, source).await;
        }
        check_size(element, shape, source.size())?;
        self.node(element, shape, State::Stored(self.tenant.adopt(source)?)).map(Array::new)
    }

    pub async fn full(&self, element: Option<Element>, shape: &[u64], value: Operand<'_>) -> Result<Array> {
        shape::check(shape)?;
        let value = self.converted(value, element.unwrap_or(value.element()))?;
        self.hand_out(self.broadcast_to(value, shape)?).await
    }

    pub async fn arange(&self, element: Element, start: f64, step: f64, length: u64) -> Result<Array> {
        let mut values = self.pending(Element::Real64, &[length], Op::Count)?;
        for (operation, number) in [(Binary::Multiply, step), (Binary::Add, start)] {
            values = self.combine(operation, values, self.constant(Element::Real64, number)?)?;
        }
        self.hand_out(self.convert(values, element)?).await
    }

    /// Queues the computing of these, together where they can be.
    pub async fn evaluate(&self, arrays: &[Array]) -> Result<()> {
        self.compute(arrays.iter().map(|array| array.0.clone()).collect()).await
    }

    /// A read-only view of all the elements.
    pub async fn buffer(&self, array: &Array) -> Result<Buffer> {
        self.compute(vec![array.0.clone()]).await?;
        Ok(array.0.stored().expect("it has just been computed").array_view())
    }

    /// The same of some.
    pub async fn elements(&self, array: &Array, start: u64, count: u64) -> Result<Buffer> {
        let (length, bytes) = (array.0.len(), array.element().bytes());
        if start.checked_add(count).is_none_or(|end| end > length) {
            let message = format!("{count} elements from {start} are not all in an array of {length}");
            return Err(invalid(message).with("kind", "index"));
        }
        self.buffer(array).await?.slice(start * bytes, count * bytes)
    }
}

impl Array {
    /// Counts the time of a read towards the offloaded call that made this, if one did.
    pub fn charge(&self, time: Duration) {
        if let Some(tab) = &*self.0.tab.lock() {
            tab.fetch_add(time.as_nanos() as u64, Relaxed);
        }
    }
}
