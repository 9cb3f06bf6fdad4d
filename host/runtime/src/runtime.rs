//! Opens a device, and makes tenants on it.

use std::sync::Arc;

use warpbox_compile::{Cache, Compiler};
use warpbox_cpu::Cpu;
use warpbox_cuda::{Cuda, Driver};
use warpbox_device::{Code, Device, Notify, Result};

use crate::config::DeviceKind;
use crate::engine::Engine;
use crate::signal::Signal;
use crate::{Config, Limits, Stats, Tenant};

/// A device with its scheduler. Clones share them, and the device closes with the last thing that
/// was made from it.
#[derive(Clone)]
pub struct Runtime {
    /// Taken only when it is dropped.
    engine: Option<Arc<Engine>>,
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.engine.take().into_iter().for_each(Engine::let_go);
    }
}

impl Runtime {
    /// Put [`CUDA_ENVIRONMENT`](crate::CUDA_ENVIRONMENT) in the environment first, or independent
    /// kernels may queue behind one another.
    pub fn new(config: &Config) -> Result<Self> {
        Self::with_device(config, |compiler, notify| open(config, compiler, notify))
    }

    #[doc(hidden)]
    pub fn with_device(
        config: &Config,
        open: impl FnOnce(Arc<Compiler>, Notify) -> Result<Box<dyn Device>>,
    ) -> Result<Self> {
        let (signal, compiler) = (Arc::new(Signal::default()), Arc::new(config.compiler()));
        let listener = signal.clone();
        let device = open(compiler.clone(), Arc::new(move || listener.raise_unless_watched()))?;
        tracing::debug!("running on {} ({})", device.info().id, device.info().name);
        Ok(Self { engine: Some(Engine::start(device, compiler, signal, config)?) })
    }

    fn engine(&self) -> &Arc<Engine> {
        self.engine.as_ref().expect("it has not been dropped")
    }

    pub fn tenant(&self, limits: Limits) -> Tenant {
        Tenant::new(self.engine().clone(), limits)
    }

    pub fn stats(&self) -> Stats {
        self.engine().state().stats.clone()
    }

    /// What ran when, as JSON for Perfetto. `None` unless [`Config::record`] is set.
    pub fn trace(&self) -> Option<String> {
        self.engine().state().recorder.as_ref().map(|recorder| recorder.trace(self.engine().device.info()))
    }

    /// What depended on what, as DOT for Graphviz. `None` unless [`Config::record`] is set.
    pub fn graph(&self) -> Option<String> {
        self.engine().state().recorder.as_ref().map(|recorder| recorder.graph())
    }

    #[doc(hidden)]
    pub fn cache(&self) -> &Cache {
        &self.engine().compiler.cache
    }
}

fn open(config: &Config, compiler: Arc<Compiler>, notify: Notify) -> Result<Box<dyn Device>> {
    let (kind, memory) = (config.device.kind, config.device.memory);
    if kind != DeviceKind::Cpu {
        match find_gpu(kind) {
            Ok((driver, gpu)) => {
                return Ok(Box::new(Cuda::open(
                    driver,
                    &gpu,
                    memory,
                    config.pinned_memory,
                    compiler,
                    notify,
                )?));
            }
            Err(error) if kind == DeviceKind::Auto => {
                tracing::info!(
                    "kernels run on the CPU, since {}; `--device cpu` silences this",
                    error.message()
                );
            }
            Err(error) => {
                return Err(error
                    .code()
                    .because(format!("{}; see `warpbox doctor`, or use `--device cpu`", error.message())));
            }
        }
    }
    let defaults = warpbox_cpu::Options::default();
    let options = warpbox_cpu::Options { memory_bytes: memory.unwrap_or(defaults.memory_bytes), ..defaults };
    Ok(Box::new(Cpu::open(options, notify)?))
}

fn find_gpu(kind: DeviceKind) -> Result<(Driver, warpbox_cuda::GpuInfo)> {
    let driver = Driver::load()?;
    let gpus = driver.gpus()?;
    let chosen = match kind {
        DeviceKind::Cuda(ordinal) => gpus.get(ordinal as usize),
        _ => gpus.iter().find(|gpu| gpu.check_supported().is_ok()).or(gpus.first()),
    };
    let gpu = chosen.ok_or_else(|| {
        Code::NotFound.because(format!("there is no such GPU (the driver sees {})", gpus.len()))
    })?;
    gpu.check_supported()?;
    Ok((driver, gpu.clone()))
}
