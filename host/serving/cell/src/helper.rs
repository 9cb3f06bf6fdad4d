//! Brief jobs that get a process of their own, with limits: compiling a component, which is
//! hostile, and listing the GPUs, which loads CUDA.

use std::collections::HashMap;
use std::io::Write;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warpbox_compile::{Cache, Charge, Job};
use warpbox_cuda::{ComputeMode, GpuInfo, Survey};
use warpbox_wasm::function::{Host, Program};

use crate::wire::{self, Role};
use crate::{Blob, CELL_ARGUMENT, Error, ErrorKind, Result, RunSettings};

/// A loaded component, as one tenant has it. Tenants with the same one share its code, and each is charged in full.
pub(crate) struct Component {
    program: Arc<Program>,
    _charge: Charge,
}

impl Deref for Component {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.program
    }
}

/// A component that some tenant has loaded, and the size that each is charged for it.
struct Loaded {
    program: Weak<Program>,
    bytes: u64,
}

/// A GPU that can be used.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Gpu {
    pub ordinal: i32,
    /// Whether its compute mode admits only one process.
    pub is_exclusive: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Gpus {
    Found(Vec<Gpu>),
    /// With the reason.
    Absent(String),
}

/// Starts the helper processes, and shares the components that they compile. All its methods block.
pub(crate) struct Helper {
    program: PathBuf,
    component_size: u64,
    compile_limits: warpbox_compile::Limits,
    cache: Cache,
    host: Host,
    /// By the component's hash.
    loaded: Mutex<HashMap<[u8; 32], Loaded>>,
}

impl Helper {
    /// `instances` is how many the components that it loads may have together.
    pub fn new(program: PathBuf, cache: Cache, settings: &RunSettings, instances: usize) -> Result<Self> {
        let config = &settings.config;
        Ok(Self {
            program,
            component_size: settings.guest.component_size,
            compile_limits: warpbox_compile::Limits {
                time: config.compile_time,
                memory_bytes: config.compile_memory,
            },
            cache,
            host: Host::new(instances)?,
            loaded: Mutex::default(),
        })
    }

    /// Loads a component for the owner of the current job, which is charged the size of its compiled code.
    pub fn load(&self, component: &Blob) -> Result<Component> {
        let job = Job::current();
        let shared = self
            .loaded
            .lock()
            .get(&component.hash)
            .and_then(|shared| Some((shared.program.upgrade()?, shared.bytes)));
        if let Some((program, bytes)) = shared {
            job.hold(bytes)?;
            return Ok(Component { program, _charge: job.take_held() });
        }
        let program = Arc::new(self.read_or_compile(component)?);
        let charge = job.take_held();
        let mut loaded = self.loaded.lock();
        loaded.retain(|_, shared| shared.program.strong_count() > 0);
        loaded.insert(component.hash, Loaded { program: Arc::downgrade(&program), bytes: charge.bytes() });
        Ok(Component { program, _charge: charge })
    }

    /// From the cache on disk, which is first filled if it must be. Either way, the job holds the compiled code.
    fn read_or_compile(&self, component: &Blob) -> Result<Program> {
        let compile = || {
            let size =
                std::fs::metadata(&component.path).map_err(|error| unreadable(component, &error))?.len();
            warpbox_runtime::check_size("component", size, self.component_size, "component-size")?;
            let compiled: bytes::Bytes = self.run_process(&Role::Compile(component.clone()))?;
            Ok::<_, Error>(compiled.into())
        };
        self.host.load(&self.cache, &component.hash, compile)
    }

    /// An error means that the machine should have a GPU, and that is broken or forbidden.
    pub fn list_gpus(&self) -> Result<Gpus> {
        self.run_process(&Role::ListGpus)
    }

    fn run_process<T: DeserializeOwned>(&self, role: &Role) -> Result<T> {
        let mut input = Vec::new();
        wire::encode(role, &mut input).map_err(Error::internal)?;
        let limits = match role {
            Role::Compile(_) => self.compile_limits,
            _ => warpbox_compile::Limits::default(),
        };
        match warpbox_compile::run_limited(Command::new(&self.program).arg(CELL_ARGUMENT), &input, limits) {
            Ok(Ok(output)) => postcard::from_bytes(&output).map_err(|_| {
                ErrorKind::Invalid.because("the compiled component is too large; make the component smaller")
            })?,
            Ok(Err(complaint)) => Err(Error::internal(format!("a helper process failed: {complaint}"))),
            Err(error) => Err(error.into()),
        }
    }
}

impl From<warpbox_compile::Error> for Error {
    fn from(error: warpbox_compile::Error) -> Self {
        match error {
            warpbox_compile::Error::Failed(message) => ErrorKind::Invalid.because(message),
            warpbox_compile::Error::QuotaExceeded(message) => ErrorKind::OutOfMemory.because(message),
            warpbox_compile::Error::Abandoned => ErrorKind::Cancelled.because(error.to_string()),
            _ => Error::internal(error),
        }
    }
}

fn unreadable(component: &Blob, error: &std::io::Error) -> Error {
    Error::internal(format!("cannot read the component {}: {error}", component.path.display()))
}

/// The helper's own side of [`Helper::load`].
pub(crate) fn compile(component: &Blob) -> ExitCode {
    warpbox_compile::end_with_parent();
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
    warpbox_compile::end_with_parent();
    let describe = |gpu: &GpuInfo| Gpu {
        ordinal: gpu.ordinal,
        is_exclusive: gpu.compute_mode == ComputeMode::Exclusive,
    };
    let gpus = Survey::take().map(|survey| match survey {
        Survey::Gpus(_, gpus) => Gpus::Found(gpus.iter().map(describe).collect()),
        Survey::NoGpu(reason) => Gpus::Absent(reason.message().into()),
    });
    reply(&gpus.map_err(Error::from))
}

fn reply(answer: &Result<impl Serialize>) -> ExitCode {
    let mut out = std::io::stdout();
    let is_sent = postcard::to_stdvec(answer)
        .is_ok_and(|bytes| out.write_all(&bytes).and_then(|()| out.flush()).is_ok());
    if is_sent { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
