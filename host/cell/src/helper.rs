//! Brief jobs that get a process of their own, with limits: compiling a component, which is
//! hostile, and listing the GPUs, which loads CUDA.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use serde::Serialize;
use serde::de::DeserializeOwned;
use warpbox_compile::Cache;
use warpbox_runtime::Code;
use warpbox_wasm::function::{Host, Program};

use crate::wire::{self, Role};
use crate::{Blob, CELL_ARGUMENT, Error, ErrorKind, Limits, Result};

/// All its methods block.
pub(crate) struct Helper {
    program: PathBuf,
    limits: Limits,
    cache: Cache,
    host: Host,
}

impl Helper {
    /// What it loads can have so many `calls` at once.
    pub fn new(program: PathBuf, cache: Cache, limits: Limits, calls: usize) -> Result<Self> {
        Ok(Self { program, limits, cache, host: Host::new(calls)? })
    }

    /// From the cache, which is first filled if it must be.
    pub fn load(&self, component: &Blob) -> Result<Program> {
        let compile = || {
            let size =
                std::fs::metadata(&component.path).map_err(|error| unreadable(component, &error))?.len();
            warpbox_runtime::check_size("component", size, self.limits.component_size, "component-size")?;
            let compiled: bytes::Bytes = self.ask(&Role::Compile(component.clone()))?;
            Ok::<_, Error>(compiled.into())
        };
        self.host.load(&self.cache, &component.hash, compile)
    }

    /// The ordinals of those that can be used. If that is none, the reason.
    pub fn list_gpus(&self) -> Result<Vec<i32>> {
        self.ask(&Role::ListGpus)
    }

    fn ask<T: DeserializeOwned>(&self, role: &Role) -> Result<T> {
        let mut input = Vec::new();
        wire::encode(role, &mut input).map_err(Error::internal)?;
        let limits = match role {
            Role::Compile(_) => warpbox_compile::Limits {
                time: self.limits.compile_time,
                memory_bytes: self.limits.compile_memory,
            },
            _ => warpbox_compile::Limits::default(),
        };
        match warpbox_compile::run_limited(Command::new(&self.program).arg(CELL_ARGUMENT), &input, limits) {
            Ok(Ok(output)) => postcard::from_bytes(&output).map_err(|_| {
                ErrorKind::Invalid.because("the compiled component is too large; make the component smaller")
            })?,
            Ok(Err(complaint)) => Err(Error::internal(format!("a helper process failed: {complaint}"))),
            Err(warpbox_compile::Error::Failed(message)) => Err(ErrorKind::Invalid.because(message)),
            Err(error) => Err(Error::internal(error)),
        }
    }
}

fn unreadable(component: &Blob, error: &std::io::Error) -> Error {
    Error::internal(format!("cannot read the component {}: {error}", component.path.display()))
}

/// The helper's own side of [`Helper::load`].
pub(crate) fn compile(component: &Blob) -> ExitCode {
    let compiled = || {
        let wasm = std::fs::read(&component.path).map_err(|error| unreadable(component, &error))?;
        if blake3::hash(&wasm) != component.hash {
            let path = component.path.display();
            return Err(Error::internal(format!("the component {path} is damaged; deploy it again")));
        }
        Ok(bytes::Bytes::from(Host::new(1)?.precompile(&wasm)?))
    };
    reply(&compiled())
}

/// The helper's own side of [`Helper::list_gpus`].
pub(crate) fn list_gpus() -> ExitCode {
    let usable = || {
        let gpus = warpbox_cuda::Driver::load()?.gpus()?;
        let ordinals: Vec<i32> =
            gpus.iter().filter(|gpu| gpu.check_supported().is_ok()).map(|gpu| gpu.ordinal).collect();
        match gpus.first() {
            Some(first) if ordinals.is_empty() => first.check_supported().map(|()| ordinals),
            Some(_) => Ok(ordinals),
            None => Err(Code::NotFound.because("the driver sees no GPU")),
        }
    };
    reply(&usable().map_err(Error::from))
}

fn reply(answer: &Result<impl Serialize>) -> ExitCode {
    let mut out = std::io::stdout();
    let is_sent = postcard::to_stdvec(answer)
        .is_ok_and(|bytes| out.write_all(&bytes).and_then(|()| out.flush()).is_ok());
    if is_sent { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
