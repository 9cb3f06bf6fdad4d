//! `warpbox completions` and `warpbox man`

use std::path::Path;
use std::process::ExitCode;

use clap::Command;
use clap_complete::Shell;
use warpbox_runtime::Result;

use crate::files;

pub fn completions(all: Command, shell: Shell) -> Result<ExitCode> {
    // The scripts would offer hidden commands too.
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = Command::new("warpbox").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "warpbox", &mut script);
    files::print(&String::from_utf8_lossy(&script))?;
    Ok(ExitCode::SUCCESS)
}

pub fn pages(command: Command, folder: &Path) -> Result<ExitCode> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(command, folder))
        .map_err(|error| files::io_error("write", folder, &error))?;
    Ok(ExitCode::SUCCESS)
}
