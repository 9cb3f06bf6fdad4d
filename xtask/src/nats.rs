//! Finds `nats-server` for the tests of clusters, or unpacks Debian's under `target/`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{run, tools};

pub const VARIABLE: &str = "WARPBOX_NATS_SERVER";

pub fn server() -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut files =
        std::env::split_paths(&path).chain(["/usr/sbin".into()]).map(|folder| folder.join("nats-server"));
    if let Some(found) =
        std::env::var_os(VARIABLE).map(PathBuf::from).or_else(|| files.find(|file| file.is_file()))
    {
        return Ok(found);
    }
    let folder = tools::once("nats", "nats-server", unpack).with_context(|| {
        format!("the tests need nats-server 2.9 or later; install it from your system's packages or nats.io, onto the PATH or named by {VARIABLE}")
    })?;
    Ok(folder.join("usr/sbin/nats-server"))
}

/// With lists of its own, so that it needs no root and starts no service.
fn unpack(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder.join("lists/partial"))?;
    for verb in [&["update"][..], &["download", "nats-server"]] {
        let settings = [("Dir::State::Lists", folder.join("lists")), ("Dir::Cache", folder.into())];
        let options = settings.map(|(name, path)| format!("-o{name}={}", path.display()));
        run(Command::new("apt-get").arg("-qq").args(options).args(verb).current_dir(folder))?;
    }
    run(Command::new("sh").args(["-c", "dpkg-deb -x nats-server_*.deb ."]).current_dir(folder))?;
    Ok(fs::remove_dir_all(folder.join("lists"))?)
}
