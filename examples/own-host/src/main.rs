//! Runs a `wasi:cli` guest in a plain wasmtime host, with the GPU interface added.

use std::process::ExitCode;

use anyhow::{Context, Result};
use warpbox_runtime::{Config, HELPER_ARGUMENT, Limits, Runtime};
use warpbox_wasm::{GpuContext, GpuContextView, GpuView};
use wasmtime::component::{Component, Linker, ResourceTable};
use wasmtime::{Engine, Store};
use wasmtime_wasi::p2::bindings::CommandPre;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

struct Guest {
    wasi: WasiCtx,
    gpu: GpuContext,
    table: ResourceTable,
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

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let path = std::env::args_os().nth(1).context("usage: own-host GUEST.wasm")?;
    // NVIDIA's compilers run in child processes of this same program.
    if path == HELPER_ARGUMENT {
        return Ok(warpbox_runtime::run_helper());
    }
    let mut config = Config::default();
    config.helper = std::env::current_exe()?;
    let runtime = Runtime::new(&config)?;

    let engine = Engine::default();
    let mut linker = Linker::new(&engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    warpbox_wasm::add_to_linker(&mut linker)?;

    // One runtime serves any number of guests, each as a tenant with limits of its own.
    let mut limits = Limits::default();
    limits.gpu_memory = Some(1 << 30);
    let gpu = GpuContext::new(runtime.tenant(limits), 65_536);
    let wasi = WasiCtx::builder().inherit_stdio().build();
    let mut store = Store::new(&engine, Guest { wasi, gpu, table: ResourceTable::new() });

    let component = Component::new(&engine, std::fs::read(path)?)?;
    let linked = CommandPre::new(warpbox_wasm::instantiate_pre(&linker, &component)?)?;
    let command = linked.instantiate_async(&mut store).await?;
    let outcome = command.wasi_cli_run().call_run(&mut store).await?;
    // A kernel may have failed after the guest last looked.
    store.data().gpu.tenant().synchronize().await?;
    Ok(outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}
