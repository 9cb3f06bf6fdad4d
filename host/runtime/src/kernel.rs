//! Kernels, and what a launch of one depends on.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use warpbox_device::{Error, Launch, Parts, Program, Result, Shape, Variant};
use warpbox_ptx::{Memo, ParameterKind, Proof, Target, Touched, Valid};
use warpbox_sched::{Access, Mode};

use crate::arguments::Packed;
use crate::job::{Promise, Task};
use crate::tenant::Context;
use crate::{Arg, Buffer, Module};

/// A part of a grid must end soon even if no thread lives long enough to poll. So it holds about
/// this many instructions between polls, which is a millisecond of a large GPU.
const PART_WORK: u64 = 3 << 33;
/// Yet it has enough threads that draining the GPU between parts costs little, and no more blocks
/// than a GPU can start in a millisecond.
const LEAST_PART_THREADS: u64 = 1 << 24;
const MAX_PART_BLOCKS: u64 = 1 << 21;

/// A launch within these runs in one wave of a few microseconds.
const BRIEF_WORK: u64 = 512;
const BRIEF_THREADS: u64 = 1 << 14;
const BRIEF_SHARED_BYTES: u32 = 4096;

/// What the PTX says of a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    pub kind: ParameterKind,
    pub size: u32,
}

/// A kernel as the device has it.
pub(crate) struct Code {
    valid: Arc<Valid>,
    program: Program,
    proofs: Memo,
}

impl Code {
    pub fn new(valid: Arc<Valid>, program: Program) -> Self {
        Self { proofs: Memo::new(valid.clone()), valid, program }
    }
}

/// It keeps its module loaded.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) module: Module,
    pub(crate) code: Arc<Code>,
}

impl Kernel {
    fn context(&self) -> &Context {
        &self.module.0.context
    }

    pub fn parameters(&self) -> Vec<Parameter> {
        let valid = &self.code.valid;
        valid
            .kernel()
            .params
            .iter()
            .map(|param| Parameter { kind: valid.parameter_kind(param), size: param.layout.size })
            .collect()
    }

    /// Queues a launch. This waits only while the tenant's queue is full.
    pub async fn launch(&self, shape: Shape, args: &[Arg<'_>]) -> Result<()> {
        if let Some((task, accesses)) = self.task(shape, args).await? {
            self.context().room(0).await;
            self.context().submit(task, accesses, None);
        }
        Ok(())
    }

    /// The same, and measures how long the kernel runs.
    pub async fn launch_timed(&self, shape: Shape, args: &[Arg<'_>]) -> Result<Timing> {
        let (task, accesses) = self.task(shape, args).await?.unwrap_or((Task::Wait, SmallVec::new()));
        let context = self.context().clone();
        context.room(0).await;
        Ok(Timing { promise: context.promise(task, accesses), context })
    }

    /// `None` for an empty grid.
    async fn task(&self, shape: Shape, args: &[Arg<'_>]) -> Result<Option<(Task, SmallVec<[Access; 3]>)>> {
        let (Code { valid, program, proofs }, engine) = (&*self.code, &self.context().engine);
        let packed = Packed::new(valid, shape, args, engine.device.info().max_shared_bytes)?;
        for (buffer, binding) in packed.buffers.iter().zip(&packed.bindings) {
            let index = || valid.kernel().param_at(binding.position);
            buffer.check_owner(self.context()).map_err(|error| error.with("argument", index()))?;
        }
        if shape.grid.contains(&0) {
            return Ok(None);
        }
        let proof = proofs.prove(&shape.question(shape.whole(), &packed.params, &packed.bindings));
        let program = match engine.variant {
            Variant::Lean => {
                Context::called_back(|done| engine.device.specialize(program, &proof.claims, done)).await?
            }
            _ => program.clone(),
        };
        let accesses = self.accesses(&packed, &proof);
        let launch = Launch {
            program,
            shape,
            params: packed.params,
            bindings: packed.bindings,
            data: self.module.0.data.as_ref().map_or(0, Buffer::address),
            is_brief: self.is_brief(shape, &proof),
            proof,
            variant: engine.variant,
        };
        let parts = self.parts(shape, &launch.proof);
        Ok(Some((Task::Launch { launch: Arc::new(launch), parts, kernel: valid.clone() }, accesses)))
    }

    /// The very bytes that a launch may read and write, and not the whole of its buffers.
    fn accesses(&self, packed: &Packed, proof: &Proof) -> SmallVec<[Access; 3]> {
        let mut accesses = SmallVec::new();
        for Touched { target, reads, writes } in &proof.touched {
            let place = match *target {
                Target::Argument(position) => {
                    let index = packed.bindings.binary_search_by_key(&position, |binding| binding.position);
                    index.ok().map(|index| (packed.buffers[index], 0))
                }
                Target::Data { start, .. } => self.module.0.data.as_ref().map(|data| (data, start)),
            };
            let Some((buffer, start)) = place else { continue };
            let both = [(reads, Mode::Update)];
            let apart = [(reads, Mode::Read), (writes, Mode::Write)];
            for (range, mode) in
                if reads == writes { &both[..] } else { &apart }.iter().filter(|(range, _)| !range.is_empty())
            {
                let whole = buffer.access(*mode);
                let first = whole.range.start + start;
                accesses.push(Access { range: first + range.start..first + range.end, ..whole });
            }
        }
        accesses
    }

    fn parts(&self, shape: Shape, proof: &Proof) -> Parts {
        let (valid, threads) = (&self.code.valid, shape.threads().next_multiple_of(32));
        let thread_work = valid.work_between_polls().min(proof.work.unwrap_or(u64::MAX));
        let block_work =
            threads * thread_work + 8 * u64::from(valid.kernel().shared_bytes + shape.shared_bytes);
        Parts::new(
            shape.grid,
            (PART_WORK / block_work.max(1)).clamp(LEAST_PART_THREADS / threads, MAX_PART_BLOCKS),
        )
    }

    fn is_brief(&self, shape: Shape, proof: &Proof) -> bool {
        let threads = shape.grid.iter().fold(shape.threads(), |product, &n| product.saturating_mul(n.into()));
        proof.work.is_some_and(|work| work <= BRIEF_WORK)
            && threads <= BRIEF_THREADS
            && shape.shared_bytes <= BRIEF_SHARED_BYTES
            && self.code.valid.kernel().formats.is_empty()
    }
}

/// From [`Kernel::launch_timed`].
#[derive(Clone)]
pub struct Timing {
    context: Context,
    promise: Promise,
}

impl Timing {
    /// Waits for the launch, and returns how long it ran on the device, or its error.
    pub async fn elapsed(&self) -> Result<Duration> {
        let look =
            || Some(self.promise.lock().as_ref()?.as_ref().map(|fruit| fruit.elapsed).map_err(Error::clone));
        self.context.until(look).await.inspect_err(|error| self.context.account.reported(error))
    }
}
