//! Kernels, and the queueing of their launches.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use smallvec::{SmallVec, smallvec};
use warpbox_device::{Error, Program, Result, Shape, Variant};
use warpbox_ptx::ParameterKind;
use warpbox_sched::fleet::Request;

use super::checked::CheckedLaunch;
use super::{Arg, Packed};
use crate::context::Context;
use crate::engine::Engine;
use crate::job::{Job, LaunchGroup, Promise, Task};
use crate::module::Module;
use crate::piece::Piece;
use crate::prepared::Prepared;
use crate::queued::{Home, Queued};

/// What the PTX says of a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    pub kind: ParameterKind,
    pub size: u32,
}

/// It keeps its module loaded.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) module: Module,
    pub(crate) prepared: Arc<Prepared>,
}

/// The outcome to come of one piece of a timed launch.
#[derive(Clone)]
pub(super) struct TimedPiece {
    device: usize,
    promise: Promise,
}

type Promises = SmallVec<[TimedPiece; 1]>;

impl Module {
    /// Finds a kernel by its symbol, or by its C++ name where that is unambiguous, and makes it
    /// ready to launch. One that the guard refuses fails here, and the module's others still work; but in
    /// dedicated isolation it runs as written.
    pub async fn kernel(&self, name: &str) -> Result<Kernel> {
        Ok(Kernel { module: self.clone(), prepared: self.prepare(name).await? })
    }
}

impl Kernel {
    fn context(&self) -> &Context {
        &self.module.0.context
    }

    pub fn parameters(&self) -> Vec<Parameter> {
        let valid = &self.prepared.valid;
        valid
            .kernel()
            .params
            .iter()
            .map(|param| Parameter { kind: valid.parameter_kind(param), size: param.layout.size })
            .collect()
    }

    /// Queues a launch. This waits only while the tenant's queue is full.
    pub async fn launch(&self, shape: Shape, args: &[Arg<'_>]) -> Result<()> {
        self.start(shape, args, false).await.map(drop)
    }

    /// The same, and measures how long the kernel runs.
    pub async fn launch_timed(&self, shape: Shape, args: &[Arg<'_>]) -> Result<Timing> {
        Ok(Timing { promises: self.start(shape, args, true).await?, context: self.context().clone() })
    }

    async fn start(&self, shape: Shape, args: &[Arg<'_>], is_timed: bool) -> Result<Promises> {
        let kernel = &*self.prepared;
        let context @ Context { engine, .. } = self.context();
        let packed = Packed::new(&kernel.valid, shape, args, engine.devices.max_shared_bytes())?;
        for (buffer, binding) in packed.buffers.iter().zip(&packed.bindings) {
            let index = || kernel.valid.kernel().param_at(binding.position);
            buffer.check_owner(context).map_err(|error| error.with("argument", index()))?;
        }
        if shape.grid.contains(&0) {
            return Ok(Promises::new());
        }
        let data = self.module.0.data.as_ref();
        let checked = CheckedLaunch { kernel, shape, packed, data, interrupt: &context.invocation.interrupt };
        context.room(0).await;
        if let Some((refused, instance)) = kernel.refused.as_ref().zip(self.module.0.instance.get()) {
            let piece = instance.place(&checked, engine)?;
            let queued = Queued::new(&checked, &piece, instance.program(refused, piece.device)?, context);
            return Ok(kernel.enqueue(context, &[piece], smallvec![queued], is_timed, None));
        }
        let pieces = checked.divide(engine, checked.piece(shape.whole()));
        context.invocation.check_interrupt()?;
        let pieces = pieces?;
        let queued = checked.ready_pieces(&pieces, context).await?;
        Ok(kernel.enqueue(context, &pieces, queued, is_timed, None))
    }
}

impl CheckedLaunch<'_> {
    /// Gives each piece its program. This waits only for a lean variant that the configuration asks for.
    pub(super) async fn ready_pieces(
        &self,
        pieces: &[Piece],
        context: &Context,
    ) -> Result<SmallVec<[Queued; 1]>> {
        let mut queued = SmallVec::new();
        for piece in pieces {
            let program = self.kernel.program(&context.engine, piece, context.engine.config.variant).await?;
            queued.push(Queued::new(self, piece, program, context));
        }
        Ok(queued)
    }
}

impl Prepared {
    /// This waits only for a lean variant.
    pub(super) async fn program(&self, engine: &Engine, piece: &Piece, variant: Variant) -> Result<Program> {
        let program = self.programs[piece.device].clone()?;
        if variant != Variant::Lean {
            return Ok(program);
        }
        engine.devices[piece.device].specialize(&program, &piece.proof.claims).await
    }

    /// Submits the pieces to the engine. A launch that is one of several for the same call comes with their
    /// group. There are promises only if `is_timed`.
    pub(super) fn enqueue(
        &self,
        Context { engine, invocation }: &Context,
        pieces: &[Piece],
        queued: SmallVec<[Queued; 1]>,
        is_timed: bool,
        mut group: Option<Arc<LaunchGroup>>,
    ) -> Promises {
        let valid = &self.valid;
        let library = queued[0].library;
        if group.is_none() && pieces.len() > 1 {
            group = Some(Arc::default());
        }
        let mut promises = Promises::new();
        invocation.tenant.launches.fetch_add(1, Relaxed);
        let state = &mut *engine.state();
        match library {
            Some(_) => state.stats.launches += 1,
            None => state.stats.count_launch(valid),
        }
        let accesses =
            pieces.iter().flat_map(|piece| &piece.needs).flat_map(|need| need.accesses(need.buffer));
        let entry = state.recorder.as_mut().and_then(|recorder| match library {
            Some(library) => recorder.submitted(&format!("{} ({library})", self.name()), accesses),
            None => recorder.submitted(self.name(), accesses),
        });
        for (index, (piece, mut queued)) in pieces.iter().zip(queued).enumerate() {
            queued.is_timed |= is_timed
                || (!queued.launch.is_brief && state.fleet.should_measure(piece.cost.kind, piece.device));
            let promise = is_timed.then(Promise::default);
            if let Some(promise) = &promise {
                promises.push(TimedPiece { device: piece.device, promise: promise.clone() });
            }
            let request = Request {
                parts: queued.parts.count(),
                time_limit: Some(queued.launch.time_limit),
                cost: Some(piece.cost),
                is_piece: group.is_some(),
            };
            engine.submit(state, piece.device, &piece.needs, request, |allocations| {
                for (&storage_number, &allocation) in piece.storage_numbers.iter().zip(allocations) {
                    queued.homes.push(Home { storage_number, allocation });
                }
                let job = Job::new(invocation, Task::Launch(queued), entry);
                Job { promise, group: group.clone(), is_counted: index == 0, ..job }
            });
        }
        promises
    }
}

/// From [`Kernel::launch_timed`].
#[derive(Clone)]
pub struct Timing {
    context: Context,
    promises: Promises,
}

impl Timing {
    /// Waits for the launch, and returns its error, or how long it ran on the device that took longest.
    pub async fn elapsed(&self) -> Result<Duration> {
        let mut totals = vec![Duration::ZERO; self.context.engine.devices.len()];
        for TimedPiece { device, promise } in &self.promises {
            let look =
                || Some(promise.lock().as_ref()?.as_ref().map(|result| result.elapsed).map_err(Error::clone));
            let elapsed = self.context.until(look).await;
            totals[*device] += elapsed.inspect_err(|error| self.context.invocation.reported(error))?;
        }
        Ok(totals.into_iter().max().unwrap_or_default())
    }
}
