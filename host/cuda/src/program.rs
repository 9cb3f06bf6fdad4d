//! From a valid kernel to code on the GPU.

use std::sync::Arc;

use crossbeam_channel::{Sender, bounded};
use warpbox_compile::{Compiler, Gpu};
use warpbox_device::{Checked, Code, Result};
use warpbox_ptx::Valid;

use crate::driver::Function;
use crate::worker::{Command, stopped};

const LARGEST_BLOCK: u32 = 1024;

pub(crate) struct Prepared {
    pub checked: Checked,
    /// As the assembler likes it; then, if that cannot run the largest block, with fewer registers.
    functions: Vec<Function>,
    worker: Sender<Command>,
}

impl Prepared {
    /// Blocks while the kernel is assembled, and until the GPU is quiet enough to load it.
    pub fn new(valid: Arc<Valid>, compiler: &Compiler, gpu: Gpu, worker: Sender<Command>) -> Result<Self> {
        let (name, bounds) = (valid.kernel().name.clone(), valid.kernel().bounds);
        let mut prepared = Self { checked: Checked::new(valid), functions: Vec::new(), worker };
        let needed = prepared.checked.guarded.capability();
        if needed > gpu.capability {
            return Err(Code::Unsupported.because(format!(
                "kernel `{name}` has instructions of sm_{needed}, and this GPU is sm_{0}; compile it for sm_{0}",
                gpu.capability
            )));
        }
        prepared.load(compiler, gpu, &prepared.checked.guarded.text())?;
        let is_unbounded = bounds.exact_block.is_none() && bounds.max_threads.is_none();
        if is_unbounded && prepared.functions[0].max_threads < LARGEST_BLOCK {
            prepared.load(compiler, gpu, &prepared.checked.guarded.text_for_block(LARGEST_BLOCK))?;
        }
        Ok(prepared)
    }

    fn load(&mut self, compiler: &Compiler, gpu: Gpu, text: &str) -> Result<()> {
        let name = &self.checked.valid.kernel().name;
        let failed = |error| Code::CompileFailed.because(format!("cannot assemble kernel `{name}`: {error}"));
        let cubin = compiler.assemble(text, gpu).map_err(failed)?;
        let (reply, loaded) = bounded(1);
        self.worker.send(Command::Load(cubin, reply)).map_err(|_| stopped())?;
        self.functions.push(loaded.recv().map_err(|_| stopped())??);
        Ok(())
    }

    pub fn function(&self, threads: u64) -> &Function {
        let fitting = self.functions.iter().find(|function| threads <= function.max_threads.into());
        fitting.unwrap_or(&self.functions[0])
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        let _ = self.worker.send(Command::Unload(std::mem::take(&mut self.functions)));
    }
}
