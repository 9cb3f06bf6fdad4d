//! Runs a `wasi:cli` guest to its end.

use std::time::{Duration, Instant};

use warpbox_runtime::{Code, Error, Limits, Result, Runtime};
use wasmtime::component::{Component, InstancePre, Linker, ResourceTable};
use wasmtime::{Config, Engine, Store};
use wasmtime_wasi::p2::bindings;
use wasmtime_wasi::{I32Exit, WasiCtx, WasiCtxView, WasiView};

use crate::memory_limit::{self, MemoryLimit};
use crate::temporary::{self, Files, TemporaryFolder};
use crate::trap::{describe, internal};
use crate::{Directories, GpuContext, GpuContextView, GpuView};

/// How often a guest with a time limit is made to let the host look at the clock.
const EPOCH: Duration = Duration::from_millis(10);

/// Start from `GuestLimits::default()`, and change what you need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GuestLimits {
    /// For the whole run, with the work that the guest leaves behind.
    pub timeout: Option<Duration>,
    /// For all its memories, tables and temporary files together.
    pub guest_memory: u64,
    pub handles: usize,
    pub component_size: u64,
    pub compile_time: Duration,
}

impl Default for GuestLimits {
    fn default() -> Self {
        let compile_time = warpbox_compile::Limits::default().time;
        Self {
            timeout: None,
            guest_memory: 4 << 30,
            handles: 65_536,
            component_size: 256 << 20,
            compile_time,
        }
    }
}

impl GuestLimits {
    /// Refuses a component of this many bytes, which need not have been read yet.
    pub fn check_component_size(&self, bytes: u64) -> Result<()> {
        warpbox_runtime::check_size("component", bytes, self.component_size, "component-size")
    }
}

/// How a guest ended by itself.
#[derive(Debug)]
#[non_exhaustive]
pub struct Exit {
    pub code: i32,
    /// Failures of its work that it never looked at, in program order.
    pub unseen: Vec<Error>,
}

/// A compiled guest. It needs a tokio runtime with timers.
pub struct Command {
    runtime: Runtime,
    component: Component,
    limits: GuestLimits,
    directories: Directories,
}

struct Guest {
    wasi: WasiCtx,
    gpu: GpuContext,
    table: ResourceTable,
    memory: MemoryLimit,
    temporary: TemporaryFolder,
}

impl Guest {
    fn files(&mut self) -> Files<'_> {
        self.temporary.beside(&mut self.wasi, &mut self.table)
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl GpuView for Guest {
    fn gpu(&mut self) -> GpuContextView<'_> {
        GpuContextView { context: &mut self.gpu, table: &mut self.table }
    }
}

impl Command {
    pub async fn load(runtime: &Runtime, wasm: Vec<u8>, limits: GuestLimits) -> Result<Self> {
        limits.check_component_size(wasm.len() as u64)?;
        let mut config = Config::new();
        // Checking the clock slows a guest a little, so only one with a limit does it.
        config.epoch_interruption(limits.timeout.is_some());
        memory_limit::set_stack_size(&mut config);
        let engine = Engine::new(&config).map_err(internal)?;
        let cache = runtime.cache().clone();
        let compiling =
            tokio::task::spawn_blocking(move || crate::component::compile(&engine, &cache, &wasm));
        let too_slow = |_| {
            Code::CompileFailed.because(format!(
                "compiling the component took more than {:?} (`compile-time`)",
                limits.compile_time
            ))
        };
        let component = tokio::time::timeout(limits.compile_time, compiling)
            .await
            .map_err(too_slow)?
            .map_err(internal)??;
        Ok(Self { runtime: runtime.clone(), component, limits, directories: Directories::default() })
    }

    /// Lets the guest load the files in `directories`. What WASI can reach is set apart from this.
    pub fn with_directories(self, directories: Directories) -> Self {
        Self { directories, ..self }
    }

    /// Runs the guest as a new tenant, and waits for the work that it leaves behind. If it traps or
    /// runs out of time, that work is cancelled.
    pub async fn run(&self, wasi: WasiCtx, limits: Limits) -> Result<Exit> {
        let tenant = self.runtime.tenant(limits);
        let gpu = GpuContext::with_directories(tenant, self.limits.handles, self.directories.clone());
        let mut table = ResourceTable::new();
        // A pollable takes two entries, and WASI needs some of its own.
        table.set_max_capacity(self.limits.handles.saturating_mul(3).max(1 << 16));
        let memory = MemoryLimit::new(self.limits.guest_memory);
        let temporary = TemporaryFolder::new(&memory);
        let guest = Guest { wasi, gpu, table, memory, temporary };
        let mut store = Store::new(self.component.engine(), guest);
        store.limiter(|guest| &mut guest.memory);
        store.set_hostcall_fuel(self.limits.guest_memory.try_into().unwrap_or(usize::MAX));

        let result = match self.limits.timeout {
            Some(timeout) => self.finish_within(&mut store, timeout).await,
            None => self.finish(&mut store).await,
        };
        let tenant = store.data().gpu.tenant();
        tenant.cancel();
        while tenant.synchronize().await.is_err() {}
        result
    }

