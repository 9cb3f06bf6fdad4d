//! The `warpbox` command.

mod commands;
mod files;
mod formats;
mod limit;
mod options;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

/// Runs untrusted WebAssembly programs that bring their own CUDA kernels.
#[derive(Parser)]
#[command(version, after_help = "Set WARPBOX_LOG=debug to see more of what happens.")]
enum Cli {
    /// Run a wasi:cli guest
    Run(commands::run::Arguments),
    /// Check or run a kernel without a guest
    #[command(subcommand)]
    Kernel(Kernel),
    /// Show the devices, driver and compilers found, and how to get what is missing
    Doctor,
    #[command(name = warpbox_runtime::HELPER_ARGUMENT, hide = true)]
    Helper,
}

#[derive(Subcommand)]
enum Kernel {
    /// Say whether the guard accepts a .ptx or .cu file, and what each parameter reads and writes
    Check(commands::kernel_check::Arguments),
    /// Run one kernel on .npy files, and save every buffer
    Run(commands::kernel_run::Arguments),
}

fn main() -> ExitCode {
    prepare_environment();
    start_logging();
    run(Cli::parse()).unwrap_or_else(|error| {
        files::complain(&error);
        ExitCode::FAILURE
    })
}

fn run(command: Cli) -> warpbox_runtime::Result<ExitCode> {
    match command {
        Cli::Run(arguments) => block_on(commands::run::main(arguments)),
        Cli::Kernel(Kernel::Check(arguments)) => commands::kernel_check::main(&arguments),
        Cli::Kernel(Kernel::Run(arguments)) => block_on(commands::kernel_run::main(arguments)),
        Cli::Doctor => commands::doctor::main(),
        Cli::Helper => Ok(warpbox_runtime::run_helper()),
    }
}

fn block_on(
    command: impl Future<Output = warpbox_runtime::Result<ExitCode>>,
) -> warpbox_runtime::Result<ExitCode> {
    let executor = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let executor =
        executor.map_err(|error| warpbox_runtime::Code::Other.because(format!("cannot start: {error}")))?;
    let result = executor.block_on(command);
    // A guest that timed out may have left a read of its input, or a compilation, behind.
    executor.shutdown_background();
    result
}

#[allow(unsafe_code)]
fn prepare_environment() {
    for (name, value) in
        warpbox_runtime::CUDA_ENVIRONMENT.into_iter().filter(|(name, _)| std::env::var_os(name).is_none())
    {
        // SAFETY: this is the first thing that `main` does, so there is no other thread.
        unsafe { std::env::set_var(name, value) };
    }
}

fn start_logging() {
    let filter =
        EnvFilter::try_from_env("WARPBOX_LOG").unwrap_or_else(|_| EnvFilter::new("warn,warpbox=info"));
    let is_coloured = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let format = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_ansi(is_coloured)
        .with_target(false)
        .without_time();
    format.with_env_filter(filter).init();
}
