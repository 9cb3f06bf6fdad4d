//! The one way from a launch's arguments to the queue.

use std::sync::Arc;

use smallvec::SmallVec;
use warpbox_device::{Gemm, NumberType, Result, Shape, Variant};

use super::Packed;
use super::division::Pieces;
use crate::buffer::Buffer;
use crate::checked::{CheckedLaunch, DeviceCode, Label};
use crate::config::Split;
use crate::context::Context;
use crate::enqueue::{Belonging, Promises};
use crate::fallback::Instance;
use crate::piece::Piece;
use crate::prepared::Prepared;
use crate::sequence::KeepAlive;
use crate::step::{Estimate, ShortLaunch, Step};

/// A library multiplies short reals on tensor cores, at least this many times as fast as our own kernel does without them.
const TENSOR_CORE_SPEEDUP: f64 = 8.0;

/// What runs a launch.
#[derive(Clone, Copy)]
pub(crate) enum Runner<'a> {
    Guarded,
    AsWritten(&'a Instance),
    /// A device's library, or else our own kernel: both touch the same elements. With the matrices' offsets.
    Product(&'a Gemm, [u64; 3]),
}

/// A checked launch on its way to the queue.
///
/// It goes in a box, with all that is large. The futures that hold it are copied whole at each level of `await`, which
/// would otherwise take a good part of a launch's time.
pub(crate) struct Submission<'a> {
    pub context: &'a Context,
    pub checked: CheckedLaunch,
    /// Those that it names, which must outlive its queueing.
    pub buffers: SmallVec<[&'a Buffer; 4]>,
    pub runner: Runner<'a>,
    pub belonging: Belonging,
    /// Empty until it has been proved.
    pub pieces: Pieces,
}

impl<'a> Submission<'a> {
    /// A guarded launch of the whole grid, which belongs to nothing larger. `data` has the module's variables.
    pub fn new(
        context: &'a Context,
        kernel: &Arc<Prepared>,
        shape: Shape,
        mut packed: Packed<'a>,
        data: Option<&'a Buffer>,
    ) -> Result<Box<Self>> {
        for (buffer, binding) in packed.buffers.iter().zip(&packed.bindings) {
            let index = || kernel.valid.kernel().param_at(binding.position);
            buffer.use_in(context).map_err(|error| error.with("argument", index()))?;
        }
        let data_address = data.map(|data| packed.stand_in(data));
        let Packed { params, bindings, mut buffers, tensor_maps, storages, .. } = packed;
        buffers.extend(data);
        let checked = CheckedLaunch {
            kernel: kernel.clone(),
            shape,
            part: shape.whole(),
            params,
            bindings,
            tensor_maps,
            data: data_address,
            storages,
            variant: context.engine.config.variant,
            time_limit: context.invocation.limits.kernel_timeout,
            is_timed: false,
            label: Label::default(),
            interrupt: context.invocation.interrupt.clone(),
        };
        Ok(Box::new(Self {
            context,
            checked,
            buffers,
            runner: Runner::Guarded,
            belonging: Belonging::default(),
            pieces: Pieces::new(),
        }))
    }

    /// Proves it, divides it and queues it. This waits while the queue is full, and for code that is asked for.
    pub async fn submit(mut self: Box<Self>) -> Result<Promises> {
        let context = self.context;
        if self.checked.part.is_empty() {
            return Ok(Promises::new());
        }
        if let Runner::AsWritten(instance) = self.runner {
            context.room(0).await;
            self.pieces.push(instance.place(&self.checked, &context.engine)?);
            return self.queue().await;
        }
        self.pieces.push(self.checked.piece(self.checked.part));
        // The launches that are held must be queued before this one is placed, unless it may join them.
        if !self.checked.is_brief(&self.pieces[0]) || !context.has_room(0) {
            context.room(0).await;
        }
        let divided = self.checked.divide(&context.engine, &mut self.pieces);
        context.invocation.check_interrupt()?;
        divided?;
        self.queue().await
    }

    /// The last half of [`Self::submit`], for a launch that has its pieces.
    pub async fn queue(mut self: Box<Self>) -> Result<Promises> {
        let context = self.context;
        if let [whole] = &self.pieces[..]
            && matches!(self.runner, Runner::Guarded)
            && self.belonging.group.is_none()
            && self.checked.is_brief(whole)
            && let Some(estimate) = self.estimate(whole, 1.0)
        {
            let codes = self.special_codes(whole).await?;
            let piece = self.pieces.remove(0);
            let launch = ShortLaunch { checked: self.checked, piece, codes, is_product: false };
            let step = Step::launch(launch, estimate);
            context.queue_brief(step, |kept_alive| may_hold(&self.buffers, kept_alive));
            return Ok(Promises::new());
        }
        let mut codes = SmallVec::<[DeviceCode; 1]>::new();
        for piece in &self.pieces {
            codes.push(self.code(piece, piece.device).await?);
        }
        context.end_window();
        Ok(context.queue_pieces(&self.checked, &self.pieces, &codes, self.belonging))
    }

    /// Proves it and gives it its code, as a step of a plan. `None` unless it is short.
    pub async fn into_step(self: Box<Self>) -> Result<Option<Step>> {
        if self.checked.part.is_empty() || matches!(self.runner, Runner::AsWritten(_)) {
            return Ok(None);
        }
        let piece = self.checked.piece(self.checked.part);
        self.context.invocation.check_interrupt()?;
        let is_half_product = matches!(
            self.runner,
            Runner::Product(gemm, _) if matches!(gemm.product.element, NumberType::F16 | NumberType::Bf16)
        );
        let speedup = if is_half_product { TENSOR_CORE_SPEEDUP } else { 1.0 };
        let Some(mut estimate) = self.estimate(&piece, speedup) else { return Ok(None) };
        let codes = self.special_codes(&piece).await?;
        let has_parts =
            |code: &DeviceCode| matches!(code, DeviceCode::Library(native) if native.parts.count() > 1);
        if codes.as_deref().is_some_and(|codes| codes.iter().any(has_parts)) {
            return Ok(None);
        }
        let is_library = |code: &DeviceCode| matches!(code, DeviceCode::Library(_));
        if is_half_product && !codes.as_deref().is_some_and(|codes| codes.iter().all(is_library)) {
            let Some(own) = self.estimate(&piece, 1.0) else { return Ok(None) };
            estimate = own;
        }
        let is_product = matches!(self.runner, Runner::Product(..));
        Ok(Some(Step::launch(ShortLaunch { checked: self.checked, piece, codes, is_product }, estimate)))
    }

    /// `None` unless it may share an operation with others.
    fn estimate(&self, whole: &Piece, speedup: f64) -> Option<Estimate> {
        if !self.context.joins_steps() {
            return None;
        }
        Estimate::of(&self.checked, whole, speedup, &self.context.engine.devices)
    }

    /// Its code for every device, unless that is just its kernel's program.
    async fn special_codes(&self, whole: &Piece) -> Result<Option<Arc<[DeviceCode]>>> {
        if matches!(self.runner, Runner::Guarded) && self.checked.variant != Variant::Lean {
            return Ok(None);
        }
        let mut codes = Vec::new();
        for device in 0..self.context.engine.devices.len() {
            codes.push(self.code(whole, device).await?);
        }
        Ok(Some(codes.into()))
    }

    /// This waits only for a lean variant that is asked for, and for a library that has not met such a product.
    async fn code(&self, piece: &Piece, index: usize) -> Result<DeviceCode> {
        let CheckedLaunch { kernel, variant, .. } = &self.checked;
        let device = &self.context.engine.devices[index];
        match (self.runner, &kernel.refused) {
            (Runner::AsWritten(instance), Some(refused)) => {
                return instance.program(refused, index).map(DeviceCode::Kernel);
            }
            // Only our own kernel has variants, so a configuration that names one does without the library.
            (Runner::Product(gemm, offsets), _) if *variant == Variant::Auto && gemm.product.k > 0 => {
                if let Some(native) = device.prepare_product(gemm, offsets, piece.part).await? {
                    return Ok(DeviceCode::Library(native));
                }
            }
            _ => {}
        }
        let mut program = kernel.programs[index].clone()?;
        if *variant == Variant::Lean {
            program = device.specialize(&program, &piece.proof.claims).await?;
        }
        Ok(DeviceCode::Kernel(program))
    }
}

impl Context {
    /// Whether steps may share operations. A trace shows each by itself, and each can be split only by itself.
    pub(crate) fn joins_steps(&self) -> bool {
        let config = &self.engine.config;
        !config.record && (config.split != Split::Always || self.engine.devices.len() == 1)
    }
}

/// Other invocations cannot see that a launch is held, so it may use only storages that they cannot write or wait for.
fn may_hold(buffers: &[&Buffer], kept_alive: &mut Vec<KeepAlive>) -> bool {
    for buffer in buffers {
        let storage = &buffer.storage;
        if storage.is_shared() {
            if !storage.is_final() {
                return false;
            }
            kept_alive.push(storage.clone());
        }
    }
    true
}
