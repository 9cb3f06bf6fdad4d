//! From a valid kernel to code on the GPU.

use std::sync::Arc;

use crossbeam_channel::Sender;
use warpbox_compile::{Compiler, Gpu};
use warpbox_device::{Code, Part, Program, Result, Rewritten, Shape, Variants};

use crate::driver::{Function, Invocation};
use crate::loader::while_quiet;
use crate::worker::Command;

const LARGEST_BLOCK: u32 = 1024;
const FEW_REGISTERS: u32 = 32;
const LOADS_WORTH_BATCHING: usize = 4;

/// One variant of a kernel.
pub(crate) struct Loaded {
    pub rewritten: Rewritten,
    /// The best first. If that cannot run the largest block, one with fewer registers follows.
    functions: Vec<Function>,
    worker: Sender<Command>,
}

pub(crate) fn variants(program: &Program) -> Result<Arc<Variants<Loaded>>> {
    program.clone().downcast().map_err(|_| Code::Other.because("this kernel was prepared by another device"))
}

impl Loaded {
    /// Blocks while the kernel is assembled, and until the GPU is quiet enough to load it.
    pub fn new(
        rewritten: Rewritten,
        is_awaited: bool,
        compiler: &Compiler,
        gpu: Gpu,
        worker: Sender<Command>,
    ) -> Result<Self> {
        let (kernel, guarded) = (rewritten.valid.kernel(), &rewritten.guarded);
        let (name, needed) = (&kernel.name, guarded.capability());
        if needed > gpu.capability {
            return Err(Code::Unsupported.because(format!(
                "kernel `{name}` has instructions of sm_{needed}, and this GPU is sm_{0}; compile it for sm_{0}",
                gpu.capability
            )));
        }
        let load = |text: String| {
            let failed =
                |error| Code::CompileFailed.because(format!("cannot assemble kernel `{name}`: {error}"));
            let cubin = compiler.assemble(&text, gpu, false).map_err(failed)?;
            while_quiet(&worker, is_awaited, move |context, most_shared| {
                Function::load(context, &cubin, most_shared)
            })
        };
        let mut functions = vec![load(guarded.text())?];
        let is_unbounded = kernel.bounds.exact_block.is_none() && kernel.bounds.max_threads.is_none();
        // The assembler keeps to 32 registers if it can, by making each checked load wait for the last.
        let is_cramped = is_unbounded
            && kernel.bounds.max_registers.is_none()
            && functions[0].registers <= FEW_REGISTERS
            && rewritten.claims.count() > 0
            && rewritten.valid.checked_loads_in_loops(&rewritten.claims) >= LOADS_WORTH_BATCHING;
        let outcome = match () {
            () if is_cramped => {
                load(guarded.text_with_registers(FEW_REGISTERS + 8)).map(|roomy| functions.insert(0, roomy))
            }
            () if is_unbounded && functions[0].max_threads < LARGEST_BLOCK => {
                load(guarded.text_for_block(LARGEST_BLOCK)).map(|narrow| functions.push(narrow))
            }
            () => Ok(()),
        };
        // What was loaded is unloaded by the worker, even if the rest has failed.
        let loaded = Self { rewritten, functions, worker };
        outcome.map(|()| loaded)
    }

    /// `params` is the whole block, with the hidden ones.
    pub fn invocation<'a>(&'a self, shape: Shape, part: Part, params: &'a [u8]) -> Invocation<'a> {
        let fitting = self.functions.iter().find(|function| shape.threads() <= function.max_threads.into());
        let shared_bytes = self.rewritten.guarded.shared_bytes(shape.shared_bytes);
        let function = fitting.unwrap_or(&self.functions[0]);
        Invocation { function, grid: part.blocks, block: shape.block, shared_bytes, params }
    }
}

impl AsRef<Rewritten> for Loaded {
    fn as_ref(&self) -> &Rewritten {
        &self.rewritten
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        let _ = self.worker.send(Command::Unload(std::mem::take(&mut self.functions)));
    }
}
