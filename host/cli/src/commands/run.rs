//! `warpbox run`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use warpbox_runtime::{Code, Result};
use warpbox_wasm::{Command, Directories};
use wasmtime_wasi::{FsPerms, WasiCtx};

use crate::options::RuntimeFlags;
use crate::{files, grants, limit};

/// How many of the failures that a guest left behind are shown in full.
const SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// The component to run
    #[arg(value_name = "GUEST.wasm")]
    guest: PathBuf,
    /// Arguments for the guest. Put `--` before any that starts with a dash
    args: Vec<String>,
    /// Let the guest use a directory, under its own name or another
    #[arg(long = "dir", value_name = "HOST[::GUEST]")]
    directories: Vec<String>,
    /// Give the guest an environment variable; with no value, the host's own
    #[arg(long = "env", value_name = "NAME[=VALUE]")]
    variables: Vec<String>,
    /// The time limit for the whole run [default: none]
    #[arg(long, value_name = "TIME", value_parser = limit::time)]
    timeout: Option<Duration>,
    /// The limit on the guest's own memory [default: 4GiB]
    #[arg(long, value_name = "SIZE", value_parser = limit::size)]
    guest_memory: Option<u64>,
    #[command(flatten)]
    runtime: RuntimeFlags,
}

pub async fn main(arguments: Arguments) -> Result<ExitCode> {
    let mut settings = arguments.runtime.settings();
    settings.guest.timeout = arguments.timeout;
    settings.guest.guest_memory = arguments.guest_memory.unwrap_or(settings.guest.guest_memory);
    if arguments.guest.is_dir() {
        return Err(Code::InvalidArgument.because(format!(
            "{:?} is a folder; run the .wasm file whose path `warpbox build` prints",
            arguments.guest
        )));
    }
    let wasm = files::read(&arguments.guest, |size| settings.guest.check_component_size(size))?;
    let (wasi, directories) = grants(&arguments)?;
    let exit = arguments.runtime.with_runtime(&settings, async |runtime| {
        let command = Command::load(runtime, wasm, settings.guest.clone()).await?;
        command.with_directories(directories).run(wasi, settings.tenant.clone()).await
    });
    let exit = exit.await?;
    for failure in exit.unseen.iter().take(SHOWN) {
        files::complain(failure);
    }
    match exit.unseen.len() {
        0 => return Ok(ExitCode::from(exit.code as u8)),
        1 => files::complain(&"note: the guest ended without looking at this failure"),
        count => files::complain(&format!("note: the guest ended without looking at {count} failures")),
    }
    Ok(ExitCode::from((exit.code as u8).max(1)))
}

/// The guest gets the standard streams, and nothing else that it was not granted: no network either.
fn grants(arguments: &Arguments) -> Result<(WasiCtx, Directories)> {
    let mut wasi = WasiCtx::builder();
    let mut directories = Directories::default();
    wasi.inherit_stdio().allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
    wasi.arg(arguments.guest.file_name().unwrap_or_default().to_string_lossy()).args(&arguments.args);
    for (name, value) in arguments.variables.iter().filter_map(|text| grants::variable(text)) {
        wasi.env(name, value);
    }
    for directory in &arguments.directories {
        let (host, guest) = grants::directory(directory);
        wasi.preopened_dir(host, guest, FsPerms::ReadWrite).map_err(|error| match error.downcast_ref() {
            Some(error) => files::io_error("open the directory", host, error),
            None => Code::Other.because(format!("cannot open the directory {host:?}: {error}")),
        })?;
        directories
            .grant(host, guest)
            .map_err(|error| files::io_error("open the directory", host, &error))?;
    }
    Ok((wasi.build(), directories))
}
