//! Where arrays come from, and how their elements get out: to the guest, to buffers and to kernels.

use std::sync::Arc;

use warpbox_runner::Stored;
use warpbox_runtime::{Buffer, Kernel, Result};
use warpbox_tensor::{Element, ErrorKind, Tensor, check_data_size, invalid};

use crate::{Array, Arrays};

impl Arrays {
    fn stored_array(&self, tensor: &Tensor) -> Result<Array> {
        self.enrol(tensor.viewed())?;
        Ok(self.new_array(tensor))
    }

    pub async fn upload(&self, element: Element, shape: &[u64], data: &[u8]) -> Result<Array> {
        check_data_size(element, shape, data.len() as u64)?;
        let tensor = self.runner.upload(element, shape, data).await?;
        tensor.viewed().measure(data);
        self.stored_array(&tensor)
    }

    /// A read-only buffer becomes the array's own. Any other is copied.
    pub async fn of_buffer(&self, element: Element, shape: &[u64], buffer: &Buffer) -> Result<Array> {
        check_data_size(element, shape, buffer.size())?;
        let may_change = buffer.may_change_elsewhere();
        let source = if buffer.is_writable() || buffer.alignment() < element.bytes() {
            self.runner.source(self.runner.copy_of(buffer).await?)
        } else if may_change {
            self.runner.changing_source(self.runner.tenant.adopt(buffer)?)
        } else {
            self.runner.source(self.runner.tenant.adopt(buffer)?)
        };
        self.stored_array(&Tensor::of_source(element, shape, source)?)
    }

    /// The caller must not write to `buffer` again.
    pub async fn take_buffer(&self, element: Element, shape: &[u64], buffer: &Buffer) -> Result<Array> {
        if !buffer.is_private() {
            return self.of_buffer(element, shape, buffer).await;
        }
        check_data_size(element, shape, buffer.size())?;
        self.stored_array(&Tensor::of_source(
            element,
            shape,
            self.runner.source(self.runner.tenant.adopt(buffer)?),
        )?)
    }

    /// The elements that an array has now, for a model to run on.
    pub fn tensor(&self, array: &Array) -> Result<Tensor> {
        if self.is_tracing() {
            return Err(ErrorKind::Traced
                .because("a function that is being compiled cannot run a model; run it outside"));
        }
        self.value(array)
    }

    /// Arrays of what a model has given.
    pub fn of_tensors(&self, tensors: &[Tensor]) -> Result<Vec<Array>> {
        tensors.iter().map(|tensor| self.stored_array(tensor)).collect()
    }

    /// Queues the computing of these, together. In a trace it does nothing, since all is computed together anyway.
    pub async fn evaluate(&self, arrays: &[Array]) -> Result<()> {
        if self.is_tracing() {
            return Ok(());
        }
        self.runner.compute(arrays.iter().map(|array| array.memory.node()).collect()).await
    }

    /// A read-only view of all the elements, as they are now.
    pub async fn buffer(&self, array: &Array) -> Result<Buffer> {
        self.lend(&self.value(array)?).await
    }

    /// The same of some.
    pub async fn elements(&self, array: &Array, start: u64, count: u64) -> Result<Buffer> {
        let tensor = self.value(array)?;
        let size = tensor.size();
        if start.checked_add(count).is_none_or(|end| end > size) {
            return Err(ErrorKind::Index
                .because(format!("{count} elements from {start} are not all in an array of {size}")));
        }
        // An array that is read in pieces is computed once.
        if count < size {
            self.evaluate(std::slice::from_ref(array)).await?;
        }
        self.runner.buffer(&tensor.flatten()?.narrow(0, start, count)).await
    }

    async fn lend(&self, tensor: &Tensor) -> Result<Buffer> {
        let (stored, start) = self.runner.locate(tensor).await?;
        stored.lend().slice(start, tensor.size() * tensor.element().bytes())
    }

    /// A buffer for each array of a launch, which comes with the index of its parameter.
    pub async fn kernel_buffers(&self, kernel: &Kernel, arguments: &[(usize, Array)]) -> Result<Vec<Buffer>> {
        // Outputs go first, so that an input in the same memory is a view of what is written.
        let mut outputs = Vec::new();
        for (parameter, array) in arguments {
            let output =
                if kernel.writes_through(*parameter) { Some(self.output(array).await) } else { None };
            outputs.push(output.transpose().map_err(|error| error.with("argument", parameter))?);
        }
        let mut buffers = Vec::new();
        for (output, (_, array)) in outputs.into_iter().zip(arguments) {
            buffers.push(match output {
                Some(buffer) => buffer,
                None => self.buffer(array).await?,
            });
        }
        Ok(buffers)
    }

    /// A view of the array's own memory, which nothing else shares any more.
    async fn output(&self, array: &Array) -> Result<Buffer> {
        self.check_writable(array)?;
        if self.is_tracing() {
            return Err(ErrorKind::Traced
                .because("a function that is being compiled cannot launch a kernel; launch it outside"));
        }
        if !array.layout.is_contiguous() {
            return Err(invalid(
                "a kernel writes to this array, which has gaps or is not row-major; pass a copy, and assign that to it",
            ));
        }
        self.prepare_to_change(array).await?;
        let mut node = array.memory.node();
        self.runner.compute(vec![node.clone()]).await?;
        let mut stored = Stored::of(&node)?;
        // Besides this function, only the memory may have the node.
        if Arc::strong_count(&node) > 2 || !stored.may_be_written() {
            let copy = self.runner.source(self.runner.copy_of(&stored.buffer).await?);
            node = Tensor::of_source(node.element(), &[node.size()], copy)?.to_node();
            self.enrol(&node)?;
            array.memory.set(node.clone());
            stored = Stored::of(&node)?;
        }
        node.forget_bounds();
        let start = if array.layout.size() == 0 { 0 } else { array.layout.offset() };
        stored.buffer.slice(start * array.element.bytes(), array.layout.size() * array.element.bytes())
    }
}
