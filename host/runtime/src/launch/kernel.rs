//! Kernels, and the queueing of their launches.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use smallvec::{SmallVec, smallvec};
use warpbox_device::{Error, Program, Result, Shape, Variant};
use warpbox_ptx::{Memo, ParameterKind, Valid};
use warpbox_sched::Access;
use warpbox_sched::fleet::Request;

use super::call::{Call, Piece};
use super::unguarded::Refused;
use super::{Packed, Queued};
use crate::context::{Context, called_back};
use crate::engine::Engine;
use crate::job::{Job, Promise, Task, Team};
use crate::{Arg, Module};

static NEXT_KIND: AtomicU64 = AtomicU64::new(1);

/// What the PTX says of a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    pub kind: ParameterKind,
    pub size: u32,
}

/// A kernel as the devices have it. It holds nothing of any tenant's.
pub(crate) struct Prepared {
    pub(super) valid: Arc<Valid>,
    /// For each device. One that is lost fails only the launches that come to it.
    pub(super) programs: Vec<Result<Program>>,
    pub(super) proofs: Memo,
    /// What the scheduler learns its speed under.
    pub(super) kind: u64,
    /// Set if it runs as written. Then `valid` is only its signature, and each loaded module has the programs.
    pub refused: Option<Refused>,
}

impl Prepared {
    pub async fn new(engine: &Engine, valid: Arc<Valid>) -> Result<Self> {
        let mut programs = Vec::new();
        for device in engine.devices.iter() {
            programs.push(called_back(|done| device.prepare(valid.clone(), done)).await);
        }
        let is_fatal = |error: &&Error| {
            error.code() != warpbox_device::Code::DeviceLost || programs.iter().all(Result::is_err)
        };
        if let Some(error) = programs.iter().filter_map(|program| program.as_ref().err()).find(is_fatal) {
            return Err(error.clone());
        }
        Ok(Self::of(valid, programs, None))
    }

    pub(super) fn of(valid: Arc<Valid>, programs: Vec<Result<Program>>, refused: Option<Refused>) -> Self {
        Self {
            proofs: Memo::new(valid.clone()),
            valid,
            programs,
            kind: NEXT_KIND.fetch_add(1, Relaxed),
            refused,
        }
    }

    pub fn name(&self) -> &str {
        &self.valid.kernel().name
    }

    pub fn instructions(&self) -> usize {
        self.valid.kernel().body.len()
    }
}

/// It keeps its module loaded.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) module: Module,
    pub(crate) prepared: Arc<Prepared>,
}

/// For each piece, its device and its outcome.
type Promises = SmallVec<[(usize, Promise); 1]>;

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

    async fn start(&self, shape: Shape, args: &[Arg<'_>], is_asked: bool) -> Result<Promises> {
        let (kernel, context @ Context { engine, .. }) = (&*self.prepared, self.context());
        let most_shared = engine.devices.iter().map(|device| device.info().max_shared_bytes).min();
        let packed = Packed::new(&kernel.valid, shape, args, most_shared.unwrap_or_default())?;
        for (buffer, binding) in packed.buffers.iter().zip(&packed.bindings) {
            let index = || kernel.valid.kernel().param_at(binding.position);
            buffer.check_owner(context).map_err(|error| error.with("argument", index()))?;
        }
        if shape.grid.contains(&0) {
            return Ok(Promises::new());
        }
        let data = self.module.0.data.as_ref().map(|data| (data, packed.stand_in(data)));
        let call = Call { kernel, shape, packed, data };
        context.room(0).await;
        if let Some((refused, instance)) = kernel.refused.as_ref().zip(self.module.0.instance.get()) {
            let piece = instance.place(&call, engine)?;
            let queued = Queued::new(&call, &piece, instance.program(refused, piece.device)?, context);
            return Ok(kernel.enqueue(context, &[piece], smallvec![queued], is_asked, None));
        }
        let pieces = call.divide(engine, call.piece(shape.whole()))?;
        let mut queued = SmallVec::<[Queued; 1]>::new();
        for piece in &pieces {
            queued.push(Queued::new(&call, piece, kernel.program(engine, piece).await?, context));
        }
        Ok(kernel.enqueue(context, &pieces, queued, is_asked, None))
    }
}

impl Prepared {
    pub(super) async fn program(
        &self,
        engine: &Engine,
        Piece { device, proof, .. }: &Piece,
    ) -> Result<Program> {
        let program = self.programs[*device].clone()?;
        if engine.config.variant != Variant::Lean {
            return Ok(program);
        }
        called_back(|done| engine.devices[*device].specialize(&program, &proof.claims, done)).await
    }

    /// A launch that is one of several for the same call comes with their team.
    pub(super) fn enqueue(
        &self,
        Context { engine, account }: &Context,
        pieces: &[Piece],
        queued: SmallVec<[Queued; 1]>,
        is_asked: bool,
        team: Option<Arc<Team>>,
    ) -> Promises {
        let (valid, library) = (&self.valid, queued[0].library);
        let (team, mut promises) = (team.or_else(|| (pieces.len() > 1).then(Arc::default)), Promises::new());
        account.share.launches.fetch_add(1, Relaxed);
        let state = &mut *engine.state();
        match library {
            Some(_) => state.stats.launches += 1,
            None => state.stats.count_launch(valid),
        }
        let accesses = pieces.iter().flat_map(|piece| &piece.needs).flat_map(|need| {
            need.uses.iter().map(|(range, mode)| Access {
                buffer: need.buffer,
                range: range.clone(),
                mode: *mode,
            })
        });
        let entry = state.recorder.as_mut().and_then(|recorder| match library {
            Some(library) => recorder.submitted(&format!("{} ({library})", self.name()), accesses),
            None => recorder.submitted(self.name(), accesses),
        });
        for (index, (piece, mut queued)) in pieces.iter().zip(queued).enumerate() {
            queued.is_timed |= is_asked
                || (!queued.launch.is_brief && state.fleet.is_curious(piece.cost.kind, piece.device));
            let promise = is_asked.then(Promise::default);
            promises.extend(promise.clone().map(|promise| (piece.device, promise)));
            let request = Request {
                parts: queued.parts.count(),
                time_limit: Some(queued.launch.time_limit),
                cost: Some(piece.cost),
                is_piece: team.is_some(),
            };
            engine.submit(state, piece.device, &piece.needs, request, |holders| {
                queued.holders = piece.slots.iter().copied().zip(holders.iter().copied()).collect();
                let job = Job::new(account, Task::Launch(queued), entry);
                Job { promise, team: team.clone(), is_counted: index == 0, ..job }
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
        for (device, promise) in &self.promises {
            let look =
                || Some(promise.lock().as_ref()?.as_ref().map(|fruit| fruit.elapsed).map_err(Error::clone));
            let elapsed = self.context.until(look).await;
            totals[*device] += elapsed.inspect_err(|error| self.context.account.reported(error))?;
        }
        Ok(totals.into_iter().max().unwrap_or_default())
    }
}
