//! The guests' toolchains, each in a folder of `target/toolchains`, where the test `sdk` looks.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{run, target_directory, tools};

const PYTHON: &str = "componentize-py==0.25.1";
const JS: &str = "@bytecodealliance/jco@1.42.0";
const ZIG: &str = "ziglang==0.15.2";
const GO: &str = "go-nocgo=1.26.3";

pub fn install_all() -> Result<()> {
    python()?;
    js()?;
    zig()?;
    go("go")?;
    Ok(())
}

/// The folder whose `bin` has componentize-py, which must be on `PYTHONPATH` too.
pub fn python() -> Result<PathBuf> {
    tools::wheels("toolchains/python", PYTHON, &[])
}

/// The folder whose `node_modules` has jco.
pub fn js() -> Result<PathBuf> {
    tools::npm("toolchains/js", JS)
}

/// The folder with `zig` and its `lib`.
pub fn zig() -> Result<PathBuf> {
    Ok(tools::wheels("toolchains/zig", ZIG, &[])?.join("ziglang"))
}

/// One of Go's programs: conda-forge's where a client for that is installed, and else the system's.
pub fn go(program: &str) -> Result<Command> {
    let runs = |program: &str, argument| Command::new(program).arg(argument).output().is_ok();
    if let Some(client) =
        ["micromamba", "mamba", "conda"].into_iter().find(|client| runs(client, "--version"))
    {
        tools::once("toolchains/go", GO, |folder| {
            let flags = "create --quiet --yes --override-channels --channel conda-forge --prefix";
            run(Command::new(client).args(flags.split(' ')).arg(folder).arg(GO))
        })?;
    }
    let installed = target_directory()?.join("toolchains/go/bin").join(program);
    ensure!(
        installed.exists() || runs("go", "version"),
        "the tests need Go 1.24 or later, or micromamba to install it"
    );
    Ok(Command::new(if installed.exists() { installed } else { program.into() }))
}