    async fn finish_within(&self, store: &mut Store<Guest>, timeout: Duration) -> Result<Exit> {
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|_| {
            Ok(wasmtime::UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        let engine = store.engine().clone();
        let (_running, stopped) = std::sync::mpsc::channel::<()>();
        let tick = move || {
            while stopped.recv_timeout(EPOCH) == Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
                engine.increment_epoch();
            }
        };
        std::thread::Builder::new().name("warpbox-epoch".into()).spawn(tick).map_err(internal)?;
        // The timer cannot fire while a proof or a read holds this thread.
        let interrupt = store.data().gpu.tenant().interrupt().clone();
        if let Some(deadline) = Instant::now().checked_add(timeout) {
            interrupt.set_deadline(deadline);
        }
        let finished = tokio::time::timeout(timeout, self.finish(store)).await;
        finished.ok().filter(|_| !interrupt.is_raised()).unwrap_or_else(|| {
            let message = format!("the guest ran past its time limit of {timeout:?} and was stopped; raise `--timeout` if it needs longer");
            Err(Code::TimedOut.because(message).with("limit", "timeout"))
        })
    }

    async fn finish(&self, store: &mut Store<Guest>) -> Result<Exit> {
        let code = self.call(store).await?;
        let tenant = store.data().gpu.tenant();
        let mut unseen = Vec::new();
        while let Err(error) = tenant.synchronize().await {
            unseen.push(error);
        }
        Ok(Exit { code, unseen })
    }

    async fn call(&self, store: &mut Store<Guest>) -> Result<i32> {
        let shape = self.component.component_type();
        let exports = |prefix| shape.exports(store.engine()).any(|(name, _)| name.starts_with(prefix));
        if exports("wasi:http/incoming-handler@") && !exports("wasi:cli/run@") {
            let message = "the component is an HTTP function, not a command; start it with `warpbox serve`";
            return Err(Code::InvalidArgument.because(message));
        }
        let command = bindings::CommandPre::new(link(&self.component)?).map_err(|error| {
            Code::InvalidArgument.because(format!("the component is not a command with a `main`: {error:#}"))
        })?;
        let ended = async {
            command.instantiate_async(&mut *store).await?.wasi_cli_run().call_run(&mut *store).await
        }
        .await;
        match ended {
            Ok(status) => Ok(i32::from(status.is_err())),
            Err(error) => match error.downcast_ref::<I32Exit>() {
                Some(exit) => Ok(exit.0),
                None => Err(trapped(&error, store.data().memory.was_reached)),
            },
        }
    }
}

fn link(component: &Component) -> Result<InstancePre<Guest>> {
    let mut linker = Linker::new(component.engine());
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)
        .and_then(|()| temporary::add_to_linker(&mut linker, Guest::files))
        .and_then(|()| crate::add_to_linker(&mut linker))
        .map_err(internal)?;
    crate::instantiate_pre(&linker, component).map_err(|error| {
        Code::Unsupported
            .because(format!("the guest needs more than WASI 0.2 and warpbox:gpu@0.1.0: {error:#}"))
    })
}

fn trapped(error: &wasmtime::Error, is_out_of_memory: bool) -> Error {
    let reason = describe(error);
    if is_out_of_memory {
        let message = format!(
            "the guest reached its memory limit, which `--guest-memory` sets, and then stopped: {reason}"
        );
        return Code::QuotaExceeded.because(message).with("limit", "guest-memory");
    }
    Code::Other.because(format!("the guest stopped: {reason}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The fixture imports every function of that release, and must never change. `jco embed --dummy` and
    /// `jco new` make such a component from a world.
    #[test]
    fn all_that_was_released_still_links() {
        let released = include_bytes!("../../../tests/data/imports-0.1.0.wasm");
        let component = Component::new(&Engine::default(), released).unwrap();
        assert_eq!(link(&component).err().map(|error| error.to_string()), None);
    }
}
