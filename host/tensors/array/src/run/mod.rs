//! Computes tensors: finds or compiles their program, and queues its steps.
//!
//! A program may overwrite inputs that nothing else needs. So if a step is refused, all that is still needed of the
//! steps before it is stored, and the call can be made again.

mod kernels;
mod programs;
mod spares;
mod steps;
mod stored;

use std::sync::Arc;

use warpbox_runtime::{Buffer, Result, Tenant};
use warpbox_tensor::{Element, Node, NodeId, Number, Program, Snapshot, Source, Tensor};

use self::kernels::Kernels;
pub(crate) use self::programs::CachedProgram;
pub use self::programs::Programs;
use self::spares::Spares;
pub(crate) use self::steps::Sink;
pub(crate) use self::stored::{Placeholder, Stored};
use crate::pace::Pace;

/// The most results of one program. It bounds the size of a graph that is not traced.
const MAX_RESULTS: usize = 64;
/// A smaller buffer is not worth keeping for another result.
pub(crate) const LEAST_SPARE_BYTES: u64 = spares::LEAST_BYTES;

pub(crate) struct Runner {
    pub tenant: Arc<Tenant>,
    pub programs: Arc<Programs>,
    kernels: Kernels,
    spares: Arc<Spares>,
}

/// One run of a program.
pub(crate) struct Run<'a> {
    pub program: &'a CachedProgram,
    /// By node.
    pub constants: &'a [u64],
    /// By slot, while each is needed.
    pub buffers: Vec<Option<Buffer>>,
    pub steps_done: usize,
}

impl<'a> Run<'a> {
    pub fn new(
        program: &'a CachedProgram,
        constants: &'a [u64],
        mut input: impl FnMut(NodeId) -> Result<Buffer>,
    ) -> Result<Self> {
        let buffers =
            program.slots.iter().map(|slot| slot.input.map(&mut input).transpose()).collect::<Result<_>>()?;
        Ok(Self { program, constants, buffers, steps_done: 0 })
    }
}

impl Runner {
    pub fn new(tenant: Arc<Tenant>, programs: Arc<Programs>, spare_bytes: u64) -> Self {
        Self { tenant, programs, kernels: Kernels::default(), spares: Arc::new(Spares::new(spare_bytes)) }
    }

    /// For elements that nothing else writes to.
    pub fn source(&self, buffer: Buffer) -> Arc<dyn Source> {
        Arc::new(Stored::new(buffer, false, self.spares.clone()))
    }

    pub fn changing_source(&self, buffer: Buffer) -> Arc<dyn Source> {
        Arc::new(Stored::new(buffer, true, self.spares.clone()))
    }

    /// A buffer for steps that write all of it.
    pub async fn target(&self, bytes: u64) -> Result<Buffer> {
        self.spares.target(&self.tenant, bytes).await
    }

    /// Takes a buffer that is not needed any more.
    pub fn recycle(&self, buffer: Buffer) {
        self.spares.offer(&buffer);
    }

    pub async fn copy_of(&self, source: &Buffer) -> Result<Buffer> {
        let copy = self.tenant.zeroed(source.size()).await?;
        copy.copy_from(source).await?;
        Ok(copy)
    }

    /// Queues the work that stores these. It is boxed, since every operation may call it and few do.
    pub async fn compute(&self, mut nodes: Vec<Arc<Node>>) -> Result<()> {
        nodes.retain(|node| node.is_pending());
        let mut pace = Pace::default();
        for results in nodes.chunks(MAX_RESULTS) {
            pace.step().await;
            Box::pin(self.compute_together(results)).await?;
        }
        Ok(())
    }

    async fn compute_together(&self, results: &[Arc<Node>]) -> Result<()> {
        let snapshot = Snapshot::for_one_run(results);
        // A trace's placeholder is refused before anything is compiled.
        for source in snapshot.nodes.iter().filter_map(|node| node.source()) {
            Stored::from_source(source)?;
        }
        let program = self.programs.get(&self.tenant, &snapshot.graph).await?;
        let mut run = Run::new(&program, &snapshot.constants, |id| {
            Ok(Stored::of(&snapshot.nodes[id])?.buffer.clone())
        })?;
        let outcome = self.queue(&mut run).await;
        self.store_values(&program, &snapshot, run);
        outcome
    }

    /// Each slot's buffer is made when it is first needed, and dropped after it last is.
    pub async fn queue(&self, run: &mut Run<'_>) -> Result<()> {
        let program = run.program;
        let mut pace = Pace::default();
        for step in &program.steps {
            pace.step().await;
            let slots = step.slots();
            for slot in &slots {
                if run.buffers[*slot].is_none() {
                    run.buffers[*slot] = Some(self.target(program.slots[*slot].bytes).await?);
                }
            }
            self.make_step(step, run, &mut Sink::Queue).await?;
            run.steps_done += 1;
            for slot in
                slots.into_iter().filter(|slot| program.slots[*slot].needed_until == Some(run.steps_done))
            {
                if let Some(buffer) = run.buffers[slot].take() {
                    self.recycle(buffer);
                }
            }
        }
        for (buffer, slot) in run.buffers.iter_mut().zip(&program.slots) {
            if slot.bytes == 0 && buffer.is_none() {
                *buffer = Some(self.tenant.zeroed(0).await?);
            }
        }
        Ok(())
    }

    /// Stores each value that has been computed, and is an output or is needed by a step that has not run.
    fn store_values(&self, program: &Program, snapshot: &Snapshot, mut run: Run) {
        for value in &program.values {
            let is_live = value.ready_after <= run.steps_done
                && value.needed_until.is_none_or(|end| run.steps_done < end);
            if is_live && let Some(buffer) = run.buffers[value.slot].take() {
                snapshot.nodes[value.node].store(self.source(buffer));
            }
        }
    }

    /// Computes a tensor, and gives its elements in row-major order. The buffer may be its node's own.
    pub async fn buffer(&self, tensor: &Tensor) -> Result<Buffer> {
        let (stored, start) = self.locate(tensor).await?;
        stored.buffer.slice(start, tensor.size() * tensor.element().bytes())
    }

    /// The same, as what has the elements and the byte at which they start.
    pub async fn locate(&self, tensor: &Tensor) -> Result<(Arc<Stored>, u64)> {
        let layout = tensor.layout();
        if layout.is_contiguous() && layout.size() > 0 && !tensor.viewed().is_pending() {
            return Ok((Stored::of(tensor.viewed())?, layout.offset() * tensor.element().bytes()));
        }
        let node = tensor.to_node();
        self.compute(vec![node.clone()]).await?;
        Ok((Stored::of(&node)?, 0))
    }

    /// Waits for a tensor's elements.
    pub async fn read(&self, tensor: &Tensor) -> Result<Vec<u8>> {
        let buffer = self.buffer(tensor).await?;
        buffer.read(0, buffer.size()).await
    }

    /// The same for a tensor of one element.
    pub async fn read_number(&self, tensor: &Tensor) -> Result<Number> {
        if let Some(number) = tensor.as_constant() {
            return Ok(number);
        }
        let bytes = self.read(tensor).await?;
        Ok(tensor.element().decode_all(&bytes).next().unwrap_or(Number::Integer(0)))
    }

    pub async fn upload(&self, element: Element, shape: &[u64], data: &[u8]) -> Result<Tensor> {
        Tensor::of_source(element, shape, self.source(self.tenant.buffer_from_bytes(data).await?))
    }
}
