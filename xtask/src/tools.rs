//! Installs what is missing.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{GUEST_TARGET, run, target_directory};

/// Pinned together: left to itself, pip mixes releases.
const WHEELS: &str = "nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-nvcc==13.0.88 nvidia-cuda-crt==13.0.88 \
    nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85";

/// A value for `PATH` in which these folders come before the inherited ones.
pub fn path_with(folders: impl IntoIterator<Item = PathBuf>) -> Result<OsString> {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    Ok(std::env::join_paths(folders.into_iter().chain(std::env::split_paths(&inherited)))?)
}

/// Installs Rust's target for guests, unless it is there.
pub fn guest_target() -> Result<()> {
    let folder =
        Command::new("rustc").args(["--print", "target-libdir", "--target", GUEST_TARGET]).output()?.stdout;
    if Path::new(String::from_utf8_lossy(&folder).trim()).is_dir() {
        return Ok(());
    }
    run(Command::new("rustup").args(["target", "add", GUEST_TARGET])).with_context(|| {
        format!("guests need Rust's {GUEST_TARGET} target; install it the way that you installed Rust")
    })
}

/// NVRTC, `ptxas` and the CUDA headers, from NVIDIA's wheels. Returns their directory.
pub fn nvidia_compilers() -> Result<PathBuf> {
    wheels("nvidia-wheels", WHEELS, &["--no-deps"]).context("the tests need NVIDIA's compilers")
}

/// Installs Python packages into a directory of their own, and returns it.
pub fn wheels(name: &str, packages: &str, flags: &[&str]) -> Result<PathBuf> {
    once(name, packages, |folder| {
        let mut pip = Command::new("python3");
        pip.args("-m pip install --quiet --target".split(' ')).arg(folder).args(flags);
        run(pip.args(packages.split(' '))).with_context(|| format!("{name} come by way of Python 3 and pip"))
    })
}

/// Installs npm packages into `node_modules` of a directory of their own, and returns that.
pub fn npm(name: &str, packages: &str) -> Result<PathBuf> {
    once(name, packages, |folder| {
        let mut npm = Command::new("npm");
        npm.args("install --silent --no-audit --no-fund --prefix".split(' ')).arg(folder);
        run(npm.args(packages.split(' '))).context("JavaScript needs Node.js 20.19 or later, and npm")
    })
}

/// Has `install` fill a directory afresh, unless it already has these packages, and returns it.
pub fn once(name: &str, packages: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = target_directory()?.join(name);
    let receipt = folder.join("installed");
    if !std::fs::read_to_string(&receipt).is_ok_and(|installed| installed == packages) {
        let _ = std::fs::remove_dir_all(&folder);
        install(&folder)?;
        std::fs::write(receipt, packages)?;
    }
    Ok(folder)
}
