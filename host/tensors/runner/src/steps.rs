//! Turns one step of a program into a call of the runtime.

use smallvec::SmallVec;
use warpbox_runtime::{Arg, Buffer, Matrix, NumberType, Product, Recording, Result, Shape};
use warpbox_tensor::{self as tensor, Argument, Element, Launch, Step};

use crate::runner::{Run, Runner};

/// Where steps go.
pub(crate) enum Sink<'a> {
    Queue,
    Plan(&'a mut Recording),
}

impl Run<'_> {
    fn buffer(&self, slot: usize) -> &Buffer {
        self.buffers[slot].as_ref().expect("a slot has a buffer for as long as steps use it")
    }

    fn argument(&self, argument: &Argument) -> Arg<'_> {
        match *argument {
            Argument::Slot(slot) => self.buffer(slot).into(),
            Argument::Word(bits) => Arg::U32(bits),
            Argument::DoubleWord(bits) => Arg::U64(bits),
            Argument::Constant { node, is_double: false } => Arg::U32(self.constants[node] as u32),
            Argument::Constant { node, is_double: true } => Arg::U64(self.constants[node]),
        }
    }
}

impl Runner {
    /// Each of its slots must have a buffer.
    pub(crate) async fn make_step(&self, step: &Step, run: &Run<'_>, sink: &mut Sink<'_>) -> Result<()> {
        match (step, sink) {
            (Step::Launch(launch), sink) => self.launch(launch, run, sink).await,
            (Step::Product { element, product, slots }, sink) => {
                Box::pin(self.multiply(*element, product, slots.map(|slot| run.buffer(slot)), sink)).await
            }
            (Step::Copy { to, from }, Sink::Queue) => run.buffer(*to).copy_from(run.buffer(*from)).await,
            (Step::Copy { to, from }, Sink::Plan(recording)) => {
                recording.copy(run.buffer(*to), run.buffer(*from))
            }
        }
    }

    async fn launch(&self, launch: &Launch, run: &Run<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let program = run.program;
        let kernel = self
            .kernels
            .get(&self.tenant, program.kernel_keys[launch.kernel], &program.kernels[launch.kernel])
            .await?;
        // The runtime refuses a grid that is too large, and says so.
        let blocks = launch.blocks.try_into().unwrap_or(u32::MAX);
        let shape =
            Shape { grid: [blocks, 1, 1], block: [launch.threads, 1, 1], shared_bytes: launch.shared_bytes };
        let args: SmallVec<[Arg; 12]> =
            launch.arguments.iter().map(|argument| run.argument(argument)).collect();
        match sink {
            Sink::Queue => kernel.launch(shape, &args).await,
            Sink::Plan(recording) => recording.launch(&kernel, shape, &args),
        }
    }

    async fn multiply(
        &self,
        element: Element,
        &tensor::Product { batches, m, n, k, operands }: &tensor::Product,
        buffers: [&Buffer; 3],
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        let result = tensor::Matrix { offset: 0, transposed: false, row_stride: n, batch_stride: m * n };
        let layouts = [operands[0], operands[1], result];
        let mut views = Vec::new();
        for (buffer, layout) in buffers.into_iter().zip(&layouts) {
            let start = layout.offset * element.bytes();
            views.push(buffer.slice(start, buffer.size() - start)?);
        }
        let [a, b, c] = [0, 1, 2].map(|side| {
            let tensor::Matrix { transposed, row_stride, batch_stride, .. } = layouts[side];
            Matrix { data: &views[side], transposed, row_stride, batch_stride }
        });
        let element = match element {
            Element::Float16 => NumberType::F16,
            Element::Bfloat16 => NumberType::Bf16,
            Element::Float32 => NumberType::F32,
            _ => NumberType::F64,
        };
        let product = Product {
            element,
            m: m as u32,
            n: n as u32,
            k: k as u32,
            batches: batches as u32,
            alpha: 1.0,
            beta: 0.0,
        };
        match sink {
            Sink::Queue => self.tenant.gemm(product, a, b, c).await,
            Sink::Plan(recording) => recording.gemm(product, a, b, c),
        }
    }
}
