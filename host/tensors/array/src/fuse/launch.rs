//! Keeps kernels by their structure, and launches them.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use warpbox_runtime::{Arg, Buffer, Code, Kernel, Pointer, Result, Shape};

use super::program::Program;
use crate::Arrays;
use crate::emit::{self, BLOCK, Slot, Structure, Type, Work};

/// Each is a module of the tenant's. One that is dropped is found again by its text, as another program's is.
const MAX_KERNELS: usize = 64;

struct Fused {
    kernel: Kernel,
    slots: Vec<(Slot, Type)>,
}

#[derive(Default)]
pub(crate) struct Kernels(Mutex<FxHashMap<Structure, Arc<Fused>>>);

/// The numbers of a launch that are not its program's.
#[derive(Clone, Copy, Default)]
pub(super) struct Sizes {
    pub count: u64,
    pub chunk: u64,
    pub reduced: u64,
    pub divisor: u64,
}

impl Arrays {
    /// The PTX of the kernels that it has at hand.
    pub fn kernel_texts(&self) -> Vec<String> {
        self.kernels.0.lock().keys().map(|structure| emit::kernel(structure).0).collect()
    }

    async fn kernel(&self, structure: Structure) -> Result<Arc<Fused>> {
        let Kernels(known) = &self.kernels;
        if let Some(fused) = known.lock().get(&structure) {
            return Ok(fused.clone());
        }
        let (text, slots) = emit::kernel(&structure);
        let load =
            || async { self.tenant.module_from_ptx("arrays.ptx", &text).await?.kernel(emit::ENTRY).await };
        let kernel = match load().await {
            // The kernels that are kept here count towards `modules` and `code-memory`.
            Err(error) if error.code() == Code::QuotaExceeded => {
                known.lock().clear();
                load().await?
            }
            kernel => kernel?,
        };
        let fused = Arc::new(Fused { kernel, slots });
        let mut known = known.lock();
        if known.len() >= MAX_KERNELS {
            known.clear();
        }
        known.insert(structure, fused.clone());
        Ok(fused)
    }

    /// Each target has the byte at which its form is zero.
    pub(super) async fn launch(
        &self,
        program: &Program,
        work: Work,
        targets: &[(Buffer, u64)],
        sizes: Sizes,
    ) -> Result<()> {
        let lanes = if let Work::Reduce(pass) = &work { pass.lanes } else { 1 };
        let block = if lanes == 1 { [BLOCK, 1, 1] } else { [lanes, BLOCK / lanes, 1] };
        let blocks = u32::try_from(sizes.count.div_ceil(BLOCK / lanes)).unwrap_or(u32::MAX);
        let shape =
            Shape { grid: [blocks, 1, 1], block: block.map(|threads| threads as u32), shared_bytes: 0 };
        let fused =
            self.kernel(program.structure(work, sizes.count.max(sizes.reduced + sizes.chunk))).await?;
        let argument = |&(slot, ty): &(Slot, Type)| {
            let number = match slot {
                Slot::Source(own) => return pointer(&program.sources[own]),
                Slot::Target(own) => return pointer(&targets[own]),
                Slot::Constant(own) => program.constants[own].1,
                Slot::Stride { form, axis } => program.forms[form][axis] as f64,
                Slot::Length(axis) => program.lengths[axis] as f64,
                Slot::Count => sizes.count as f64,
                Slot::Chunk => sizes.chunk as f64,
                Slot::Reduced => sizes.reduced as f64,
                Slot::Divisor => sizes.divisor as f64,
            };
            match ty {
                Type::Pred | Type::S32 => Arg::I32(number as i32),
                Type::S64 => Arg::I64(number as i64),
                Type::F32 => Arg::F32(number as f32),
                Type::F64 => Arg::F64(number),
            }
        };
        let args: Vec<Arg> = fused.slots.iter().map(argument).collect();
        fused.kernel.launch(shape, &args).await
    }

    /// Stores each step at its form, in a target of its own.
    pub(super) async fn map(
        &self,
        mut program: Program,
        stores: Vec<(usize, usize)>,
        targets: &[(Buffer, u64)],
    ) -> Result<()> {
        program.regroup(&[(0..program.lengths.len()).collect()]);
        let sizes = Sizes { count: program.lengths.iter().product(), ..Sizes::default() };
        self.launch(&program, Work::Map(stores), targets, sizes).await
    }
}

fn pointer((target, offset): &(Buffer, u64)) -> Arg<'_> {
    Arg::Pointer(Pointer { target, offset: *offset })
}
